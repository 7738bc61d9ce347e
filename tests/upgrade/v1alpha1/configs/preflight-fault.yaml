# Makes a failed preflight a fault of its node, from kube-state-metrics. Add these keys to your config.
# Any pod can claim that its preflight failed, so this only notifies.
faults:
  preflight-failed:
    title: A job's GPU preflight failed
    scope: node
    labelled: true
    parameters: {lately: 15m}
    # A failed pod may be kept for days, so only one that started lately counts.
    check: |
      count by (node) (
        kube_pod_info
        and on (namespace, pod) (
          kube_pod_init_container_status_terminated_reason{container="gpu-preflight", reason="Error"} == 1
          or kube_pod_init_container_status_last_terminated_reason{container="gpu-preflight", reason="Error"} == 1
        )
        and on (namespace, pod) (time() - kube_pod_start_time < $seconds($lately))
      )
    inputs: [kube_pod_info]
    runbook: The init container's message, in `kubectl describe pod`, names the GPU and what it got wrong.
