# No image is published. Build the Dockerfile and push it where your nodes can pull it: see docs/install.md.
image:
  repository: gpu-remediator
  # The chart's appVersion if empty.
  tag: ""
  # Like sha256:..., and beats the tag. Only a digest pins what the privileged Jobs run.
  digest: ""
  pullPolicy: IfNotPresent
# Names of Secrets that exist both in this namespace and in gpu-remediator-jobs.
imagePullSecrets: []

# The config file, with keys in camelCase: see docs/configuration.md. The rules, the account's rights and the Jobs'
# admission policy all follow it. The chart fills in webhook.tokenFile, jobs.image and the operator's addresses.
config:
  mode: shadow

crds:
  # They are upgraded with the release, and stay when it is uninstalled.
  install: true

monitoring:
  # Where Prometheus and Alertmanager run.
  namespace: monitoring
  # A ServiceMonitor, a PodMonitor and a PrometheusRule; config.prometheus.url defaults to the operator's Service.
  operator: true
  # With the operator, also an AlertmanagerConfig; config.alertmanager.url defaults to the operator's Service.
  alertmanagerConfig: true
  # On all of these. kube-prometheus-stack silently ignores objects that lack the name of its own Helm release.
  labels:
    release: kube-prometheus-stack
  scrapeInterval: 15s

dashboards:
  enabled: true
  # This namespace if empty.
  namespace: ""
  # The name or UID of the data source that they open on. Grafana's default one if empty.
  datasource: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

dcgmExporter:
  # The second half of the exporter's image tag, like 4.8.3. If set, the ConfigMap gpu-remediator-dcgm-counters holds
  # the counters file for it.
  version: ""
  namespace: gpu-operator

webhook:
  # A Secret in this namespace with the key `token`. If empty, a token is made at installation and kept on upgrades.
  # Set it under Argo CD and with `helm template`, which cannot look the old token up.
  existingSecret: ""
  # Change this text to have a new token made.
  rotation: ""

tls:
  # A Secret with tls.crt, tls.key and ca.crt, for the name gpu-remediator.<namespace>.svc. If empty, plain HTTP.
  secretName: ""

# RBAC subjects for each role, like {kind: Group, name: sre}.
people:
  viewer: []
  approver: []
  admin: []

rbac:
  # Keeps the rights to act although nothing enforces. Set it on the way back to shadow mode, until no node is held.
  finishRepairs: false
  # Audit only reports a Job that the policy would refuse, and makes the account root on the fleet.
  jobPolicy: Deny
  # GKE admits pods of the priority system-node-critical only to a namespace with a quota for them.
  criticalPodsQuota: false

networkPolicy:
  enabled: true
  # Who may reach the API and the console, besides monitoring.namespace. NetworkPolicy peers, like an ingress controller.
  from: []

controller:
  replicas: 2
  # Names of Secrets in this namespace, each mounted at /etc/remediator/secrets/<name>/.
  secrets: []
  env: []
  volumes: []
  volumeMounts: []
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  # If empty, the replicas prefer nodes without GPUs, and different ones.
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}

# Reads Xids from each GPU node's kernel log. It is privileged, in shadow mode too.
agent:
  enabled: true
  # If empty, every node that the GPU Operator, GKE, AKS or EKS labels as having NVIDIA GPUs.
  nodeSelector: {}
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 128Mi}
