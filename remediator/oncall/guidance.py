"""For one node: what stands in the way, which settings applied, what comes next, and which commands move it."""

import json
from collections.abc import Iterator
from typing import Any

from remediator.config.policies import Policies
from remediator.controller.kube.records import UnreadableRepair
from remediator.core.limits.breaker import applies
from remediator.core.model.cluster import HOLD_LABEL, Node
from remediator.core.model.faults import ActionName, Source
from remediator.core.model.nodecheck import HOLDER_PREFIX
from remediator.core.model.record import Consent, HeldBy, Permission, Phase, Plan, Repair, RepairStatus
from remediator.core.model.text import listed
from remediator.core.model.values import format_duration
from remediator.core.node import probation
from remediator.core.policy.detectors import unusable_request
from remediator.core.repair.gates import asks_before_cordon
from remediator.oncall.models import Guidance, Move, PolicyLine
from remediator.oncall.picture import Picture
from remediator.oncall.policy import line_for

_KEYS_BEHIND = {
    HeldBy.LIMIT: ("limits.maxUnavailable", "limits.domains"),
    HeldBy.RATE: ("limits.maxDisrupting", "limits.actionsPerHour", "limits.replacementsPerDay"),
    HeldBy.BREAKER: ("limits.breaker.threshold", "limits.breaker.minNodes", "limits.breaker.window"),
    HeldBy.WINDOW: ("maintenance.windows", "maintenance.freezes"),
    HeldBy.COOLDOWN: ("limits.cooldown",),
    HeldBy.BUSY: ("idle.wait", "idle.deadline", "idle.onDeadline"),
    HeldBy.SETTLE: ("limits.settle",),
    HeldBy.DRAIN: ("drain.deadline", "drain.deadPodsPastBudget"),
}
_KEYS_OF_PHASE = {
    Phase.VALIDATING: ("validation.observe", "validation.deadline"),
    Phase.NEEDS_ATTENTION: ("limits.maxAttempts",),
}
_BY_FAULT = (Source.PROMETHEUS, Source.CHECK)
_AT_WORK = (Phase.REPAIRING, Phase.VALIDATING)


def guidance(picture: Picture, node: Node | None, repair: Repair | None) -> Guidance:
    """`repair` is the node's open one, if it has one."""
    if node is None:
        notes = (*picture.problems, "The Node no longer exists.")
        if repair is None:
            return Guidance(notes=notes)
        cancel = Move(verb="cancel", command=f"remediator cancel {repair.spec.node_name}", does="ends the repair")
        return Guidance(notes=notes, next="The repair goes on if a successor joins.", moves=(cancel,))
    policies = picture.policies
    return Guidance(
        notes=(*picture.problems, *_notes(picture, node, repair)),
        policy=tuple(_lines(policies, node, repair)) if policies and node.name in picture.members else (),
        next=_next(policies, node, repair) if repair else "",
        moves=tuple(_moves(picture, node, repair)),
    )


def _notes(picture: Picture, node: Node, repair: Repair | None) -> Iterator[str]:
    policies, control = picture.policies, picture.control
    yield from picture.warnings_about(node)
    if note := probation.note(node):
        yield note
    if why := policies and policies.why_unmanaged(node):
        yield f"The node is not managed, because {why}. Its alerts are dropped."
        return
    if policies and repair is None:
        yield from _why_no_repair(policies, node)
    held_by = repair.status.held_by if repair else None
    if HOLD_LABEL in node.labels and held_by is not HeldBy.HOLD:
        yield f"The node has the label {HOLD_LABEL}, so nothing is done to it."
    if mistake := unusable_request(node):
        yield mistake
    if node.other_operation and held_by is not HeldBy.OTHER_CONTROLLER:
        yield f"The node is left alone while {node.other_operation}."
    if node.our_changes and node.our_changes.repair.startswith(HOLDER_PREFIX):
        yield f"The node is cordoned for a burn-in. `remediator checks {node.name}` says where that stands."
    if node.unschedulable and not (node.our_changes and node.our_changes.cordon_is_ours):
        yield "The node's cordon is not ours, and we will not lift it."
    if control.spec.paused and held_by is not HeldBy.PAUSE:
        yield control.spec.paused.as_pause()
    faults = [item.fault for item in repair.status.confirmed] if repair else []
    member = picture.members.get(node.name)
    for trip in control.status.trips if held_by is not HeldBy.BREAKER else ():
        if member is None or applies(trip, member, faults):
            yield f"The breaker is open: {trip.reason}."


