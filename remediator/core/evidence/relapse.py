"""Whether an action has dealt with an event: it was heavy enough, and the event has not happened since."""

from datetime import datetime, timedelta
from enum import Enum, auto

from remediator.core.evidence.age import is_about, was_cured
from remediator.core.evidence.verdicts import expected_gpus, fresh, is_over
from remediator.core.lifecycle.context import Context
from remediator.core.model.faults import ActionName, FaultKind
from remediator.core.model.node_history import Gap
from remediator.core.model.record import Attempt, Evidence, Outcome, Validation
from remediator.core.model.snapshot import AGENT, COUNTS, PIPELINE_LAG, Observation, Snapshot

_EXPORTER_LABELS = tuple(f"nvidia.com/gpu.deploy.{name}" for name in ("dcgm-exporter", "dcgm-exporter-dra", "client"))
# The rules go on reading an exporter's last scrape until a later one fails, which can be after a quick action.
_LAST_SCRAPE_LASTS = timedelta(minutes=1)


class Showing(Enum):
    """What it means that an event's check has failed on samples from after the action."""

    OLD = auto()  # the agent, which dates every occurrence, has seen no other
    NEW = auto()
    UNCLEAR = auto()


def needs_more(ctx: Context, validation: Validation, item: Evidence) -> bool:
    """An event stays true until something is done that could cure it, however quiet it is meanwhile."""
    ours, remedy = _attempt(ctx, validation), ctx.policy.remedy(item.fault)
    if remedy is None or item.kind is not FaultKind.EVENT or (ours and _answers(ours, item)):
        return False
    done = [*([ours.action] if ours else []), *([ActionName.REBOOT] if validation.rebooted else [])]
    if not done or (validation.thorough and ours is None):
        return False
    if item.recurrence and item.recurrence.offender:
        return True
    failed = [
        one.action for one in ctx.record.attempts if one.validated is False and not one.retried and _answers(one, item)
    ]
    failed += [item.recurrence.after] if item.recurrence and item.recurrence.after else []
    beyond = max((action.weight for action in failed), default=-1)
    return not any(beyond < rung.weight <= action.weight for rung in remedy.ladder for action in done)


def is_untreated(ctx: Context, validation: Validation, seen: Observation) -> bool:
    """For an event that is no evidence in this repair: whether nothing that could cure it has been done."""
    remedy = ctx.policy.remedy(seen.fault)
    if remedy is None or validation.thorough or not validation.attempt:
        return False
    if is_over(seen, ctx.repair.created) or not is_about(ctx.node, seen, remedy, ctx.policy, ctx.now):
        return False
    attempts = (one for one in ctx.record.attempts if one.outcome is Outcome.DONE)
    done = [one.action for one in attempts if not one.gpus or seen.uuid in one.gpus]
    done += [ActionName.REBOOT] if ctx.record.booted_at or validation.rebooted else []
    return not was_cured(ctx.node, seen, remedy) and all(action.weight < remedy.ladder[0].weight for action in done)


def happened_since(ctx: Context, validation: Validation, seen: Observation, *, undated: bool = False) -> bool:
    """`undated` is the answer for an event of unknown age that was first seen after the action."""
    ours, acted_at = _attempt(ctx, validation), _acted_at(ctx, validation, seen)
    if ours and ours.node_time and seen.logged and AGENT in seen.sources and not validation.rebooted:
        # Prometheus learns of it up to a minute late. The node dated both, so how wrong its clock is does not matter.
        if seen.logged > ours.node_time and seen.occurred > ours.started_at:
            return True
        acted_at += PIPELINE_LAG
    if _gap_that_ended_it(ctx, validation, seen, acted_at):
        return False
    return seen.occurred > acted_at and (undated or seen.moved is not None)


def awaits_the_gap(ctx: Context, snapshot: Snapshot, validation: Validation, item: Evidence) -> bool:
    """Whether it is too soon to tell which side of the action an event is on: a gap shows only once it has ended."""
    seen = ctx.observations.get(item.key)
    if seen is None or item.kind is not FaultKind.EVENT or not _may_be_from_the_last_scrape(ctx, validation, seen):
        return False
    ended = any(gap.resumed > _last_start(ctx) for gap in seen.node_history.gaps)
    return not ended and snapshot.at <= seen.last_seen + ctx.policy.evidence.stale_after


def showing(ctx: Context, snapshot: Snapshot, validation: Validation, seen: Observation) -> Showing | None:
    """None if nothing but the agent's own date has shown since the action."""
    ours, sources = _attempt(ctx, validation), seen.sources - {AGENT}
    rebooted = _rebooted(ctx, validation)
    if ours is None and not rebooted:
        return None
    agent = snapshot.gpu_count[ctx.node.name].agent
    # The agent reports only what this boot has logged, so there is no need to know when the boot began.
    this_boot = rebooted and AGENT in seen.sources and agent and agent > validation.since
    if this_boot and seen.occurred > _last_start(ctx):
        return Showing.NEW
    acted_at = _acted_at(ctx, validation, seen)
    if (gap := _gap_that_ended_it(ctx, validation, seen, acted_at)) and acted_at < min(gap.went, seen.occurred):
        # So would a relapse look, if the action left no gap. Only the agent, which reads this boot's log, can tell.
        return None if rebooted and seen.xid and agent and agent > gap.resumed else Showing.UNCLEAR
    if not sources and (seen.failing or not _showed_after_the_gap(ctx, validation, seen)):
        return None
    if seen.logged and agent and agent > snapshot.at - ctx.policy.evidence.stale_after:
        return Showing.OLD
    # A gauge proves less than a count: it also outlives the exporter in a host engine that we did not restart.
    restarted = (rebooted or _paused_the_exporter(ctx, ours)) and not snapshot.guests
    return Showing.NEW if restarted and sources & COUNTS else Showing.UNCLEAR


