"""Lets a pod that has lost its GPU go while its repair waits.

Slots, rates, windows and the cooldown protect working capacity, and such a pod has none. What guards against a false
alarm, and whatever a person has said, still holds it.
"""

from dataclasses import dataclass, replace
from datetime import datetime

from remediator.core.drain import eviction
from remediator.core.drain.workloads import PodState, displaced, is_dead, killed_by, pod_state, record_workloads
from remediator.core.lifecycle.context import GRANT, PODS, SNAPSHOT, Context, Stay
from remediator.core.model.cluster import Pod
from remediator.core.model.effects import DeletePod, Evict
from remediator.core.model.faults import WITHDRAWN_FAULT
from remediator.core.model.record import Baseline, Evidence, HeldBy, Permission, Plan
from remediator.core.model.snapshot import PIPELINE_LAG
from remediator.core.repair import consent, gates

# The cause, and the command, in which {} is the node.
_HOLDS = {
    HeldBy.HOLD: ("its node is on hold", "remediator release {}"),
    HeldBy.PAUSE: ("the remediator is paused", "remediator resume"),
    HeldBy.BREAKER: ("the breaker is open", "remediator breaker reset"),
    HeldBy.SILENCE: ("a silence holds its node's repair", "remediator explain {}"),
    HeldBy.OTHER_CONTROLLER: ("another controller is at work on its node", "remediator explain {}"),
    HeldBy.EVIDENCE: ("there is no fresh evidence of the fault", "remediator doctor"),
    HeldBy.UNKNOWN: ("something that the repair needs cannot be read or written", "remediator explain {}"),
    HeldBy.LIMIT: ("a limit keeps its node from being cordoned", "kubectl cordon {}"),
    HeldBy.RATE: ("a rate limit holds its node's repair", "remediator explain {}"),
    HeldBy.CONSENT: ("its node's repair needs approval", "remediator approve {}"),
    HeldBy.WINDOW: ("a window or a freeze holds its node's repair", "remediator approve {} --outside-window"),
    HeldBy.COOLDOWN: ("its node was repaired lately", "remediator approve {} --now"),
    HeldBy.BUSY: ("its node's repair waits for other work", "remediator explain {}"),
    HeldBy.SETTLE: ("we are making sure that this is no storm", ""),
    HeldBy.DIAGNOSTICS: ("diagnostics are being captured", ""),
    None: ("its pod is about to leave the node", ""),
}
_ANY_OTHER_HOLD = ("its node's repair is stuck", "remediator explain {}")


@dataclass(frozen=True, slots=True)
class Obstacle:
    cause: str
    command: str = ""  # none if time will remove it
    asks: tuple[Permission, ...] = ()

    @classmethod
    def of(cls, ctx: Context, held_by: HeldBy | None) -> "Obstacle":
        cause, command = _HOLDS.get(held_by, _ANY_OTHER_HOLD)
        return cls(cause, command.format(ctx.node.name))


def beside(stay: Stay, plan: Plan) -> Stay:
    """The same wait, with whatever lets its dead pods go."""
    ctx, blocked = stay.ctx, stay.blocked
    # The cordon comes first, and a drain under way sees to its own pods.
    if not ctx.policy.enforcing or (blocked.cordon and blocked.by is None) or (blocked.requeue and ctx.drain):
        return stay
    ctx = ctx if blocked.requeue else ctx.needing(PODS)
    if not knows_its_pods(ctx, plan):
        return replace(stay, ctx=ctx)
    if not ctx.node.cordoned_by_us:
        ctx = record_workloads(ctx, plan)  # for whoever approves the release
    dead = [pod for pod in displaced(ctx, plan) if pod.gone_by is None and is_released(ctx, plan, pod)]
    for pod in dead:
        obstacle = in_the_way(ctx, plan, pod)
        if obstacle and (asks := tuple(it for it in obstacle.asks if it not in blocked.asks)):
            reason = f"{blocked.reason} {pod.key} lost its GPU, and {obstacle.cause}: run `{obstacle.command}`."
            blocked = replace(blocked, asks=(*blocked.asks, *asks), reason=reason)
    stay = replace(stay, ctx=ctx, blocked=blocked)
    free = [pod for pod in dead if _forbidden(ctx, plan, pod) is None]
    return _let_go(stay, plan, free) if free else stay