def _why_no_repair(policies: Policies, node: Node) -> Iterator[str]:
    policy = policies.for_node(node)
    consent = policy.settings.consent
    if not node.ready:
        yield "The node is NotReady. That alone starts no repair: it takes a failed health check."
    if not policy.enforcing:
        yield "The node is in shadow mode: a fault would be recorded, and nothing touched."
    written = {**{f"xid-{code}": value for code, value in consent.xids.items()}, **consent.faults}
    ignored = [fault for fault in written if consent.for_fault(fault)[0] is Consent.IGNORE]
    if consent.default is Consent.IGNORE:
        heeded = [fault for fault in written if fault not in ignored]
        yield f"consent.default is ignore, so no fault gets a record{f' but {listed(heeded, 8)}' if heeded else ''}."
    elif ignored:
        yield f"These faults get no record, because their consent is ignore: {listed(ignored, 8)}."


def _lines(policies: Policies, node: Node, repair: Repair | None) -> Iterator[PolicyLine]:
    keys = ["mode"]
    if repair is None:
        keys.append("consent.default")
    else:
        status, consent = repair.status, policies.for_node(node).settings.consent
        keys += [consent.for_fault(item.fault)[1] for item in status.confirmed if item.source in _BY_FAULT]
        if status.plan and status.plan.because.startswith("consent.") and " " not in status.plan.because:
            keys.append(status.plan.because)
        keys += _KEYS_BEHIND.get(status.held_by, ()) if status.held_by else ()
        recurrences = [item.recurrence for item in status.confirmed if item.recurrence]
        keys += ["escalation.window"] * any(it.after for it in recurrences)
        keys += ["escalation.offenderAfter", "escalation.offenderWindow"] * any(it.offender for it in recurrences)
        keys += _KEYS_OF_PHASE.get(status.phase, ())
    for key in dict.fromkeys(keys):
        value, source = line_for(policies, node, key)
        if value not in (None, []):
            yield PolicyLine(key=key, value=_as_written(value), source=source)


def _as_written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _next(policies: Policies | None, node: Node, repair: Repair) -> str:
    status, plan = repair.status, repair.status.plan
    if isinstance(repair, UnreadableRepair) or (node.our_changes and node.our_changes.unreadable):
        return "Nothing, until a person acts."
    if status.closing:
        return f"Our changes to the node are undone, and the repair ends as {status.closing.phase}."
    if status.phase is Phase.VERIFYING:
        return "If Prometheus confirms the fault it gets a plan, and if Prometheus refutes it the repair is dismissed."
    if status.held_by is HeldBy.SHADOW and policies and not policies.manages(node):
        return "Nothing, until the node is managed again."
    if status.held_by is HeldBy.SHADOW:
        return "Nothing, in shadow mode. `remediator status --if-enforced` shows what enforcing would do."
    if status.phase is Phase.WATCHING:
        return "Nothing is touched. The repair is dismissed once its faults have cleared and stayed quiet."
    if status.phase is Phase.VALIDATING:
        return "The node returns to service if it passes. If it fails, the next rung of the ladder is planned."
    if status.phase is Phase.NEEDS_ATTENTION or plan is None or plan.action is ActionName.NONE:
        return "Nothing, until a person acts." if status.waits_on_person else "The evidence is weighed again."
    steps = _steps(policies, node, repair, plan.action)
    first = f"{'Once you answer' if status.waits_on_person else 'Then'}: {', '.join(steps)}."
    if not plan.then or _approved_alone(status, plan):
        return first
    shared = ", under the same approval" if status.approval or plan.consent is Consent.APPROVE else ""
    return f"{first} If {plan.action} fails: {', then '.join(plan.then)}{shared}."


def _approved_alone(status: RepairStatus, plan: Plan) -> bool:
    """A person has approved this plan without its later steps."""
    shown = status.approval.shown if status.approval else None
    return bool(plan.then and shown and shown.id == plan.id and not shown.then)


