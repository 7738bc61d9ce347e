gpu-slow:
  title: A busy GPU runs slower than its peers or than it used to
  family: Silent slowness
  parameters: {ofPeers: 0.8, ofBaseline: 0.6, baseline: 1d}
  # Peers are the GPUs of the same model in the same job. Only each pod's slowest GPU is relabelled and compared.
  check: |
    (
      $with_workload(bottomk by (modelName, $pod_labels) (1, DCGM_FI_DEV_SM_CLOCK))
        < on (modelName, namespace, workload) group_left () $ofPeers * (
          avg by (modelName, namespace, workload) ($with_workload(
            quantile by (modelName, $pod_labels) (0.5, DCGM_FI_DEV_SM_CLOCK < 1e4))))
      or DCGM_FI_DEV_SM_CLOCK < on (UUID) group_left ()
        $ofBaseline * max by (UUID) (DCGM_FI_DEV_SM_CLOCK offset $baseline < 1e4)
    )
    and on (instance, UUID) (DCGM_FI_DEV_GPU_UTIL > 90 <= 100)
  for: 15m
  inputs: [DCGM_FI_DEV_SM_CLOCK]
  supporting: [sm-clock, power, overheating, link-faults]
  runbook: >-
    A synchronous job runs at this GPU's pace. Look at heat first, then at locked clocks or a lowered power limit
    (`nvidia-smi -q -d CLOCK,POWER`), then run `dcgmi diag -r 3`.

straggler:
  title: A node's steps take longer than its job's
  family: Silent slowness
  scope: node
  labelled: true
  labels: &job [namespace, workload]
  parameters: {factor: 1.2}
  check: |
    $on_own_gpus($step_time) / on (namespace, workload) group_left ()
      quantile by (namespace, workload) (0.5, $per_node($of_job($step_time > 0), namespace, workload))
    > $factor
  for: 10m
  inputs: [$step_time]
  supporting: &slowness [overheating, link-faults, sm-clock]
  runbook: >-
    The value is the node's step time over the job's median. See whether straggler-hot or straggler-link names a cause;
    if neither does, look at the node's data loading and CPU.

job-stalled:
  title: A job's NCCL watchdog timed out
  family: Silent slowness
  scope: fleet
  labels: *job
  parameters: {window: 10m}
  check: $few_jobs(increase($nccl_timeouts[$window]) > 0)
  runbook: >-
    Every rank times out when one is late, so this blames no node. See whether straggler-hot or straggler-link names one.

straggler-hot:
  title: Heat on this node holds its job back
  family: Silent slowness
  scope: node
  labelled: true
  labels: *job
  check: $troubled and on (node) $hot_nodes
  for: 2m
  inputs: [$step_time, $nccl_timeouts]
  supporting: [temperature, sm-clock, hot-rack]
  runbook: The job lags or times out while this node is hot or throttled. Fix that before looking at the interconnect.

straggler-link:
  title: A link on this node holds its job back
  family: Silent slowness
  scope: node
  labelled: true
  labels: *job
  check: $troubled and on (node) $link_faults unless on (namespace, workload) $failing(straggler-hot)
  for: 2m
  inputs: [$step_time, $nccl_timeouts]
  supporting: *slowness
  runbook: The job lags or times out, heat does not explain it, and this node has a link fault. Follow that fault's runbook.

job-underuses-gpus:
  title: A job keeps its GPUs busy but does little on them
  family: Silent slowness
  scope: fleet
  labels: *job
  parameters: {util: 90, smActivity: 0.2, tensorActivity: 0.05}
  # The value is the job's mean DRAM activity, which the next two faults judge.
  check: |
    avg by (namespace, workload) ($with_workload(avg by ($pod_labels) (
      DCGM_FI_PROF_DRAM_ACTIVE
      and on (UUID) (DCGM_FI_PROF_SM_ACTIVE < $smActivity or DCGM_FI_PROF_PIPE_TENSOR_ACTIVE < $tensorActivity)
      and on (UUID) (DCGM_FI_DEV_GPU_UTIL > $util <= 100)))) <= 1
  ladder: [none]
  runbook: Raises no alert by itself. See job-starved and job-memory-bound.

job-starved:
  title: A job's GPUs are waiting for work
  family: Silent slowness
  scope: fleet
  labels: *job
  parameters: {dramActivity: 0.3}
  check: $failing(job-underuses-gpus) < $dramActivity
  for: 30m
  runbook: >-
    Advice for the job's owner, never a repair. Kernels run but compute and memory idle. Look for a hung collective,
    tiny batches or slow input.

job-memory-bound:
  title: A job is bound by GPU memory bandwidth
  family: Silent slowness
  scope: fleet
  labels: *job
  parameters: {dramActivity: 0.6}
  check: $failing(job-underuses-gpus) >= $dramActivity
  for: 30m
  runbook: Advice for the job's owner, never a repair. Larger batches, fused kernels or lower precision may help.
