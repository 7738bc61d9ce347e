"""Validating: proof of health, on data newer than whatever was done to the node. The only way back into service."""

from dataclasses import dataclass, replace
from datetime import timedelta

from remediator.core.evidence import external
from remediator.core.evidence.handled import is_new, mark_handled
from remediator.core.evidence.relapse import (
    Showing,
    awaits_the_gap,
    happened_since,
    is_untreated,
    needs_more,
    recounted,
    showing,
)
from remediator.core.evidence.unhealthy_since import unhealthy_since
from remediator.core.evidence.verdicts import (
    asking_for_inputs,
    dated,
    expected_gpus,
    fresh,
    is_failing,
    reads_nothing_older,
    weigh,
)
from remediator.core.lifecycle.context import PODS, Blocked, Context, Stay, requeue
from remediator.core.lifecycle.states import GaveUp, Planning, Validating
from remediator.core.model.cluster import DEVICE_PLUGIN_LABEL, DRA_DRIVER, DRA_DRIVER_LABEL, MODEL_LABEL, is_forgotten
from remediator.core.model.faults import ActionName, FaultKind, Source
from remediator.core.model.other_controllers import upgrades_its_node
from remediator.core.model.record import Baseline, Evidence, HeldBy, Outcome, Phase, Request, Validation, Verdict
from remediator.core.model.snapshot import Observation, Question, Snapshot, Topic
from remediator.core.model.text import clip, listed
from remediator.core.model.values import format_duration, format_time
from remediator.core.nodecheck.proof import Proof, prove
from remediator.core.policy.check_faults import FLAPPING, is_of_a_port
from remediator.core.repair.gates import hold_label, other_controller, pods_unknown, request_for

_DRIVER_LABEL = "nvidia.com/gpu.deploy.driver"
_DRIVER_STARTS_WITHIN = timedelta(minutes=21)  # its startup probe: 60 s, and then 120 tries 10 s apart


@dataclass(frozen=True, slots=True)
class _Doubt:
    reason: str
    proven: bool  # False is merely not knowing, which no deadline turns into a failure
    grace: timedelta = timedelta()


def start(
    ctx: Context, because: str, *, rebooted: bool = False, attempt: int | None = None, thorough: bool = False
) -> Context:
    validation = Validation(since=ctx.now, because=because, rebooted=rebooted, attempt=attempt, thorough=thorough)
    return ctx.updated(approval=None).moved(Validating(validation))


def validating(ctx: Context, state: Validating) -> Stay | Context:
    validation, ctx = state.validation, ctx.needing(PODS)
    if raised := external.unsettled(ctx, validation):
        reason = f"Waiting to see whether {listed(raised)} passes as the node starts up."
        return Stay(ctx, Blocked(Phase.VALIDATING, None, reason), ctx.record.request)
    outcome = _validate(ctx, validation)
    return replace(outcome, request=request(ctx, validation)) if isinstance(outcome, Stay) else outcome


def request(ctx: Context, validation: Validation) -> Request | None:
    """Our own action counts as under way until the node has been proven healthy."""
    if ctx.record.plan is None or not validation.attempt:
        return None
    return request_for(ctx, ctx.record.plan, ctx.record.attempts[-1].action, validation.attempt)


