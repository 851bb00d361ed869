# Three brokers, each behind a proxy in its own pod. Clients bootstrap from kafka:9092.
# Set the proxy's image and registry.url. Needs Kubernetes 1.29, for sidecar containers.
apiVersion: v1
kind: ConfigMap
metadata:
  name: schemagate
data:
  proxy.toml: |
    [kafka]
    bootstrap = ["127.0.0.1:9192"]

    [listen]
    bind = "0.0.0.0:9092"
    routing = "sidecar"

    [admin]
    bind = "0.0.0.0:9464"

    [registry]
    url = "http://registry:8081"

    [[policy]]
    topics = ["orders.*"]
    mode = "audit"
---
apiVersion: v1
kind: Service
metadata:
  name: kafka
spec:
  clusterIP: None
  # The controllers must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: { app: kafka }
  ports:
    - { name: clients, port: 9092 }
    - { name: gate-admin, port: 9464 }
---
# The replication listener accepts records without validation, so only brokers may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kafka
spec:
  podSelector:
    matchLabels: { app: kafka }
  ingress:
    - ports: [{ port: 9092 }, { port: 9464 }]
    - from:
        - podSelector:
            matchLabels: { app: kafka }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kafka
spec:
  serviceName: kafka
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: kafka }
  template:
    metadata:
      labels: { app: kafka }
    spec:
      automountServiceAccountToken: false
      # Kafka's image would read a service's KAFKA_PORT variable as a setting.
      enableServiceLinks: false
      # The broker's shutdown, then the proxy's drain.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: gate
          image: schemagate
          # A sidecar: it starts before the broker, and stops after it.
          restartPolicy: Always
          # No readiness probe and a tolerant liveness probe: a failure also affects the broker.
          startupProbe:
            httpGet: { path: /readyz, port: 9464 }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: 9464 }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: gate-config, mountPath: /etc/schemagate, readOnly: true }
            - { name: gate-state, mountPath: /var/lib/schemagate }
      containers:
        - name: kafka
          image: apache/kafka:4.1.1
          env:
            - name: POD
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
            - name: KAFKA_NODE_ID
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" }
            # The broker accepts clients on loopback, and advertises the proxy's port.
            - name: KAFKA_LISTENERS
              value: CLIENT://127.0.0.1:9192,CONTROLLER://:9093,REPLICATION://:9094
            - name: KAFKA_ADVERTISED_LISTENERS
              value: CLIENT://$(POD).kafka.$(NAMESPACE).svc:9092,REPLICATION://$(POD).kafka:9094
            - name: KAFKA_LISTENER_SECURITY_PROTOCOL_MAP
              value: CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT,REPLICATION:PLAINTEXT
            - name: KAFKA_CONTROLLER_QUORUM_VOTERS
              value: 0@kafka-0.kafka:9093,1@kafka-1.kafka:9093,2@kafka-2.kafka:9093
            - { name: KAFKA_INTER_BROKER_LISTENER_NAME, value: REPLICATION }
            - { name: KAFKA_CONTROLLER_LISTENER_NAMES, value: CONTROLLER }
            - { name: KAFKA_PROCESS_ROLES, value: "broker,controller" }
            - { name: KAFKA_DEFAULT_REPLICATION_FACTOR, value: "3" }
            - { name: KAFKA_MIN_INSYNC_REPLICAS, value: "2" }
            - { name: KAFKA_LOG_DIRS, value: /var/lib/kafka/data/logs }
          readinessProbe:
            tcpSocket: { port: 9094 }
          securityContext:
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/kafka/data }
      volumes:
        - name: gate-config
          configMap: { name: schemagate }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
    - metadata: { name: gate-state }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
