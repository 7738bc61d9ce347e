"""GaveUp: nothing is left that we may try, so the node waits for a person."""

from remediator.core.lifecycle.context import Blocked, Context, Stay
from remediator.core.lifecycle.states import GaveUp
from remediator.core.model.record import Attempt, HeldBy, Outcome, Phase
from remediator.core.policy.action import Scope
from remediator.core.policy.plan import dead_end


def gave_up(ctx: Context, state: GaveUp) -> Stay:
    attempts = ctx.record.attempts
    ctx = ctx.updated(plan=dead_end(ctx.record.confirmed, attempts, "a person has to look", ctx.policy))
    if ctx.record.approval and ctx.record.approval.carried:
        ctx = ctx.updated(approval=None)
    if attempts and _parks(ctx, attempts[-1]):
        ctx = ctx.updated(parked_at=ctx.record.parked_at or ctx.now)
    parked = f" It is parked; {ctx.command('bundle')} collects what an RMA needs." if ctx.record.parked_at else ""
    reason = (
        f"{state.reason}{parked} Once it is fixed, {ctx.command('return')} burns it in and returns it. "
        f"{ctx.command('retry')} starts the ladder again."
    )
    return Stay(ctx, Blocked(Phase.NEEDS_ATTENTION, HeldBy.STUCK, reason))


def _parks(ctx: Context, last: Attempt) -> bool:
    """A failure that says nothing about the machine is no case for its vendor."""
    action = ctx.policy.actions.get(last.action)
    if action is None or action.SCOPE is not Scope.NODE:
        return False
    if not action.CURES:
        return last.outcome is Outcome.DONE
    return ctx.settings.unattended and last.counts and not last.inconclusive
