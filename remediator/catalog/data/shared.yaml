# What several faults share. `$per_gpu`, `$per_node`, `$per_host`, `$failing`, `$alerting`, `$tuned`, `$only_warned`
# and `$seconds` are in compiler.py.
macros:
  # Old exporters print 2147483632 and above where a field is blank.
  blank: "2147483632"
  # One exporter's view of one GPU, before any relabelling. MIG instances and pods are left out.
  gpu_key: $host_labels, instance, UUID, uuid, gpu
  # A lost GPU keeps its Xid gauge, so that is no reading. A vGPU guest may have no temperature.
  readings: (DCGM_FI_DEV_GPU_TEMP < $blank or DCGM_FI_DEV_FB_USED < $blank $or_extra_readings)
  from(source, query): label_replace($query, "source", $source, "", "")
  # A counter's exact value while it is above its low in the window, also where a new pod has begun a new series.
  # A reboot or a hung exporter can outlast the window, so the last reading before it counts too.
  grown(counter, window): >-
    ($counter > 0 < 1e9 > on ($gpu_key) group_left () min by ($gpu_key) (min_over_time($counter[$window])
    or max by ($gpu_key) (last_over_time($counter[1h] offset $window))))
  agent_xid: gpu_remediator_agent_xid_last_timestamp_seconds
  xid_codes(gauge): count_values without () ("xid", $gauge >= 1 <= 999)
  risen(counter, window): ($counter - last_over_time($counter[5m] offset $window) >= 0 or $counter)
  xid_count(code, window): |
    max by (node, uuid, xid) (
      $per_gpu(
        $from("agent", sum without (detail) ($risen(gpu_remediator_agent_xid_total{xid=$code}, $window)))
        or $from("total", DCGM_EXP_XID_ERRORS_TOTAL{xid=$code} - on ($gpu_key) group_left ()
          max by ($gpu_key) (last_over_time(DCGM_EXP_XID_ERRORS_TOTAL{xid=$code}[5m] offset $window)) >= 0
          or DCGM_EXP_XID_ERRORS_TOTAL{xid=$code} + 0),
        xid))

  # With honorLabels off the workload is in exported_pod, and `pod` is the exporter.
  with_pod(query): |
    label_replace(label_replace(label_join($query, "any_pod", "/", "exported_namespace", "exported_pod", "namespace", "pod"),
      "namespace", "$1", "any_pod", "/*([^/]+)/.*"), "pod", "$1", "any_pod", "/*[^/]+/([^/]+).*")
  # With scrapes under 5 s apart, a series can begin and end between two of the coarse steps.
  last_seen(selector): |
    (timestamp($selector) or max_over_time(($selector * 0 + time())[10m:5s])
      or max_over_time(($selector * 0 + time())[2m:1s]))
  pods_seen: |
    $with_pod($last_seen(DCGM_FI_DEV_FB_USED{exported_pod!=""}) or $last_seen(DCGM_FI_DEV_GPU_TEMP{exported_pod!=""})
      or $last_seen(DCGM_FI_DEV_FB_USED{$own_pod}) or $last_seen(DCGM_FI_DEV_GPU_TEMP{$own_pod}))
  own_pod: exported_pod="", pod!="", pod!~".*dcgm-exporter.*"
  # A job is named by its pods' name without the ordinal or the generated suffixes. Series of no workload are
  # dropped afterwards: a matcher such as pod!="" makes Prometheus merge an index entry for every pod.
  with_workload(query): |
    (label_replace(label_replace($with_pod($query), "workload", "$1", "pod",
      "(.+?)(-(master|worker|launcher|head))?(-[0-9]+)*(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?(-[bcdfghjklmnpqrstvwxz2456789]{5})?"),
      "workload", "", "workload", ".*dcgm-exporter.*") unless on (workload) vector(1))
  # A job's own metric may have any labels, and two series that became one by relabelling would fail the rule.
  of_job(query): $with_workload(max by ($host_labels, $pod_labels) ($query))
  # Any pod can export any number of those. So a job speaks only for nodes on which the exporter sees it hold a GPU.
  on_own_gpus(query): |
    ($per_node($of_job($query), namespace, workload) and on (node, namespace, workload) $per_node($with_workload(
      group by ($host_labels, $pod_labels) (DCGM_FI_DEV_FB_USED)), namespace, workload))
  # For a job that may have ended: a few of them, under names no longer than Kubernetes allows.
  few_jobs(query): |
    topk(100, max by (namespace, workload) (label_replace(label_replace($of_job($query),
      "namespace", "$1", "namespace", "(?s)(.{63}).+"), "workload", "$1", "workload", "(?s)(.{253}).+")))
  pod_labels: exported_namespace, exported_pod, namespace, pod

  container_labels: $pod_labels, exported_container, container
  gpu_limits: kube_pod_container_resource_limits{$gpu_resources}
  # Coarser than `with_workload`, since one job must never pass for several: a name ends before its first word that
  # is a role, has a digit or is generated. After 58 characters Kubernetes appends its suffix without a hyphen.
  by_workload(containers): |
    (max by (node, namespace, workload) (label_replace(label_replace(label_replace($with_pod($containers),
      "node", "$1", "exported_node", "(.+)"), "pod", "$1", "pod", "(.{58}).+"), "workload", "$1", "pod",
      "(.+?)(-(master|worker|launcher|head|chief|ps|[a-z]*[0-9][^-]*|[bcdfghjklmnpqrstvwxz]{5,})(-.*)?)?"))
    unless on (namespace) label_replace(vector(1), "namespace", $jobs_namespace, "", ""))
  on_gpus(window): $by_workload(last_over_time($gpu_limits[$window]) > 0)
  ended_in_error: count_over_time(kube_pod_container_status_terminated_reason{reason="Error"}[10m])
  last_exit_code: last_over_time(kube_pod_container_status_last_terminated_exitcode[10m])
  # When a container last failed by itself. One that stays down shows no exit code, so its pod has to tell: a pod that
  # was stopped shows its deletion in at least as many scrapes as its error. 137 and 143 are SIGKILL and SIGTERM.
  container_failures: |
    max by ($container_labels) (
      $from("ended", max by ($container_labels) (
          $ended_in_error unless $ended_in_error <= on ($pod_labels) group_left ()
            max by ($pod_labels) (count_over_time(kube_pod_deletion_timestamp[10m]))) ^ 0
        * on ($pod_labels) group_left () max by ($pod_labels) (last_over_time(kube_pod_completion_time[10m])))
      or last_over_time(kube_pod_container_status_last_terminated_timestamp[10m]) and on ($container_labels)
        last_over_time(kube_pod_container_status_last_terminated_reason{reason="Error"}[10m]))
    unless on ($container_labels) ($last_exit_code == 137 or $last_exit_code == 143)
    unless on ($pod_labels) max_over_time(kube_pod_status_reason{reason=~"Evicted|TerminationByKubelet|Other"}[10m]) == 1
  first_failed(window): min_over_time(gpu_remediator:pod_failures[$window])
  last_failed(window): max_over_time(gpu_remediator:pod_failures[$window])
  failed_workloads(window): count by (node) ($last_failed($window))
  among_failures(window): ($last_failed($window) ^ 0 * on (node) group_left () $failed_workloads($window))
  # A workload is a witness against one node at most: of those on which it failed, the one with the most failed
  # workloads, and none in a tie. Nor may it have failed earlier or later elsewhere; a gang dies within 15 minutes.
  witnesses(window): |
    count by (node) (
      2 * $among_failures($window) > on (namespace, workload) group_left ()
        sum by (namespace, workload) (topk by (namespace, workload) (2, $among_failures($window)))
      unless $first_failed($window) - 900 > on (namespace, workload) group_left ()
        min by (namespace, workload) ($first_failed($window))
      unless $last_failed($window) + 900 < on (namespace, workload) group_left ()
        max by (namespace, workload) ($last_failed($window)))
  # The offset reads the step as history, so a check does not wait for its proof.
  workloads_run(window): |
    sum by (node) ($from("here", count by (node) ($on_gpus(10m) unless on (node) vector(1)))
      or sum_over_time((gpu_remediator:workloads_left offset 1s)[$window:5m]))
  # How many of a node's workloads would fail at the other nodes' rate. Half a failure is added to theirs, so that
  # peers which ran little prove little.
  failures_expected(window): |
    ((scalar(sum($failed_workloads($window))) - $failed_workloads($window) + 0.5)
      / (scalar(sum($workloads_run($window))) / $workloads_run($window) - 1))
  # Both rates move with every pod. A suspect has to get well below the bar, or it would earn a diagnostic each time.
  leniency: |
    (2 * group by (node) (last_over_time($failing(gpu-suspect)[15m])) or group by (node) (gpu_remediator:gpus_expected))

  not_ready: |
    max by (node) (kube_node_status_condition{condition="Ready", status="true"} == 0)
  new_nodes(grace): (kube_node_created > time() - $seconds($grace))
  just_booted(age): $per_host(node_boot_time_seconds > time() - ($age))
  gpu_resources: resource=~"nvidia_com_(gpu|gpu_shared|mig_.*)"
  allocatable: max by (node) (kube_node_status_allocatable{resource="nvidia_com_gpu"})
  capacity: max by (node) (kube_node_status_capacity{resource="nvidia_com_gpu"})
  ports_settling(age): ($just_booted($age) or gpu_remediator_agent_boot_time_seconds > time() - ($age))
  port_problem(problems): max by (node, device, port) (gpu_remediator_agent_rdma_problem{problem=~$problems})
  port_state: node_infiniband_state_id
  port_rate: node_infiniband_rate_bytes_per_second
  # The hour is for a port that went down while Prometheus was away.
  was_active: (($port_state offset 5m or on (instance) $port_state offset 1h) == 4)
  # What a step recorded last time, also if Prometheus has been away for up to an hour.
  carried(step): max by (node, device, port) ($step or last_over_time($step[1h]) unless on () $step{proof!=""})
  # Where the agent remembers the ports, it decides. And a new node's name may have been another machine's.
  remembered(ports): |
    ($ports) and on (node) gpu_remediator:gpus_expected unless on (node) ($new_nodes(15m) or gpu_remediator_agent_rdma_ports)
  ethernet: device=~"(en|eth|bond|rdma|roce).*"
  no_carrier: (node_network_carrier{$ethernet} == 0 and on (instance, device) node_network_flags{$ethernet} % 2 == 1)
  # An interface that has been up and was switched off, or an IPoIB one, which goes down with its InfiniBand port.
  switched_off: |
    $per_host(
      (node_network_flags{$ethernet} % 2 == 0 or node_network_carrier{device=~"ib.*"} == 0)
      and on (instance, device) node_network_carrier_up_changes_total{device=~"(en|eth|bond|rdma|roce|ib).*"} > 0)
  named_by_chip(query): label_join($query, "sensor", "/", "chip", "sensor")
  ailing_fans: |
    (node_hwmon_fan_rpm == 0 or node_hwmon_fan_rpm < node_hwmon_fan_min_rpm or node_hwmon_fan_alarm == 1 or node_hwmon_fan_fault == 1)
  # The nodes of every rack or NVLink domain that a fleet-wide fault names.
  nodes_of(group, fault): ($tuned($fault, gpu_remediator:node_info) and on ($group) $alerting($fault))
  rack_nodes: $tuned(rack-hot, gpu_remediator:node_info)
  # By how many degrees each node of a hot rack is over its own limit. For `others` it is 0.
  over_limit(others): |
    (max by (node) ($tuned(rack-hot, $per_node(DCGM_FI_DEV_GPU_TEMP >= $limit < 125) - $limit)
      or $from("memory", $tuned(gpu-hot, $per_node(DCGM_FI_DEV_MEMORY_TEMP >= $memoryLimit < 125) - $memoryLimit))
      or ($others) * 0) * on (node) group_left (rack) $nodes_of(rack, rack-hot))
  # For each rack or domain, how many of the nodes are in it, if that is at least so many and such a share.
  widespread(group, nodes, least, share): |
    (count by ($group) (gpu_remediator:node_info and on (node) ($nodes)) >= $least
      >= count by ($group) (gpu_remediator:node_info) * $share)
  clock_bit(bit): (gpu_remediator:clock_events % (2 * $bit) >= $bit)
  # The exporter's count of recent readings with that clock event, for sites that export only this form.
  clock_count(event): |
    $per_gpu(DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event=$event} >= 5 < 1e6)
  # 1 is true, 2 false and 0 unsupported.
  fabric_field(unit): (floor(gpu_remediator:fabric_flags / $unit) % 4)
  fabric_failures: (gpu_remediator:fabric_status == 4 or gpu_remediator:fabric_summary == 2 or $fabric_field(16) == 1)
  # Xids after which a GPU's peers and switches report errors of their own.
  silencing: xid=~"46|48|62|79|95|119|120|140|143|158"
  failed_gpus: $failing(xid-46, xid-48, xid-62, xid-79, xid-95, xid-119, xid-120, xid-140, xid-143, xid-158)
  # For each node, the latest of these values on itself or in its NVLink domain.
  nearby(by_node): |
    max by (node) ($by_node or gpu_remediator:node_info{domain!=""} * on (domain) group_left ()
      max by (domain) ($by_node * on (node) group_left (domain) topk by (node) (1, gpu_remediator:node_info{domain!=""})))
  # Logged errors, by their time, that have had time to be explained and that no GPU's failure nearby explains.
  no_echo(logged, settle, maxAge): |
    (($logged) > time() - $seconds($maxAge) < time() - $seconds($settle)
      unless ($logged) - 300 <= on (node) group_left () $nearby($per_node(max_over_time($agent_xid{$silencing}[1h]))))
  application_xid: check="xid", xid=~"13|31|43", source!="recent"
  heat_faults: $failing(gpu-hot, gpu-thermal-slowdown, gpu-power-brake, gpu-hw-slowdown)
  hot_nodes: (gpu_remediator:clock_events or $heat_faults or $nodes_of(rack, rack-hot))
  link_faults: |
    $failing(nvlink-degraded, nvlink-down, fabric-degraded, fabric-down, pcie-replays, pcie-degraded, ib-degraded,
      ib-flapping, ib-downtime, ib-port-down, ib-pcie-degraded, ib-gid-wrong, nic-faulty)
  # The nodes of a stalled job, and those that lag behind theirs.
  troubled: |
    ($failing(straggler) or $on_own_gpus($nccl_timeouts)
      and on (namespace, workload) $failing(job-stalled))
  # The jobs with a series that is not believed. A selector that names a job is not confined to the exporter's.
  ignored(exporter, jobs): label_replace(group by (job) ($jobs), "exporter", $exporter, "", "")
  none_believed(exporter, metric): $ignored($exporter, $metric{job=~".*"} unless on () last_over_time($metric[2m]))
  # The first GPU stands for its node.
  unseen_gpus(metric): ($metric{gpu="0", job=~".*"} unless on (UUID) last_over_time($metric{gpu="0"}[2m]))
  with_model(info): |
    ($info) * on (node) group_left (model) topk by (node) (1, group by (node, model) (
      label_replace($per_node(group by ($host_labels, modelName) (last_over_time(DCGM_FI_DEV_FB_USED[10m])
        or last_over_time(DCGM_FI_DEV_GPU_TEMP[10m])), modelName), "model", "$1", "modelName", "(.*)")
      or on (node) gpu_remediator:gpus_expected))

