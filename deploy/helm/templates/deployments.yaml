{{- range $component := list "api" "worker" }}
{{- $own := index $.Values $component }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $component }}
  labels:
    {{- include "counterfoil.labels" $ | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "counterfoil.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  template:
    metadata:
      annotations: {{ toJson $.Values.podAnnotations }}
      labels:
        {{- include "counterfoil.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
    spec:
      {{- include "counterfoil.pod" $ | nindent 6 }}
      containers:
        - name: {{ $component }}
          {{- include "counterfoil.container" (list $ "") | nindent 10 }}
          resources: {{ toJson $own.resources }}
          {{- if or (eq $component "api") $.Values.metrics.enabled }}
          ports:
            - {name: http, containerPort: 3000}
          {{- end }}
          {{- if eq $component "worker" }}
          args: [worker]
          {{- else }}
          args: [serve, --no-background, --workers, {{ quote $own.processes }}]
          startupProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Requests still arrive for a moment after a pod is told to stop.
            preStop:
              exec: {command: [sleep, "5"]}
          {{- end }}
{{- end }}
