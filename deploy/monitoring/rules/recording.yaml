# Series that the alerts and the dashboard read. Proxies with the same namespace and job are assumed
# to be replicas in front of one Kafka cluster.
#
# A proxy exports a counter only after its first increment, so the first sample is already above
# zero, and increase() would miss a single rejection. These rules count it.
groups:
  - name: schemagate-runs
    # No longer than the scrape interval, so that a proxy's last scrape is not skipped.
    interval: 15s
    rules:
      # The counters, with their name in `event` and the process's start time in `started`. A
      # restart begins new series, so each starts from zero and never decreases.
      - record: run:schemagate_events:total
        expr: |
          label_replace(
            {__name__=~"schemagate_(records_(checked|invalid)|batches_(rejected|unchecked)|dead_letters|registry_calls|hold_timeouts)_total"},
            "event", "$1", "__name__", "schemagate_(.+)_total"
          )
          * ignoring (event, topic, reason, mode, cause, outcome, started) group_left (started)
          count_values without () ("started", process_start_time_seconds and schemagate_config_current)

  - name: schemagate-jobs
    # The dashboard divides sums of increase5m by five, so keep this at a minute.
    interval: 1m
    rules:
      # The five-minute increase over all replicas, including terminated ones; absent if zero.
      # The earlier value is looked up over one hour, to tolerate failed scrapes.
      - record: job:schemagate_events:increase5m
        expr: |
          sum by (namespace, job, event, topic, reason, mode, cause, outcome) (
            last_over_time(run:schemagate_events:total[5m])
              - last_over_time(run:schemagate_events:total[1h] offset 5m)
            or last_over_time(run:schemagate_events:total[5m])
          ) > 0

      # When each topic was last seen with each mode and owner. One whose policy was removed has
      # the mode "none".
      - record: job:schemagate_topic:seen_timestamp_seconds
        expr: |
          time() * group by (namespace, job, topic, mode, owner) (
            schemagate_topic_info
            or ignoring (mode, owner) label_replace(schemagate_records_checked_total, "mode", "none", "", "")
          )

      # Its gaps show when nothing was being recorded.
      - record: job:schemagate_replicas:count
        expr: count by (namespace, job) (schemagate_config_current)
