# Needs recording.yaml.
groups:
  - name: schemagate-alerts
    interval: 1m
    rules:
      - alert: SchemagateRejectingBatches
        # With the topic's owner, if it has one, so that the alert can go to that team.
        expr: |
          job:schemagate_events:increase5m{event="batches_rejected"}
            * on (namespace, job, topic) group_left (owner)
            topk by (namespace, job, topic) (1, group by (namespace, job, topic, owner) (schemagate_topic_info))
          or ignoring (owner) job:schemagate_events:increase5m{event="batches_rejected"}
        labels:
          severity: warning
        annotations:
          summary: "Batches for {{ $labels.topic }} are rejected as {{ $labels.reason }}."
          description: The status page and the log name the producer and the field.

      - alert: SchemagateBatchesUnchecked
        expr: job:schemagate_events:increase5m{event="batches_unchecked"}
        labels:
          severity: warning
        annotations:
          summary: "Batches for {{ $labels.topic }} were forwarded unchecked: {{ $labels.cause }}."
          description: Once the cause is gone, `schemagate scan` shows whether any was invalid.

      - alert: SchemagateRegistryFailing
        expr: |
          sum by (namespace, job) (job:schemagate_events:increase5m{event="registry_calls", outcome="error"})
            / sum by (namespace, job) (job:schemagate_events:increase5m{event="registry_calls"})
            > 0.1
        # Longer than the five minutes for which a single failure is counted.
        for: 7m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to the schema registry fail."
          description: Known schemas still work, and new ones may not. The log has the cause.

      - alert: SchemagateRegistryStale
        expr: schemagate_registry_staleness_seconds > 600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} uses a lookup result that is {{ $value | humanizeDuration }} old."
          description: A deleted or superseded version may still pass. Find failed lookups in the log, allow GET /schemas, or raise registry.max_rate.

      - alert: SchemagateProducersBlocked
        expr: job:schemagate_events:increase5m{event="hold_timeouts"}
        labels:
          severity: critical
        annotations:
          summary: Producers are disconnected because the schema registry does not respond.
          description: Restore the registry, or set registry.when_down to "allow" to forward unchecked.

      - alert: SchemagateSchemaUncompilable
        expr: max by (namespace, job) (schemagate_schemas_uncompilable) > 0
        labels:
          severity: warning
        annotations:
          summary: Producers use a schema that the proxy cannot compile.
          description: Its records count as `unknown_schema`. The status page names the schema and the cause.

      - alert: SchemagateDeadLettersLost
        expr: job:schemagate_events:increase5m{event="dead_letters", outcome=~"dropped|failed"}
        labels:
          severity: warning
        annotations:
          summary: "Dead letters of {{ $labels.topic }} are lost: {{ $labels.outcome }}."
          description: "`schemagate doctor` finds a dead-letter topic that is missing or not writable."

      - alert: SchemagateReloadFailed
        expr: schemagate_config_current == 0
        # Long enough for a rollout to replace proxies whose edit needs a restart.
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is ignoring an edit to its configuration."
          description: The log says why. If the edit is broken, the proxy will not start again.

      - alert: SchemagateCertificateExpiring
        expr: |
          min by (namespace, job, file) (schemagate_certificate_expiry_timestamp_seconds) - time()
            < 14 * 86400
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.file }} expires within 14 days."
          description: Replace the file. The proxy reloads it without dropping a connection.

      - alert: SchemagateCertificateAboutToExpire
        expr: |
          min by (namespace, job, file) (schemagate_certificate_expiry_timestamp_seconds) - time()
            < 2 * 86400
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.file }} expires within 2 days, or has expired."
          description: New connections fail once it has. Replace the file.

      - alert: SchemagateDown
        # Matches any job that has served the proxy's metrics, whatever its name.
        expr: up == 0 and on (namespace, job) present_over_time(schemagate_config_current[7d])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: The proxy is down or unreachable, so the other alerts do not cover it.
