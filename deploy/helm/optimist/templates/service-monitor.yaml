{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "optimist.labels" . | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name # the alerts expect job="optimist"
  selector:
    matchLabels: {{- include "optimist.labels" . | nindent 6 }}
  endpoints:
    - port: http
      authorization:
        credentials: { name: {{ .Values.secret }}, key: OPTIMIST_READ_KEY }
{{- end }}