def _validate(ctx: Context, validation: Validation) -> Stay | Context:
    if (snapshot := ctx.observed.snapshot) is None:
        reason = f"Validation is waiting for evidence: {ctx.observed.blind}."
        return Stay(ctx, Blocked(Phase.VALIDATING, HeldBy.EVIDENCE, reason))
    ctx = _asking(_date_earlier_events(ctx, validation))
    critical = ctx.critical
    back = [item for item in critical if _is_back(ctx, snapshot, validation, item)]
    if any(awaits_the_gap(ctx, snapshot, validation, item) for item in back):
        return Stay(ctx, _waiting(ctx, validation, "fresh samples"))
    uncured = [item for item in critical if needs_more(ctx, validation, item)]
    if back or uncured:
        names, verb = listed([item.label for item in uncured or back]), "needs more than" if uncured else "showed after"
        others = [item for item in critical if item.kind is FaultKind.EVENT and item not in (*back, *uncured)]
        cured = _handle_cured(ctx, snapshot, validation, others)
        return cured if isinstance(cured, Stay) else _fail(cured, validation, f"{names} {verb} {validation.because}")
    if not _answers_are_in(ctx, snapshot):
        shown = ctx.record.phase is Phase.VALIDATING
        return Stay(ctx, requeue() if shown else _waiting(ctx, validation, "fresh samples"))

    if again := {item.key: it for item in _suspects(ctx) if (it := recounted(ctx, snapshot, validation, item))}:
        blamed = [each for found in again.values() for each in found]
        swapped_out = again.keys() - {item.key for item, _ in blamed}
        ctx = mark_handled(ctx, [item for item in critical if item.key in swapped_out], validation.since)
        return _blame(ctx, validation, blamed)
    left = [seen for seen in _overruled(ctx, FaultKind.STATE) if _persists(ctx, snapshot, validation, seen)]
    left += [seen for seen in _overruled(ctx, FaultKind.EVENT) if is_untreated(ctx, validation, seen)]
    if left:
        cured = _handle_cured(ctx, snapshot, validation, [item for item in critical if item.kind is FaultKind.EVENT])
        return cured if isinstance(cured, Stay) else _leave_to_a_person(cured, validation, left)
    return _weigh_doubts(ctx, snapshot, validation)


def _asking(ctx: Context) -> Context:
    """For what the faults are judged by, and for how old the samples are of any that still shows."""
    faults = {item.fault for item in _suspects(ctx)}
    failing = {seen.fault for seen in ctx.observations.values() if seen.failing}
    watched = faults | {seen.fault for seen in _critical(ctx, FaultKind.STATE)}
    return asking_for_inputs(ctx, faults).asking(*(Question(Topic.OLDEST_INPUTS, it) for it in failing & watched))


def _weigh_doubts(ctx: Context, snapshot: Snapshot, validation: Validation) -> Stay | Context:
    unseen = _telemetry_doubt(ctx, snapshot, validation) or _lingering_doubt(ctx, snapshot, validation)
    events = [it for it in _lingering(ctx, snapshot, validation) if it[1] is not Showing.OLD]
    # The node's other troubles do not put this off: a relapse withdraws the GPU again.
    if events and ctx.node.ready and not unseen:
        # An evaluation can miss the scrape that we find just before it, so the verdict rests on a later one.
        if validation.clean_since and snapshot.at > validation.clean_since:
            return _blame(ctx, validation, events)
        ctx = ctx.moved(Validating(validation.replace(clean_since=validation.clean_since or snapshot.at)))
        return Stay(ctx, _waiting(ctx, validation, f"another look at {listed([item.label for item, _ in events])}"))
    node_doubt = _node_doubt(ctx)
    doubt = node_doubt or unseen or _state_doubt(ctx)
    ctx, proof = prove(ctx, validation, may_start=doubt is None)
    if proof.failure:
        return _fail(ctx, validation, proof.failure)
    if doubt is None:
        return _observe(ctx, snapshot, validation, proof)
    ctx = ctx.moved(Validating(validation.replace(clean_since=None)))
    # A node check may outlast the deadline, and its load may silence the exporter.
    if node_doubt is None and proof.blocked and not proof.blocked.requeue:
        return Stay(ctx, proof.blocked)
    return _wait_out(ctx, validation, doubt, proof)


