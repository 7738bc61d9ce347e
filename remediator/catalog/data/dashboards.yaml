# A dashboard is rows of panels, and a row is shared out evenly. A panel is a `stat`, `table`, `bars` or `graph`, whose
# `queries` map a legend to PromQL, written as in the fault catalog and with the macros of dashboard_queries.py. `gpu` is
# short for the peaks of the node's GPUs. Queries under `red` are a graph's thresholds, or bars that are over theirs.
# `lists` are variables. __node, __range and __rate_interval become Grafana's.
# Only the controller's word is green, so that nothing is while it is down. A graph of states takes the worst of each
# step, which on a week's graph is longer than most of them last.
fleet:
  title: GPU fleet health
  from: now-6h
  points: 200  # Prometheus holds this many samples of every GPU in memory
  lists:
    rack: &racks $in_pools($racks and on (node) gpu_remediator:gpus_expected)
  rows:
    - - &leader
        stat: Leader
        about: &whole Of the whole fleet, whichever pool or rack is chosen.
        words: {1: one, 0: NONE}
        otherwise: SEVERAL
        queries: {leaders: sum(gpu_remediator_leader) or vector(0)}
      - &rules
        stat: Rules
        about: *whole
        words: {1: running}
        otherwise: NOT RUNNING
        good: blue
        queries: {rules: 'group(gpu_remediator:check{fault=""} > time() - 150) or vector(0)'}
      - &breaker
        stat: Breaker
        about: *whole
        words: {0: closed}
        otherwise: OPEN
        queries: {breaker: max(gpu_remediator_breaker_trips)}
      - stat: Managed nodes
        about: *whole
        queries: {nodes: max(gpu_remediator_managed_nodes)}
      - stat: Blind nodes
        about: >-
          Managed and Ready, but without GPU readings. `remediator doctor` says why. Of the whole fleet, whichever pool or
          rack is chosen.
        bad: 1
        queries: {nodes: 'max(gpu_remediator_blind_nodes) and on () gpu_remediator:check{fault=""} > time() - 150'}
    - - stat: GPUs reporting
        queries: {GPUs: "sum($chosen(gpu_remediator:gpus_reporting))"}
      - stat: Nodes with a failing check
        bad: 1
        good: blue
        queries:
          nodes: |
            count($chosen(group by (node) (gpu_remediator:check{fault!="", node!=""})))
            or count($chosen(gpu_remediator:gpus_reporting)) * 0 and on () gpu_remediator:check{fault=""} > time() - 150
      - stat: GPUs out of service
        about: On the nodes that the remediator has cordoned. Of whole pools, whichever rack is chosen.
        bad: 1
        queries: {GPUs: sum(max by (pool) ($of_pools(gpu_remediator_gpus_out_of_service)))}
    - - table: Failing checks
        about: >-
          A check fails before its alert has waited out its `for`, and a sticky Xid gauge outlasts its repair. One that
          names no node is listed whichever pool or rack is chosen.
        columns: {node: Node, gpu: GPU, fault: Fault}
        queries: {checks: '$chosen(group by (node, gpu, fault) (gpu_remediator:check{fault!=""}))'}
      - graph: Nodes by failing check
        stacked: true
        queries:
          "{{fault}}": |
            count by (fault) ($chosen(group by (node, fault) (
              max_over_time(gpu_remediator:check{fault!="", node!=""}[__rate_interval]))))
    - - graph: GPUs reporting and expected
        queries:
          reporting: sum($chosen(min_over_time(gpu_remediator:gpus_reporting[__rate_interval])))
          expected: sum($chosen(max_over_time(gpu_remediator:gpus_expected[__rate_interval])))
      - graph: Nodes with a failing check, by rack
        about: Racks need kube-state-metrics to export the rack label.
        queries:
          "rack {{rack}}": |
            count by (rack) ($chosen($once($racks) and on (node) max_over_time(gpu_remediator:check{fault!=""}[__rate_interval])))
    - - bars: Hottest nodes
        about: Red at or above the node's own limit for `gpu-hot`.
        unit: celsius
        red:
          "{{node}}": sort_desc(topk(10, $chosen($tuned(gpu-hot, $per_node(DCGM_FI_DEV_GPU_TEMP >= $limit < 125)))))
        queries:
          "{{node}}": |
            sort_desc(topk(10, $chosen($per_node(DCGM_FI_DEV_GPU_TEMP < 125)))
              unless on (node) $tuned(gpu-hot, $per_node(DCGM_FI_DEV_GPU_TEMP >= $limit < 125)))
      - graph: GPU temperature
        about: Of each node's hottest GPU. The limits are those that the chosen nodes have for `gpu-hot`.
        unit: celsius
        queries:
          # Naming the nodes costs far less after the GPUs are gathered.
          hottest: max($chosen($per_node(max by ($host_labels) (DCGM_FI_DEV_GPU_TEMP < 125))))
          median: quantile(0.5, $chosen($per_node(max by ($host_labels) (DCGM_FI_DEV_GPU_TEMP < 125))))
        red:
          lowest limit: min($chosen($once($tuned(gpu-hot, gpu_remediator:gpus_expected * 0 + $limit))))
          highest limit: max($chosen($once($tuned(gpu-hot, gpu_remediator:gpus_expected * 0 + $limit))))
      - graph: GPU utilisation
        unit: percent
        queries: {mean of the nodes: avg($chosen($per_node(avg by ($host_labels) (DCGM_FI_DEV_GPU_UTIL <= 100))))}

