"""Everything that can hold a repair back, in order.

No gate is ever "passed for good": each step runs the list from the top, so an approval that is hours old still meets
today's holds, evidence and limits. The first gate that blocks gives the repair its phase and its reason.
A gate only answers: it changes nothing.
"""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from remediator.core.drain import gpu_pods
from remediator.core.drain.eviction import stalled
from remediator.core.drain.idle import idle
from remediator.core.drain.workloads import displaced, killed_by, movable, record_workloads
from remediator.core.evidence.verdicts import states_not_showing
from remediator.core.lifecycle.context import GRANT, PODS, SNAPSHOT, Blocked, Context, Needs, Stay, requeue
from remediator.core.model.cluster import HOLD_LABEL, Node, Pod
from remediator.core.model.faults import WITHDRAWN_FAULT, ActionName, FaultKind
from remediator.core.model.record import Consent, Evidence, HeldBy, Permission, Phase, Plan, Record, Request
from remediator.core.model.text import listed
from remediator.core.model.values import format_time
from remediator.core.policy.plan import covers
from remediator.core.policy.plan import plan as plan_for
from remediator.core.repair import capture
from remediator.core.repair.capture import capture_finished
from remediator.core.repair.consent import consent, describe, unprotected_pods

Gate = Callable[[Context, Plan], Blocked | None]

# Evidence is read again before a disruptive step if it is older than this.
_JUST_NOW = timedelta(seconds=5)


def shadow(ctx: Context, plan: Plan) -> Blocked | None:
    if ctx.policy.enforcing:
        return None
    reason = f"Shadow mode: the plan is {describe(ctx, plan)}, with consent {plan.consent} ({plan.because})."
    if why := ctx.policy.unmanaged:
        reason = f"The node is no longer managed, because {why}. The plan was {describe(ctx, plan)}."
    if not ctx.node.cordoned_by_us:
        return Blocked(Phase.WATCHING, HeldBy.SHADOW, reason)
    way_out = f"It stays cordoned until that changes. {ctx.command('cancel', '--lift-cordon')} returns it as it is."
    return Blocked(Phase.NEEDS_ATTENTION, HeldBy.SHADOW, f"{reason} {way_out}")


def forbidden(ctx: Context, plan: Plan) -> Blocked | None:
    if plan.consent.may_act:
        return None
    reason = f"The plan is {describe(ctx, plan)}, but {plan.because} is {plan.consent}."
    return Blocked(Phase.NEEDS_ATTENTION if ctx.node.cordoned_by_us else Phase.WATCHING, HeldBy.CONSENT, reason)


def hold_label(ctx: Context, _: Plan | None = None) -> Blocked | None:
    if HOLD_LABEL not in ctx.node.labels:
        return None
    return Blocked(Phase.QUEUED, HeldBy.HOLD, f"Hands off while the node has the label {HOLD_LABEL}.")


def other_controller(ctx: Context, _: Plan | None = None) -> Blocked | None:
    if not (operation := ctx.other_operation):
        return None
    return Blocked(Phase.QUEUED, HeldBy.OTHER_CONTROLLER, f"Leaving the node alone: {operation}.")


def pause(ctx: Context, _: Plan) -> Blocked | None:
    if ctx.observed.fleet is None:
        return Blocked(
            Phase.QUEUED, HeldBy.UNKNOWN, "The FleetControl cannot be read, so the pause and limits are unknown."
        )
    if order := ctx.observed.fleet.spec.paused:
        return Blocked(Phase.QUEUED, HeldBy.PAUSE, order.as_pause())
    return None


def silence(ctx: Context, plan: Plan) -> Blocked | None:
    if ctx.observed.silence is None:
        # An alert that has just been delivered was not silenced then, which is enough for a harmless cordon.
        delivered = any(finding.source == "alert" for finding in ctx.repair.spec.findings)
        if delivered and plan.action.takes_node_out and not ctx.node.cordoned_by_us:
            return None
        problem = ctx.observed.errors.get("silences", "Alertmanager has not answered yet")
        return Blocked(Phase.QUEUED, HeldBy.UNKNOWN, f"Silences cannot be read: {problem}.")
    for item in ctx.answered_by(plan):
        if described := ctx.observed.silence(_alert_labels(ctx, item)):
            return Blocked(Phase.QUEUED, HeldBy.SILENCE, f"{item.label} is silenced {described}.")
    return None


def evidence(ctx: Context, plan: Plan) -> Blocked | None:
    if ctx.observed.snapshot is None:
        return Blocked(Phase.QUEUED, HeldBy.EVIDENCE, f"Waiting for evidence: {ctx.observed.blind}.")
    answered = ctx.answered_by(plan)
    doubtful = states_not_showing(ctx, answered)
    # A reset pauses the exporter, so the silence that follows is of our own making.
    running = ctx.record.running_attempt
    blinded = running and ctx.policy.actions[plan.action].labels(ctx.node, running, ctx.observed.pods)
    if blinded or _justify(ctx, plan, [item for item in answered if item not in doubtful]):
        return None
    names = listed([item.label for item in doubtful])
    return Blocked(Phase.QUEUED, HeldBy.EVIDENCE, f"Fresh data neither shows {names} nor rules it out.")


