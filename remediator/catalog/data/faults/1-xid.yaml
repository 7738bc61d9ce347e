xid:
  title: The driver reported an Xid
  family: Xid
  kind: event
  labels: [xid]
  parameters: {window: 2m, maxAge: 1h}
  lookback: $window
  # `recent` catches a code that the gauge showed only between two evaluations. Exporters with an err_code label give
  # each code its own series. On older ones a higher code hides a lower from max_over_time, so they are also sampled.
  check: |
    $from("gauge", $xid_codes(DCGM_FI_DEV_XID_ERRORS) ^ 0)
    or $from("recent", 0 * (
      $xid_codes(max_over_time(DCGM_FI_DEV_XID_ERRORS{err_code!="0"}[$window]))
      or last_over_time($xid_codes(DCGM_FI_DEV_XID_ERRORS{err_code=""})[$window:10s])
      or $xid_codes(DCGM_FI_DEV_XID_ERRORS{err_code=""})))
    or $from("window", DCGM_EXP_XID_ERRORS_COUNT{xid=~"[1-9][0-9]{0,2}"} >= 1 < 1e9)
    or $from("total", DCGM_EXP_XID_ERRORS_TOTAL{xid=~"[1-9][0-9]{0,2}"} >= 1 < 1e9)
    or $from("agent", $agent_xid{xid=~"[1-9][0-9]{0,2}", detail!="injected"} > time() - $seconds($maxAge))
  inputs: [$readings, DCGM_FI_DEV_XID_ERRORS]
  supporting: [last-xid, gpus-reporting, overheating, remap-failure]
  runbook: >-
    Each code is a fault of its own, such as xid-79, and this one check finds them all. A code that the table does
    not list only notifies. Read the node's kernel log (`dmesg | grep NVRM`) for the full line.

driver-asks-reset:
  title: The driver asks for a GPU reset
  family: Xid
  labelled: true
  check: gpu_remediator:recovery_action == 1 or gpu_remediator:recovery_action == 4 or gpu_remediator:recovery_action == 6
  ladder: [reset-gpu, reboot, reprovision, replace]
  companion: true
  inputs: &recovery [DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION]
  supporting: [last-xid, remap-failure]
  runbook: The driver's own verdict on an earlier error, and the one to follow for codes that depend on context.

driver-asks-reboot:
  title: The driver asks for a reboot
  family: Xid
  labelled: true
  check: gpu_remediator:recovery_action == 2 or gpu_remediator:recovery_action == 7
  ladder: [reboot, reprovision, replace]
  companion: true
  inputs: *recovery
  supporting: [last-xid, gpus-reporting]
  runbook: The driver says that a reset is not enough.

driver-asks-drain:
  title: The driver asks for peer traffic to be drained
  family: Xid
  labelled: true
  check: gpu_remediator:recovery_action == 3 or gpu_remediator:recovery_action == 5 or gpu_remediator:recovery_action > 7
  inputs: *recovery
  supporting: [last-xid, recovery-action]
  runbook: >-
    Stop the jobs that span this GPU's peers (action 3), or recover its IMEX domain (5). The driver then says what is
    left to do. An action above 7 is newer than this catalog.

log-asks-reset:
  title: Xid 154 asked for a GPU reset
  family: Xid
  kind: event
  labels: [xid]
  parameters: {maxAge: 1h}
  # The driver takes a request back by changing the action to none.
  check: |
    $from("agent", $agent_xid{xid="154", detail=~"reset|drain-and-reset"} > time() - $seconds($maxAge)
      unless $agent_xid{xid="154", detail=~"reset|drain-and-reset"}
        < on (node, pci_bus_id) group_left () max by (node, pci_bus_id) ($agent_xid{xid="154", detail="none"}))
  ladder: [reset-gpu, reboot, reprovision, replace]
  companion: true
  inputs: &logged [$readings, gpu_remediator_agent_up]
  supporting: [last-xid, recovery-action]
  runbook: The driver's recovery action, as the agent read it in the kernel log.

log-asks-reboot:
  title: Xid 154 asked for a reboot
  family: Xid
  kind: event
  labels: [xid]
  parameters: {maxAge: 1h}
  check: |
    $from("agent", $agent_xid{xid="154", detail="reboot"} > time() - $seconds($maxAge)
      unless $agent_xid{xid="154", detail="reboot"}
        < on (node, pci_bus_id) group_left () max by (node, pci_bus_id) ($agent_xid{xid="154", detail="none"}))
  ladder: [reboot, reprovision, replace]
  companion: true
  inputs: *logged
  supporting: [last-xid, recovery-action]
  runbook: The driver's recovery action, as the agent read it in the kernel log.

job-xids:
  title: One job causes application Xids on several nodes
  family: Xid
  scope: fleet
  labels: [namespace, workload]
  parameters: {nodes: 2, window: 30m}
  check: |
    count by (namespace, workload) (
      group by (namespace, workload, node) (last_over_time(gpu_remediator:application_xids[$window]))) >= $nodes
  runbook: Xid 13, 31 or 43 follows the job, not a GPU. Tell its owner; compute-sanitizer finds most such bugs.

gpu-suspect:
  title: Different workloads keep failing on one GPU or node
  family: Xid
  labelled: true
  parameters: {times: 3, window: 1d, factor: 3}
  # A workload that also fails on other nodes is no witness against this GPU. Failed pods name no GPU, and are too
  # little to act on: they count only where the ladder does no more than tell.
  check: |
    count by (node, gpu, uuid) (
      last_over_time(gpu_remediator:application_xids[$window])
      unless on (namespace, workload) count by (namespace, workload) (
        group by (namespace, workload, node) (last_over_time(gpu_remediator:application_xids[$window]))) > 1
    ) >= $times
    or ($witnesses($window) - round($factor * $failures_expected($window) / $leniency)
      and on (node) $only_warned(gpu-suspect)) >= $times
  inputs: [$readings]
  supporting: [last-xid, double-bit, overheating, failed-workloads]
  runbook: >-
    With a GPU named, Xid 13, 31 or 43 follows it across workloads. Without one, different workloads' GPU pods fail on
    this node: at least `times` more than `factor` times what the other nodes' rate predicts. The cause may also be
    its disk, network or software. Read those pods' logs, and run `dcgmi diag -r 3` when the node is idle.
