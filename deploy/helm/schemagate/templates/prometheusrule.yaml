{{- if .Values.monitoring.rules -}}
{{- $groups := list }}
{{- range $path, $_ := .Files.Glob "monitoring/rules/*.yaml" }}
{{- $groups = concat $groups ($.Files.Get $path | fromYaml).groups }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "schemagate.name" . }}
  labels:
    {{- merge (include "schemagate.labels" . | fromYaml) .Values.monitoring.labels | toYaml | nindent 4 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
