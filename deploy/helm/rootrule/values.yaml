image:
  # Build it from the Dockerfile, and push it to a registry of your own.
  repository: rootrule
  tag: ""  # The chart's appVersion.
  pullSecrets: []

store:
  # A Secret whose key `url` is postgresql://user:password@host/database.
  secret: rootrule-store
  # If set, the chart makes that Secret.
  url: ""

tokens:
  # A Secret whose key `tokens` has lines of NAME ROLE SECRET.
  secret: rootrule-tokens
  # If set, the chart makes that Secret.
  lines: []

tls:
  # A Secret with tls.crt, tls.key and ca.crt, as cert-manager makes it.
  secret: rootrule-tls
  # Callers need a certificate signed by ca.crt.
  requireClientCertificates: false
  # No TLS, since a service mesh encrypts the traffic.
  plaintext: false

diagnosis:
  # Used when the autoscaler is off.
  replicas: 2
  processes: 1
  maxUploadMb: 256
  # How long a pod goes on answering, while it is taken out of the Services.
  drainSeconds: 10
  # Writes a line per answer to standard output.
  decisionLog: false
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 3Gi}
  autoscaler:
    enabled: true
    minReplicas: 2
    maxReplicas: 8
    cpuPercent: 60

training:
  # Keep jobs x jobMemoryMb + 2 x maxUploadMb + 500 under the memory limit.
  jobs: 2
  jobMemoryMb: 4096
  jobSeconds: 21600
  maxUploadMb: 1024
  dask:
    # Such as tcp://rootrule-scheduler:8786.
    scheduler: ""
    # Under which the cluster may read, such as s3://fab-data/lots.
    locations: []
  resources:
    requests: {cpu: "1", memory: 4Gi}
    limits: {memory: 11Gi}

cacheSize: 2Gi
# For both services.
extraEnv: []
nodeSelector: {}
tolerations: []
podAnnotations: {}

networkPolicy:
  enabled: true
  # Who may call, as NetworkPolicy peers. By default, the pods of this namespace.
  diagnosisFrom: [{podSelector: {}}]
  trainingFrom: [{podSelector: {}}]
  metricsFrom:
    - podSelector: {}
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}

# Needs the Prometheus operator.
monitoring:
  enabled: false
  labels: {}

retraining:
  enabled: false
  schedule: "0 2 * * *"
  # A Secret whose key `token` is a train token; an admin's, if it is to promote.
  tokenSecret: rootrule-retraining
  # With tls.requireClientCertificates, a Secret with its tls.crt and tls.key.
  certificateSecret: ""
  # Mounted at /data, such as {persistentVolumeClaim: {claimName: exports}}.
  volume: {}
  data: /data/train.csv
  # If set, the new version goes live when it is no worse on this file.
  gate: ""
  # The keywords of `train`.
  options: {name: "", target: ""}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 4Gi}
