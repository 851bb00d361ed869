{{- include "schemagate.validateConfig" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "schemagate.name" . }}
  labels:
    {{- include "schemagate.labels" . | nindent 4 }}
data:
  proxy.toml:
    {{- printf "%s\n%s\n" .Values.config (include "schemagate.managedTables" .) | toYaml | nindent 4 }}
  {{- range $path, $text := .Values.files }}
  {{ include "schemagate.fileKey" $path | quote }}: {{ toJson $text }}
  {{- end }}
