consent:
  requests: {reboot: auto}
detectors:
  presets: [nvsentinel]
  rules:
    - name: hyperpod-reboot
      label: sagemaker.amazonaws.com/node-health-status=UnschedulablePendingReboot
      ladder: [reboot, replace]
    - name: gpu-missing
      condition: {type: GPUMissing, status: "True"}
      for: 5m
      ladder: [reboot, quarantine]
