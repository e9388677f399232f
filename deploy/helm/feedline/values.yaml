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

# The volume for the cache on disk, by default an emptyDir. To keep the cache when the pod is
# replaced, give a folder that `user` may write to, such as {hostPath: {path: /mnt/nvme/feedline}}.
cacheVolume: {}

# Any other setting of feedlined, as in its configuration file.
settings:
  log-format: json

# The daemon takes a worker for each CPU of the limit. Unless `settings` has a `memory-limit`, that
# is two thirds of the memory here. The daemon uses up to 1.15 times its `memory-limit` plus 64 MiB,
# and beyond that only an `index-limit` that you give, and a CUDA context for each GPU.
resources:
  requests: {cpu: "4", memory: 6Gi}
  limits: {cpu: "4", memory: 6Gi}

user: 65532
# Those that can read the datasets.
supplementalGroups: []
metricsPort: 9464
# The metrics have no password and show users' names, so a NetworkPolicy guards their port.
networkPolicy:
  enabled: true
  # Who may read the metrics, written as the `from` of a NetworkPolicy. If it is empty, nobody may.
  metricsFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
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
  # These are added to `tolerations`. The daemon must run wherever trainers do, but it requests no
  # GPU, so Kubernetes does not let it onto tainted GPU nodes by itself.
  gpuTolerations:
    - {key: nvidia.com/gpu, operator: Exists}
    - {key: amd.com/gpu, operator: Exists}
    - {key: sku, operator: Equal, value: gpu}

replicas:
  count: 2
  port: 7710
  # A Secret with tls.crt and tls.key, for the Service's name.
  tlsSecret: ""
  # A Secret whose key "tokens" is the --token-file.
  tokenSecret: ""
  # A Secret whose key "ca.crt" has signed the clients' certificates. One of the two is needed.
  clientCaSecret: ""