def _wait_out(ctx: Context, validation: Validation, doubt: _Doubt, proof: Proof) -> Stay | Context:
    since = proof.finished or validation.since + _driver_grace(ctx, validation)
    deadline = since + ctx.settings.validation.deadline + doubt.grace
    overdue, pods_unseen = ctx.now >= deadline, ctx.observed.pods is None
    if overdue and validation.rebooted and pods_unseen and "pods" not in ctx.observed.errors:
        return Stay(ctx, requeue())
    if overdue and doubt.proven and not ctx.node.other_operation:
        # One of the pods may be upgrading the node.
        upgrading = pods_unknown(ctx, Phase.VALIDATING) if pods_unseen else _long_upgrade(ctx)
        return Stay(ctx, upgrading) if upgrading else _fail(ctx, validation, f"we waited in vain for {doubt.reason}")
    return Stay(ctx.waking(deadline), _waiting(ctx, validation.replace(since=since), doubt.reason, overdue=overdue))


def _observe(ctx: Context, snapshot: Snapshot, validation: Validation, proof: Proof) -> Stay | Context:
    # A state may have come and gone while we could not look.
    states = _critical(ctx, FaultKind.STATE)
    clean_since = max([validation.clean_since or snapshot.at, *(seen.last_seen for seen in states)])
    ctx = ctx.moved(Validating(validation.replace(clean_since=clean_since)))
    until = clean_since + _observed_for(ctx)
    # The samples must span the time, not just the clock: the last one of an exporter that has died stays fresh a while.
    scraped = snapshot.gpu_count[ctx.node.name].scraped
    sampled = min(scraped[uuid] for uuid in fresh(ctx, snapshot, scraped, validation.since))
    if _lingering(ctx, snapshot, validation):
        sampled = min(sampled, snapshot.gpu_count[ctx.node.name].agent or sampled)  # only its word makes them old
    checking = proof.blocked
    if checking and not checking.requeue and (checking.by or sampled >= until):
        return Stay(ctx, checking)
    if sampled < until or ctx.needs.snapshot:
        reason = f"The node looks healthy; watching it until {format_time(until)}."
        effects = checking.effects if checking else ()
        return Stay(ctx, Blocked(Phase.VALIDATING, None, reason, until=until, effects=effects, routine=True))
    # What the load has provoked shows only in later samples.
    if checking or (proof.finished and sampled < proof.finished):
        return Stay(ctx, requeue())
    return _passed(ctx, validation, proof)


def _observed_for(ctx: Context) -> timedelta:
    flapping = ctx.policy.actionable(FLAPPING) if any(is_of_a_port(it.fault) for it in ctx.ever_critical) else None
    return max(ctx.settings.validation.observe, flapping.lookback if flapping and flapping.critical else timedelta())


def _passed(ctx: Context, validation: Validation, proof: Proof) -> Stay | Context:
    if ctx.node.cordoned_by_us and ctx.observed.pods is None:  # one of them may be upgrading the node
        return Stay(ctx, pods_unknown(ctx, Phase.VALIDATING))
    if ctx.node.cordoned_by_us and (hands_off := hold_label(ctx) or other_controller(ctx) or _long_upgrade(ctx)):
        reason = f"The node is healthy, and not returned yet. {hands_off.reason}"
        return Stay(ctx, Blocked(Phase.VALIDATING, hands_off.by, reason))
    repaired = any(attempt.outcome is Outcome.DONE for attempt in ctx.record.attempts)
    lingering = listed([item.label for item in ctx.critical if is_failing(ctx, item)])
    caveat = f" The check for {lingering} still shows the old occurrence, and no new one." if lingering else ""
    checked = f" It passed {', '.join(proof.passed)}." if proof.passed else ""
    checked += f" {proof.left_out}" if proof.left_out else ""
    return ctx.closed(
        Phase.SUCCEEDED if repaired else Phase.DISMISSED,
        f"Healthy after {validation.because}: every GPU is allocatable and gave clean samples for "
        f"{format_duration(_observed_for(ctx))}.{checked}{caveat}",
        validation=ctx.validation,
    )


