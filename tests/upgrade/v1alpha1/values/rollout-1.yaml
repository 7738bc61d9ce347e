config:
  telemetry:
    # Without this, any scraped pod can report an Xid for any node.
    jobs: {dcgm: nvidia-dcgm-exporter, agent: gpu-remediator-agent}
  pools:
    - name: trial
      selector: pool=trial
      mode: enforce
      limits: {maxUnavailable: 1}
