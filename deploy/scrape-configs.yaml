# For a Prometheus without the operator: add these jobs to yours. Its account must be allowed to list and watch pods.
scrape_configs:
  - job_name: gpu-remediator
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [gpu-remediator]}
        selectors: [{role: pod, label: app.kubernetes.io/name=gpu-remediator}]
    relabel_configs:
      - {action: keep, source_labels: [__meta_kubernetes_pod_container_port_name], regex: http}

  - job_name: gpu-remediator-agent
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [gpu-remediator-jobs]}
        selectors: [{role: pod, label: app.kubernetes.io/name=gpu-remediator-agent}]
    # An agent speaks only for its own node, and its counts go on in the same series after a restart.
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_node_name], target_label: node}
      - {source_labels: [__meta_kubernetes_pod_node_name], target_label: instance}
    metric_relabel_configs:
      - {action: labeldrop, regex: exported_node}
