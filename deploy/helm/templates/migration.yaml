{{- $asOwner := include "counterfoil.container" (list . .Values.migration.ownerSecret) -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  labels:
    {{- include "counterfoil.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0  # A second `init` would fail, and hide why the first attempt did.
  template:
    metadata:
      labels:
        {{- include "counterfoil.labels" . | nindent 8 }}
        app.kubernetes.io/component: migrate
    spec:
      restartPolicy: Never
      {{- include "counterfoil.pod" . | nindent 6 }}
      initContainers:
      {{- if and .Release.IsInstall .Values.init.email }}
        - name: init
          {{- $asOwner | nindent 10 }}
            - name: ADMIN_PASSWORD
              valueFrom:
                secretKeyRef:
                  name: {{ required "init.email needs init.passwordSecret" .Values.init.passwordSecret | quote }}
                  key: password
          resources: {{ toJson .Values.migration.resources }}
          command: [sh, -c, 'printenv ADMIN_PASSWORD | counterfoil init --password-stdin "$@"', init]
          args:
            - {{ print "--email=" .Values.init.email | quote }}
            {{- with .Values.init.origin }}
            - {{ print "--origin=" . | quote }}
            {{- end }}
      {{- end }}
      {{- if .Values.migration.ownerSecret }}
        - name: grant
          {{- $asOwner | nindent 10 }}
          resources: {{ toJson .Values.migration.resources }}
          args: [migrate, --grant, {{ required "migration.ownerSecret needs migration.serverRole" .Values.migration.serverRole | quote }}]
      {{- end }}
      containers:
        - name: migrate
          {{- include "counterfoil.container" (list . "") | nindent 10 }}
          resources: {{ toJson .Values.migration.resources }}
          args: [migrate]
