"""Moves pods off the node by the Eviction API, and waits until they are really gone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from remediator.core.drain.remaining import ask_to_leave, may_stay, outlived_its_kill
from remediator.core.drain.workloads import (
    came_back,
    displaced,
    ends_every_pod,
    is_controller,
    is_dead,
    movable,
    with_eviction,
)
from remediator.core.lifecycle.context import Blocked, Context, requeue
from remediator.core.lifecycle.states import Drain
from remediator.core.model.cluster import Pod
from remediator.core.model.effects import DeletePod, Evict
from remediator.core.model.observed import EvictionAnswer
from remediator.core.model.record import HeldBy, Permission, Phase, Plan
from remediator.core.model.text import listed
from remediator.core.model.values import format_time

# A cloud's node controller sets this once it has seen that the machine is off.
POWERED_OFF_TAINT = "node.cloudprovider.kubernetes.io/shutdown"

_RETRY_AFTER = timedelta(seconds=5)
_PROBE_AFTER = timedelta(seconds=30)
# Kubernetes waits as long for a volume to be unmounted before it detaches it by force.
_DETACHING = timedelta(minutes=6)
# Which claim an attached volume belongs to cannot be seen from the Node, so those that may stay get a moment too.
_PERHAPS_STAYING = timedelta(minutes=2)


@dataclass(frozen=True, slots=True)
class DrainProgress:
    drain: Drain
    blocked: Blocked | None  # None once nothing that the action would harm is left
    notes: tuple[str, ...] = ()


def stalled(ctx: Context, plan: Plan) -> Blocked | None:
    """A gate: a drain past its deadline waits for a person, and meanwhile gives its place to the next repair."""
    if (drain := ctx.drain) is None or not (pods := _next_to_leave(ctx, plan)):
        return None
    if running := _to_evict(ctx, pods):
        if ctx.now < drain.since + ctx.settings.drain.deadline:
            return None
        if probing := probe_budgets(ctx, running, again=True):
            return probing
        refused = _refusals(ctx, running)
        way_on = "It goes on once the budget allows." if refused else f"{ctx.command('approve')} tries again."
        reason = f"The drain is past its deadline, and has stopped. {way_on}"
        blocked = _with_refusals(ctx, plan, running, Phase.NEEDS_ATTENTION, reason)
        return replace(blocked, until=min((answer.at + _PROBE_AFTER for answer in refused), default=None))
    stopping = [pod for pod in pods if pod.gone_by]
    asked_already = all(pod.uid in ctx.record.overstaying for pod in stopping)
    if not stopping or (ctx.node.ready and (asked_already or ctx.now >= _overdue_at(ctx, stopping, drain))):
        return ask_to_leave(ctx, plan, pods)
    return None


def deadlines(ctx: Context) -> Iterator[datetime]:
    """When a drain may have stalled, or a terminating pod may have outlived its kill."""
    if (drain := ctx.drain) is None:
        return
    settings = ctx.settings.drain
    yield drain.since + settings.deadline
    for pod in ctx.known_pods:
        if pod.gone_by:
            yield pod.gone_by + settings.unreachable.after
            yield (ctx.node.ready_changed or ctx.node.created) + pod.grace + settings.unreachable.after


def probe_budgets(ctx: Context, pods: list[Pod], *, again: bool = False) -> Blocked | None:
    """Finds out by dry run which of these pods a disruption budget guards, or with `again`, still does."""
    untried = [pod for pod in pods if pod.uid not in ctx.observed.evictions]
    untried += [answer.pod for answer in _refusals(ctx, pods) if again and ctx.now >= answer.at + _PROBE_AFTER]
    return requeue(effects=tuple(Evict(pod, dry_run=True) for pod in untried)) if untried else None


def is_unblocked(ctx: Context, plan: Plan, drain: Drain) -> bool:
    """Whether the budgets that kept a drain past its deadline have given way."""
    if ctx.now < drain.since + ctx.settings.drain.deadline or ctx.observed.pods is None:
        return False
    pods = _to_evict(ctx, displaced(ctx, plan))
    known = all(pod.uid in ctx.observed.evictions for pod in _to_evict(ctx, _next_to_leave(ctx, plan)))
    return known and any(it.blocked_by for it in ctx.record.workloads) and not _refusals(ctx, pods)


def _refusals(ctx: Context, pods: list[Pod]) -> list[EvictionAnswer]:
    return [answer for pod in pods if (answer := ctx.observed.evictions.get(pod.uid)) and answer.budget]


def may_pass_budgets(ctx: Context) -> bool:
    """For pods that have lost their GPU."""
    setting = ctx.settings.drain.dead_pods_past_budget
    return setting == "auto" or (setting == "approve" and ctx.allowed(Permission.DELETE_DEAD_PODS))


def needs_leave_for(ctx: Context, plan: Plan, pods: list[Pod]) -> list[str]:
    """The dead pods that a budget refuses, and that a person could have deleted."""
    if ctx.settings.drain.dead_pods_past_budget != "approve" or may_pass_budgets(ctx):
        return []
    return [pod.key for pod in pods if _refusals(ctx, [pod]) and is_dead(ctx, plan, pod)]


def removal(ctx: Context, plan: Plan, pod: Pod, *, patiently: bool = False) -> Evict | DeletePod | datetime:
    """The next try at getting the pod off the node, or when that is due.

    `patiently` is for tries that no deadline ends: they are rarer, and only probe a budget that has refused.
    """
    answer, grace = ctx.observed.evictions.get(pod.uid), ctx.settings.drain.grace_period
    if answer is None:
        return Evict(pod, grace)
    by_force = bool(answer.budget) and may_pass_budgets(ctx) and is_dead(ctx, plan, pod)
    probes = patiently and bool(answer.budget) and not by_force
    tried = probes or (not answer.dry_run and (answer.deletion or not by_force))
    if tried and ctx.now < (due := answer.at + (_PROBE_AFTER if patiently else _RETRY_AFTER)):
        return due
    return DeletePod(pod, grace) if by_force else Evict(pod, grace, dry_run=probes)


def past_its_budget(pod: Pod) -> str:
    return f"Deleting the dead pod {pod.key} past its disruption budget."


def advance(ctx: Context, plan: Plan, drain: Drain) -> DrainProgress:
    if not (pods := _next_to_leave(ctx, plan)):
        return _emptied(ctx, plan, drain)
    drain = replace(drain, drained_at=None)
    if running := _to_evict(ctx, pods):
        return _evict(ctx, plan, drain, running)
    return _wait_until_stopped(ctx, drain, [pod for pod in pods if pod.gone_by])


def _emptied(ctx: Context, plan: Plan, drain: Drain) -> DrainProgress:
    if ctx.record.running_attempt:
        return DrainProgress(drain, None)
    # A pod that came back is left where it is, but not against its budget.
    if probing := probe_budgets(ctx, [pod for pod in movable(ctx) if came_back(ctx, pod)]):
        return DrainProgress(drain, probing)
    notes = []
    # A volume that is attached when the node goes down cannot follow its pod until the node is back.
    if ctx.node.volumes and ctx.node.ready and ends_every_pod(ctx, plan):
        drain = replace(drain, drained_at=(drained_at := drain.drained_at or ctx.now))
        staying = {(pod.namespace, claim) for pod in ctx.known_pods if not pod.finished for claim in pod.claims}
        stray = ctx.node.volumes > len(staying)
        until = drained_at + min(_DETACHING if stray else _PERHAPS_STAYING, ctx.settings.drain.deadline)
        if ctx.now < until:
            reason = f"Waiting until {format_time(until)} for volumes to detach."
            return DrainProgress(drain, Blocked(Phase.DRAINING, None, reason, until=until, routine=True))
        if stray:
            notes.append("A volume that no pod on the node uses is still attached; going on.")
    left = {pod.key: outlived_its_kill(ctx, plan, pod) for pod in displaced(ctx, plan)}
    if stuck := [key for key, unkillable in left.items() if unkillable]:
        notes.append(f"The kubelet cannot end {listed(stuck)}; the reboot will.")
    if approved := [key for key in left if key not in stuck]:
        notes.append(f"Leaving {listed(approved)} on the node, as approved.")
    return DrainProgress(drain, None, tuple(notes))


def _next_to_leave(ctx: Context, plan: Plan) -> list[Pod]:
    """Ordinary pods may need the critical ones until they have stopped, and the drain needs our own to the end."""

    def rank(pod: Pod) -> int:
        return 2 if is_controller(pod) else int(pod.critical)

    pods = [pod for pod in displaced(ctx, plan) if not may_stay(ctx, plan, pod)]
    # Without a kubelet no pod is ever seen to stop.
    ahead = pods if ctx.node.ready else _to_evict(ctx, pods)
    first = min(map(rank, ahead), default=2)
    return [pod for pod in pods if rank(pod) <= first]


def _to_evict(ctx: Context, pods: list[Pod]) -> list[Pod]:
    return [pod for pod in pods if pod.gone_by is None and not came_back(ctx, pod)]


def _evict(ctx: Context, plan: Plan, drain: Drain, pods: list[Pod]) -> DrainProgress:
    for pod in pods:
        drain = with_eviction(ctx, drain, pod)
    removals = [removal(ctx, plan, pod) for pod in pods]
    retries = [at for at in removals if isinstance(at, datetime)]
    effects = [it for it in removals if not isinstance(it, datetime)]
    notes = [past_its_budget(it.pod) for it in effects if isinstance(it, DeletePod)]
    deadline = format_time(drain.since + ctx.settings.drain.deadline)
    reason = f"Evicting {listed([pod.key for pod in pods])}; a person is asked at {deadline}."
    blocked = _with_refusals(ctx, plan, pods, Phase.DRAINING, reason)
    blocked = replace(blocked, until=min(retries, default=None), effects=tuple(effects))
    return DrainProgress(drain, blocked, tuple(notes))


def _with_refusals(ctx: Context, plan: Plan, running: list[Pod], phase: Phase, reason: str) -> Blocked:
    answers = [(pod, answer) for pod in running if (answer := ctx.observed.evictions.get(pod.uid))]
    refusals = [f"{pod.key}: {why}" for pod, answer in answers if (why := answer.budget or answer.error)]
    if refusals:
        reason += f" Refused for {listed(refusals, 2)}."
    if dead := needs_leave_for(ctx, plan, running):
        reason += f" {listed(dead, 2)} lost its GPU: {ctx.command('approve', '--delete-dead-pods')} deletes it anyway."
        return Blocked(phase, HeldBy.DRAIN, reason, asks=(Permission.DELETE_DEAD_PODS,))
    if refusals or phase is Phase.NEEDS_ATTENTION:
        return Blocked(phase, HeldBy.DRAIN, reason)
    return Blocked(phase, None, reason, routine=True)


def _due(ctx: Context, pods: list[Pod]) -> datetime:
    return max(pod.gone_by or ctx.now for pod in pods)


def _overdue_at(ctx: Context, pods: list[Pod], drain: Drain) -> datetime:
    """A pod chooses its own grace period, so that does not put off the drain's deadline."""
    settings = ctx.settings.drain
    return min(_due(ctx, pods) + settings.unreachable.after, drain.since + settings.deadline)


