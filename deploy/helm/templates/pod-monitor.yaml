{{- if .Values.metrics.podMonitor.enabled }}
{{- if not .Values.metrics.enabled }}{{ fail "metrics.podMonitor needs metrics.enabled" }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "counterfoil.labels" . | nindent 4 }}
    {{- range $key, $value := .Values.metrics.podMonitor.labels }}
    {{ $key }}: {{ quote $value }}
    {{- end }}
spec:
  jobLabel: app.kubernetes.io/name  # The alerts look for job="counterfoil".
  selector:
    matchLabels:
      {{- include "counterfoil.labels" . | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [api, worker]}
  podMetricsEndpoints:
    - port: http
      authorization:
        credentials: {name: {{ quote .Values.existingSecret }}, key: COUNTERFOIL_METRICS_TOKEN}
{{- end }}
