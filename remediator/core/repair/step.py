"""One step of one repair: from its record and what is observed, to the next record and the effects.

The caller stores `record` first, by a conditional write, and only if that succeeds keeps the draft and performs the
effects.
"""

from dataclasses import dataclass, replace
from datetime import datetime

from remediator.core.drain import eviction, workloads
from remediator.core.evidence import causes
from remediator.core.evidence.handled import inherited
from remediator.core.evidence.verdicts import weigh
from remediator.core.lifecycle import codec
from remediator.core.lifecycle.context import Blocked, Context, Stay
from remediator.core.lifecycle.states import CleaningUp, Draining, GaveUp, Planning, Repairing, Validating, Waiting
from remediator.core.lifecycle.transitions import UnlistedMove
from remediator.core.model.cluster import Node
from remediator.core.model.draft import Draft, drafted
from remediator.core.model.effects import Effect
from remediator.core.model.faults import FaultKind, Source
from remediator.core.model.nodecheck import HOLDER_PREFIX
from remediator.core.model.observed import Grant, Observed
from remediator.core.model.record import Baseline, HeldBy, Phase, Plan, Repair, RepairStatus, Request, Verdict
from remediator.core.model.snapshot import Question
from remediator.core.model.text import clip
from remediator.core.model.values import format_time
from remediator.core.node import desired
from remediator.core.policy.companions import restrained
from remediator.core.policy.resolved import Policy
from remediator.core.policy.xid_119 import without_blinding
from remediator.core.repair import capture, decisions, replacement, stopped_jobs, timeline
from remediator.core.repair.cleaning_up import abandon, cleaning_up, is_returning
from remediator.core.repair.draining import draining
from remediator.core.repair.gave_up import gave_up
from remediator.core.repair.planning import planning
from remediator.core.repair.repairing import repairing
from remediator.core.repair.uncordon import may_be_booting, notice_uncordon
from remediator.core.repair.validating import validating


@dataclass(frozen=True, slots=True)
class Result:
    status: RepairStatus
    effects: tuple[Effect, ...] = ()
    wake_at: datetime | None = None
    # What the next step would like to find in `observed` and `grant`.
    questions: frozenset[Question] = frozenset()
    wants_pods: bool = False
    wants_snapshot: bool = False
    wants_grant: bool = False
    draft: Draft | None = None

    @property
    def record(self) -> RepairStatus:
        """What has to be stored. `status` may be ahead of it."""
        return self.draft.stored if self.draft else self.status


def step(repair: Repair, observed: Observed, grant: Grant | None, policy: Policy, now: datetime) -> Result:
    if repair.status.phase.ended or (observed.node is None and not observed.node_gone):
        return Result(repair.status)
    node = observed.node or Node(repair.spec.node_name, repair.spec.node_uid, repair.created)
    holder = node.our_changes.repair if node.our_changes else repair.name
    if holder.startswith(HOLDER_PREFIX):
        reason = f"A burn-in has the node; see `kubectl get nodecheck {holder.removeprefix(HOLDER_PREFIX)}`."
        # A repair whose successor is being burnt in keeps its slot, since it will cordon that node next.
        request = repair.status.request if repair.status.running_attempt else None
        return Result(repair.status.replace(held_by=HeldBy.BUSY, reason=reason, request=request))
    if observed.rival:
        reason = f"A node has one open repair, and that is {observed.rival}. Give it your decisions instead."
        return Result(RepairStatus(phase=Phase.CANCELLED, reason=reason, ended_at=now, mode=policy.settings.mode))
    if holder != repair.name:
        return Result(repair.status)  # a deleted record's node changes are undone first
    if earlier := observed.draft if observed.draft and observed.draft.continues(repair) else None:
        repair = repair.replace(status=earlier.status)
    ctx = _opened(Context.of(repair, node, observed, grant, policy, now))
    ctx, blocked, effects = _without_node(ctx) if observed.node_gone else _with_node(ctx)
    ctx, events = timeline.tell(stopped_jobs.note(ctx))
    # A node that we have cordoned is never left without a message, whatever its mode has become.
    if policy.enforcing or ctx.record.cordoned_at:
        effects += events
    status, draft = codec.encode(ctx.record, ctx.state), None
    if blocked.routine or (blocked.requeue and earlier):
        draft = drafted(earlier, status, effects, now)
    ctx = ctx.waking(draft.due if draft else None, *workloads.expiries(ctx), *eviction.deadlines(ctx))
    needs = ctx.needs
    return Result(status, effects, ctx.wake_at, needs.questions, needs.pods, needs.snapshot, needs.grant, draft)


def _opened(ctx: Context) -> Context:
    """With the policy for the node as it is now, and in the state from which a step starts."""
    failing = (seen for seen in ctx.observations.values() if seen.failing)
    policy = restrained(ctx.policy, [*ctx.record.confirmed, *failing])
    record, node, previous = ctx.record, ctx.node, ctx.observed.previous
    if record.mode is None:
        ctx = ctx.updated(
            baseline=Baseline(boot_id=node.boot_id, booting=may_be_booting(ctx), resources=dict(node.capacity))
        )
        if previous:
            ctx = ctx.updated(spent=inherited(previous.spent, ctx.now), last_disrupted_at=previous.last_disrupted_at)
    elif record.mode == "shadow" and policy.enforcing:
        ctx = _out_of_shadow(ctx)
    # A warning can keep a record open for weeks, during which the GPUs may be partitioned anew.
    if record.baseline and not node.cordoned_by_us and all(item.severity != "critical" for item in record.confirmed):
        ctx = ctx.updated(baseline=record.baseline.replace(resources=dict(node.capacity)))
    policy = without_blinding(policy, ctx.observations.values(), ctx.record)
    ctx = replace(ctx, policy=policy).updated(mode=policy.settings.mode)
    return ctx.moved(Planning(ctx.drain)) if isinstance(ctx.state, Waiting | Draining) else ctx


