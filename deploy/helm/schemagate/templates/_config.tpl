{{- define "schemagate.advertise" -}}
{{ .Values.listen.advertise | default (printf "%s.%s.svc" (include "schemagate.name" .) .Release.Namespace) }}
{{- end }}

{{/* The tables of proxy.toml that must agree with the Services and the pod. */}}
{{- define "schemagate.managedTables" -}}
{{- $listen := .Values.listen -}}
{{- if and (eq $listen.routing "sni") (not (and $listen.tls.secret (contains "{id}" $listen.advertise))) }}
{{- fail "sni routing needs listen.tls.secret, and {id} in listen.advertise" }}
{{- end }}
{{- if and $listen.tls.clientCa (not $listen.tls.secret) }}
{{- fail "listen.tls.clientCa needs listen.tls.secret" }}
{{- end }}
{{- if and $listen.tls.crl (not $listen.tls.clientCa) }}
{{- fail "listen.tls.crl needs listen.tls.clientCa" }}
{{- end -}}
[listen]
bind = "0.0.0.0:{{ int $listen.port }}"
routing = {{ quote $listen.routing }}
advertise = {{ include "schemagate.advertise" . | quote }}
{{- if $listen.proxyProtocol }}
proxy_protocol = true
{{- end }}
{{- range $node, $port := $listen.ports }}
ports.{{ $node }} = {{ int $port }}
{{- end }}
{{- if $listen.tls.secret }}
tls.cert = "/run/secrets/{{ $listen.tls.secret }}/tls.crt"
tls.key = "/run/secrets/{{ $listen.tls.secret }}/tls.key"
{{- with $listen.tls.clientCa }}
tls.client_ca = {{ quote . }}
{{- end }}
{{- with $listen.tls.crl }}
tls.crl = {{ quote . }}
{{- end }}
{{- else if $listen.tls.plaintext }}
tls = false
{{- end }}

[admin]
bind = "0.0.0.0:{{ int .Values.admin.port }}"
status = {{ quote .Values.admin.status }}
{{- end }}

{{/* A hash of exactly the settings that a running proxy cannot reload. */}}
{{- define "schemagate.restartChecksum" -}}
{{- $config := fromToml .Values.config -}}
{{- list
  (dig "kafka" "bootstrap" "" $config)
  (dig "registry" "serve" "" $config)
  (dig "limits" "memory" "" $config)
  (include "schemagate.managedTables" .)
  | toJson | sha256sum -}}
{{- end }}

{{/* Fails the release if `config` or `files` conflicts with the chart or exposes a secret. */}}
{{- define "schemagate.validateConfig" -}}
{{- $config := required "set config to the text of proxy.toml, as with --set-file config=proxy.toml" .Values.config | fromToml -}}
{{- with $config.Error }}
{{- fail (printf "config is not TOML: %s" .) }}
{{- end }}
{{- range list "state_dir" "listen" "admin" }}
{{- if hasKey $config . }}
{{- fail (printf "the chart sets %s; remove it from config, and use the values listen, admin and state" .) }}
{{- end }}
{{- end }}
{{- $tables := dict
  "kafka.client" (dig "kafka" "client" dict $config)
  "registry.auth" (dig "registry" "auth" dict $config)
  "registry.headers" (dig "registry" "headers" dict $config) }}
{{- range $table, $settings := $tables }}
{{- range $key, $value := $settings }}
{{- if and (kindIs "string" $value) (regexMatch "(?i)(password|passphrase|secret|token|authorization|api-?key|key\\.pem)$" $key) }}
{{- fail (printf "%s: %s would be readable in a ConfigMap; name a Secret in `secrets`, and write { file = \"/run/secrets/NAME/KEY\" }" $table $key) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $path, $text := set (deepCopy .Values.files) "config" .Values.config }}
{{- if contains "PRIVATE KEY-----" $text }}
{{- fail (printf "%s holds a private key, which would be readable in a ConfigMap; name a Secret in `secrets`" $path) }}
{{- end }}
{{- end }}
{{- end }}
