# AMD GPUs, through ROCm's device-metrics-exporter, as faults of your own. Add these keys to your config, then
#   remediator rules --config examples/amd.yaml
# The exporter's metric prefix is configurable; this expects `amd_`. Its series carry hostname and gpu_uuid.
telemetry:
  # A repaired node returns only when its GPUs have fresh readings.
  extraReadings: [amd_gpu_junction_temperature]

faults:
  amd-gpu-unhealthy:
    title: AMD's exporter calls a GPU unhealthy
    check: label_join(amd_gpu_health == 0, "gpu", "", "gpu_id")
    for: 1m
    ladder: [reboot, replace]
    supporting:
      - name: Uncorrectable memory errors
        query: amd_gpu_ecc_uncorrect_total > 0
        rulesOut: a memory error
    runbook: Read `amd-smi metric --ecc` and the kernel log. The exporter says 1 for healthy and 0 for unhealthy.

  amd-memory-failed:
    title: New uncorrectable error in an AMD GPU's memory
    kind: event
    parameters: {window: 5m}
    # An event's value is a count that rises only when it happens again.
    check: label_join(amd_gpu_ecc_uncorrect_total > min_over_time(amd_gpu_ecc_uncorrect_total[$window]), "gpu", "", "gpu_id")
    ladder: [reboot, replace]
    killsWork: true

  amd-gpu-hot:
    title: An AMD GPU runs hot
    parameters: {limit: 100}
    check: label_join(amd_gpu_junction_temperature > $limit < 150, "gpu", "", "gpu_id")
    for: 10m
    avoid: true
    overrides:
      - selector: cooling=liquid
        parameters: {limit: 90}
