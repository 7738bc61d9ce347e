"""Which decisions cannot apply, or would change nothing. The commands and the controller both ask."""

from remediator.core.model.faults import ActionName
from remediator.core.model.record import Consent, Decision, HeldBy, Permission, Phase, Plan, Record
from remediator.core.policy.detectors import REQUESTABLE
from remediator.core.policy.plan import covers

_AT_WORK = (Phase.REPAIRING, Phase.VALIDATING)
_FLAGS = {
    HeldBy.WINDOW: "a window or a freeze holds the repair; approve --outside-window goes ahead",
    HeldBy.COOLDOWN: "the node is cooling down; approve --now goes ahead",
    HeldBy.BUSY: "the repair waits for running work; approve --now interrupts it",
}


def refusal_of(decision: Decision, status: Record) -> str | None:
    """Why this decision cannot apply, as far as the record alone shows. Stopping always applies."""
    phase = status.phase
    match decision.verb:
        case "approve":
            return _refusal_to_approve(decision, status)
        case "request" if decision.action not in REQUESTABLE:
            return f"a request names one of {', '.join(REQUESTABLE)}"
        case "request" if decision.gpus and decision.action is not ActionName.RESET_GPU:
            return f"only {ActionName.RESET_GPU} is for single GPUs"
        case "request" if phase in _AT_WORK:
            return f"the node is {phase} just now"
        case "retry" if phase not in (Phase.NEEDS_ATTENTION, Phase.VALIDATING):
            return f"there is nothing to retry while the repair is {phase}"
        case "retry" if _refused_by_a_budget(status) and not any(it.counts for it in status.attempts):
            return _why_nothing_changes(status)
        case "return" if phase is not Phase.NEEDS_ATTENTION:
            return f"only a node that needs attention can be returned, and this repair is {phase}"
    return None


def _refusal_to_approve(approval: Decision, status: Record) -> str | None:
    plan, phase = status.plan, status.phase
    if plan is None or phase in (Phase.VERIFYING, Phase.WATCHING, *_AT_WORK):
        return f"there is nothing to approve while the repair is {phase}"
    if approval.plan != plan.id:
        return f"it answers plan {approval.plan or '(none)'}, and the plan is now {plan.id}"
    if approval.action and approval.action is not plan.action and not approval.action.takes_node_out:
        return f"{approval.action} repairs nothing; reject the plan instead"
    return None if _changes_something(approval, status, plan) else _why_nothing_changes(status)


def _changes_something(approval: Decision, status: Record, plan: Plan) -> bool:
    given = status.approval if covers(status.approval, plan) else None
    if plan.action is ActionName.NONE or (status.phase, status.held_by) == (Phase.AWAITING_APPROVAL, HeldBy.CONSENT):
        return True
    if approval.action and (approval.action is not plan.action or (given and given.shown.then)):
        return True
    # No other flag moves a drain that a budget refuses.
    new = () if _refused_by_a_budget(status) else {*approval.allows} - {*(given.allows if given else ())}
    if new or {*approval.allows} & {*status.asks}:
        return True
    has_stopped = (status.phase, status.held_by) == (Phase.NEEDS_ATTENTION, HeldBy.DRAIN)
    return (given is None and plan.consent is Consent.APPROVE) or (has_stopped and not _refused_by_a_budget(status))


def _refused_by_a_budget(status: Record) -> bool:
    return status.held_by is HeldBy.DRAIN and any(workload.blocked_by for workload in status.workloads)


def _why_nothing_changes(status: Record) -> str:
    hurried = status.approval is not None and Permission.INTERRUPT in status.approval.allows
    if Permission.DELETE_DEAD_PODS in status.asks:
        why = "a disruption budget refuses a pod that lost its GPU; approve --delete-dead-pods deletes it anyway"
    elif _refused_by_a_budget(status):
        why = "a disruption budget refuses the eviction, and no flag passes it; the drain goes on once it allows"
    elif status.held_by in _FLAGS and not (hurried and status.held_by is HeldBy.BUSY):
        why = _FLAGS[status.held_by]
    else:
        why = "the repair is not waiting for anything that an approval or a flag gives"
    return f"it would change nothing, since {why}"
