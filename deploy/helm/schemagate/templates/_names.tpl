{{/* Short enough for the suffixes that a StatefulSet and this chart add. */}}
{{- define "schemagate.name" -}}
{{- $name := ternary .Release.Name (printf "%s-schemagate" .Release.Name) (contains "schemagate" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "schemagate.selector" -}}
app.kubernetes.io/name: schemagate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "schemagate.labels" -}}
{{ include "schemagate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The ConfigMap key of a path in `files`. A key cannot contain a slash. */}}
{{- define "schemagate.fileKey" -}}
{{ replace "/" "__" . }}
{{- end }}
