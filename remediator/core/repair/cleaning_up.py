"""CleaningUp: a repair ends only once everything that we changed is as it was."""

from collections.abc import Sequence

from remediator.core.drain.workloads import DEADLINE_ANNOTATION, MOVE_ANNOTATION
from remediator.core.evidence import causes
from remediator.core.evidence.handled import mark_handled
from remediator.core.lifecycle.context import PODS, Blocked, Context, Stay
from remediator.core.lifecycle.states import CleaningUp, Validating, state_in
from remediator.core.model.effects import AnnotatePod, Effect
from remediator.core.model.faults import FaultKind
from remediator.core.model.record import Closing, Evidence, HeldBy, Outcome, Phase, Validation
from remediator.core.model.snapshot import AGENT
from remediator.core.model.values import format_time
from remediator.core.node import probation
from remediator.core.node.desired import request_is_served
from remediator.core.repair import validating

NODE_DELETED = "The Node was deleted."


def is_returning(ctx: Context) -> bool:
    """The node has passed validation, and our cordon is still on it."""
    return ctx.validation is not None and ctx.node.cordoned_by_us and ctx.node.unschedulable


def cleaning_up(ctx: Context, state: CleaningUp) -> Stay:
    closing, validation = state.closing, state.validation
    # Validation does not look for a fault that the config has dropped, so passing it says nothing of that.
    if validation and is_returning(ctx) and (dropped := causes.dropped(ctx)):
        return Stay(ctx.moved(Validating(validation)), causes.ask_a_person(ctx, dropped))
    removals: tuple[AnnotatePod, ...] = ()
    if ctx.record.annotated_pods:
        ctx, keys = ctx.needing(PODS), (DEADLINE_ANNOTATION, MOVE_ANNOTATION)
        removals = tuple(
            AnnotatePod(pod, dict.fromkeys(keys)) for pod in ctx.known_pods if pod.annotations.keys() & keys
        )
        if ctx.observed.pods is not None:
            # The annotations are harmless, so a pod that refuses the patch must not keep the repair open.
            ctx = ctx.updated(annotated_pods=bool(removals) and "pods" not in ctx.observed.errors)
    if ctx.node.our_changes or ctx.record.annotated_pods or request_is_served(ctx):
        error = ctx.observed.errors.get("node") or ctx.observed.errors.get("pods")
        reason = f"{closing.reason} Undoing our changes to the node{f' is being retried: {error}' if error else ''}."
        phase = Phase.VALIDATING if validation else ctx.record.phase
        blocked = Blocked(phase, HeldBy.UNKNOWN if error else None, reason, effects=removals)
        return Stay(ctx, blocked, validating.request(ctx, validation) if validation and is_returning(ctx) else None)
    ctx = _concluded(ctx, closing, validation)
    reason = closing.reason + " Someone else's cordon stays." * ctx.record.left_cordoned
    if validation and (until := probation.ends_at(ctx.node)):
        reason += f" It was put on probation until {format_time(until)}."
    return end(ctx, closing.phase, reason, removals)


def _concluded(ctx: Context, closing: Closing, validation: Validation | None) -> Context:
    """With what the node's next repair has to know."""
    if validation and validation.attempt:
        ctx = ctx.with_last_attempt(ctx.record.attempts[-1].replace(validated=True))
    if closing.phase is not Phase.CANCELLED:
        events = [item for item in ctx.record.confirmed if item.kind is FaultKind.EVENT]
        events = [item for item in events if not (validation and _outlasted_unwatched(ctx, validation, item))]
        at, watched_since = (validation.since, validation.clean_since) if validation else (ctx.now, None)
        ctx = mark_handled(ctx, events, at, watched_since=watched_since)
    if any(item.action.treats_hardware and item.outcome is not Outcome.WITHDRAWN for item in ctx.record.attempts):
        ctx = ctx.updated(last_disrupted_at=ctx.now)
    back = closing.phase is Phase.SUCCEEDED or (closing.phase is Phase.DISMISSED and ctx.record.cordoned_at)
    return ctx.updated(left_cordoned=bool(validation or back) and ctx.node.unschedulable)


def _outlasted_unwatched(ctx: Context, validation: Validation, item: Evidence) -> bool:
    """Validation overlooks a fault that we only record. The agent's log begins with the boot, so this one is back."""
    seen, unwatched = ctx.observations.get(item.key), item.severity == "critical" and item not in ctx.critical
    return unwatched and validation.rebooted and seen is not None and seen.failing and AGENT in seen.sources


def abandon(ctx: Context) -> Stay:
    """The Node is gone. Its faults are not handled: the same machine may register again, and still be broken."""
    effects: Sequence[Effect] = ()
    if running := ctx.record.running_attempt:
        running = running.replace(withdrawing="The Node is gone.")
        effects = ctx.policy.actions[running.action].start(running, ctx.observed, ctx.settings.jobs)
        ctx = ctx.with_last_attempt(
            running.replace(outcome=Outcome.FAILED, finished_at=ctx.now, detail="the Node was deleted")
        )
    return end(ctx.updated(last_disrupted_at=None), Phase.CANCELLED, NODE_DELETED, tuple(effects))


def end(ctx: Context, phase: Phase, reason: str, effects: tuple[Effect, ...] = ()) -> Stay:
    """For a repair that has nothing left to undo."""
    ctx = ctx.moved(CleaningUp(Closing(phase=phase, reason=reason))).moved(state_in(phase))
    return Stay(ctx.updated(ended_at=ctx.now), Blocked(phase, None, reason, effects=effects))