def recounted(
    ctx: Context, snapshot: Snapshot, validation: Validation, item: Evidence
) -> list[tuple[Evidence, Showing]]:
    """The event, for each counter of it that is above zero again although its check has not seen it grow."""
    rebooted = _rebooted(ctx, validation)
    if not (rebooted or validation.attempt):
        return []
    meaning = Showing.NEW if rebooted and not snapshot.guests else Showing.UNCLEAR
    counted = fresh(ctx, snapshot, snapshot.counted.get((ctx.node.name, item.fault), {}), validation.since)
    if (item.uuid or "") in counted:
        return [(item, meaning)]
    # A swapped GPU or a new machine has other UUIDs, and no earlier count for the check to compare with.
    reporting = fresh(ctx, snapshot, snapshot.gpu_count[ctx.node.name].scraped, validation.since)
    swapped = rebooted and item.uuid not in reporting and len(reporting) >= expected_gpus(ctx, snapshot)
    return [(item.replace(uuid=uuid, gpu=None), meaning) for uuid in sorted(counted) if swapped]


def _rebooted(ctx: Context, validation: Validation) -> bool:
    """A person's word covers what still shows from before, but not what has come back after they rebooted the node."""
    if validation.thorough and (booted := ctx.record.booted_at):
        return validation.rebooted or any((item.confirmed_at or booted) < booted for item in ctx.record.evidence)
    return validation.rebooted


def _showed_after_the_gap(ctx: Context, validation: Validation, seen: Observation) -> bool:
    """It was in the first scrapes after the action, and then a later Xid overwrote it."""
    acted_at, remedy = _acted_at(ctx, validation, seen), ctx.policy.remedy(seen.fault)
    if remedy is None or (seen.xid is None and seen.last_seen <= acted_at + remedy.lookback):
        return False
    gap = _gap_of_the_action(ctx, seen, acted_at)
    return gap is not None and gap.resumed <= seen.last_seen


def _gap_of_the_action(ctx: Context, seen: Observation, acted_at: datetime) -> Gap | None:
    """One that begins just after the action counts only as the first: a relapse can silence the exporter too."""
    gaps = seen.node_history.gaps
    first = next((gap for gap in gaps if gap.resumed > _last_start(ctx)), None)
    late = first if first and acted_at < first.went <= acted_at + _LAST_SCRAPE_LASTS else None
    return next((gap for gap in gaps if gap.went <= acted_at < gap.resumed), late)


def _gap_that_ended_it(ctx: Context, validation: Validation, seen: Observation, acted_at: datetime) -> Gap | None:
    """The action's gap, if the event showed only in what may be the last scrape before that."""
    gap = _gap_of_the_action(ctx, seen, acted_at)
    ended = gap and not seen.failing and seen.last_seen < gap.resumed
    return gap if ended and _may_be_from_the_last_scrape(ctx, validation, seen) else None


def _may_be_from_the_last_scrape(ctx: Context, validation: Validation, seen: Observation) -> bool:
    """Of an exporter that the action ended. The agent outlives a reset."""
    ended = validation.rebooted or (_paused_the_exporter(ctx, _attempt(ctx, validation)) and not seen.logged)
    guests = ctx.observed.snapshot is not None and ctx.observed.snapshot.guests
    return ended and not guests and seen.last_seen <= _acted_at(ctx, validation, seen) + _LAST_SCRAPE_LASTS


def _paused_the_exporter(ctx: Context, ours: Attempt | None) -> bool:
    pause_labels = (*_EXPORTER_LABELS, *ctx.settings.reset.pause_labels)
    pausable = any(ctx.node.own_labels.get(label) == "true" for label in pause_labels)
    return ours is not None and ours.action is ActionName.RESET_GPU and pausable


def _acted_at(ctx: Context, validation: Validation, seen: Observation) -> datetime:
    """When we learnt of it, unless Prometheus shows that the node had booted earlier: we may have been away."""
    noticed = validation.acted_at or validation.since
    if not validation.rebooted:
        return noticed
    came_up = seen.node_history.came_up(_last_start(ctx), None if seen.failing else seen.last_seen)
    return min(noticed, came_up or noticed)


def _last_start(ctx: Context) -> datetime:
    return ctx.record.attempts[-1].started_at if ctx.record.attempts else ctx.repair.created


def _attempt(ctx: Context, validation: Validation) -> Attempt | None:
    return ctx.record.attempts[-1] if validation.attempt else None


def _answers(attempt: Attempt, item: Evidence) -> bool:
    return item.key in attempt.answers or item.fault in attempt.answers
