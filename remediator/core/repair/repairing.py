"""Repairing: one attempt at one action. It has been stored, is started once, and is then only observed."""

from collections.abc import Sequence
from dataclasses import replace

from remediator.core.drain import eviction
from remediator.core.evidence.handled import mark_handled
from remediator.core.evidence.verdicts import recheck
from remediator.core.lifecycle.context import PODS, Blocked, Context, Stay, requeue
from remediator.core.lifecycle.states import CleaningUp, Drain, GaveUp, Planning, Repairing, Validating
from remediator.core.model.calls import AskProvider, Verb
from remediator.core.model.effects import Effect
from remediator.core.model.record import Attempt, HeldBy, Outcome, Phase, Plan, Validation
from remediator.core.model.text import clip
from remediator.core.model.values import format_time
from remediator.core.policy.action import Progress
from remediator.core.policy.plan import carried_past, in_force
from remediator.core.repair import gates, replacement


def repairing(ctx: Context, state: Repairing, plan: Plan) -> Stay | Context:
    ctx, attempt = ctx.needing(PODS), ctx.record.attempts[-1]
    if attempt.call and attempt.call.sent_at:
        if isinstance(received := replacement.receive(ctx, attempt, attempt.call), Stay):
            return received
        ctx, attempt = received, _heeding_people(received, plan)
    progress = ctx.policy.actions[attempt.action].outcome(attempt, ctx.observed, ctx.settings.jobs, ctx.now)
    if progress.call:
        attempt = attempt.replace(call=progress.call)
    if progress.acted_at and (attempt.acted_at is None or attempt.call):
        attempt = attempt.replace(acted_at=min(progress.acted_at, ctx.now))
    if progress.outcome:
        return _finish(ctx, state, attempt, progress.outcome, progress)

    ctx, obstacle = ctx.with_last_attempt(attempt).waking(progress.look_again), None
    effects = progress.effects if ctx.policy.enforcing else ()
    if not progress.begun:
        if attempt.withdrawing is None:
            ctx, obstacle = _obstacle(ctx, attempt, progress)
        attempt, starting = _start(ctx, attempt, obstacle)
        ctx, effects = ctx.with_last_attempt(attempt), (*starting, *effects)
    blocked = replace(_shown(attempt, progress, obstacle), effects=effects)
    return Stay(ctx, blocked, gates.request_for(ctx, plan, attempt.action, attempt.number))


def _shown(attempt: Attempt, progress: Progress, obstacle: Blocked | None) -> Blocked:
    if attempt.withdrawing and not progress.begun:
        return Blocked(
            Phase.REPAIRING, None, f"Making sure that the {attempt.action} cannot start. {attempt.withdrawing}"
        )
    if obstacle and not obstacle.requeue:
        return Blocked(Phase.REPAIRING, obstacle.by, obstacle.reason)
    deadline = f" (deadline {format_time(progress.look_again)})" if progress.look_again else ""
    reason = f"{attempt.action}: {progress.detail}{deadline}."
    if attempt.withdrawing and attempt.call:
        reason += f" {attempt.withdrawing} The repair waits until the provider can do no more."
    return Blocked(Phase.REPAIRING, None, reason, routine=progress.routine)


def _start(ctx: Context, attempt: Attempt, obstacle: Blocked | None) -> tuple[Attempt, Sequence[Effect]]:
    """Starts it, or makes sure that it never starts."""
    if obstacle and _is_final(obstacle):
        attempt = attempt.replace(withdrawing=clip(obstacle.reason))
    if not attempt.withdrawing and (obstacle or ctx.now >= attempt.start_by):
        return attempt, ()
    effects = ctx.policy.actions[attempt.action].start(attempt, ctx.observed, ctx.settings.jobs)
    if attempt.call and AskProvider(attempt.id, Verb.SEND) in effects:
        attempt = attempt.replace(call=attempt.call.replace(sent_at=ctx.now))
    return attempt, effects


