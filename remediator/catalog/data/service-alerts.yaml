# Alerts about the remediator itself, from its /metrics. They have no `node` label, so they reach people and not the webhook.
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
GpuRemediatorRepairOverdue:
  expr: max by (repair_node, phase) (gpu_remediator_repair_overdue_seconds{urgent="false", phase!="WaitingForIdle"})
  severity: warning
  summary: The repair of {{ $labels.repair_node }} has long been {{ $labels.phase }}
  runbook: >-
    It has waited for longer than `consent.remindAfter`, most often because nobody has answered its request
    for approval. Run `remediator explain NODE`.
GpuRemediatorQueueStarved:
  expr: max(gpu_remediator_repairs_held{by="limit"}) > 0 and max(gpu_remediator_slots_waiting_on_people) > 0
  for: 5m
  severity: critical
  summary: Faulty nodes stay in service while nodes that wait for a person use up the limit
  runbook: >-
    `kubectl get noderepairs` lists both. Approve or cancel those that are AwaitingApproval or NeedsAttention, or raise
    `limits.maxUnavailable`.
GpuRemediatorQueueBlocked:
  expr: max(gpu_remediator_repairs_held{by="limit"}) > 0
  for: 30m
  severity: critical
  summary: Faulty nodes have long stayed in service because a limit is used up
  runbook: Each queued repair names its limit. Decide whether so many nodes can really be faulty before you raise it.
GpuRemediatorEvidenceUnavailable:
  expr: min(gpu_remediator_evidence_available) == 0
  for: 5m
  severity: warning
  summary: The remediator gets no usable answer from Prometheus, so no repair starts or ends
  runbook: The leader's log, and the reason on every open repair, give the cause.
GpuRemediatorConfigRefused:
  expr: min(gpu_remediator_config_valid) == 0
  severity: warning
  summary: The remediator's config file is wrong; the last good one is in force, and a restart would fail
  runbook: "`remediator check-config FILE` names the line and the cause."