def _steps(policies: Policies | None, node: Node, repair: Repair, action: ActionName) -> list[str]:
    status, steps = repair.status, []
    if not action.takes_node_out:
        return [f"{action}, with no cordon"]
    if status.phase is Phase.QUEUED:
        unapproved = status.plan is not None and status.plan.consent is Consent.APPROVE and status.approval is None
        steps += ["cordon"] * (not node.cordoned_by_us) + ["ask for approval"] * unapproved
        if status.plan and asks_before_cordon(status, node, status.plan):
            steps.reverse()
    elif status.phase is Phase.AWAITING_APPROVAL and not node.cordoned_by_us:
        steps.append("cordon")
    if action is ActionName.RESTART_PLUGIN:
        return [*steps, action, "validate", "return to service"]
    idle = policies.for_node(node).settings.idle if policies else None
    hurried = Permission.INTERRUPT in (*status.asks, *(status.approval.allows if status.approval else ()))
    if status.phase in (Phase.QUEUED, Phase.AWAITING_APPROVAL) and idle and idle.wait and not hurried:
        steps.append(f"wait up to {format_duration(idle.deadline)} for any work that still runs")
    steps += ["evict"] * (status.phase not in _AT_WORK)
    if action is ActionName.QUARANTINE:
        return [*steps, "leave the node cordoned for a person"]
    return [*steps, action, "validate", "return to service"]


def _moves(picture: Picture, node: Node, repair: Repair | None) -> Iterator[Move]:
    def move(verb: str, does: str, flags: str = "") -> Move:
        return Move(verb=verb, command=f"remediator {verb} {node.name} {flags}".rstrip(), does=does)

    if HOLD_LABEL in node.labels:
        yield move("release", "lifts the hold")
    if repair is None:
        if picture.policies is None or node.name in picture.members:
            yield move("repair", "asks for a repair, with no evidence needed", "--action reboot")
        return
    if isinstance(repair, UnreadableRepair):
        return
    status = repair.status
    if status.held_by is HeldBy.PAUSE:
        yield Move(verb="resume", command="remediator resume", does="lifts the pause, for the whole fleet")
    if status.held_by is HeldBy.BREAKER:
        yield Move(verb="reset-breaker", command="remediator breaker reset", does="closes the breaker")
    if status.closing:
        return
    yield from (move(*answer) for answer in _answers(repair))
    yield move("cancel", "ends the repair" + ("; the cordon becomes yours" if node.cordoned_by_us else ""))


def _approvals(status: RepairStatus, plan: Plan) -> Iterator[tuple[str, str]]:
    """What each allows, and its flags. The first does all that is asked."""
    alone = f"--plan {plan.id} --action {plan.action}"
    # A second answer must not widen the first.
    steps, pinned = (plan.action, alone) if _approved_alone(status, plan) else (plan.steps, f"--plan {plan.id}")
    asks = [it for it in status.asks if it is not Permission.DELETE_DEAD_PODS]
    also, left = f"; also {', '.join(asks)}" if asks else "", ""
    if Permission.DELETE_DEAD_PODS in status.asks:
        deletes = "deletes dead pods, which their disruption budget refuses otherwise"
        yield f"allows {steps}{also}; {deletes}", f"{pinned} --delete-dead-pods"
        left = "; leaves those dead pods"
    if status.phase is Phase.AWAITING_APPROVAL or asks:
        yield f"allows {steps}{also}{left}", pinned
    if status.phase is Phase.AWAITING_APPROVAL and plan.then and pinned != alone:
        yield f"allows only {plan.action}{also}{left}", alone
    comma = "," * (steps != plan.action)
    if status.held_by is HeldBy.WINDOW:
        yield f"allows {steps}{comma} outside the window", f"{pinned} --outside-window"
    if status.held_by in (HeldBy.BUSY, HeldBy.COOLDOWN) and Permission.INTERRUPT not in status.asks:
        yield f"allows {steps}{comma} without waiting; running work is evicted", f"{pinned} --now"


def _answers(repair: Repair) -> Iterator[tuple[str, str, str]]:
    status, plan = repair.status, repair.status.plan
    if plan and plan.action is not ActionName.NONE:
        yield from (("approve", does, flags) for does, flags in _approvals(status, plan))
        if status.phase is Phase.AWAITING_APPROVAL:
            yield "reject", "refuses the plan, and ends the repair", ""
    if status.phase is Phase.NEEDS_ATTENTION and status.held_by is not HeldBy.SHADOW:
        yield "return", "says that it is fixed: the node is burnt in, and returned if it passes", ""
        yield "retry", "runs the ladder again from its first rung", ""
    if status.phase is Phase.VALIDATING and status.held_by is HeldBy.STUCK:
        yield "retry", "starts the validation again", ""
