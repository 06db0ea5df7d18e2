image:
  # Required. Where you pushed mayfly-dispatcher and mayfly-worker, such as registry.example.com/team.
  registry: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required. A Secret whose keys become variables: MAYFLY_API_KEY, MAYFLY_SECRETS_KEY,
# MAYFLY_REDIS_URL, MAYFLY_S3_SECRET_KEY and so on.
secret: ""

# A Secret whose keys become files in /etc/mayfly/files, for settings such as kafka.ca_file.
filesSecret: ""

# mayfly's own, as settings.example.yaml lists them. kafka.brokers and s3.endpoint are required.
settings:
  worker:
    # A job's default timeout. A pod's grace period is this plus worker.savingSeconds.
    drain: 10m
    # A worker cannot see a pod's share of the disk. Keep the sum below its ephemeral-storage.
    disk: 16GiB
    cache: 4GiB

# Where pods listen. "[::]" for a cluster with IPv6.
listenHost: 0.0.0.0

dispatcher:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  extraEnv: []

worker:
  # Ignored with autoscaling.
  replicas: 2
  # The limits are the worker's size: its jobs get these cores, and 80% of this memory.
  resources:
    requests: {ephemeral-storage: 22Gi}
    limits: {cpu: 2, memory: 8Gi}
  # Time after the drain, to upload live sandboxes and the last results.
  savingSeconds: 120
  # The source of the volume for caches and jobs' disks, on ext4, XFS or Btrfs. Each pod needs its
  # own. By default, an emptyDir.
  dataVolume: {}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  extraEnv: []

service:
  type: ClusterIP
  port: 7700
  annotations: {}

# For the host of settings.public_url, and for *.DOMAIN if settings.preview_domain is set.
ingress:
  enabled: false
  className: ""
  annotations: {}
  # Secrets with their certificates. Without one, the controller uses its default.
  tlsSecret: ""
  previewTlsSecret: ""

# PodMonitors, for the Prometheus operator. `secret` must have MAYFLY_METRICS_KEY.
monitoring:
  enabled: false
  interval: 15s
  # By which your Prometheus selects them.
  labels: {}
  # With settings.tls: the key in filesSecret of a private authority's certificate.
  caKey: ""

# A ScaledObject for the workers, for KEDA.
autoscaling:
  enabled: false
  # The URL of a Prometheus that scrapes this release.
  prometheus: ""
  # A TriggerAuthentication, and KEDA's authModes for it, if that Prometheus needs them.
  authentication: ""
  authModes: bearer
  minReplicas: 1
  maxReplicas: 10
  # How many jobs and live sandboxes one worker is meant to hold.
  perWorker: 8
  # How long demand must stay lower before a worker goes.
  cooldownSeconds: 300
