"""Turns the fleet's snapshot into one node's evidence. Whatever cannot be proven either way is left as it was."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from remediator.core.evidence import external, recurrence
from remediator.core.evidence.age import is_about, was_cured, why_old
from remediator.core.evidence.handled import is_new, merged, overruled_along, unanswered
from remediator.core.evidence.unhealthy_since import unhealthy_since
from remediator.core.lifecycle.context import SNAPSHOT, Context
from remediator.core.model.cluster import MODEL_LABEL
from remediator.core.model.faults import FaultKind, Remedy, Source
from remediator.core.model.record import Baseline, Evidence, Finding, MachineFacts, Spent, Subject, Verdict
from remediator.core.model.snapshot import PIPELINE_LAG, Observation, Question, Snapshot, Topic
from remediator.core.model.text import clip

# An event's alert outlasts the event, so the event may have ended this long before the alert that we got began.
ALERT_LAG = timedelta(minutes=15)
# The furthest back that Prometheus is asked.
HISTORY = timedelta(hours=6)
_MOST_GPUS = 32


def weigh(ctx: Context) -> Context:
    ctx = external.weigh(ctx)
    snapshot = ctx.observed.snapshot
    if snapshot is None:
        return ctx
    hints = unanswered(ctx.repair, ctx.record)
    if early := {hint.fault for hint in hints if snapshot.asked_at < hint.received_at}:
        ctx = ctx.needing(SNAPSHOT)
        if not ctx.record.evidence and len(early) == len({hint.fault for hint in hints}):
            return ctx
    for seen in ctx.observations.values():
        if (remedy := ctx.policy.heeded(seen.fault)) and seen.fault not in early:
            ctx = _adopt(ctx, snapshot, seen, remedy, next((hint for hint in hints if hint.fault == seen.fault), None))
    for hint in unanswered(ctx.repair, ctx.record):
        if hint.fault not in early:
            ctx = _refute(ctx, snapshot, hint)
    ctx = _count_gpus(recheck(ctx), snapshot)
    if ctx.record.machine:
        ctx = external.name_gpus(ctx, ctx.record.machine.gpus)
    return recurrence.recall(ctx)


def recheck(ctx: Context) -> Context:
    """Follow what is already known, without taking up anything new."""
    ctx = external.recheck(ctx)
    if snapshot := ctx.observed.snapshot:
        for item in ctx.record.evidence:
            seen, remedy = ctx.observations.get(item.key), ctx.policy.heeded(item.fault)
            # States can relieve one another faster than a Job starts.
            if seen and remedy and item.verdict is Verdict.CLEARED:
                ctx = _adopt(ctx, snapshot, seen, remedy, None)
        for item in ctx.record.confirmed:
            ctx = _follow(ctx, snapshot, item)
    return ctx


def fresh(ctx: Context, snapshot: Snapshot, scraped: Mapping[str, datetime], after: datetime) -> set[str]:
    oldest = max(after, snapshot.at - ctx.policy.evidence.stale_after)
    return {uuid for uuid, at in scraped.items() if at > oldest}


def expected_gpus(ctx: Context, snapshot: Snapshot) -> int:
    return (ctx.record.baseline or Baseline()).gpus or max(snapshot.gpu_count[ctx.node.name].most, 1)


def is_failing(ctx: Context, item: Subject | Observation) -> bool:
    seen = ctx.observations.get(item.key)
    return (seen is not None and seen.failing) or any(signal.fault == item.fault for signal in ctx.signals)


def is_over(event: Observation, alerted_at: datetime) -> bool:
    return not event.failing and event.last_seen < alerted_at - ALERT_LAG


def states_not_showing(ctx: Context, items: Iterable[Evidence]) -> list[Evidence]:
    return [item for item in items if item.kind is FaultKind.STATE and not is_failing(ctx, item)]


def set_aside_unseen(ctx: Context) -> Context | None:
    """One fault can silence another's rule, as a hung GPU does. The one that stands must not wait for ever.

    Validation still wants fresh samples for what is set aside, and it counts again as soon as it shows.
    """
    snapshot, observations, critical = ctx.observed.snapshot, ctx.observations, ctx.critical
    doubtful = states_not_showing(ctx, critical)
    if snapshot is None or len(doubtful) in (0, len(critical)):
        return None
    last_seen = max(seen.last_seen if (seen := observations.get(item.key)) else item.observed_at for item in doubtful)
    if snapshot.at <= last_seen + ctx.policy.evidence.stale_after:
        return None
    for item in doubtful:
        note = f"There is no data on {item.label} any more, so the plan goes by the other faults."
        ctx = ctx.with_evidence(item.replace(verdict=Verdict.UNSEEN), note)
    return ctx


def reads_nothing_older(ctx: Context, snapshot: Snapshot, of: Subject | Observation, than: datetime) -> bool:
    """An ended series can linger beside the new one, and keep the rule failing on a GPU that is cured or gone.

    The caller asks for the fault's OLDEST_INPUTS.
    """
    oldest = snapshot.oldest_inputs.get((ctx.node.name, of.fault))
    return oldest is not None and all(at > than for uuid, at in oldest.items() if of.uuid in (uuid, None) or not uuid)


def _adopt(ctx: Context, snapshot: Snapshot, seen: Observation, remedy: Remedy, hint: Finding | None) -> Context:
    known = next((item for item in ctx.record.evidence if item.key == seen.key), None)
    if (known and known.verdict is Verdict.CONFIRMED) or not _counts(ctx, snapshot, seen, remedy, hint, known):
        return ctx
    if seen.occurred < ctx.node.created:
        ctx = ctx.asking(Question(Topic.OLDEST_INPUTS, seen.fault))
        if not reads_nothing_older(ctx, snapshot, seen, ctx.node.created):
            return ctx
    item = _evidence(ctx, snapshot, seen, remedy, Verdict.CONFIRMED)
    item = dated(item, seen).replace(gpu=seen.gpu, xid=seen.xid, value=f"{seen.value:.12g}")
    ctx = _handled_if_settled(ctx, snapshot, seen, remedy)
    if not is_new(seen, ctx.record.spent):
        return ctx.with_evidence(item.replace(verdict=Verdict.SPENT)) if hint and not known else ctx
    doubt = why_old(ctx, seen) if remedy.kind is FaultKind.EVENT else None
    note = f"Prometheus confirms {item.label}: {remedy.title}.{f' {doubt}' if doubt else ''}"
    return ctx.with_evidence(item.replace(confirmed_at=ctx.now, old=doubt is not None), note)


def _counts(
    ctx: Context, snapshot: Snapshot, seen: Observation, remedy: Remedy, hint: Finding | None, known: Evidence | None
) -> bool:
    if remedy.kind is FaultKind.STATE:
        relapsed = known is not None and known.verdict in (Verdict.CLEARED, Verdict.UNSEEN)
        if not seen.failing or not (hint or relapsed or snapshot.at - _counted_from(ctx, seen) >= remedy.sustained):
            return False
        if _may_be_starting_up(ctx, snapshot, remedy):
            return False
    elif is_over(seen, hint.since if hint else ctx.repair.created):
        return False
    return is_about(ctx.node, seen, remedy, ctx.policy, ctx.now)


def _handled_if_settled(ctx: Context, snapshot: Snapshot, seen: Observation, remedy: Remedy) -> Context:
    handled = ctx.record.spent
    if entry := overruled_along(seen, handled, ctx.policy):
        handled = merged(handled, [entry])
    if is_new(seen, handled) and was_cured(ctx.node, seen, remedy):
        # Our cordon for another fault is about to hide the proof.
        entry = Spent(fault=seen.fault, uuid=seen.uuid, at=max(seen.occurred, seen.last_seen), clear_at=snapshot.at)
        handled = merged(handled, [entry])
    return ctx.updated(spent=handled)


def dated(item: Evidence, seen: Observation) -> Evidence:
    return item.replace(occurred_at=seen.occurred, quiet_until=seen.quiet_until, logged_at=seen.logged)


def _counted_from(ctx: Context, seen: Observation) -> datetime:
    """While another fault holds the node, a new one has to last by itself: a blip must not change the plan."""
    holding = ctx.critical
    if len(states_not_showing(ctx, holding)) < len(holding):
        return seen.began
    return unhealthy_since(seen, ctx.observations.values(), ctx.policy, ctx.record.spent)


def _may_be_starting_up(ctx: Context, snapshot: Snapshot, remedy: Remedy) -> bool:
    """A reset or a reboot causes symptoms of its own. Validation waits for them to pass, and they are not blamed."""
    validation = ctx.validation
    if validation is None or not (validation.attempt or validation.rebooted):
        return False
    return snapshot.at <= validation.since + max(remedy.sustained, ctx.settings.validation.observe)


def _refute(ctx: Context, snapshot: Snapshot, hint: Finding) -> Context:
    remedy = ctx.policy.heeded(hint.fault)
    if remedy is None or remedy.source is not Source.PROMETHEUS:
        return ctx
    if any(seen.failing for seen in ctx.observations.values() if seen.fault == hint.fault):
        return ctx
    # A person has answered this very alert, and the fault may since have silenced the exporter for good.
    if any(entry.overruled and entry.key == hint.key and hint.since <= entry.at for entry in ctx.record.spent):
        return ctx.with_evidence(_evidence(ctx, snapshot, hint, remedy, Verdict.SPENT))
    ctx = asking_for_inputs(ctx, [hint.fault])
    covered = snapshot.covers_from <= max(hint.since - ALERT_LAG, snapshot.at - HISTORY + ALERT_LAG)
    # An alert's own clock is only a hint too: one from the future must not make us wait for it.
    if covered and _passes(ctx, snapshot, hint, remedy, min(hint.since, hint.received_at)):
        return ctx.with_evidence(_evidence(ctx, snapshot, Subject(fault=hint.fault), remedy, Verdict.REFUTED))
    return ctx


def _follow(ctx: Context, snapshot: Snapshot, known: Evidence) -> Context:
    item, seen, remedy = known, ctx.observations.get(known.key), ctx.policy.remedy(known.fault)
    if remedy and remedy.enabled and remedy.kind is FaultKind.STATE and not is_failing(ctx, item):
        ctx = asking_for_inputs(ctx, [item.fault])
        if _passes(ctx, snapshot, item, remedy, seen.last_seen if seen else item.observed_at):
            cleared = item.replace(verdict=Verdict.CLEARED, observed_at=snapshot.at)
            return ctx.with_evidence(cleared, f"{item.label} has cleared.")
    # Not every repeat of a noisy event is worth a write.
    elif seen and seen.moved and item.occurred_at and seen.moved > item.occurred_at + PIPELINE_LAG:
        item = dated(item, seen).replace(observed_at=snapshot.at, old=False)
    elif seen and seen.moved and item.old and item.quiet_until is None and item.confirmed_at:
        # The other source of the same Xid has dated it.
        item = dated(item, seen).replace(observed_at=snapshot.at, old=why_old(ctx, seen) is not None)
    if seen and seen.logged and item.logged_at is None and item.kind is FaultKind.EVENT:
        item = item.replace(logged_at=seen.logged)
    if seen and seen.gpu and item.gpu is None:
        # The agent was first. Now that the exporter shows it too, there is a GPU index, and there are readings.
        item = item.replace(gpu=seen.gpu)
        if ctx.drain is None and not ctx.record.attempts:
            item = item.replace(pods=None, readings=(), ruled_out=())
    if item is not known:
        ctx = ctx.with_evidence(item)
    return _add_details(ctx, snapshot, item) if item.pods is None else ctx


def asking_for_inputs(ctx: Context, faults: Iterable[str]) -> Context:
    """For the samples that these faults' rules read, and for the GPUs that report."""
    return ctx.asking(Question(Topic.GPUS), *(Question(Topic.INPUTS, fault) for fault in faults))


