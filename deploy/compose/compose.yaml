# A trial stack for one machine. It has no authentication, so every port is on loopback.
name: schemagate

services:
  # Not published, so that clients cannot bypass the proxy.
  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 0
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 0@127.0.0.1:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0

  registry:
    image: apicurio/apicurio-registry-mem:2.3.1.Final
    ports:
      - 127.0.0.1:8081:8080

  gate:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    depends_on: [kafka, registry]
    ports:
      - 127.0.0.1:19092:19092 # bootstrap
      - 127.0.0.1:19093:19093 # broker 0
      - 127.0.0.1:9464:9464 # status page and metrics
    volumes:
      # Mount the directory: a file mount keeps the old inode when an editor replaces the file.
      - ./gate:/etc/schemagate:ro
    # The in-memory registry loses its ids when it stops, so the proxy must not persist them.
    tmpfs: /var/lib/schemagate:uid=10001,gid=10001
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 35s

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/rules:/etc/prometheus/rules:ro

  grafana:
    image: grafana/grafana:12.1.0
    depends_on: [prometheus]
    environment:
      # Anonymous users can view dashboards, and there is no administrator with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/schemagate.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/schemagate.yaml:ro
      - ../monitoring/dashboard.json:/etc/dashboards/schemagate.json:ro
