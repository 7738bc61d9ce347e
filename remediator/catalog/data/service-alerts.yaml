# Alerts about the remediator itself, from its /metrics. But for the heartbeat they have no `node` label, so they reach
# people and not the webhook.
# `critical` means that GPUs stand idle or faults go unanswered until a person acts.
GpuRemediatorDown:
  expr: absent(gpu_remediator_leader == 1)
  for: 5m
  severity: critical
  summary: No replica of the remediator leads, or Prometheus does not scrape it
  runbook: >-
    Nothing is cordoned, repaired or returned meanwhile; open repairs go on when it is back. Read
    `kubectl -n gpu-remediator get pods,leases` and the pods' logs. If it does run, Prometheus has not selected its
    ServiceMonitor, and none of the other alerts here can fire. `remediator doctor` tells which.
GpuRemediatorCannotAct:
  expr: max by (cause) (gpu_remediator_cannot_act)
  for: 2m
  severity: critical
  summary: "The remediator cannot act: {{ $labels.cause }}"
  runbook: >-
    Faults go unanswered, and nodes under repair stay cordoned. The pods' logs have the whole error, under `cannot act`.
    Look for deleted CRDs, changed roles, and admission webhooks. A second installation takes over the first one's
    cluster-wide roles and policies, so remove it and apply the first one's manifests again.
GpuRemediatorUnreadableRecord:
  expr: max by (kind, name) (gpu_remediator_unreadable)
  severity: critical
  summary: The {{ $labels.kind }} {{ $labels.name }} holds something that the remediator cannot read
  runbook: >-
    Its node keeps our changes and its slot, and nothing more is done to it. `remediator status` names the field, and
    the command that puts it right.
GpuRemediatorNodeLeftCordoned:
  expr: max by (repair_node) (gpu_remediator_left_cordoned)
  severity: warning
  summary: "{{ $labels.repair_node }} is still cordoned, and no repair will return it"
  runbook: >-
    Its record was deleted, or its repair ended under a cordon that was not ours. `remediator explain NODE` says which.
    `kubectl uncordon NODE` returns it.
GpuRemediatorNoHeartbeat:
  expr: time() - max(max_over_time(gpu_remediator_heartbeat_timestamp_seconds[15m])) > 900 and max(gpu_remediator_leader)
  for: 10m
  severity: warning
  summary: Alerts no longer reach the remediator through Alertmanager
  runbook: >-
    The route, its token or the network is wrong, or a silence mutes the heartbeat. Faults are still found, a minute
    or so later, by the sweep. `remediator doctor` names the broken link. This alert needs Alertmanager too, so keep
    your own watchdog on that.
GpuRemediatorEvidenceUnavailable:
  expr: min(gpu_remediator_evidence_available) == 0
  for: 5m
  severity: warning
  summary: The remediator gets no usable answer from Prometheus, so no repair starts or ends
  runbook: The leader's log, and the reason on every open repair, give the cause. So does `remediator doctor`.
GpuRemediatorBlindNodes:
  expr: max(gpu_remediator_blind_nodes) and max(gpu_remediator_node_blind_seconds) > 900
  severity: warning
  summary: "{{ $value }} managed nodes have no GPU readings, so their faults go unseen"
  runbook: >-
    `gpu_remediator_node_blind_seconds` names them. Either dcgm-exporter does not run or is not scraped there, or its
    series do not carry the Node's name. `remediator doctor` tells which.
GpuRemediatorExporterIgnored:
  # A forged copy of what a real exporter shows raises nothing.
  expr: |
    $ignored("dcgm", $unseen_gpus(DCGM_FI_DEV_FB_USED) or $unseen_gpus(DCGM_FI_DEV_GPU_TEMP))
    or $none_believed("agent", gpu_remediator_agent_up)
    or $none_believed("nodeExporter", node_boot_time_seconds)
    or $none_believed("kubeStateMetrics", kube_node_created)
    or $none_believed("bmc", ipmi_chassis_power_state)
    or $none_believed("controller", gpu_remediator_leader)
  for: 30s
  severity: warning
  summary: The {{ $labels.exporter }} series of the job {{ $labels.job }} are not believed, so their faults go unseen
  runbook: >-
    The target's job or namespace is not among `telemetry.jobs` and `telemetry.namespaces`. `remediator doctor` names
    both. If it is your exporter, add them. If it is not, a pod is posing as one.
