image: {repository: registry.example.com/gpu-remediator}
monitoring:
  namespace: monitoring                     # where kube-prometheus-stack runs
  labels: {release: kube-prometheus-stack}  # the name of its Helm release, as `helm list` shows it
dcgmExporter: {version: 4.8.3}              # the second half of the exporter's image tag
people:
  admin: [{kind: Group, name: sre}]
