{{- $listen := .Values.listen }}
{{- $ports := dict }}
{{- if eq $listen.routing "port" }}
{{- range $listen.brokers }}
{{- $_ := set $ports (toString (int .)) (add $listen.port 1 .) }}
{{- end }}
{{- $ports = mergeOverwrite $ports $listen.ports }}
{{- if not $ports }}
{{- fail "set listen.brokers to the brokers' node ids, such as [0, 1, 2]; the Service needs a port for each" }}
{{- end }}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "schemagate.name" . }}
  labels:
    {{- include "schemagate.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- with .Values.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  selector:
    {{- include "schemagate.selector" . | nindent 4 }}
  ports:
    - name: bootstrap
      port: {{ int $listen.port }}
    {{- range $node, $port := $ports }}
    {{- if gt (int $port) 65535 }}
    {{- fail (printf "port + 1 + id is too large for broker %s; give it a port in listen.ports" $node) }}
    {{- end }}
    - name: broker-{{ $node }}
      port: {{ int $port }}
    {{- end }}
