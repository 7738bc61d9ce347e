"""Moves pods off the node by the Eviction API, and waits until they are really gone."""

from datetime import datetime, timedelta

from remediator.core.cluster import Pod
from remediator.core.effects import DeletePod, Evict
from remediator.core.record import HeldBy, Permission, Phase, Plan
from remediator.core.text import listed
from remediator.core.turn import A_MOMENT, Hold, Turn
from remediator.core.values import format_time
from remediator.core.workloads import displaced, is_controller, is_dead

# A cloud's node controller sets this once it has seen that the machine is off.
POWERED_OFF_TAINT = "node.cloudprovider.kubernetes.io/shutdown"

_RETRY_AFTER = timedelta(seconds=5)


def stalled(turn: Turn, plan: Plan) -> Hold | None:
    """A gate: a drain past its deadline waits for a person, and meanwhile gives its place to the next repair."""
    since, deadline, pods = turn.status.drain_since, turn.settings.drain.deadline, displaced(turn, plan)
    if since is None or not pods:
        return None
    if running := [pod for pod in pods if pod.gone_by is None]:
        if not turn.passed(since + deadline):
            return None
        reason = f"The drain is past its deadline, and has stopped. {turn.command('approve')} tries again."
        return probe_budgets(turn, running) or _with_refusals(turn, plan, running, Phase.NEEDS_ATTENTION, reason)
    if turn.node.ready and turn.passed(_due(turn, pods) + deadline):
        names = listed([pod.key for pod in pods])
        return Hold(Phase.NEEDS_ATTENTION, HeldBy.DRAIN, f"{names} is still terminating, long after its grace period.")
    return None


def probe_budgets(turn: Turn, pods: list[Pod]) -> Hold | None:
    """Finds out by dry run which of these pods a disruption budget guards."""
    untried = [Evict(pod, dry_run=True) for pod in pods if pod.uid not in turn.observed.evictions]
    turn.effects += untried
    return A_MOMENT if untried else None


def drain(turn: Turn, plan: Plan) -> Hold | None:
    """None once nothing that the action would harm is left."""
    pods = displaced(turn, plan)
    if not pods:
        return None
    since = turn.status.drain_since or turn.now
    turn.set(drain_since=since)
    running = [pod for pod in pods if pod.gone_by is None]
    if not running:
        return _wait_until_stopped(turn, pods)
    # Our own pod leaves last, so that the drain does not lose its driver halfway.
    running = [pod for pod in running if not is_controller(pod)] or running
    for pod in running:
        _evict(turn, plan, pod)
    deadline = format_time(since + turn.settings.drain.deadline)
    reason = f"Evicting {listed([pod.key for pod in running])}; a person is asked at {deadline}."
    return _with_refusals(turn, plan, running, Phase.DRAINING, reason)


def _evict(turn: Turn, plan: Plan, pod: Pod) -> None:
    settings, answer = turn.settings.drain, turn.observed.evictions.get(pod.uid)
    if answer and not answer.dry_run and not turn.passed(answer.at + _RETRY_AFTER):
        return
    may_delete = settings.dead_pods_past_budget == "auto" or (
        settings.dead_pods_past_budget == "approve" and turn.allowed(Permission.DELETE_DEAD_PODS)
    )
    if answer and answer.budget and may_delete and is_dead(turn, plan, pod):
        turn.effects.append(DeletePod(pod, settings.grace_period))
        turn.notes.append(f"Deleting the dead pod {pod.key} past its disruption budget.")
    else:
        turn.effects.append(Evict(pod, settings.grace_period))


def _with_refusals(turn: Turn, plan: Plan, running: list[Pod], phase: Phase, reason: str) -> Hold:
    answers = [(pod, answer) for pod in running if (answer := turn.observed.evictions.get(pod.uid))]
    refusals = [f"{pod.key}: {why}" for pod, answer in answers if (why := answer.budget or answer.error)]
    if refusals:
        reason += f" Refused for {listed(refusals, 2)}."
    dead = [pod.key for pod, answer in answers if answer.budget and is_dead(turn, plan, pod)]
    if (
        dead
        and turn.settings.drain.dead_pods_past_budget == "approve"
        and not turn.allowed(Permission.DELETE_DEAD_PODS)
    ):
        reason += f" {listed(dead, 2)} lost its GPU: {turn.command('approve', '--delete-dead-pods')} deletes it anyway."
        return Hold(phase, HeldBy.DRAIN, reason, asks=(Permission.DELETE_DEAD_PODS,))
    if refusals or phase is Phase.NEEDS_ATTENTION:
        return Hold(phase, HeldBy.DRAIN, reason)
    return Hold(phase, None, reason, routine=True)


def _due(turn: Turn, pods: list[Pod]) -> datetime:
    return max(pod.gone_by or turn.now for pod in pods)


def _wait_until_stopped(turn: Turn, pods: list[Pod]) -> Hold | None:
    names, due = listed([pod.key for pod in pods]), _due(turn, pods)
    if turn.node.ready or not turn.passed(due + turn.settings.drain.unreachable.after):
        reason = f"Waiting for {names} to stop; the grace period ends at {format_time(due)}."
        return Hold(Phase.DRAINING, None, reason, routine=turn.node.ready)
    return _unreachable(turn, pods, names)


def _unreachable(turn: Turn, pods: list[Pod], names: str) -> Hold | None:
    """With no kubelet to confirm it, nobody knows whether these pods have stopped."""
    then = turn.settings.drain.unreachable.then
    if then == "proceed" or turn.allowed(Permission.LEAVE_PODS):
        turn.notes.append(f"The node is unreachable; leaving {names} behind.")
        return None
    if then == "force-delete":
        turn.effects += [DeletePod(pod, timedelta()) for pod in pods]
        return Hold(Phase.DRAINING, HeldBy.DRAIN, f"The node is unreachable; force-deleting {names}.")
    if then == "out-of-service" and turn.node.has_taint(POWERED_OFF_TAINT):
        turn.fence = True
        reason = f"The node is powered off; tainting it out-of-service to release {names}."
        return Hold(Phase.DRAINING, HeldBy.DRAIN, reason)
    unproven = " and not known to be powered off" if then == "out-of-service" else ""
    return Hold(
        Phase.AWAITING_APPROVAL,
        HeldBy.DRAIN,
        f"The node is unreachable{unproven}, so {names} cannot confirm that it has stopped. "
        f"{turn.command('approve')} goes on regardless.",
        asks=(Permission.LEAVE_PODS,),
    )