node:
  title: GPU node
  from: now-3h
  points: 200
  lists:
    rack: *racks
    # The rules remember a node for an hour, so hourly steps find those that have gone.
    node: |
      $chosen(gpu_remediator:gpus_expected or last_over_time(gpu_remediator:gpus_expected[__range:1h])
        or $per_node(DCGM_FI_DEV_FB_USED))
  rows:
    - - *leader
      - *rules
      - stat: GPUs reporting
        queries: {GPUs: 'max(gpu_remediator:gpus_reporting{node="__node"})'}
      - stat: GPUs expected
        queries: {GPUs: 'max(gpu_remediator:gpus_expected{node="__node"})'}
      - stat: Allocatable
        queries: {GPUs: 'max(kube_node_status_allocatable{node="__node", resource="nvidia_com_gpu"})'}
      - stat: Scheduling
        words: {0: enabled}
        otherwise: cordoned
        good: blue
        queries: {cordon: 'max(kube_node_spec_unschedulable{node="__node"})'}
      - stat: Uptime
        unit: s
        queries: {uptime: $its_host(time() - node_boot_time_seconds)}
    - - graph: Failing checks
        stacked: true
        queries:
          "{{fault}} {{gpu}}": group by (fault, gpu) (max_over_time(gpu_remediator:check{node="__node", fault!=""}[__rate_interval]))
      - graph: Repair
        about: Phases that fall into one step of the graph are stacked.
        stacked: true
        queries:
          "{{phase}}": group by (phase) (max_over_time(gpu_remediator_repair_info{repair_node="__node"}[__rate_interval]))
    - - graph: Temperature
        unit: celsius
        gpu: DCGM_FI_DEV_GPU_TEMP < 125
        red: {gpu-hot: "$line(gpu-hot, $limit)", gpu-thermal-trip: "$line(gpu-thermal-trip, $limit)"}
      - graph: Memory temperature
        unit: celsius
        gpu: DCGM_FI_DEV_MEMORY_TEMP < 125
        red: {gpu-hot: "$line(gpu-hot, $memoryLimit)"}
      - graph: Power
        unit: watt
        gpu: DCGM_FI_DEV_POWER_USAGE < 1e4
        red:
          gpu-power-abnormal: $line(gpu-power-abnormal, $ceiling)
          gpu-power-abnormal, over the GPU's limit: |
            min($tuned(gpu-power-abnormal, $its_node(DCGM_FI_DEV_POWER_MGMT_LIMIT > 0 < 1e4) * $overLimit))
    - - {graph: Utilisation, unit: percent, queries: {"GPU {{gpu}}": $its_gpu(DCGM_FI_DEV_GPU_UTIL <= 100)}}
      - {graph: SM clock, unit: "suffix: MHz", queries: {"GPU {{gpu}}": $low($its_gpu(DCGM_FI_DEV_SM_CLOCK < 1e4))}}
      - graph: Clock events
        about: >-
          Why a GPU lowers its clocks. The power cap is normal under load. Empty while there is no event, and without the
          shipped counters file.
        stacked: true
        queries:
          "GPU {{gpu}}: power cap": $clock_event(4, "power_cap")
          "GPU {{gpu}}: hardware slowdown": $clock_event(8, "hw_slowdown")
          "GPU {{gpu}}: heat, by the driver": $clock_event(32, "sw_thermal")
          "GPU {{gpu}}: heat, by the hardware": $clock_event(64, "hw_thermal")
          "GPU {{gpu}}: power brake": $clock_event(128, "hw_power_brake")
    - - graph: Last Xid
        about: The exporter keeps the code until the next one, or until it restarts.
        gpu: DCGM_FI_DEV_XID_ERRORS < 1000
      - {graph: Memory used, unit: mbytes, gpu: DCGM_FI_DEV_FB_USED < $blank}
    - - {graph: Double-bit errors, about: Needs the shipped counters file., gpu: DCGM_FI_DEV_ECC_DBE_VOL_TOTAL < 1e9}
      - graph: Rows remapped after uncorrectable errors
        gpu: DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS < 1e6
        red: {memory-exhausted: "$line(memory-exhausted, $rows)"}
      - graph: Correctable memory errors
        about: In the `window` of `ecc-spike`. Needs the shipped counters file.
        queries:
          "GPU {{gpu}}": $peak($as_checked(ecc-spike, $its_gpu(increase(DCGM_FI_DEV_ECC_SBE_VOL_TOTAL[$window]) < 1e9)))
        red: {ecc-spike: "$line(ecc-spike, $errors)"}
    - - graph: PCIe width
        about: Lanes in use. A GPU is judged against its siblings. Needs the shipped counters file.
        queries: {"GPU {{gpu}}": $low($its_gpu(DCGM_FI_DEV_PCIE_LINK_WIDTH <= 32))}
      - graph: PCIe generation
        about: An idle GPU lowers it. Needs the shipped counters file.
        queries: {"GPU {{gpu}}": $low($its_gpu(DCGM_FI_DEV_PCIE_LINK_GEN < 10))}
      - graph: PCIe replays
        unit: "suffix: /min"
        queries:
          "GPU {{gpu}}": $peak($as_checked(pcie-replays, $its_gpu(rate(DCGM_FI_DEV_PCIE_REPLAY_COUNTER[$window]) * 60 < 1e6)))
        red: {pcie-replays: "$line(pcie-replays, $perMinute)"}
    # Each architecture has its own counters. `$from` keeps one that stands still from hiding another.
    - - graph: NVLink CRC errors
        about: In the `window` of `nvlink-degraded`. Needs the shipped counters file.
        queries:
          "GPU {{gpu}}": |
            $peak($as_checked(nvlink-degraded, $its_gpu(
              $from("flit", increase(DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL[$window]) < 1e9)
              or increase(DCGM_FI_DEV_NVLINK_ERROR_DL_CRC[$window]) < 1e9)))
        red: {nvlink-degraded: "$line(nvlink-degraded, $crcErrors)"}
      - graph: NVLink recoveries
        about: Any rise is a fault. Needs the shipped counters file.
        queries:
          "GPU {{gpu}}": |
            $peak($its_gpu(
              $from("flit", DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL < 1e9)
              or $from("link", DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY < 1e9)
              or DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS < 1e9))
          "GPU {{gpu}}: failed": $peak($its_gpu(DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS < 1e9))
      - graph: Fabric
        about: The number of GPUs in each state. Needs the shipped counters file, and NVSwitches.
        queries:
          registered: count($low($its_gpu(DCGM_FI_DEV_FABRIC_MANAGER_STATUS < 100)) == 3)
          not registered: count($peak($here(gpu_remediator:fabric_status)))
          down: count($peak(group by (uuid) ($here($fabric_failures))))
          health not fine: count($peak(group by (uuid) ($here(gpu_remediator:fabric_flags or gpu_remediator:fabric_summary))))
    - - graph: RDMA port state
        about: 4 is active, 1 is down, and 2 and 3 wait for a subnet manager. A port without a cable is down too.
        queries:
          "{{device}}/{{port}}": $its_host(min_over_time($port_state[__rate_interval]), device, port)
      - graph: RDMA port rate
        unit: bps
        queries:
          "{{device}}/{{port}}": $its_host(min_over_time($port_rate[__rate_interval]) * 8, device, port)
      - graph: RDMA port problems
        about: As the agent finds them. Empty while there is no problem, and without the agent.
        stacked: true
        queries:
          "{{device}}/{{port}}: {{problem}}": |
            group by (device, port, problem) (max_over_time(gpu_remediator_agent_rdma_problem{node="__node"}[__rate_interval]))
    - - graph: RDMA link drops
        about: In the `window` of `ib-flapping`.
        queries:
          "{{device}}/{{port}}": |
            $as_checked(ib-flapping, $its_host(floor(increase(node_infiniband_link_downed_total[$window])), device, port))
        red: {ib-flapping: "$line(ib-flapping, $times)"}
      - graph: RDMA link errors
        about: In the `window` of `ib-degraded`.
        queries:
          "{{device}}/{{port}}: symbols": |
            $as_checked(ib-degraded, $its_host(increase(node_infiniband_symbol_error_total[$window]), device, port))
          "{{device}}/{{port}}: packets": |
            $as_checked(ib-degraded, $its_host(increase(node_infiniband_port_errors_received_total[$window]), device, port))
        red: {ib-degraded: "$line(ib-degraded, $errors)"}
      - graph: Link failures in the kernel log
        about: Of NVLinks, NVSwitches and network adapters. Empty while there is no failure, and without the agent.
        queries:
          SXid {{sxid}}: sum by (sxid) (max_over_time(gpu_remediator_agent_sxid_total{node="__node"}[__rate_interval]))
          "{{message}}": |
            sum by (message) (max_over_time(
              gpu_remediator_agent_message_total{node="__node", message=~"(link|switch|adapter)-.*"}[__rate_interval]))