GpuRemediatorRulesFailing:
  # A check gives no proof while it fails, or a rule that it builds on does. The three series for each node have no
  # proof, and an alert's own rule shows only in the metrics of Prometheus itself.
  expr: |
    group(
      (count(group by (check) (gpu_remediator:check{fault=""} > time() - 150)) or vector(0)) < $checks
      or group(gpu_remediator:gpus_expected) unless group(gpu_remediator:gpus_reporting)
        and group($per_node(DCGM_FI_DEV_FB_USED{gpu="0"} < $blank) unless on (node) vector(1))
      or group(gpu_remediator:gpus_reporting) unless group(gpu_remediator:gpus_expected)
      or group(gpu_remediator:gpus_expected) unless group(gpu_remediator:node_info)
      or group(increase(prometheus_rule_evaluation_failures_total{rule_group=~".*;gpu-remediator.*", job=~".*", $in_monitoring}[2m]) > 0))
  for: 3m
  severity: warning
  summary: A rule of the remediator fails to evaluate, so its faults go unseen and their nodes do not return
  runbook: >-
    `remediator doctor` names the rule and its error, as does the Rules page of Prometheus. Usual causes are a fault of
    your own whose series clash, and a limit on the samples or the time of a query.
GpuRemediatorBreakerOpen:
  expr: max by (scope, name, cause) (gpu_remediator_breaker_open) > 0
  severity: critical
  summary: The breaker is open for {{ $labels.scope }} {{ $labels.name }}; nothing new is cordoned or disrupted there
  runbook: >-
    Many nodes failed at once, which points to a rule, a driver or the facility. `remediator breaker status` says
    why it opened, and `kubectl get noderepairs` lists the faults. Mend the common cause, then run `remediator breaker reset`.
GpuRemediatorNeedsAttention:
  expr: max by (repair_node) (gpu_remediator_repair_overdue_seconds{urgent="true"})
  severity: critical
  summary: The repair of {{ $labels.repair_node }} is stuck until a person acts
  runbook: "`remediator explain NODE` says what was tried, what blocks it, and the command that moves it."
GpuRemediatorWorkStalled:
  # The controller does the waiting. With a `for`, each new cause would end the page and begin another.
  expr: max by (repair_node, workload, cause, command) (gpu_remediator_stalled_gpus{urgent="true"})
  severity: critical
  summary: >-
    Job {{ $labels.workload }} ({{ $value }} GPUs) is down after a fault on {{ $labels.repair_node }}:
    {{ $labels.cause }}.{{ with $labels.command }} Run `{{ . }}`{{ end }}
  runbook: >-
    The job has waited 2 minutes for a person, or 15 for anything else. `remediator explain NAMESPACE/JOB` has the whole
    story. The alert ends when the job runs again or is lost. Set `unattended: true` if you would always approve.
GpuRemediatorNodeStaysOut:
  expr: max by (repair_node) (gpu_remediator_repair_overdue_seconds{urgent="ticket"})
  severity: warning
  summary: "{{ $labels.repair_node }} is parked for its vendor, or stays out of service until a person acts"
  runbook: >-
    This is a ticket: the node is parked, or its fault has had its page. `remediator explain NODE` says what was tried,
    and `remediator bundle NODE` collects what an RMA needs.
GpuRemediatorTooManyParked:
  expr: max(gpu_remediator_parked_nodes) > 0 and max(gpu_remediator_parked_nodes) >= max(gpu_remediator_parked_limit)
  severity: critical
  summary: "{{ $value }} nodes are parked, which reaches limits.maxParked"
  runbook: >-
    Each further one takes a slot from the repairs. `remediator repairs --waiting` lists them. Have some mended and run
    `remediator return NODE`, or raise the limit.
GpuRemediatorApprovalOverdue:
  expr: max by (repair_node) (gpu_remediator_repair_overdue_seconds{urgent="false", phase="AwaitingApproval"})
  severity: warning
  summary: Nobody has answered the request to repair {{ $labels.repair_node }}
  runbook: It has waited for longer than `consent.remindAfter`. Run `remediator explain NODE`, then approve or reject.