def knows_its_pods(ctx: Context, plan: Plan) -> bool:
    """Enough to tell which of them the fault has hit."""
    counted = ctx.record.baseline is not None and ctx.record.baseline.gpus is not None
    return ctx.observed.pods is not None and counted and all(it.pods is not None for it in ctx.answered_by(plan))


def is_released(ctx: Context, plan: Plan, pod: Pod) -> bool:
    """Whether it need not wait for the drain: it is dead, and its replacement cannot land on the broken GPU."""
    if not (killers := killed_by(ctx, plan, pod)):
        return False
    # One that took the place of a pod that we removed may name its node, and then no cordon keeps it off.
    removed = (it for it in ctx.observed.evictions.values() if it.removed and it.pod.uid != pod.uid)
    came_back = any(
        it.pod.owner == pod.owner and pod.created and pod.created >= it.at.replace(microsecond=0) for it in removed
    )
    return (ctx.node.unschedulable and not (pod.tolerates_cordon or came_back)) or _is_withdrawn(ctx, killers)


def in_the_way(ctx: Context, plan: Plan, pod: Pod) -> Obstacle | None:
    """Of the release of a pod."""
    forbidden, budget = _forbidden(ctx, plan, pod), _budget(ctx, pod)
    if forbidden and budget and budget.asks and forbidden.command.startswith("remediator approve"):
        # One command answers both.
        return Obstacle(
            f"{forbidden.cause}, and {budget.cause}", f"{forbidden.command} --delete-dead-pods", budget.asks
        )
    denial = ctx.grant.no_release if ctx.grant else None
    denied = Obstacle.of(ctx, denial.by) if denial else None
    settling = (
        Obstacle.of(ctx, HeldBy.SETTLE) if gates.settle_for(ctx, plan, pod) and not _has_failed(ctx, pod) else None
    )
    return forbidden or denied or budget or settling


def _let_go(stay: Stay, plan: Plan, pods: list[Pod]) -> Stay:
    ctx, blocked = stay.ctx, stay.blocked
    unsettled = {pod.uid: wait.until for pod in pods if (wait := gates.settle_for(ctx, plan, pod))}
    ctx, settled = ctx.waking(*unsettled.values()), [pod for pod in pods if pod.uid not in unsettled]
    early = [pod for pod in pods if pod.uid in unsettled and _has_failed(ctx, pod)]
    if not (pods := [*settled, *early]):
        return replace(stay, ctx=ctx)
    request = (stay.request or gates.request_for(ctx, plan)).replace(release="early" if early else "settled")
    if ctx.grant is None or ctx.grant.request.release != request.release:
        return Stay(ctx.needing(GRANT), blocked, request)
    if denial := ctx.grant.no_release:
        pods = settled if denial.by is HeldBy.SETTLE else []
        if denial.reason not in blocked.reason:
            blocked = replace(blocked, reason=f"{blocked.reason} {denial.reason}")
    removals = [eviction.removal(ctx, plan, pod, patiently=True) for pod in pods]
    ctx = ctx.waking(*(at for at in removals if isinstance(at, datetime)))
    due = [it for it in removals if not isinstance(it, datetime)]
    real = [it for it in due if not (isinstance(it, Evict) and it.dry_run)]
    if real and gates.just_read(ctx, plan):
        return Stay(ctx.needing(SNAPSHOT), blocked, request)
    ctx = ctx.noting(*filter(None, (_note(ctx, removal) for removal in real)))
    return Stay(ctx, replace(blocked, effects=(*blocked.effects, *due)), request)