def _passes(ctx: Context, snapshot: Snapshot, subject: Subject, remedy: Remedy, after: datetime) -> bool:
    """Proof that an empty result means health: the rule ran, on inputs from this GPU that are newer than `after`."""
    inputs = snapshot.inputs.get((ctx.node.name, subject.fault))
    gpu_count = snapshot.gpu_count.get(ctx.node.name)
    if inputs is None or gpu_count is None or remedy.check not in snapshot.checks:
        return False
    scraped = fresh(ctx, snapshot, inputs, after)
    if "" in scraped or subject.uuid in scraped:
        return True
    # No such GPU is reporting. That is an answer only if none is missing, for a lost GPU is silent too.
    expected = max(gpu_count.most, ctx.node.capacity.get("nvidia.com/gpu", 0) if subject.uuid else 0)
    return bool(scraped) and subject.uuid not in gpu_count.scraped and len(gpu_count.scraped) >= expected


def _add_details(ctx: Context, snapshot: Snapshot, item: Evidence) -> Context:
    ctx = ctx.asking(Question(Topic.DETAILS, item.fault))
    if (details := snapshot.details.get((ctx.node.name, item.fault))) is None:
        return ctx
    # Read in the middle of an evaluation, they are from the one before, which had not seen the fault.
    if item.source is Source.PROMETHEUS and item.occurred_at is not None and snapshot.at < item.occurred_at:
        return ctx.needing(SNAPSHOT)
    since = (item.occurred_at or ctx.now) - PIPELINE_LAG
    pods = {tenant.pod for tenant in details.tenants if item.uuid in (tenant.uuid, None) and tenant.last_seen >= since}
    item = item.replace(pods=tuple(sorted(pods)[:16]))
    # The readings cover the whole node, so one copy for each fault is enough.
    if not any(other.fault == item.fault and other.readings for other in ctx.record.evidence):
        item = item.replace(readings=details.readings, ruled_out=details.ruled_out)
    return ctx.with_evidence(item)


