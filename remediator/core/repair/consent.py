"""Asks a person when the policy, or a pod that would not come back, calls for it."""

from collections.abc import Sequence

from remediator.core.drain.eviction import needs_leave_for, probe_budgets
from remediator.core.drain.workloads import PodState, came_back, displaced, is_dead, later_step, pod_state
from remediator.core.lifecycle.context import Blocked, Context
from remediator.core.model import other_controllers
from remediator.core.model.cluster import JOBS_NAMESPACE, Pod
from remediator.core.model.faults import ActionName
from remediator.core.model.record import Consent, Evidence, HeldBy, Outcome, Permission, Phase, Plan, Workload
from remediator.core.model.text import listed
from remediator.core.model.values import format_time
from remediator.core.policy.plan import covers


def consent(ctx: Context, plan: Plan) -> Blocked | None:
    approval = ctx.record.approval if covers(ctx.record.approval, plan) else None
    if approval and not approval.carried:
        return None
    if plan.action.takes_node_out and (doubt := _others_failure(ctx) or _excuse(ctx, plan)):
        return _ask(ctx, plan, f"needs approval, since {doubt}")
    if plan.consent is Consent.AUTO:
        return None
    if approval is None:
        return _ask(ctx, plan, f"needs approval ({plan.because})")
    unshown = _not_shown(ctx, plan)
    return _ask(ctx, plan, f"needs approval again, since {listed(unshown, 2)} came after the last") if unshown else None


def lets_go(ctx: Context, plan: Plan, killers: Sequence[Evidence]) -> bool:
    """Whether a pod that these have killed may leave. That takes no more consent than the restart of a workload."""
    if covers(ctx.record.approval, plan):
        return True
    settings = ctx.settings.consent
    if _others_failure(ctx):
        return False
    sure = (it for it in killers if not it.old and (remedy := ctx.policy.remedy(it.fault)) and not remedy.always_ask)
    by_fault = any(settings.for_fault(item.fault)[0] is Consent.AUTO for item in sure)
    return plan.consent is Consent.AUTO or (
        by_fault and settings.for_action(ActionName.RESTART_WORKLOAD)[0] is Consent.AUTO
    )


def _not_shown(ctx: Context, plan: Plan) -> list[str]:
    """The pods for which an approval from before the last attempt does not speak."""
    pods = (pod for pod in _evictable(ctx, plan) if pod.namespace != JOBS_NAMESPACE and not came_back(ctx, pod))
    return [pod.key for pod in pods if not _was_shown(ctx, pod)]


def _others_failure(ctx: Context) -> str | None:
    upgrades = filter(other_controllers.upgrades_its_node, ctx.known_pods)
    unfinished = (f"the upgrade by {pod.key} has not ended" for pod in upgrades)
    return other_controllers.failed(ctx.node) or next(unfinished, None)


def _excuse(ctx: Context, plan: Plan) -> str | None:
    """Why the lighter action's failure may not be the machine's, so that a heavier one would disrupt for nothing."""
    last = next((attempt for attempt in reversed(ctx.record.attempts) if attempt.outcome and attempt.counts), None)
    if last is None or last.outcome is not Outcome.FAILED or plan.action.weight <= last.action.weight:
        return None
    if last.detail.startswith("refused:"):
        return f"the {last.action} was {last.detail}"
    if last.action is ActionName.RESET_GPU and (holders := [pod.key for pod in ctx.pods_in_place if pod.gpus]):
        return f"the reset failed under {listed(holders, 2)}, which holds a GPU and which no drain moves"
    return None


def unprotected_pods(ctx: Context, plan: Plan) -> Blocked | None:
    return _ask(ctx, plan, "would lose something for good") if losses(ctx, plan) else None


def describe(ctx: Context, plan: Plan) -> str:
    causes = listed([item.label for item in ctx.record.evidence if item.key in plan.answers])
    first = f"{plan.action} for {causes}" if causes else plan.action
    return f"{first} ({plan.steps.partition(', ')[2]})" if plan.then else first


def _ask(ctx: Context, plan: Plan, why: str) -> Blocked:
    # The approver must know beforehand whether a budget will stand in the way.
    later = later_step(plan)
    if probing := probe_budgets(ctx, _evictable(ctx, later or plan)):
        return probing

    lost, workloads, also = losses(ctx, plan), ctx.record.workloads, ctx.record.later_workloads
    sentences = [f"{describe(ctx, plan)} {why}."]
    if holders := [_impact(workload) for workload in workloads if workload.gpus or workload.gang_gpus]:
        sentences.append(f"It displaces {listed(holders, 2)}.")
    if later and also:
        sentences.append(f"The {later.action} would also displace {listed([_impact(it) for it in also], 2)}.")
    if blocked := next((workload for workload in (*workloads, *also) if workload.blocked_by), None):
        sentences.append(f"A budget blocks {blocked.pod}: {blocked.blocked_by}.")
    if pods := lost.get(Permission.EVICT_UNMANAGED):
        sentences.append(f"Nothing will recreate {listed(pods, 2)}.")
    if pods := lost.get(Permission.DELETE_LOCAL_DATA):
        sentences.append(f"The emptyDir data of {listed(pods, 2)} will be deleted.")
    asks, approve = tuple(lost), ctx.command("approve")
    if needs_leave_for(ctx, plan, _evictable(ctx, plan)):
        asks, approve = (*asks, Permission.DELETE_DEAD_PODS), ctx.command("approve", "--delete-dead-pods")
    sentences.append(f"Run {approve} or {ctx.command('reject')}.")
    return Blocked(Phase.AWAITING_APPROVAL, HeldBy.CONSENT, " ".join(sentences), asks=asks)


def _impact(workload: Workload) -> str:
    facts = [workload.standing]
    if workload.gang and workload.gang_gpus:
        facts.append(f"job {workload.gang} has {workload.gang_gpus} GPUs")
    if workload.checkpoint_at:
        facts.append(f"last checkpoint {format_time(workload.checkpoint_at)}")
    return f"{workload.pod} ({'; '.join(facts)})"


def _evictable(ctx: Context, plan: Plan) -> list[Pod]:
    staying = (PodState.NEVER_EVICT, PodState.STOPPING)
    return [pod for pod in displaced(ctx, plan) if pod_state(ctx, plan, pod) not in staying]


def losses(ctx: Context, plan: Plan) -> dict[Permission, list[str]]:
    """What eviction would destroy without the policy's or an approver's leave."""
    drain, pods = ctx.settings.drain, _evictable(ctx, plan)
    # A dead pod has nothing left to lose, unless all that we promise is to restart it.
    living = [pod for pod in pods if not (plan.action.takes_node_out and is_dead(ctx, plan, pod))]
    at_risk = {
        Permission.EVICT_UNMANAGED: [pod for pod in living if drain.unmanaged == "ask" and pod.owner is None],
        Permission.DELETE_LOCAL_DATA: [pod for pod in pods if drain.empty_dir == "ask" and pod.has_local_data],
    }
    return {
        permission: names
        for permission, lost in at_risk.items()
        if (names := [pod.key for pod in lost if not (ctx.allowed(permission) and _was_shown(ctx, pod))])
    }


def _was_shown(ctx: Context, pod: Pod) -> bool:
    as_of = ctx.record.approval.pods_as_of if ctx.record.approval else None
    arrived = pod.scheduled or pod.created
    return arrived is None or (as_of is not None and arrived <= as_of)