def slot(ctx: Context, plan: Plan) -> Blocked | None:
    """Passed once the node is cordoned, which the fleet's limits have to allow first."""
    if ctx.node.cordoned_by_us or not _wants_cordon(ctx, plan):
        return None
    if ctx.grant is None or not ctx.grant.request.cordon:
        return requeue(GRANT)
    if denial := ctx.grant.no_cordon:
        return Blocked(Phase.QUEUED, denial.by, denial.reason)
    if error := ctx.observed.errors.get("node"):
        return Blocked(Phase.QUEUED, HeldBy.UNKNOWN, f"The cordon failed, and is being retried: {error}.", cordon=True)
    return Blocked(Phase.QUEUED, None, "Cordoning the node, and looking at what runs on it.", cordon=True)


def _wants_cordon(ctx: Context, plan: Plan) -> bool:
    return plan.action.takes_node_out and not asks_before_cordon(ctx.record, ctx.node, plan)


def asks_before_cordon(status: Record, node: Node, plan: Plan) -> bool:
    """No pod can land on a withdrawn GPU, and a cordon would take the slot of a node that needs one."""
    asks = plan.consent is not Consent.AUTO and not covers(status.approval, plan)
    faults = {item.fault for item in status.confirmed if item.severity == "critical" and item.key in plan.answers}
    return asks and not node.cordoned_by_us and faults == {WITHDRAWN_FAULT}


def workloads_known(ctx: Context, plan: Plan) -> Blocked | None:
    if ctx.observed.pods is None:
        return pods_unknown(ctx, Phase.QUEUED)
    baseline, snapshot = ctx.record.baseline, ctx.observed.snapshot
    if baseline is None or baseline.gpus is None or any(item.pods is None for item in ctx.answered_by(plan)):
        return requeue(PODS)
    asked = gpu_pods.question(ctx, plan, movable(ctx))
    if snapshot and asked and (ctx.node.name, asked.fault) not in snapshot.details:
        return requeue(Needs(frozenset({asked}), pods=True))
    return None


def pods_unknown(ctx: Context, phase: Phase) -> Blocked:
    if error := ctx.observed.errors.get("pods"):
        return Blocked(phase, HeldBy.UNKNOWN, f"The node's pods cannot be read: {error}.", needs=PODS)
    return requeue(PODS)


def window(ctx: Context, _: Plan) -> Blocked | None:
    closed = ctx.settings.maintenance.closed(ctx.now)
    if closed is None or ctx.allowed(Permission.OUTSIDE_WINDOW):
        return None
    why, reopens = closed
    reason = f"{why}. {ctx.command('approve', '--outside-window')} goes ahead."
    return Blocked(Phase.QUEUED, HeldBy.WINDOW, reason, until=reopens)


def cooldown(ctx: Context, _: Plan) -> Blocked | None:
    last = ctx.record.last_disrupted_at
    if last is None or last < ctx.node.created or ctx.allowed(Permission.INTERRUPT):
        return None
    if ctx.now >= (until := last + ctx.settings.limits.cooldown):
        return None
    reason = f"The node was repaired lately; cooling down until {format_time(until)}."
    return Blocked(Phase.QUEUED, HeldBy.COOLDOWN, reason, until=until)


def settle(ctx: Context, plan: Plan) -> Blocked | None:
    """Counts from the finding that made this plan necessary: later ones that add nothing do not put it off.

    States can replace one another without end, so they count from the start of the node's unbroken critical faults.
    A pod that we take for dead is not waited for, so the fault that killed it has to settle too.
    """
    answered = sorted(ctx.answered_by(plan), key=lambda item: item.confirmed_at or ctx.now)
    decisive = next((item for at, item in enumerate(answered) if _justify(ctx, plan, answered[: at + 1])), None)
    since = (decisive and decisive.confirmed_at) or ctx.repair.created
    if decisive and decisive.kind is FaultKind.STATE:
        since = min(since, ctx.record.critical_since or since)
    pods = [pod for pod in displaced(ctx, plan) if pod.gone_by is None]
    return _settling(ctx, max([since, *filter(None, (_killed_at(ctx, plan, pod) for pod in pods))]))


def settle_for(ctx: Context, plan: Plan, pod: Pod) -> Blocked | None:
    """For one dead pod."""
    return _settling(ctx, _killed_at(ctx, plan, pod) or ctx.now)


def _killed_at(ctx: Context, plan: Plan, pod: Pod) -> datetime | None:
    return min((item.confirmed_at or ctx.now for item in killed_by(ctx, plan, pod)), default=None)


def _settling(ctx: Context, since: datetime) -> Blocked | None:
    until = since + ctx.settings.limits.settle
    if ctx.now >= until and ctx.observed.snapshot and ctx.observed.snapshot.at >= until:
        return None
    return Blocked(
        Phase.QUEUED,
        HeldBy.SETTLE,
        f"Waiting for a view of the fleet newer than {format_time(until)}, to be sure that this is not a storm.",
        until=until,
        routine=True,
    )