def _wait_until_stopped(ctx: Context, drain: Drain, pods: list[Pod]) -> DrainProgress:
    names, due = listed([pod.key for pod in pods]), _due(ctx, pods)
    # An approval gives the drain its time anew, which is of no use to a pod that would outlast that too.
    given_up = ctx.allowed(Permission.LEAVE_PODS) and due > drain.since + ctx.settings.drain.deadline
    if ctx.node.ready or not (given_up or ctx.now >= _overdue_at(ctx, pods, drain)):
        reason = f"Waiting for {names} to stop; the grace period ends at {format_time(due)}."
        return DrainProgress(drain, Blocked(Phase.DRAINING, None, reason, routine=ctx.node.ready))
    return _unreachable(ctx, drain, pods, names)


def _unreachable(ctx: Context, drain: Drain, pods: list[Pod], names: str) -> DrainProgress:
    """With no kubelet to confirm it, nobody knows whether these pods have stopped."""
    then = ctx.settings.drain.unreachable.then
    if then == "proceed" or ctx.allowed(Permission.LEAVE_PODS):
        return DrainProgress(drain, None, (f"The node is unreachable; leaving {names} behind.",))
    if then == "force-delete":
        reason = f"The node is unreachable; force-deleting {names}."
        deletions = tuple(DeletePod(pod, timedelta()) for pod in pods)
        return DrainProgress(drain, Blocked(Phase.DRAINING, HeldBy.DRAIN, reason, effects=deletions))
    if then == "out-of-service" and ctx.node.has_taint(POWERED_OFF_TAINT):
        reason = f"The node is powered off; tainting it out-of-service to release {names}."
        return DrainProgress(drain, Blocked(Phase.DRAINING, HeldBy.DRAIN, reason, fence=True))
    unproven = " and not known to be powered off" if then == "out-of-service" else ""
    reason = (
        f"The node is unreachable{unproven}, so {names} cannot confirm that it has stopped. "
        f"{ctx.command('approve')} goes on regardless."
    )
    return DrainProgress(drain, Blocked(Phase.AWAITING_APPROVAL, HeldBy.DRAIN, reason, asks=(Permission.LEAVE_PODS,)))