def _heeding_people(ctx: Context, plan: Plan) -> Attempt:
    """A call that has been sent is taken back on a person's word, if the provider still lets us."""
    attempt, stop = ctx.record.attempts[-1], ctx.closing or gates.hold_label(ctx) or gates.pause(ctx, plan)
    if isinstance(stop, Blocked) and not _is_final(stop):
        return attempt
    return attempt.replace(withdrawing=clip(stop.reason) if stop else None)


def _obstacle(ctx: Context, attempt: Attempt, progress: Progress) -> tuple[Context, Blocked | None]:
    """Until it has begun, an attempt has to be as justified as it was when it was stored."""
    if ctx.closing:
        return ctx, Blocked(Phase.REPAIRING, None, ctx.closing.reason)
    if ctx.node.boot_id not in ("", attempt.boot_id):
        return ctx, Blocked(Phase.REPAIRING, None, "The node has rebooted meanwhile.")
    ctx = recheck(ctx)
    plan = in_force(ctx.record, ctx.record.attempts[:-1], ctx.node, ctx.policy)
    if plan is None or (plan.action, plan.gpus) != (attempt.action, attempt.gpus):
        return ctx, Blocked(Phase.REPAIRING, None, "The evidence and the config no longer call for it.")
    # What the gates and the drain would like done waits until the attempt is out of the way.
    if isinstance(asked := gates.ask_all(ctx, plan), Stay):
        return asked.ctx.needing(asked.blocked.needs).waking(asked.blocked.until), asked.blocked
    blocked = eviction.advance(asked, plan, ctx.drain or Drain(ctx.now)).blocked
    return asked, blocked or (requeue() if progress.unseen else None)


def _is_final(obstacle: Blocked) -> bool:
    """Not knowing delays a start; only a definite "no" withdraws it."""
    return obstacle.by not in (HeldBy.UNKNOWN, HeldBy.EVIDENCE)


def _finish(ctx: Context, state: Repairing, attempt: Attempt, outcome: Outcome, progress: Progress) -> Context:
    withdrawn = outcome is Outcome.WITHDRAWN
    attempt = attempt.replace(
        outcome=outcome,
        finished_at=ctx.now,
        detail=clip((withdrawn and attempt.withdrawing) or progress.detail),
        call=attempt.call and attempt.call.replace(labels={}),
        has_other_way=progress.has_other_way,
        inconclusive=progress.inconclusive,
        node_time=progress.node_time,
    )
    ctx = ctx.with_last_attempt(attempt)
    ctx = ctx.noting(f"Attempt {attempt.number} ({attempt.action}) {outcome.lower()}: {attempt.detail}")
    approval, baseline = ctx.record.approval, ctx.record.baseline
    if withdrawn and approval:
        # Nothing ran, so the approval is as good as it was.
        ctx = ctx.updated(approval=approval.replace(shown=approval.shown.replace(attempt=attempt.number + 1)))
    else:
        ctx = ctx.updated(approval=carried_past(approval, attempt))
    this_boot = baseline and baseline.replace(boot_id=ctx.node.boot_id)
    if attempt.acted_at and not withdrawn:
        ctx = ctx.updated(baseline=this_boot)  # this reboot was ours, however it went
    if state.closing:
        return ctx.moved(CleaningUp(state.closing))
    if outcome is not Outcome.DONE:
        return ctx.moved(Planning())
    if not attempt.action.takes_node_out:
        answered = [item for item in ctx.record.confirmed if item.key in attempt.answers]
        return mark_handled(ctx, answered, ctx.now).moved(Planning())
    if not ctx.policy.actions[attempt.action].CURES:
        return ctx.moved(GaveUp("The node is drained and quarantined: software cannot fix this."))
    validation = Validation(
        since=ctx.now,
        because=f"the {attempt.action}",
        attempt=attempt.number,
        rebooted=ctx.node.boot_id != attempt.boot_id,
        acted_at=attempt.acted_at,
    )
    return ctx.updated(baseline=this_boot).moved(Validating(validation))
