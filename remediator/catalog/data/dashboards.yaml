# A dashboard is rows of panels, and a row is shared out evenly. A panel is a `stat`, `table`, `bars` or `graph`, whose
# `queries` map a legend to PromQL, written as in the fault catalog. `gpu` and `host` read the chosen node's raw series.
# __node, __range and __rate_interval become Grafana's variables.
fleet:
  title: GPU fleet health
  from: now-6h
  rows:
    - - stat: Managed nodes
        queries: {nodes: max(gpu_remediator_managed_nodes)}
      - stat: GPUs reporting
        queries: {GPUs: "sum(gpu_remediator:gpus_reporting)"}
      - stat: Nodes with a failing check
        bad: 1
        queries:
          nodes: count(group by (node) (gpu_remediator:check{fault!="", node!=""})) or count(gpu_remediator:check) * 0
      - stat: GPUs out of service
        about: On the nodes that the remediator has cordoned.
        bad: 1
        queries: {GPUs: sum(max by (pool) (gpu_remediator_gpus_out_of_service))}
      - stat: Blind nodes
        about: Managed and Ready, but without GPU readings. `remediator doctor` says why.
        bad: 1
        queries: {nodes: max(gpu_remediator_blind_nodes)}
      - &breaker
        stat: Breaker
        words: {0: closed}
        otherwise: OPEN
        bad: 1
        queries: {breaker: max(gpu_remediator_breaker_trips)}
    - - table: Failing checks
        about: A check fails before its alert has waited out its `for`, and a sticky Xid gauge outlasts its repair.
        columns: {node: Node, gpu: GPU, fault: Fault}
        queries: {checks: 'group by (node, gpu, fault) (gpu_remediator:check{fault!=""})'}
      - graph: Nodes by failing check
        stacked: true
        queries:
          "{{fault}}": count by (fault) (group by (node, fault) (gpu_remediator:check{fault!="", node!=""}))
    - - graph: GPUs reporting and expected
        queries: {reporting: "sum(gpu_remediator:gpus_reporting)", expected: "sum(gpu_remediator:gpus_expected)"}
      - graph: Nodes with a failing check, by rack
        about: Racks need kube-state-metrics to export the rack label.
        queries:
          "rack {{rack}}": count by (rack) (gpu_remediator:node_info and on (node) gpu_remediator:check{fault!=""})
    - - bars: Hottest nodes
        unit: celsius
        bad: 85
        queries: {"{{node}}": "topk(10, $per_node(DCGM_FI_DEV_GPU_TEMP < 150))"}
      - graph: GPU temperature
        unit: celsius
        queries: {hottest: max(DCGM_FI_DEV_GPU_TEMP < 150), median: "quantile(0.5, DCGM_FI_DEV_GPU_TEMP < 150)"}
      - graph: GPU utilisation
        unit: percent
        queries: {mean: avg(DCGM_FI_DEV_GPU_UTIL <= 100)}

node:
  title: GPU node
  from: now-3h
  rows:
    - - stat: GPUs reporting
        queries: {GPUs: 'max(gpu_remediator:gpus_reporting{node="__node"})'}
      - stat: GPUs expected
        queries: {GPUs: 'max(gpu_remediator:gpus_expected{node="__node"})'}
      - stat: Allocatable
        queries: {GPUs: 'max(kube_node_status_allocatable{node="__node", resource="nvidia_com_gpu"})'}
      - stat: Scheduling
        words: {0: enabled}
        otherwise: cordoned
        bad: 1
        queries: {cordon: 'max(kube_node_spec_unschedulable{node="__node"})'}
      - stat: Uptime
        unit: s
        host: time() - node_boot_time_seconds
    - - graph: Failing checks
        stacked: true
        queries: {"{{fault}} {{gpu}}": 'group by (fault, gpu) (gpu_remediator:check{node="__node", fault!=""})'}
      - graph: Repair
        stacked: true
        queries: {"{{phase}}": 'group by (phase) (gpu_remediator_repair_info{repair_node="__node"})'}
    - - {graph: Temperature, unit: celsius, gpu: DCGM_FI_DEV_GPU_TEMP < 150}
      - {graph: Memory temperature, unit: celsius, gpu: DCGM_FI_DEV_MEMORY_TEMP < 150}
      - {graph: Power, unit: watt, gpu: DCGM_FI_DEV_POWER_USAGE < 1e4}
    - - {graph: Utilisation, unit: percent, gpu: DCGM_FI_DEV_GPU_UTIL <= 100}
      - {graph: SM clock, unit: "suffix: MHz", gpu: DCGM_FI_DEV_SM_CLOCK < 1e4}
      - {graph: Memory used, unit: mbytes, gpu: DCGM_FI_DEV_FB_USED < $blank}
    - - graph: Last Xid
        about: The exporter keeps the code until the next one, or until it restarts.
        gpu: DCGM_FI_DEV_XID_ERRORS < 1000
      - {graph: Double-bit errors, about: Needs the shipped counters file., gpu: DCGM_FI_DEV_ECC_DBE_VOL_TOTAL < 1e9}
      - {graph: Rows remapped after uncorrectable errors, gpu: DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS < 1e6}
    - - graph: Correctable memory errors
        about: Needs the shipped counters file.
        unit: "suffix: /s"
        gpu: rate(DCGM_FI_DEV_ECC_SBE_VOL_TOTAL[__rate_interval])
      - {graph: PCIe replays, unit: "suffix: /s", gpu: "rate(DCGM_FI_DEV_PCIE_REPLAY_COUNTER[__rate_interval])"}
      - graph: Clock event bits
        about: 8 is a hardware slowdown, 32 and 64 are heat, 128 is the power brake. Needs the shipped counters file.
        gpu: DCGM_FI_DEV_CLOCK_THROTTLE_REASONS < 1e6