def _count_gpus(ctx: Context, snapshot: Snapshot) -> Context:
    baseline = ctx.record.baseline or Baseline()
    if baseline.gpus is not None or not ctx.record.confirmed:
        return ctx
    ctx = ctx.asking(Question(Topic.GPUS))
    if (gpu_count := snapshot.gpu_count.get(ctx.node.name)) is None:
        return ctx
    measured = (item for item in ctx.record.confirmed if item.source is not Source.REQUEST)
    known = {*gpu_count.scraped, *(item.uuid for item in measured if item.uuid)}
    machine = MachineFacts(
        id=clip(ctx.node.machine_id or ctx.node.uid, 253),
        gpus=tuple(sorted(clip(uuid, 64) for uuid in known if uuid)[:_MOST_GPUS]),
        model=ctx.node.own_labels.get(MODEL_LABEL),
        pool=ctx.policy.pool,
        rack=ctx.node.own_labels.get(ctx.policy.rack_label),
    )
    return ctx.updated(baseline=baseline.replace(gpus=max(gpu_count.most, len(known), 1)), machine=machine)


def _evidence(
    ctx: Context, snapshot: Snapshot, of: Subject | Observation, remedy: Remedy, verdict: Verdict
) -> Evidence:
    return Evidence(
        fault=of.fault,
        uuid=of.uuid,
        verdict=verdict,
        title=clip(remedy.title, 200),
        kind=remedy.kind,
        severity=remedy.severity,
        query=snapshot.describe(ctx.node.name, of.fault),
        observed_at=snapshot.at,
    )
