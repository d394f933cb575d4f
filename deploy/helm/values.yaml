image:
  repository: ""  # Required: where you pushed the image.
  tag: ""  # The chart's appVersion by default.
  pullSecrets: []

# Required: a Secret with DATABASE_URL, REDIS_URL and COUNTERFOIL_SECRET.
# Its other keys become settings too.
existingSecret: ""

# Required: a PersistentVolumeClaim that every pod can write, for the data directory.
existingClaim: ""

# Settings that are not secret, such as COUNTERFOIL_PUBLIC_URL.
settings: {}

# With an email, installing creates the ledger. Upgrades never do.
init:
  email: ""
  origin: ""
  passwordSecret: ""  # A Secret whose key `password` is the first administrator's.

migration:
  # For servers whose role cannot alter events: a Secret with the owner's DATABASE_URL, and that role.
  ownerSecret: ""
  serverRole: ""
  resources:
    requests: {cpu: 500m, memory: 512Mi}

api:
  replicas: 2
  processes: 2  # In each pod. A container sees the node's cores, so the usual default misleads.
  resources:
    requests: {cpu: "1", memory: 1Gi}

worker:
  replicas: 1
  resources:
    requests: {cpu: 250m, memory: 512Mi}

metrics:
  # Every pod serves /metrics on its port `http`. existingSecret needs COUNTERFOIL_METRICS_TOKEN.
  enabled: false
  podMonitor:  # For the Prometheus Operator.
    enabled: false
    labels: {}  # Those by which your Prometheus selects it.

service:
  type: ClusterIP
  port: 80

serviceAccountName: ""  # An existing one, such as one that grants an AWS role.
podAnnotations: {}
nodeSelector: {}
tolerations: []