remediation:
  title: GPU remediation
  from: now-7d
  rows:
    - - *breaker
      - stat: Pause
        words: {0: running}
        otherwise: PAUSED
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
    - - table: Jobs that are down
        about: A job has a row for each node that stopped it.
        columns: {workload: Job, repair_node: Node, state: State, cause: Cause, command: Command}
        queries: {jobs: "group by (workload, repair_node, state, cause, command) (gpu_remediator_stalled_gpus)"}
    - - graph: GPUs of stalled jobs
        about: A job counts once, in its worst state, however many nodes stopped it.
        stacked: true
        queries:
          "{{workload}}: {{state}}": >-
            max by (workload, state) (max_over_time(gpu_remediator_stalled_gpus{state="Stopped"}[__rate_interval]))
            or on (workload) max by (workload, state)
            (max_over_time(gpu_remediator_stalled_gpus{state="WaitingForCapacity"}[__rate_interval]))
            or on (workload) max by (workload, state) (max_over_time(gpu_remediator_stalled_gpus[__rate_interval]))
      - bars: Time to run again
        about: From a job's stop until all its pods were Ready.
        unit: s
        queries:
          median: >-
            histogram_quantile(0.5,
            sum by (le) (increase(gpu_remediator_job_stall_seconds_bucket{outcome="Running"}[__range]))) >= 0
          90%: >-
            histogram_quantile(0.9,
            sum by (le) (increase(gpu_remediator_job_stall_seconds_bucket{outcome="Running"}[__range]))) >= 0
      - bars: How stops ended
        about: A job that two nodes stopped counts twice.
        queries:
          "{{outcome}}": >-
            round(sum by (outcome) (increase(gpu_remediator_job_stall_seconds_bucket{le="+Inf"}[__range])))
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
        about: &peaks Each series is its highest in a step of the graph, so a repair that moved on counts more than once.
        stacked: true
        queries: {"{{phase}}": "max by (phase) (max_over_time(gpu_remediator_repairs[__rate_interval])) > 0"}
      - graph: Queue, by what holds it
        about: *peaks
        stacked: true
        queries: {"{{by}}": "max by (by) (max_over_time(gpu_remediator_repairs_held[__rate_interval])) > 0"}
    - - graph: Nodes out of service, and the limit
        queries:
          out of service: max(max_over_time(gpu_remediator_slots_used[__rate_interval]))
          waiting for a person: max(max_over_time(gpu_remediator_slots_waiting_on_people[__rate_interval]))
        red:
          limit: max(max_over_time(gpu_remediator_slots_limit[__rate_interval]))
      - graph: GPUs out of service
        stacked: true
        queries: {"pool {{pool}}": "max by (pool) (max_over_time(gpu_remediator_gpus_out_of_service[__rate_interval]))"}
      - graph: Breaker and pause
        queries:
          open trips: max(max_over_time(gpu_remediator_breaker_trips[__rate_interval]))
          paused: max(max_over_time(gpu_remediator_paused[__rate_interval]))
    - - *leader
      - *rules
      - stat: Evidence
        words: {1: available}
        otherwise: UNAVAILABLE
        queries: {evidence: min(gpu_remediator_evidence_available) and on () gpu_remediator_leader == 1}
      - stat: Last heartbeat
        about: Through Alertmanager, which repeats it every five minutes. Not heard if none has come, or nobody leads.
        unit: s
        bad: 900
        empty: Not heard
        # A replica that has just started says 0.
        queries:
          age: |
            time() - max(max_over_time(gpu_remediator_heartbeat_timestamp_seconds[15m]) > 0) and on () gpu_remediator_leader == 1
      - stat: GPUs by mode
        queries: {"{{mode}}": "sum by (mode) (max by (pool, mode) (gpu_remediator_managed_gpus))"}
