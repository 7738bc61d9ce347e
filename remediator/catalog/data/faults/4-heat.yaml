rack-hot:
  title: A whole rack runs hot or short of power
  family: Heat and power
  scope: fleet
  labels: [rack]
  parameters: {limit: 85, nodes: 3, share: 0.5, manyNodes: 8}
  # Nodes without a rack label may be a whole fleet, in which a few warm ones must not excuse all the others.
  check: |
    count by (rack) (
      $rack_nodes and on (node) (
        $tuned(rack-hot, $per_node(DCGM_FI_DEV_GPU_TEMP >= $limit < 125)) or gpu_remediator:clock_events
        or $clock_count("hw_thermal") or $clock_count("hw_power_brake") or $clock_count("hw_slowdown"))
    ) >= $nodes >= (
      clamp_max(count by (rack) ($tuned(rack-hot, gpu_remediator:node_info{rack!=""})) * $share, $manyNodes)
      or count by (rack) ($rack_nodes) * $share)
  for: 2m
  runbook: >-
    Call the facility: cooling or power has failed. While this lasts, the heat and power faults of the rack's nodes are
    held back, but not the heat faults of a node that is 8 C further over its limit than two thirds of the rack's hot
    nodes. A node's limit follows its override here or in `gpu-hot`. Nodes without a rack label count as one rack.

gpu-hot:
  title: A GPU runs hot
  family: Heat and power
  labelled: true
  parameters: {limit: 85, memoryLimit: 95}
  # Sensors are known to report garbage such as 345.
  check: |
    ($per_gpu(DCGM_FI_DEV_GPU_TEMP >= $limit < 125 or DCGM_FI_DEV_MEMORY_TEMP >= $memoryLimit < 125) or $clock_bit(32))
  heldBack: &warm_room $nodes_of(rack, rack-hot) unless on (node) gpu_remediator:stands_out
  for: 10m
  inputs: [DCGM_FI_DEV_GPU_TEMP]
  supporting: [temperature, power, sm-clock, hot-rack]
  runbook: >-
    The GPU is at the top of its range and lowers its clocks a little. Check airflow, fans and coolant. With
    `avoid: true` the node becomes less preferred and its pods are offered a move.

gpu-thermal-slowdown:
  title: Heat has forced a GPU to halve its clocks
  family: Heat and power
  labelled: true
  check: ($clock_bit(64) or $clock_count("hw_thermal"))
  heldBack: *warm_room
  for: 3m
  lookback: &exporter_window 5m
  ladder: [quarantine]
  inputs: &clock_events [DCGM_FI_DEV_CLOCK_THROTTLE_REASONS, DCGM_EXP_CLOCK_EVENTS_COUNT]
  supporting: [temperature, power, sm-clock, hot-rack]
  runbook: HW_THERMAL_SLOWDOWN. Software cannot fix cooling. Have the heat sink, fans or cold plate checked.

gpu-power-brake:
  title: The power supply is braking a GPU
  family: Heat and power
  labelled: true
  check: ($clock_bit(128) or $clock_count("hw_power_brake"))
  heldBack: $nodes_of(rack, rack-hot)
  for: 3m
  lookback: *exporter_window
  ladder: [quarantine]
  inputs: *clock_events
  supporting: [power, sm-clock, overheating, hot-rack]
  runbook: The chassis asserts the power brake. Have its power supplies and feeds checked. Power capping is not this.

gpu-hw-slowdown:
  title: A GPU is in hardware slowdown with no stated cause
  family: Heat and power
  labelled: true
  check: |
    ($clock_bit(8) or $clock_count("hw_slowdown"))
    unless on (node, uuid) $failing(gpu-thermal-slowdown, gpu-power-brake)
  heldBack: $nodes_of(rack, rack-hot)
  for: 5m
  lookback: *exporter_window
  ladder: [reboot, quarantine]
  inputs: *clock_events
  supporting: [power, sm-clock, overheating, hot-rack]
  runbook: HW_SLOWDOWN without heat or a power brake. It can stick after a power dip, which a reboot clears.

gpu-thermal-trip:
  title: A GPU is about to shut down from heat
  family: Heat and power
  labelled: true
  parameters: {limit: 96}
  # The GPU's own shutdown temperature counts where it is exported, and is a temperature rather than a margin.
  check: |
    $per_gpu(DCGM_FI_DEV_GPU_TEMP >= $limit < 125
      or DCGM_FI_DEV_GPU_TEMP >= 85 < 125 >= on (instance, UUID) group_left ()
        max by (instance, UUID) (DCGM_FI_DEV_SHUTDOWN_TEMP > 85 < 125) - 1)
  heldBack: *warm_room
  for: 1m
  ladder: [quarantine]
  inputs: [DCGM_FI_DEV_GPU_TEMP]
  supporting: [temperature, power, hot-rack]
  runbook: Cooling has failed on this node. If the GPU trips, it falls off the bus with Xid 79.

gpu-power-abnormal:
  title: A GPU draws abnormal power
  family: Heat and power
  parameters: {ceiling: 1600, overLimit: 1.15, underLimit: 0.2}
  check: |
    DCGM_FI_DEV_POWER_USAGE > $ceiling < 1e4
    or abs((DCGM_FI_DEV_POWER_USAGE < 1e4) / (DCGM_FI_DEV_POWER_MGMT_LIMIT > 0 < 1e4) - ($overLimit + $underLimit) / 2)
      > ($overLimit - $underLimit) / 2
      and on (instance, UUID) (DCGM_FI_PROF_PIPE_TENSOR_ACTIVE > 0.3 <= 1)
  for: 10m
  inputs: [DCGM_FI_DEV_POWER_USAGE]
  supporting: [power, sm-clock, temperature]
  runbook: >-
    Under real load the GPU draws well over its power limit or a fraction of it. Suspect its sensor or its voltage
    regulators. Running at the limit is normal.
