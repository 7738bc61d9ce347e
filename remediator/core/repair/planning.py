"""Planning: from evidence through the gates to a drain. The phase in which a blocked repair waits follows from it."""

from dataclasses import replace
from datetime import datetime

from remediator.core.drain.eviction import is_unblocked
from remediator.core.drain.workloads import displaced, record_workloads
from remediator.core.evidence import causes
from remediator.core.evidence.handled import mark_handled
from remediator.core.evidence.verdicts import is_failing, set_aside_unseen
from remediator.core.lifecycle.context import PODS, SNAPSHOT, Context, Stay, requeue
from remediator.core.lifecycle.states import Drain, Draining, GaveUp, Planning, state_in
from remediator.core.limits.breaker import Member, applies
from remediator.core.model.faults import ActionName, Source
from remediator.core.model.record import HeldBy, Plan
from remediator.core.model.text import clip, listed
from remediator.core.policy.plan import in_force
from remediator.core.repair import gates, release, validating
from remediator.core.repair.watching import watch

# After one of these, a drain gets its full time again.
_INTERRUPTIONS = (
    HeldBy.HOLD,
    HeldBy.PAUSE,
    HeldBy.BREAKER,
    HeldBy.SILENCE,
    HeldBy.WINDOW,
    HeldBy.OTHER_CONTROLLER,
    HeldBy.SHADOW,
    HeldBy.BUSY,
    HeldBy.RATE,
)


def planning(ctx: Context, state: Planning) -> Stay | Context:
    plan = in_force(ctx.record, ctx.record.attempts, ctx.node, ctx.policy)
    if plan and plan.action is ActionName.NONE:
        last, skipped = ctx.record.attempts[-1], "".join(f"; {reason}" for reason in plan.skipped)
        result = f"The last attempt, {last.action}: {last.detail.rstrip('.')}."
        return ctx.moved(GaveUp(clip(f"Giving up: {plan.because}{skipped}. {result}", 700)))
    if state.drain and not _continues_drain(ctx, plan):
        ctx = ctx.moved(Planning())
    elif state.drain and plan and is_unblocked(ctx, plan, state.drain):
        ctx = ctx.moved(Planning(replace(state.drain, since=ctx.now)))
    outcome = _follow(ctx.updated(plan=plan, parked_at=None), plan)
    return _wait(outcome) if isinstance(outcome, Stay) else outcome


def _follow(ctx: Context, plan: Plan | None) -> Stay | Context:
    if ctx.node.cordoned_by_us and not (plan and plan.action.takes_node_out):
        return _no_longer_needed(ctx)
    if plan is None:
        return watch(ctx.updated(approval=None))  # whatever comes next is another matter, and gets its own question
    if until := _only_noted_until(ctx, plan):
        if ctx.now >= until:
            return watch(ctx)
        ctx = ctx.waking(until)
    if closed_at := _storm_ended_at(ctx, plan):
        return _after_the_storm(ctx, plan, closed_at)
    if not plan.action.takes_node_out and ctx.policy.enforcing:
        ctx = ctx.needing(PODS)
        if gates.workloads_known(ctx, plan) is None:
            ctx = record_workloads(ctx, plan)
            if not (ctx.drain or displaced(ctx, plan)):
                return _nothing_to_restart(ctx, plan)
    outcome = gates.ask_all(ctx, plan)
    if isinstance(outcome, Context):
        return outcome.moved(Draining(ctx.drain or Drain(ctx.now)))
    return (outcome.blocked.by is HeldBy.EVIDENCE and set_aside_unseen(outcome.ctx)) or release.beside(
        _wait(outcome), plan
    )


def _wait(stay: Stay) -> Stay:
    ctx, blocked = stay.ctx, stay.blocked
    if blocked.record:
        ctx = replace(ctx, record=blocked.record)
    if not blocked.requeue:
        ctx = ctx.moved(state_in(blocked.phase, None if blocked.by in _INTERRUPTIONS else ctx.drain))
    return Stay(ctx, replace(blocked, record=None) if blocked.record else blocked, stay.request)


def _continues_drain(ctx: Context, proposed: Plan | None) -> bool:
    """Another plan displaces other pods, and gets its full time. Yet changes must not hide a budget's refusal."""
    before = ctx.record.plan
    if before is None or proposed is None:
        return False
    blocked = any(workload.blocked_by for workload in ctx.record.workloads)
    same = (proposed.attempt, proposed.action, proposed.gpus) == (before.attempt, before.action, before.gpus)
    return same or (blocked and before.action.takes_node_out and proposed.action.takes_node_out)


def _no_longer_needed(ctx: Context) -> Stay | Context:
    if left := causes.dropped(ctx) or [item for item in ctx.record.confirmed if item.severity == "critical"]:
        return Stay(ctx, causes.ask_a_person(ctx, left))
    return validating.start(ctx, "the fault cleared")


def _only_noted_until(ctx: Context, plan: Plan) -> datetime | None:
    """A pod's restart that we may not carry out is dismissed like any notice. Only a critical fault stays latched."""
    if plan.action.takes_node_out or (ctx.policy.enforcing and plan.consent.may_act):
        return None
    last = max((item.occurred_at or ctx.now for item in ctx.answered_by(plan)), default=ctx.now)
    return last + ctx.policy.evidence.quiet


def _storm_ended_at(ctx: Context, plan: Plan) -> datetime | None:
    """When the breaker closed, if all of the plan's faults belong to its storm and have not been looked at since."""
    fleet = ctx.observed.fleet
    closed_at = fleet.status.closed_at if fleet and ctx.observed.snapshot else None
    if fleet is None or closed_at is None or closed_at == ctx.record.breaker_closed_at:
        return None
    answered = ctx.answered_by(plan)
    member, faults = Member(ctx.node, ctx.policy.pool), [item.fault for item in answered]
    began = [
        trip.opened_at - ctx.settings.limits.breaker.window
        for trip in fleet.status.last_closed
        if trip.cause == "faults" and applies(trip, member, faults)
    ]
    within = began and answered and all(min(began) <= (item.occurred_at or ctx.now) <= closed_at for item in answered)
    return closed_at if within else None


def _after_the_storm(ctx: Context, plan: Plan, closed_at: datetime) -> Stay | Context:
    """A storm's fault is acted on only if it still shows, or the node fails validation."""
    if ctx.observed.snapshot is None or ctx.observed.snapshot.asked_at < closed_at:
        return Stay(ctx, requeue(SNAPSHOT))
    ctx = ctx.updated(breaker_closed_at=closed_at)
    if any(is_failing(ctx, item) or item.source is Source.REQUEST for item in ctx.answered_by(plan)):
        return ctx
    return validating.start(ctx, "the storm that opened the breaker")


def _nothing_to_restart(ctx: Context, plan: Plan) -> Context:
    answered = ctx.answered_by(plan)
    return mark_handled(ctx, answered, ctx.now).noting(
        f"Nothing to restart for {listed([item.label for item in answered])}: its pod has already restarted, is gone, "
        "or is not known for certain."
    )
