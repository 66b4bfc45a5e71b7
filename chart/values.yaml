# docs/kubernetes.md has examples. A value that ends in `Secret` names a key of a Secret in the release's namespace.

image:
  # The images are REPOSITORY/server and REPOSITORY/sandbox-pod. A released chart has this filled in.
  repository: ""
  # By default it is the chart's version.
  tag: ""
  # They must exist in the sandboxes' namespace too, so create that yourself.
  pullSecrets: []

model:
  # `anthropic`, or `openai` for OpenAI and for servers with its API. Other models go in `config`.
  provider: anthropic
  name: ""
  baseUrl: ""
  keySecret: { name: "", key: model-key }

# An OpenID Connect provider. Without one, there is a single user, whose link is in the server's log.
login:
  issuer: ""
  clientId: ""
  clientSecret: { name: "", key: client-secret }
  # Who may sign in, such as ["group:ops"], and who of them are administrators.
  allow: []
  admins: []
  scopes: []

ingress:
  # There is an Ingress if this is set.
  host: ""
  className: ""
  # The name of the Secret with its certificate, unless TLS ends elsewhere.
  tlsSecretName: ""
  annotations: {}

# By default it is https:// with the Ingress's host, or else the address of `kubectl port-forward`.
publicUrl: ""

# More of glovebox.toml, such as projects, services and alerts.
config: ""
# An upgrade first checks the new configuration in a pod, which must be able to mount `volumes` too.
checkBeforeUpgrade: true
# More flags for `glovebox serve`, such as --abandon-sandboxes.
extraArgs: []
# Variables for the servers, as in a container's spec, to which `config` can refer.
env: []
envFrom: []
# For the files that `config` names, as in a pod's spec.
volumes: []
volumeMounts: []

# More than one needs `database`, `blobs` and `encryptionKeySecret`. With those three, the servers have no volume.
replicas: 1
database:
  urlSecret: { name: "", key: database-url }
blobs:
  bucket: ""
  prefix: ""
  endpoint: ""
  region: ""
  # Without these, the role of the service account is used.
  accessKeyIdSecret: { name: "", key: access-key-id }
  secretAccessKeySecret: { name: "", key: secret-access-key }
encryptionKeySecret: { name: "", key: encryption-key }

persistence:
  size: 10Gi
  storageClass: ""

# How long a server that is replaced may take to finish its turns.
drainSeconds: 120
resources:
  requests: { cpu: 100m, memory: 128Mi }
  limits: { memory: 1Gi }
nodeSelector: {}
tolerations: []
serviceAccount:
  annotations: {}

networkPolicy:
  # If there are any, only these peers of a NetworkPolicy reach the servers. The sandboxes always have their policy.
  serverPeers: []

serviceMonitor:
  enabled: false
  labels: {}
  tokenSecret: { name: "", key: metrics-token }

# docs/configuration.md explains these, and has the defaults of those that are empty here.
sandboxes:
  # By default it is the release's name with "-sandboxes".
  namespace: ""
  # One that you create needs the label pod-security.kubernetes.io/enforce=privileged.
  createNamespace: true
  warmPods: 1
  memory: ""
  cpus: 0
  # Each volume is a little over twice as large.
  disk: 4GiB
  requests: {}
  storageClass: ""
  runtimeClass: ""
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}
  coldAfter: ""
  reapAfter: ""
  maxKept: ""
  processes: 0
  checkpoints: 0
  startTimeoutSeconds: 180
  maxPerUser: 20
  maxTotal: 1000
