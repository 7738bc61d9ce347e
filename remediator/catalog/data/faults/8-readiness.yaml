node-not-ready:
  title: A node is NotReady, and its hardware explains why
  family: Host
  scope: node
  labelled: true
  parameters: {window: 30m}
  # A dead node's exporters die with it, so what they last said counts.
  check: |
    $not_ready and on (node) gpu_remediator:gpus_expected and on (node) (
      last_over_time(gpu_remediator:check{$critical_faults}[$window])
      or last_over_time($failing(host-memory-errors, nic-faulty, psu-failed)[$window])
      or $per_host(ipmi_chassis_power_state == 0))
  for: 5m
  lookback: 0s
  ladder: [reboot, reprovision, replace]
  companion: true
  inputs: &readiness ['kube_node_status_condition{condition="Ready", status="true"}']
  supporting: [other-faults, gpus-reporting, uptime]
  runbook: >-
    NotReady alone is never enough: a failed check, a host fault or the BMC's power reading stands behind this one. Read
    the BMC's event log. A node that cannot run a Job needs a power cycle. The alert also fires when a repair's own reboot
    takes longer than its `for`; `remediator explain NODE` then shows Repairing, and nothing is needed.

node-gone:
  title: A node has vanished while its peers are well
  family: Host
  scope: node
  labelled: true
  parameters: {othersDown: 0.1}
  # Its peers are well if, in its rack and in the fleet, few of the other nodes are NotReady.
  check: |
    $not_ready and on (node) (
      gpu_remediator:node_info and on (rack)
        count by (rack) (gpu_remediator:node_info and on (node) $not_ready) - 1
          <= $othersDown * (count by (rack) (gpu_remediator:node_info) - 1))
    and on () count(gpu_remediator:node_info and on (node) $not_ready) - 1 <= $othersDown * (count(gpu_remediator:node_info) - 1)
    and on () gpu_remediator:gpus_reporting
    unless on (node) (
      gpu_remediator:gpus_reporting or gpu_remediator_agent_up or $per_host(node_boot_time_seconds) or $failing(node-not-ready))
  for: 10m
  ladder: [reboot, reprovision, replace]
  alwaysAsk: true
  inputs: *readiness
  supporting: [other-faults]
  runbook: >-
    Nothing says why, and it may only be cut off from the network with its work still running. Look at its console or
    BMC before you approve.
