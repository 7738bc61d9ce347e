"""A cordon of ours that is gone: a person's uncordon overrules the repair, and another controller's does not.

Each reset, reboot or piece of another controller's work is an occasion for the latter. A cordon that was there before
the repair is such work too: whoever lifts it may know nothing of the fault.
"""

from datetime import timedelta

from remediator.core.lifecycle.context import Context
from remediator.core.model.cluster import RecordedChanges
from remediator.core.model.record import Attempt, OthersWork, Outcome, Phase
from remediator.core.node import cordon
from remediator.core.node.cordon import Cordon
from remediator.core.repair.decisions import stop

# A controller may take its label or annotation off first, and uncordon next.
_WINDING_UP = timedelta(minutes=2)


def notice_uncordon(ctx: Context) -> tuple[Context, int]:
    """With the occasion to which a cordon that is to be put back is charged, or else 0."""
    node, our_changes, baseline = ctx.node, ctx.node.our_changes, ctx.record.baseline
    if baseline and baseline.booting and node.ready:
        ctx = ctx.updated(baseline=baseline.replace(booting=False))
        if node.boot_id == baseline.boot_id:
            others = ctx.record.others or OthersWork()
            ctx = ctx.updated(others=others.replace(count=others.count + 1, up_at=ctx.now))
    if our_changes is None or not node.cordoned_by_us or ctx.closing:
        return ctx, 0
    ctx = _follow_other_controller(ctx, our_changes)
    if (occasion := _occasion(ctx)) is None:
        return ctx, 0
    match cordon.judge(node, occasion, enforcing=ctx.policy.enforcing):
        case Cordon.PUT_BACK:
            note = "The cordon was lifted after a reset, a reboot or someone else's work, as the GPU Operator does"
            return ctx.noting(f"{note}; it is put back, once."), occasion
        case Cordon.OVERRULED if occasion > our_changes.recordoned_in and not node.unschedulable:
            # In shadow mode or under a hold. Nobody has overruled the faults, so they get a new record.
            reason = "The cordon was lifted after a reset, a reboot or someone else's work, and we may not put it back."
            return ctx.closed(Phase.CANCELLED, reason, keep_cordon=True), 0
        case Cordon.OVERRULED:
            return stop(ctx, "Someone uncordoned the node by hand, which overrules the repair.", keep_cordon=True), 0
    return ctx, 0


def may_be_booting(ctx: Context) -> bool:
    """A repair that opens on the node's way up, or just as it is up, never sees the boot ID change."""
    node, previous = ctx.node, ctx.observed.previous
    if not node.ready or (ready_at := node.ready_changed) is None:
        return not node.ready
    if not any(node.allocatable.values()):
        return ctx.now < ready_at + ctx.settings.validation.deadline
    # Neither its first boot nor one that the last repair saw to its end is still to be followed by an uncordon.
    seen_until = max(node.created + _WINDING_UP, (previous and previous.ended_at) or node.created)
    return seen_until < ready_at and abs(ctx.now - ready_at) < _WINDING_UP


def _follow_other_controller(ctx: Context, our_changes: RecordedChanges) -> Context:
    others = ctx.record.others or OthersWork()
    # Under our cordon kured's turn does not show, and after a failed drain it uncordons whoever cordoned.
    at_work = ctx.other_operation is not None or our_changes.kured_queued is not None or not our_changes.cordon_is_ours
    if at_work and not others.at_work:
        return ctx.updated(others=others.replace(at_work=True, count=others.count + 1))
    if others.at_work and not at_work:
        return ctx.updated(others=others.replace(at_work=False, ended_at=ctx.now))
    return ctx


def _occasion(ctx: Context) -> int | None:
    """A number that rises with each occasion on which a controller may uncordon; 0 outside one, None if unknown."""
    status, running = ctx.record, ctx.record.running_attempt
    others = status.others or OthersWork()
    ran = [one.number for one in _on_the_machine(ctx) if one.outcome in (Outcome.DONE, Outcome.FAILED)]
    if running and running.action.treats_hardware:
        progress = ctx.policy.actions[running.action].outcome(running, ctx.observed, ctx.settings.jobs, ctx.now)
        if progress.unseen:
            return None
        if progress.begun or progress.outcome not in (None, Outcome.WITHDRAWN):
            return running.number + others.count
    so_far = max(ran, default=0) + others.count
    if status.baseline and status.baseline.boot_id and ctx.node.boot_id not in ("", status.baseline.boot_id):
        return so_far + 1  # as it will be once `notice_reboot` has counted this boot
    return so_far if _may_still_uncordon(ctx, others) else 0


def _may_still_uncordon(ctx: Context, others: OthersWork) -> bool:
    validation, attempts = ctx.validation, _on_the_machine(ctx)
    acted = (one for one in attempts if one.acted_at or one.validated is not None)
    restarts = filter(None, (ctx.record.booted_at, others.up_at, *(one.finished_at for one in acted)))
    return (
        (validation is not None and (validation.rebooted or validation.attempt in [one.number for one in attempts]))
        or any(ctx.now < at + ctx.settings.validation.deadline for at in restarts)
        or others.at_work
        or (others.ended_at is not None and ctx.now < others.ended_at + _WINDING_UP)
    )


def _on_the_machine(ctx: Context) -> list[Attempt]:
    """No controller uncordons a node because its device plugin or a pod has restarted."""
    return [one for one in ctx.record.attempts if one.action.treats_hardware]
