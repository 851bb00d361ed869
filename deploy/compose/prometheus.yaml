global:
  scrape_interval: 15s

rule_files:
  - rules/*.yaml

scrape_configs:
  - job_name: schemagate
    static_configs:
      - targets: ["gate:9464"]