def _long_upgrade(ctx: Context) -> Blocked | None:
    """It no longer keeps us from asking for a repair, but it may still reboot the node under new work."""
    if (pod := next(filter(upgrades_its_node, ctx.known_pods), None)) is None:
        return None
    way_out = f"Delete that pod, or run {ctx.command('cancel', '--lift-cordon')}."
    return Blocked(Phase.VALIDATING, HeldBy.STUCK, f"The upgrade by {pod.key} has not ended. {way_out}")


def _is_back(ctx: Context, snapshot: Snapshot, validation: Validation, item: Evidence) -> bool:
    if item.source is not Source.PROMETHEUS:
        return external.is_back(item, validation)
    seen, remedy = ctx.observations.get(item.key), ctx.policy.remedy(item.fault)
    if seen is None or remedy is None:
        return False
    if item.kind is FaultKind.STATE:
        return _persists(ctx, snapshot, validation, seen)
    unplanned = item.confirmed_at is not None and item.confirmed_at >= validation.since
    if happened_since(ctx, validation, seen, undated=unplanned):
        return True
    return unplanned and not _was_enough(ctx, validation, item, remedy.ladder[0])


def _persists(ctx: Context, snapshot: Snapshot, validation: Validation, state: Observation) -> bool:
    remedy = ctx.policy.remedy(state.fault)
    if remedy is None or not state.failing:
        return False
    # A node that is starting shows passing symptoms, and a look-back still covers the time before the action.
    patience = remedy.lookback + max(remedy.sustained, ctx.settings.validation.observe)
    began = unhealthy_since(state, ctx.observations.values(), ctx.policy, ctx.record.spent)
    outlasted = state.last_seen > max(validation.since, began) + patience
    return outlasted and reads_nothing_older(ctx, snapshot, state, validation.acted_at or validation.since)


def _overruled(ctx: Context, kind: FaultKind) -> list[Observation]:
    overruled = [entry for entry in ctx.record.spent if entry.overruled]
    return [seen for seen in _critical(ctx, kind) if not is_new(seen, overruled)]


def _leave_to_a_person(ctx: Context, validation: Validation, left: list[Observation]) -> Context:
    """The node is not healthy, yet another fault's ladder must not do what a person has refused for this one."""
    faults = sorted({seen.fault for seen in left})
    rungs = [remedy.ladder[0] for fault in faults if (remedy := ctx.policy.remedy(fault))]
    repair = ctx.command("approve", f"--action {max(rungs, key=lambda rung: rung.weight)}")
    why = f"{listed(faults)} still stands after {validation.because}"
    ways = f"{repair} repairs it after all, and {ctx.command('cancel', '--lift-cordon')} returns the node as it is."
    ctx = _fail(ctx, validation, why)
    # They are asked again, so it is evidence again, and what they approve is aimed at its GPU.
    ctx = weigh(ctx.updated(spent=tuple(it for it in ctx.record.spent if all(is_new(seen, [it]) for seen in left))))
    for item in ctx.critical:
        if any(item.key == seen.key for seen in left):
            # It still needs approval, if they only say that it is fixed.
            ctx = ctx.with_evidence(item.replace(old=True))
    return ctx.moved(GaveUp(clip(f"{why}, and a person overruled its repair earlier. {ways}", 700)))


def _date_earlier_events(ctx: Context, validation: Validation) -> Context:
    """What happened just before the action can reach Prometheus after it, and is answered with the rest."""
    for item in ctx.critical:
        seen = ctx.observations.get(item.key)
        late = seen and seen.moved and seen.moved > max(validation.since, item.occurred_at or validation.since)
        if seen and late and item.kind is FaultKind.EVENT and not happened_since(ctx, validation, seen):
            ctx = ctx.with_evidence(dated(item, seen))
    return ctx


