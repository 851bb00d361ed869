image:
  # Required: where you pushed the image that deploy/Dockerfile builds.
  repository: ""
  # The chart's appVersion by default.
  tag: ""
  pullSecrets: []

# Required: the text of proxy.toml, without state_dir, [listen] and [admin], which the chart sets.
# It goes into a ConfigMap, so give each secret as { file = "…" } or { env = "…" }.
config: ""

# More files beside proxy.toml, from path to text: included policies, schemas, a CA's certificate.
files: {}

# Names of existing Secrets. Each key appears as /run/secrets/NAME/KEY, and is reloaded on a change.
secrets: []

# The container's environment, as in a pod. A change to a Secret used here needs a restart.
env: []

listen:
  # "port" or "sni".
  routing: port
  # The bootstrap port, on the Service and the pods.
  port: 19092
  # The name that clients connect to. By default the Service's, which works inside the cluster.
  advertise: ""
  # Required with "port": the node id of every broker, since the Service needs a port for each.
  # List ids that you may add later too. An unused port does no harm.
  brokers: []
  # Ports by node id, where port + 1 + id does not fit. These ids need not be in `brokers`.
  ports: {}
  # Requires a PROXY protocol header on every connection. The load balancer must send one.
  proxyProtocol: false
  tls:
    # A Secret with tls.crt and tls.key.
    secret: ""
    # The path of the CA that must have signed each client's certificate.
    clientCa: ""
    # The path of the revocation lists for clients' certificates. It needs clientCa.
    crl: ""
    # Allows plaintext from clients although kafka.tls is on.
    plaintext: false

admin:
  port: 9464
  # "local" shows the status page through `kubectl port-forward` only. Or "public".
  status: local

service:
  # Or LoadBalancer.
  type: ClusterIP
  annotations: {}
  loadBalancerSourceRanges: []

replicas: 3

autoscaling:
  enabled: false
  minReplicas: 3
  maxReplicas: 10
  # Percent of resources.requests.cpu.
  targetCpu: 70

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# How long a stopping pod keeps accepting connections, while load balancers deregister it.
drainDelaySeconds: 10

# Known brokers and schemas. Unless this is persistent, a replaced pod must fetch them again.
state:
  persistent: true
  size: 1Gi
  # The cluster's default class if empty.
  storageClass: ""

# The memory suits the default limits.memory of 512MiB. Raise both together.
resources:
  requests:
    cpu: "1"
    memory: 1Gi
  limits:
    memory: 1Gi

monitoring:
  # These two need the Prometheus Operator. Turn the rules on in one release for each Prometheus.
  serviceMonitor: false
  rules: false
  # Labels by which your Prometheus selects those two.
  labels: {}
  # A ConfigMap labelled grafana_dashboard, for Grafana's dashboard sidecar.
  dashboard: false

serviceAccount:
  # Such as those for a cloud's workload identity.
  annotations: {}

podAnnotations: {}
podLabels: {}
# On OpenShift, which assigns them, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile:
    type: RuntimeDefault
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