def _note(ctx: Context, removal: Evict | DeletePod) -> str | None:
    if isinstance(removal, DeletePod):
        return eviction.past_its_budget(removal.pod)
    answer = ctx.observed.evictions.get(removal.pod.uid)
    is_new = answer is None or answer.dry_run
    return f"Evicting {removal.pod.key} ahead of the repair, since it lost its GPU." if is_new else None


def _has_failed(ctx: Context, pod: Pod) -> bool:
    """By its kubelet's word. On a node that is not Ready, every pod is marked as not Ready, alive or not."""
    starting = pod.phase == "Pending" and not pod.fails_to_run
    return ctx.node.ready and "Ready" not in pod.conditions and not starting


def _is_withdrawn(ctx: Context, killers: list[Evidence]) -> bool:
    """The kubelet does not say which GPUs it withholds, so there must be enough for all that are broken."""
    baseline = ctx.record.baseline or Baseline()
    gpus, had = baseline.gpus or 0, sum(baseline.resources.values())
    broken = {item.uuid for item in (*ctx.critical, *killers) if item.uuid}
    if not (gpus and had and all(item.uuid for item in killers)):
        return False
    first = min(item.occurred_at or ctx.now for item in killers)
    earlier = ctx.observations.get(WITHDRAWN_FAULT)
    withheld = round(earlier.value) if earlier and earlier.failing and earlier.began < first - PIPELINE_LAG else 0
    whole = max(had, gpus)  # the capacity may already lack the lost one
    offered, sound = sum(ctx.node.allocatable.values()), gpus - len(broken)
    # A plugin that offers nothing may only be restarting.
    return bool(offered or not sound) and (offered + withheld) * gpus <= whole * sound


def _forbidden(ctx: Context, plan: Plan, pod: Pod) -> Obstacle | None:
    if hands_off := gates.first_blocked(ctx, plan, gates.HANDS_OFF):
        return Obstacle.of(ctx, HeldBy.STUCK if hands_off.by is HeldBy.CONSENT else hands_off.by)
    if ctx.observed.silence is None:  # which a cordon may overlook
        return Obstacle.of(ctx, HeldBy.UNKNOWN)
    state, approve = pod_state(ctx, plan, pod), f"remediator approve {ctx.node.name}"
    if state is PodState.NEVER_EVICT:
        return Obstacle("idle.neverEvict protects its pod", _deletion(pod))
    if state is PodState.DO_NOT_DISRUPT and not ctx.allowed(Permission.INTERRUPT):
        # That flag would evict its neighbours too.
        alone = not any(it.gpus and not is_dead(ctx, plan, it) for it in displaced(ctx, plan))
        return Obstacle("its pod asks not to be disrupted", f"{approve} --now" if alone else _deletion(pod))
    if lost := tuple(permission for permission, pods in consent.losses(ctx, plan).items() if pod.key in pods):
        return Obstacle("evicting its pod would lose something for good", approve, lost)
    if not consent.lets_go(ctx, plan, killed_by(ctx, plan, pod)):
        return Obstacle.of(ctx, HeldBy.CONSENT)
    return None


def _budget(ctx: Context, pod: Pod) -> Obstacle | None:
    answer, cause = ctx.observed.evictions.get(pod.uid), "a disruption budget blocks its restart"
    if answer and answer.error:
        return Obstacle("the API server refuses to remove its pod", f"remediator explain {ctx.node.name}")
    if answer is None or not answer.budget or eviction.may_pass_budgets(ctx):
        return None
    if ctx.settings.drain.dead_pods_past_budget == "never":
        return Obstacle(cause, _deletion(pod))
    return Obstacle(cause, f"remediator approve {ctx.node.name} --delete-dead-pods", (Permission.DELETE_DEAD_PODS,))


def _deletion(pod: Pod) -> str:
    return f"kubectl -n {pod.namespace} delete pod {pod.name}"