def _out_of_shadow(ctx: Context) -> Context:
    """What was confirmed while nobody expected us to act is weighed again, and a latched event now needs a person."""
    for item in ctx.record.evidence:
        if item.verdict is Verdict.CONFIRMED:
            # To a validation under way, a later confirmation would look like a new fault.
            confirmed_at = item.confirmed_at if ctx.validation else ctx.now
            item = item.replace(old=item.kind is FaultKind.EVENT, confirmed_at=confirmed_at)
        if item.source is Source.REQUEST:  # a person asked in the knowledge that nothing would be done
            item = item.replace(verdict=Verdict.SPENT)
        ctx = ctx.with_evidence(item)
    return ctx.updated(approval=None, critical_since=None).noting("The mode changed from shadow to enforce.")


def _without_node(ctx: Context) -> tuple[Context, Blocked, tuple[Effect, ...]]:
    ctx = decisions.apply_decisions(ctx)
    ctx, blocked = _shown(replacement.await_successor(ctx) or abandon(ctx))
    return ctx, blocked, blocked.effects


def _with_node(ctx: Context) -> tuple[Context, Blocked, tuple[Effect, ...]]:
    ctx, recordon_in = notice_uncordon(decisions.apply_decisions(replacement.give_way(ctx)))
    if isinstance(ctx.state, CleaningUp) and ctx.validation and is_returning(ctx):
        ctx = ctx.moved(Validating(ctx.validation))  # a return must still be deserved at the moment when it happens
    ctx, blocked = _shown(_advance(ctx))
    ctx, job = capture.follow(ctx)
    change = desired.changes(ctx, blocked, recordon_in)
    if blocked.cordon and ctx.record.cordoned_at is None:
        ctx = ctx.updated(cordoned_at=ctx.now, page_answered=False)
    return ctx.waking(desired.unpause_at(ctx)), blocked, (*change, *blocked.effects, *job)


def _advance(ctx: Context) -> Stay:
    """Crosses as many states as today's observations allow."""
    outcome: Stay | Context = ctx
    weighed = False
    while isinstance(outcome, Context):
        if not weighed and isinstance(outcome.state, Planning | Validating | GaveUp):
            outcome, weighed = decisions.notice_reboot(causes.note(weigh(outcome))), True
        outcome = _phase_function(outcome)
    return outcome


def _phase_function(ctx: Context) -> Stay | Context:
    match ctx.state, ctx.record.plan:
        case Planning() as state, _:
            return planning(ctx, state)
        case Draining() as state, Plan() as plan:
            return draining(ctx, state, plan)
        case Repairing() as state, Plan() as plan:
            return repairing(ctx, state, plan)
        case Validating() as state, _:
            return validating(ctx, state)
        case GaveUp() as state, _:
            return gave_up(ctx, state)
        case CleaningUp() as state, _:
            return cleaning_up(ctx, state)
    raise UnlistedMove(f"no step starts from {ctx.state}")


def _shown(stay: Stay) -> tuple[Context, Blocked]:
    """Puts the phase, the reason and the request into the record."""
    blocked, request = stay.blocked, stay.request
    ctx = stay.ctx.needing(blocked.needs).waking(blocked.until)
    if blocked.requeue and (error := ctx.observed.errors.get("node")):
        # Other effects wait for the change to the Node, so the answer is not on its way after all.
        reason = f"A change to the node is being retried: {error}."
        blocked = replace(blocked, phase=ctx.record.phase, reason=reason, requeue=False)
    if blocked.requeue:
        # Keep what was asked for, lest a place be given up and asked for again; but a new request has to be heard.
        if not (ctx.needs.grant or (request and (request.action or request.release))):
            request = ctx.record.request or request
        return ctx.updated(request=request, reason=ctx.record.reason or blocked.reason), blocked
    ctx, blocked = _within_deadline(ctx, blocked)
    if request is None and ctx.node.cordoned_by_us and not blocked.phase.ended:
        request = Request(cordon=True, since=ctx.repair.created)
    if request and ctx.record.parked_at:
        request = request.replace(parked=True)
    reason = clip(blocked.reason)
    ctx = ctx.updated(phase=blocked.phase, held_by=blocked.by, reason=reason, asks=blocked.asks, request=request)
    return ctx, blocked


def _within_deadline(ctx: Context, blocked: Blocked) -> tuple[Context, Blocked]:
    """A cordoned node holds a slot, so a wait for data that does not come is put to a person."""
    if not (ctx.node.cordoned_by_us and blocked.by in (HeldBy.EVIDENCE, HeldBy.UNKNOWN)):
        return ctx.updated(blind_since=None), blocked
    ctx = ctx.updated(blind_since=(since := ctx.record.blind_since or ctx.now))
    if ctx.now < (deadline := since + ctx.policy.evidence.stale_after + ctx.settings.validation.deadline):
        return ctx.waking(deadline), blocked
    reason = (
        f"{blocked.reason} That has been so since {format_time(since)}, and the node stays cordoned until it changes."
    )
    if blocked.phase in (Phase.REPAIRING, Phase.VALIDATING):
        return ctx, replace(blocked, by=HeldBy.STUCK, reason=reason)
    return ctx, replace(blocked, phase=Phase.NEEDS_ATTENTION, reason=reason)