# Recorded as gpu_remediator:<name>. The first three are one series for each node. The others are steps, which hold only
# their proof while all is well: see proofs.py.
recordings:
  gpus_reporting: |
    $per_node(count by ($host_labels) (group by ($host_labels, UUID, uuid, gpu_uuid, gpu) ($readings)))
    unless on (node) vector(1)
  # The most GPUs that a node has shown. It is forgotten an hour after the node and its readings have both gone.
  gpus_expected: |
    max by (node) (
      $from("now", gpu_remediator:gpus_reporting)
      or $from("before", last_over_time(gpu_remediator:gpus_expected[1h]))
      or (kube_node_status_capacity{resource=~"nvidia_com_(gpu|mig).*|amd_com_gpu"} > 0) * 0)
    and on (node) (last_over_time(gpu_remediator:gpus_reporting[1h]) or kube_node_status_capacity{resource=~"nvidia_com_(gpu|mig).*|amd_com_gpu"})
  # Nodes without a rack label count as one rack.
  node_info: |
    topk by (node) (1, group by (node, rack, domain) (
      label_join(label_join(kube_node_labels and on (node) gpu_remediator:gpus_expected, "rack", "", $rack_label),
        "domain", "", $domain_label)
      or on (node) gpu_remediator:gpus_expected))
  # Clock event bits without the normal ones: idle, application clocks, power cap, sync boost and display.
  clock_events: $per_gpu(floor((DCGM_FI_DEV_CLOCK_THROTTLE_REASONS >= 8 < 1e6) % 256 / 8) * 8 != 0 != 16)
  # The nodes of a hot rack that are far hotter than the room explains.
  stands_out: |
    group by (node) ($over_limit(vector(0) < 0) >= on (rack) group_left () 8 + quantile by (rack) (0.66,
      $over_limit(gpu_remediator:clock_events or $per_node(DCGM_EXP_CLOCK_EVENTS_COUNT{clock_event=~"hw_.+"} >= 5 < 1e6))))
  # The low 14 bits of the fabric's health mask, unless they say "all fine" in one of the known ways.
  fabric_flags: |
    $per_gpu((DCGM_FI_DEV_FABRIC_HEALTH_MASK != 426 != 4522 < $blank) % 16384
      != 426 != 384 != 256 != 170 != 128 != 0 != 4522 != 4480 != 4352 != 4266 != 4224 != 4096)
  # Status 3 is success, 0 unsupported and 6 an old driver. Summary 1 is healthy and 0 unsupported.
  fabric_status: $per_gpu(DCGM_FI_DEV_FABRIC_MANAGER_STATUS != 3 > 0 != 6 < 100)
  fabric_summary: $per_gpu(DCGM_FI_DEV_FABRIC_HEALTH_SUMMARY > 1 < 100)
  recovery_action: $per_gpu(DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION > 0 < 100)
  # The ports that a node had active, for as long as it has fewer or is away. So new names alone lose no port.
  ports_before: |
    $remembered(
      $carried(gpu_remediator:ports_before) unless on (node) count by (node) ($carried(gpu_remediator:ports_before))
        <= count by (node) ($per_host($port_state == 4, device, port))
      or on (node) $per_host(
        $was_active unless on (instance) count by (instance) ($was_active) <= count by (instance) ($port_state == 4), device, port))
  # The physical state of the ports that have been up and are not active. One that was never cabled has never gone down.
  ports_down: |
    $per_host(node_infiniband_physical_state_id and $port_state < 4, device, port) and on (node, device, port) (
      $per_host(node_infiniband_link_downed_total > 0, device, port) or gpu_remediator:ports_before
      or last_over_time($failing(ib-port-down)[1h]))
  # The rate that a port had, for as long as it is slower, down or away. A port that is not active shows a placeholder.
  rates_before: |
    $remembered(
      ($carried(gpu_remediator:rates_before) or $per_host($port_rate offset 5m unless $port_state offset 5m != 4, device, port))
      > on (node, device, port) group_left (source) (
        gpu_remediator:ports_down * 0
        or on (node, device, port) $from("slow", $per_host($port_rate, device, port))
        or on (node, device, port) $from("away", gpu_remediator:ports_before * 0)))
  # The links' drops from 5 to 30 minutes after a boot.
  drops_after_boot: |
    $per_host(node_infiniband_link_downed_total
      and on (instance) (time() - node_boot_time_seconds >= 300 < 1800), device, port)
  # Marks the workload that ran on a GPU when it newly reported an application's Xid. A sticky gauge is nothing new.
  application_xids: |
    $per_gpu($with_workload(DCGM_FI_DEV_FB_USED offset 1m
      and on (UUID) label_join(
      gpu_remediator:check{$application_xid} > gpu_remediator:check{$application_xid} offset 1m
      or (gpu_remediator:check{$application_xid} unless gpu_remediator:check{$application_xid} offset 1m)
        and on (node) gpu_remediator:gpus_reporting offset 1m, "UUID", "", "uuid")), namespace, workload) ^ 0
  # When a workload's GPU container failed, for some minutes after. It waits two, for a fault or a shutdown to explain it.
  pod_failures: |
    $by_workload(
      group by ($container_labels, instance, exported_node, node) (last_over_time($gpu_limits[10m]) > 0)
      * on ($container_labels) group_left () (($container_failures) > time() - 600 <= time() - 120))
    unless on (node) last_over_time(gpu_remediator:check{$critical_faults}[15m])
    unless on (node) min_over_time(kube_node_status_condition{condition="Ready", status="true"}[15m]) == 0
  # How many workloads' GPU pods went from a node five to ten minutes ago. Sampled every five, each counts once.
  workloads_left: count by (node) ($on_gpus(10m) unless $on_gpus(5m) unless on (node) vector(1))

