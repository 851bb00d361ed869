{{- if .Values.monitoring.dashboard -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "schemagate.name" . }}-dashboard
  labels:
    {{- include "schemagate.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  schemagate.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