remediation:
  title: GPU remediation
  from: now-7d
  rows:
    - - *breaker
      - stat: Pause
        words: {0: running}
        otherwise: PAUSED
        bad: 1
        queries: {pause: max(gpu_remediator_paused)}
      - stat: Awaiting approval
        bad: 1
        queries: {repairs: 'max(gpu_remediator_repairs{phase="AwaitingApproval"})'}
      - stat: Needing attention
        about: Parked nodes are counted apart.
        bad: 1
        queries: {repairs: 'max(gpu_remediator_repairs{phase="NeedsAttention"}) - max(gpu_remediator_parked_nodes)'}
      - stat: Parked
        queries: {nodes: max(gpu_remediator_parked_nodes)}
      - stat: GPU-hours out of service
        about: Over the time shown.
        queries: {hours: "sum(increase(gpu_remediator_out_of_service_gpu_seconds_total[__range])) / 3600"}
    - - {stage: detect, about: From the fault's first sample to its confirmation.}
      - {stage: isolate, about: From the fault's first sample to the cordon.}
      - {stage: recover, about: From the fault's first sample to the end of the action that cured it.}
      - {stage: return, about: From the fault's first sample until the node is back in service.}
    - - table: Open repairs
        columns: {repair_node: Node, faults: Faults, phase: Phase, action: Plan, held_by: Held by}
        queries: {repairs: "group by (repair_node, faults, phase, action, held_by) (gpu_remediator_repair_info)"}
    - - bars: Success by action
        about: The share of attempts after which the node passed validation.
        unit: percentunit
        queries:
          "{{action}}": >-
            sum by (action) (increase(gpu_remediator_attempt_results_total{result="cured"}[__range]))
            / (sum by (action) (increase(gpu_remediator_attempt_results_total[__range])) > 0)
      - bars: Attempts
        queries:
          "{{action}}": round(sum by (action) (increase(gpu_remediator_attempt_results_total[__range])) > 0)
      - bars: Repairs ended
        queries: {"{{phase}}": "round(sum by (phase) (increase(gpu_remediator_repairs_ended_total[__range])))"}
    - - graph: Open repairs by phase
        stacked: true
        queries: {"{{phase}}": max by (phase) (gpu_remediator_repairs) > 0}
      - graph: Queue, by what holds it
        stacked: true
        queries: {"{{by}}": max by (by) (gpu_remediator_repairs_held) > 0}
    - - graph: Nodes out of service, and the limit
        queries:
          out of service: max(gpu_remediator_slots_used)
          waiting for a person: max(gpu_remediator_slots_waiting_on_people)
          limit: max(gpu_remediator_slots_limit)
      - graph: GPUs out of service
        stacked: true
        queries: {"pool {{pool}}": max by (pool) (gpu_remediator_gpus_out_of_service)}
      - graph: Breaker and pause
        queries: {open trips: max(gpu_remediator_breaker_trips), paused: max(gpu_remediator_paused)}
    - - stat: Leader
        words: {1: one, 0: NONE}
        otherwise: SEVERAL
        queries: {leaders: sum(gpu_remediator_leader)}
      - stat: Evidence
        words: {1: available}
        otherwise: UNAVAILABLE
        queries: {evidence: min(gpu_remediator_evidence_available)}
      - stat: Last heartbeat
        about: Through Alertmanager, which repeats it every five minutes.
        unit: s
        bad: 900
        queries: {age: time() - max(gpu_remediator_heartbeat_timestamp_seconds > 0)}
      - stat: GPUs by mode
        queries: {"{{mode}}": "sum by (mode) (max by (pool, mode) (gpu_remediator_managed_gpus))"}
