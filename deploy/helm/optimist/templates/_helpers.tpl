{{- define "optimist.labels" -}}
app.kubernetes.io/name: optimist
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}