supporting:
  failed-workloads:
    name: Workloads whose GPU pods failed here (minutes ago)
    scope: node
    labelled: true
    labels: [namespace, workload]
    query: round((time() - max_over_time(gpu_remediator:pod_failures[1d])) / 60)
  temperature: {name: GPU temperature (C), query: DCGM_FI_DEV_GPU_TEMP > 0 < 150}
  overheating:
    name: GPUs at 85 C or more in the last 10 minutes
    query: max_over_time(DCGM_FI_DEV_GPU_TEMP[10m]) >= 85 < 150
    rulesOut: overheating
  last-xid: {name: The exporter's last Xid, query: DCGM_FI_DEV_XID_ERRORS > 0 < 1000}
  gpus-reporting: {name: GPUs with readings, scope: node, labelled: true, query: "gpu_remediator:gpus_reporting"}
  allocatable: {name: Allocatable GPUs, scope: node, labelled: true, query: $allocatable}
  power: {name: Power draw (W), query: DCGM_FI_DEV_POWER_USAGE < 1e4}
  sm-clock: {name: SM clock (MHz), query: DCGM_FI_DEV_SM_CLOCK < 1e4}
  double-bit: {name: Double-bit errors since the driver started, query: DCGM_FI_DEV_ECC_DBE_VOL_TOTAL > 0 < 1e9}
  remapped-rows: {name: Rows remapped after uncorrectable errors, query: DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS > 0 < 1e9}
  recovery-action:
    name: The driver's recovery action (1 reset, 2 reboot)
    query: DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION > 0 < 100
  hot-rack:
    name: The node's rack runs hot
    scope: node
    labelled: true
    query: $nodes_of(rack, rack-hot)
    rulesOut: a facility problem
  failed-peer:
    name: GPUs on the node with a fatal Xid
    labelled: true
    query: $failed_gpus
    rulesOut: the echo of a failed GPU on the same node
  link-faults: {name: Faults of the node's links, scope: node, labelled: true, query: $link_faults ^ 0, labels: [fault],
    rulesOut: a reported link fault}
  ib-state: {name: InfiniBand port state (4 is active), scope: host, labels: [device, port], query: node_infiniband_state_id}
  ib-flaps:
    name: InfiniBand links downed since boot
    scope: host
    labels: [device, port]
    query: node_infiniband_link_downed_total > 0
  ib-problems:
    name: What the agent finds wrong with the ports
    scope: node
    labelled: true
    labels: [device, port, problem]
    query: gpu_remediator_agent_rdma_problem
  uptime: {name: Seconds since boot, scope: host, query: time() - node_boot_time_seconds}
  other-faults:
    name: Checks that failed in the last 10 minutes
    scope: node
    labelled: true
    labels: [fault]
    query: last_over_time(gpu_remediator:check{fault!=""}[10m])
  remap-failure:
    name: GPUs with a failed row remap
    query: last_over_time(DCGM_FI_DEV_ROW_REMAP_FAILURE[10m]) == 1
    rulesOut: a reported row remap failure
