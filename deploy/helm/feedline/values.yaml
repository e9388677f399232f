# "node": a DaemonSet, whose socket trainer pods mount.
# "replicas": a Deployment of CPU-only daemons behind a Service.
mode: node

image:
  repository: feedline
  tag: ""  # By default the chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The datasets, which become the --data-roots. Trainers name files by these paths. For example:
#   - path: /data
#     volume: {persistentVolumeClaim: {claimName: datasets}}
data: []

# Any other setting of feedlined, as in its configuration file.
settings:
  memory-limit: 4GiB
  log-format: json

# The daemon takes a worker for each CPU of the limit. Its memory must exceed `memory-limit` by the
# JPEG index, which takes a twentieth, and by the datasets' listings.
resources:
  requests: {cpu: "4", memory: 6Gi}
  limits: {cpu: "4", memory: 6Gi}

user: 65532
# Those that can read the datasets.
supplementalGroups: []
metricsPort: 9464
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

node:
  # On each node. It must exist, and belong to `user`.
  socketFolder: /run/feedline
  # Makes it so, with an init container that runs as root.
  prepareSocketFolder: false
  # Trainer pods have this among their supplementalGroups.
  trainerGroup: 6553
  # Shows the daemon all of the node's GPUs, without taking any from the trainers.
  gpu: false
  runtimeClassName: nvidia

replicas:
  count: 2
  port: 7710
  # A Secret with tls.crt and tls.key, for the Service's name.
  tlsSecret: ""
  # A Secret whose key "tokens" is the --token-file.
  tokenSecret: ""
  # A Secret whose key "ca.crt" has signed the clients' certificates. One of the two is needed.
  clientCaSecret: ""