def own_node(ctx: Context, plan: Plan) -> Blocked | None:
    if not any(pod.uid in ctx.observed.stranded for pod in displaced(ctx, plan)):
        return None
    reason = "The remediator runs on this node, and no other node could take it. Give it one"
    if plan.action is ActionName.REBOOT:
        reason += (
            ", or let it come back here after the reboot: in the chart's controller.tolerations, tolerate "
            "node.kubernetes.io/unschedulable and any taint that the node has. Prometheus, Alertmanager and the "
            "cluster's DNS need the same, if they run here"
        )
    return Blocked(Phase.NEEDS_ATTENTION, HeldBy.STUCK, f"{reason}.")


def disruption_limits(ctx: Context, plan: Plan) -> Blocked | None:
    if ctx.grant is None or (ctx.grant.request.action, ctx.grant.request.attempt) != (plan.action, plan.attempt):
        return requeue(GRANT)
    return Blocked(Phase.QUEUED, denial.by, denial.reason) if (denial := ctx.grant.no_disruption) else None


def just_read(ctx: Context, _: Plan) -> Blocked | None:
    approval, snapshot = ctx.record.approval, ctx.observed.snapshot
    answered_just_now = snapshot and snapshot.asked_at + snapshot.took >= ctx.now - _JUST_NOW
    if snapshot and answered_just_now and (approval is None or snapshot.asked_at >= approval.at):
        return None
    return requeue(SNAPSHOT)


HANDS_OFF: Sequence[Gate] = (shadow, forbidden, hold_label, other_controller, pause, silence, evidence)
CORDONED: Sequence[Gate] = (slot, workloads_known)
ALLOWED: Sequence[Gate] = (
    consent,
    window,
    cooldown,
    idle,
    unprotected_pods,
    settle,
    capture_finished,
    own_node,
    stalled,
)
LAST_LOOK: Sequence[Gate] = (disruption_limits, just_read)


def first_blocked(ctx: Context, plan: Plan, gates: Sequence[Gate]) -> Blocked | None:
    return next((blocked for gate in gates if (blocked := gate(ctx, plan))), None)


def ask_all(ctx: Context, plan: Plan) -> Stay | Context:
    """Between the groups of gates, the record takes in what has become known, and the request grows."""
    if ctx.node.cordoned_by_us and ctx.policy.enforcing:
        ctx = ctx.needing(PODS)  # another controller may be at work through one of them
    if blocked := first_blocked(ctx, plan, HANDS_OFF):
        return Stay(ctx, blocked)
    request = request_for(ctx, plan) if _wants_cordon(ctx, plan) else None
    if blocked := first_blocked(ctx, plan, CORDONED):
        return Stay(ctx, blocked, request)
    ctx = capture.start(record_workloads(gpu_pods.learn(ctx.needing(PODS), plan, movable(ctx)), plan), plan)
    if blocked := first_blocked(ctx, plan, ALLOWED):
        return Stay(ctx, blocked, request)
    ctx = capture.conclude(ctx)
    if blocked := first_blocked(ctx, plan, LAST_LOOK):
        return Stay(ctx, blocked, request_for(ctx, plan, plan.action, plan.attempt))
    return ctx


def request_for(ctx: Context, plan: Plan, action: ActionName | None = None, attempt: int = 0) -> Request:
    answered = ctx.answered_by(plan)
    remedies = [remedy for item in answered if (remedy := ctx.policy.remedy(item.fault))]
    return Request(
        cordon=plan.action.takes_node_out or ctx.node.cordoned_by_us,
        action=action,
        attempt=attempt,
        work_lost=any(remedy.kills_work for remedy in remedies),
        latched=any(remedy.critical and remedy.kind is FaultKind.EVENT for remedy in remedies),
        faults=tuple(sorted({item.fault for item in answered})),
        since=min((finding.received_at for finding in ctx.repair.spec.findings), default=ctx.repair.created),
    )


def _justify(ctx: Context, plan: Plan, some: Sequence[Evidence]) -> bool:
    """Whether this part of the plan's evidence calls for as much as the whole of it does."""
    answered, history = ctx.answered_by(plan), [one for one in ctx.record.attempts if one.number < plan.attempt]
    if len(some) == len(answered):
        return True
    part, whole = (plan_for(items, history, ctx.node, ctx.policy) for items in (some, answered))
    return part is not None and whole is not None and (part.action, part.gpus) == (whole.action, whole.gpus)


def _alert_labels(ctx: Context, item: Evidence) -> dict[str, str]:
    """The labels of this evidence's alert, also if we never received it: a silenced alert is not delivered."""
    findings = sorted(ctx.repair.spec.findings, key=lambda finding: finding.key != item.key)
    received = next((finding.labels for finding in findings if finding.fault == item.fault and finding.labels), {})
    remedy = ctx.policy.remedy(item.fault)
    known = {"fault": item.fault, "node": ctx.node.name, "gpu": item.gpu, "uuid": item.uuid, "xid": item.xid}
    return {
        **ctx.observed.external_labels,
        "alertname": remedy.alert if remedy else "",
        "severity": item.severity,
        **received,
        **{name: value for name, value in known.items() if value},
    }