def _handle_cured(ctx: Context, snapshot: Snapshot, validation: Validation, events: list[Evidence]) -> Stay | Context:
    """The next action restarts the exporter again, so what it shows after this one is looked at first."""
    keys, lingering = {item.key for item in events if item.source is Source.PROMETHEUS}, {}
    if keys and (validation.attempt or validation.rebooted):
        if not _answers_are_in(ctx, snapshot):
            return Stay(ctx, _waiting(ctx, validation, "fresh samples"))
        reports = fresh(ctx, snapshot, snapshot.gpu_count[ctx.node.name].scraped, validation.since)
        if not reports and ctx.now < (until := validation.since + ctx.policy.evidence.stale_after):
            return Stay(ctx.waking(until), _waiting(ctx, validation, "fresh samples"))
        shown = _lingering(ctx, snapshot, validation)
        lingering = {item.key: meaning for item, meaning in shown if meaning is not Showing.OLD}
    for item in events:
        if lingering.get(item.key) is Showing.UNCLEAR:
            ctx = ctx.with_evidence(item.replace(old=True))
    return mark_handled(ctx, [item for item in events if item.key not in lingering], validation.since)


def _was_enough(ctx: Context, validation: Validation, item: Evidence, first_rung: ActionName) -> bool:
    """For an event that nobody had seen when the action was chosen: whether that did what it would have asked for."""
    if validation.rebooted and first_rung.weight <= ActionName.REBOOT.weight:
        return True
    done = ctx.record.attempts[-1] if validation.attempt else None
    return done is not None and first_rung.weight <= done.action.weight and (not done.gpus or item.uuid in done.gpus)


def _lingering(ctx: Context, snapshot: Snapshot, validation: Validation) -> list[tuple[Evidence, Showing]]:
    """The events that have shown since the action, without provably having happened anew."""
    return [
        (item, meaning)
        for item in _suspects(ctx)
        if item.kind is FaultKind.EVENT and (seen := ctx.observations.get(item.key))
        if (meaning := showing(ctx, snapshot, validation, seen))
    ]


def _lingering_doubt(ctx: Context, snapshot: Snapshot, validation: Validation) -> _Doubt | None:
    for item, meaning in _lingering(ctx, snapshot, validation):
        seen, remedy = ctx.observations[item.key], ctx.policy.remedy(item.fault)
        if meaning is Showing.OLD or not seen.failing or remedy is None:
            continue
        # A check of a site's own may only be looking back at the time before the action.
        looks_back = "" in seen.sources and snapshot.at <= validation.since + remedy.lookback
        if looks_back or not reads_nothing_older(ctx, snapshot, item, validation.acted_at or validation.since):
            return _Doubt(f"the samples that show {item.label} to be newer than that", False, remedy.lookback)
    return None


def _blame(ctx: Context, validation: Validation, events: list[tuple[Evidence, Showing]]) -> Context:
    for item, meaning in events:
        ctx = ctx.with_evidence(item.replace(verdict=Verdict.CONFIRMED, old=meaning is Showing.UNCLEAR))
    if new := [item.label for item, meaning in events if meaning is Showing.NEW]:
        return _fail(ctx, validation, f"{listed(new)} showed after {validation.because}, in a count that began anew")
    names = listed([item.label for item, _ in events])
    ctx = ctx.updated(approval=None)  # its later steps were for a failure, and this may be none
    return _fail(ctx, validation, f"{names} showed after {validation.because}, and nothing tells whether that is new")


def _suspects(ctx: Context) -> list[Evidence]:
    return [item for item in ctx.ever_critical if item.source is Source.PROMETHEUS]


def _answers_are_in(ctx: Context, snapshot: Snapshot) -> bool:
    name = ctx.node.name
    return name in snapshot.gpu_count and all((name, item.fault) in snapshot.inputs for item in _suspects(ctx))