GpuRemediatorRepairOverdue:
  expr: >-
    max by (repair_node, phase)
    (gpu_remediator_repair_overdue_seconds{urgent="false", phase!~"WaitingForIdle|AwaitingApproval"})
  severity: warning
  summary: The repair of {{ $labels.repair_node }} has long been {{ $labels.phase }}
  runbook: It has waited for longer than `consent.remindAfter`. `remediator explain NODE` says for what.
GpuRemediatorQueueStarved:
  # A node whose job pages has had its page.
  expr: >-
    count(gpu_remediator_repair_info{held_by="limit"} unless on (repair_node) gpu_remediator_stalled_gpus{urgent="true"})
    and max(gpu_remediator_slots_waiting_on_people) > 0
  for: 5m
  severity: critical
  summary: Faulty nodes stay in service while nodes that wait for a person use up the limit
  runbook: >-
    `kubectl get noderepairs` lists both. Approve or cancel those that are AwaitingApproval or NeedsAttention, or raise
    `limits.maxUnavailable`.
GpuRemediatorQueueBlocked:
  expr: >-
    count(gpu_remediator_repair_info{held_by="limit"} unless on (repair_node) gpu_remediator_stalled_gpus{urgent="true"})
    unless max(gpu_remediator_slots_waiting_on_people) > 0
  for: 30m
  severity: critical
  summary: Faulty nodes have long stayed in service because a limit is used up
  runbook: Each queued repair names its limit. Decide whether so many nodes can really be faulty before you raise it.
GpuRemediatorUpgradeFailsChecks:
  expr: max by (repair_node) (gpu_remediator_check_stuck{cause="upgrade"})
  severity: critical
  summary: "{{ $labels.repair_node }} fails its checks after a new driver or firmware, and the upgrade may still be spreading"
  runbook: >-
    Stop the rollout first:
    `kubectl patch clusterpolicy cluster-policy --type merge -p '{"spec":{"driver":{"upgradePolicy":{"autoUpgrade":false}}}}'`.
    The node stays cordoned, and `remediator checks NODE` shows what failed.
GpuRemediatorChecksCannotRun:
  expr: max by (repair_node) (gpu_remediator_check_stuck{cause="cannot-run"})
  severity: warning
  summary: The burn-in of {{ $labels.repair_node }} cannot run, so the node stays cordoned
  runbook: "`remediator checks NODE` says why, such as an image that cannot be pulled or a tool that is missing."
GpuRemediatorAllGroupsSlow:
  expr: sum(increase(gpu_remediator_checks_all_slow_total[1d])) > 0
  severity: warning
  summary: A group check found nearly every node slow, which points to the network's settings and not to a node
  runbook: No node was condemned. `remediator checks` has the report. The alert ends a day after the check.
GpuRemediatorNotificationsFailing:
  expr: >-
    sum by (receiver) (increase(gpu_remediator_notifications_total{result="failed"}[10m])) > 0
    unless sum by (receiver) (increase(gpu_remediator_notifications_total{result="sent"}[10m])) > 0
  for: 15m
  severity: warning
  summary: The receiver {{ $labels.receiver }} gets no notifications
  runbook: >-
    Requests for approval go unseen there. The leader's log has the cause, under `notification not delivered`. Mend the
    address or the token, and what still holds is sent within five minutes.
GpuRemediatorSettingMatchesNothing:
  expr: max(gpu_remediator_unmatched_settings) > 0
  for: 10m
  severity: critical
  summary: A limit or a pool matches no node
  runbook: >-
    `remediator status` and `remediator doctor` name the setting. Correct it, or label the nodes. Until then the nodes
    without a limit's label count as one domain, and those that miss their pool have the fleet's settings.
GpuRemediatorConfigRefused:
  expr: min(gpu_remediator_config_valid) == 0
  severity: warning
  summary: The remediator's config file is wrong; the last good one is in force, and a restart would fail
  runbook: "`remediator check-config FILE` names the line and the cause."
GpuRemediatorHeartbeat:
  expr: vector(1)
  severity: none
  summary: Always fires, to prove the route from Prometheus to the remediator
  runbook: >-
    Nothing is wrong. If it reached you, add a route that sends `fault="remediator-heartbeat"` to a receiver without
    integrations, after the remediator's own route. Do not silence it.