def _node_doubt(ctx: Context) -> _Doubt | None:
    node, baseline = ctx.node, ctx.record.baseline or Baseline()
    if not node.ready:
        return _Doubt("the node to be Ready", proven=True)
    for resource in sorted({*baseline.resources, *node.capacity}):
        expected = max(baseline.resources.get(resource, 0), node.capacity.get(resource, 0))
        if (allocatable := node.allocatable.get(resource, 0)) < expected:
            seen = resource != DRA_DRIVER or resource in node.capacity  # or else we may be unable to read the slices
            return _Doubt(f"{expected} allocatable {resource} (it has {allocatable})", proven=seen)
    if node.own_labels.get(DRA_DRIVER_LABEL) == "true" and not any(node.capacity.values()):
        return _Doubt(f"a ResourceSlice of {DRA_DRIVER}", proven=False)
    if is_forgotten(node.capacity) and not node.other_gpus and node.labels.get(DEVICE_PLUGIN_LABEL) != "false":
        return _Doubt("the device plugin to offer a GPU", proven=False)
    if node.our_changes and MODEL_LABEL in node.our_changes.discovered and MODEL_LABEL not in node.labels:
        return _Doubt("GPU feature discovery to label the node again", proven=False)
    return None


def _driver_grace(ctx: Context, validation: Validation) -> timedelta:
    """After a boot, the GPU Operator's driver container may have to build the driver before any GPU can show."""
    pods = ctx.pods_in_place if validation.rebooted else []
    return _DRIVER_STARTS_WITHIN if any(_DRIVER_LABEL in pod.selects for pod in pods) else timedelta()


def _telemetry_doubt(ctx: Context, snapshot: Snapshot, validation: Validation) -> _Doubt | None:
    reporting = fresh(ctx, snapshot, snapshot.gpu_count[ctx.node.name].scraped, validation.since)
    expected = expected_gpus(ctx, snapshot)
    if len(reporting) < expected:
        return _Doubt(f"fresh samples from {expected} GPUs ({len(reporting)} report)", proven=bool(reporting))
    for item in _suspects(ctx):
        remedy = ctx.policy.remedy(item.fault)
        if remedy is None or remedy.check not in snapshot.checks:
            return _Doubt(f"Prometheus to evaluate the rule for {item.fault}", proven=False)
        scraped = fresh(ctx, snapshot, snapshot.inputs[ctx.node.name, item.fault], validation.since)
        # A GPU that is gone although the count is whole has been swapped.
        if not scraped or (item.uuid in reporting and not scraped & {item.uuid, ""}):
            return _Doubt(f"fresh samples of what {item.label} is judged by", proven=False)
    return None


def _state_doubt(ctx: Context) -> _Doubt | None:
    for seen in _critical(ctx, FaultKind.STATE):
        if seen.failing and (remedy := ctx.policy.remedy(seen.fault)):
            proven = seen not in _overruled(ctx, FaultKind.STATE)  # which goes to a person, and up no ladder
            return _Doubt(f"{seen.fault} to clear", proven, grace=remedy.lookback + remedy.sustained)
    return None


def _critical(ctx: Context, kind: FaultKind) -> list[Observation]:
    return [
        seen
        for seen in ctx.observations.values()
        if (remedy := ctx.policy.actionable(seen.fault)) and remedy.critical and remedy.kind is kind
    ]


def _waiting(ctx: Context, validation: Validation, what: str, *, overdue: bool = False) -> Blocked:
    deadline = format_time(validation.since + ctx.settings.validation.deadline)
    reason = f"Validating after {validation.because}: waiting for {what}"
    if overdue:
        return Blocked(
            Phase.VALIDATING, HeldBy.STUCK, f"{reason}, overdue since {deadline}. Not knowing starts nothing."
        )
    return Blocked(Phase.VALIDATING, None, f"{reason} (deadline {deadline}).", routine=True)


def _fail(ctx: Context, validation: Validation, why: str) -> Context:
    ctx = ctx.noting(f"Validation failed: {why}.")
    if validation.attempt:
        attempt = ctx.record.attempts[-1]
        ctx = ctx.with_last_attempt(
            attempt.replace(validated=False, detail=clip(f"{attempt.detail}; validation failed: {why}"))
        )
    if ctx.node.cordoned_by_us and not ctx.critical:
        return ctx.moved(GaveUp(clip(f"Validation failed: {why}. No failed check points to a repair.")))
    return ctx.moved(Planning())
