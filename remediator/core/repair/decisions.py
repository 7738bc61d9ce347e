"""What people, and others who repair nodes, have done since the last step. They win."""

from remediator.core.evidence import causes, external
from remediator.core.evidence.handled import merged, overruled
from remediator.core.lifecycle.context import Context
from remediator.core.lifecycle.states import Drain, Planning, Validating
from remediator.core.model.faults import ActionName, FaultKind
from remediator.core.model.record import (
    MAX_ATTEMPTS,
    Approval,
    Decision,
    OthersWork,
    Permission,
    Phase,
    Plan,
    Recurrence,
)
from remediator.core.policy.plan import covers, in_force, unsupported
from remediator.core.repair import validating
from remediator.core.repair.refusals import refusal_of

NOT_APPLIED = "A decision was not applied"


def apply_decisions(ctx: Context) -> Context:
    decisions = ctx.repair.spec.decisions
    if len(decisions) > ctx.record.decisions_seen and ctx.record.pages:
        ctx = ctx.updated(page_answered=True)
    for decision in decisions[ctx.record.decisions_seen :]:
        why = f": {decision.reason}" if decision.reason else ""
        if decision.verb in ("reject", "cancel"):
            ctx = _stop_as_told(ctx, decision, why)
        elif refusal := refusal_of(decision, ctx.record) or _unusable(ctx, decision):
            ctx = ctx.noting(f"{NOT_APPLIED} ({decision.verb}, by {decision.by}): {refusal}.")
        elif decision.verb == "request":
            ctx = _request(ctx, decision, why)
        elif decision.verb == "retry":
            ctx = _retry(ctx, decision, why)
        elif decision.verb == "return":
            ctx = _return(ctx, decision, why)
        elif ctx.record.plan:
            ctx = _approve(ctx, decision, ctx.record.plan, why)
    return ctx.updated(decisions_seen=len(decisions))


def _stop_as_told(ctx: Context, decision: Decision, why: str) -> Context:
    verb = "Rejected" if decision.verb == "reject" else "Cancelled"
    if ctx.closing and ctx.closing.phase is Phase.CANCELLED:
        # The first word on the cordon may already have been carried out, so it always stands.
        return ctx.noting(f"Also {verb.lower()} by {decision.by}{why}; the repair was already stopping.")
    return stop(ctx, f"{verb} by {decision.by}{why}.", keep_cordon=not decision.lift_cordon)


def _request(ctx: Context, decision: Decision, why: str) -> Context:
    """A request is its own approval. What other findings ask beyond it is still asked."""
    if ctx.gave_up and ctx.record.plan:
        return _approve(ctx, decision, ctx.record.plan, why)
    for item in external.requested(ctx, decision):
        ctx = ctx.with_evidence(item)
    ctx = ctx.noting(f"{decision.by} requested {decision.action}{why}.")
    proposed = in_force(ctx.record, ctx.record.attempts, ctx.node, ctx.policy)
    if proposed is None or decision.action is None or covers(ctx.record.approval, proposed):
        return ctx
    shown = proposed.replace(action=decision.action, gpus=decision.gpus, then=())
    approval = Approval(by=decision.by, at=ctx.now, reason=decision.reason, shown=shown, allows=decision.allows)
    return ctx.updated(approval=approval.replace(pods_as_of=min(decision.at, ctx.now)))


def _return(ctx: Context, decision: Decision, why: str) -> Context:
    ctx = ctx.noting(f"{decision.by} asked for the node to be burnt in and returned{why}.")
    for item in causes.dropped(ctx):
        ctx = ctx.with_evidence(item.replace(cause=False))
    return validating.start(ctx, f"{decision.by}'s word that it is fixed", thorough=True)


def _retry(ctx: Context, decision: Decision, why: str) -> Context:
    if under_way := ctx.validation:
        anew = under_way.replace(since=ctx.now, acted_at=under_way.acted_at or under_way.since, clean_since=None)
        return ctx.moved(Validating(anew)).noting(f"{decision.by} asked for the validation to start again{why}.")
    ctx = ctx.moved(Planning()).noting(f"{decision.by} asked for the ladder to be tried again{why}.")
    return ctx.updated(
        attempts=tuple(attempt.replace(retried=True) for attempt in ctx.record.attempts),
        evidence=tuple(item.replace(recurrence=item.recurrence and Recurrence()) for item in ctx.record.evidence),
        idle=None,
    )


def stop(ctx: Context, reason: str, *, keep_cordon: bool) -> Context:
    ctx = ctx.updated(spent=merged(ctx.record.spent, overruled(ctx.repair, ctx.record, ctx.now)))
    if ctx.node.cordoned_by_us and ctx.node.unschedulable and keep_cordon:
        reason += f" The cordon stays, and is now yours: `kubectl uncordon {ctx.node.name}` lifts it."
    return ctx.closed(Phase.CANCELLED, reason, keep_cordon=keep_cordon)


def notice_reboot(ctx: Context) -> Context:
    """A reboot that was not ours handles the evidence, if the node then proves healthy."""
    baseline, boot_id = ctx.record.baseline, ctx.node.boot_id
    if baseline is None or not boot_id or boot_id == baseline.boot_id:
        return ctx
    others = ctx.record.others or OthersWork()
    ctx = ctx.updated(
        baseline=baseline.replace(boot_id=boot_id, booting=False),
        booted_at=ctx.now,
        others=others.replace(count=others.count + 1),
    )
    latched = any(item.kind is FaultKind.EVENT and item.severity == "critical" for item in ctx.record.confirmed)
    if not baseline.boot_id or ctx.gave_up or not (ctx.node.cordoned_by_us or latched):
        return ctx
    attempt, thorough = (ours.attempt, ours.thorough) if (ours := ctx.validation) else (None, False)
    return validating.start(ctx, "a reboot that was not ours", rebooted=True, attempt=attempt, thorough=thorough)


def _unusable(ctx: Context, decision: Decision) -> str | None:
    if ctx.closing:
        return "the repair is ending"
    if running := ctx.record.running_attempt:
        return f"the {running.action} has not ended"
    if decision.verb == "retry" and ctx.validation:
        return None
    if (decision.action or decision.verb == "retry") and len(ctx.record.attempts) >= MAX_ATTEMPTS:
        return f"a repair makes at most {MAX_ATTEMPTS} attempts"
    if Permission.DELETE_DEAD_PODS in decision.allows and ctx.settings.drain.dead_pods_past_budget == "never":
        rest = tuple(it for it in decision.allows if it is not Permission.DELETE_DEAD_PODS)
        if refusal_of(decision.replace(allows=rest), ctx.record):
            return "it would change nothing, since drain.deadPodsPastBudget is never"
    if decision.action is None:
        return None
    critical = ctx.critical
    if ctx.gave_up and decision.gpus and {*decision.gpus} != {item.uuid for item in critical}:
        return "while the repair needs attention, a reset is for the GPUs of its findings"
    if decision.verb == "request" and not ctx.gave_up:
        return external.impossible(ctx, decision.action, external.requested(ctx, decision))
    why = unsupported(decision.action, ctx.node, critical or ctx.record.confirmed, ctx.policy)
    return f"{decision.action} is not possible: {why}" if why else None


def _approve(ctx: Context, decision: Decision, plan: Plan, why: str) -> Context:
    earlier = ctx.record.approval if covers(ctx.record.approval, plan) else None
    instead = decision.action if decision.action is not plan.action else None
    if plan.action is ActionName.NONE and instead is None:
        return _return(ctx, decision, why)
    allows = tuple(dict.fromkeys((*(earlier.allows if earlier else ()), *decision.allows)))
    earlier = None if earlier and earlier.carried else earlier  # the pods that it showed may not be today's
    # Whoever names an action approves that one alone.
    narrow = decision.action or (earlier and not earlier.shown.then)
    shown = plan.replace(then=()) if narrow else plan
    approval = Approval(by=decision.by, at=ctx.now, reason=decision.reason, shown=shown, instead=instead, allows=allows)
    about_pods = {Permission.EVICT_UNMANAGED, Permission.DELETE_LOCAL_DATA} & {*decision.allows}
    approval = approval.replace(
        pods_as_of=earlier.pods_as_of if earlier and not about_pods else min(decision.at, ctx.now)
    )
    if earlier and earlier.instead:
        # The plan on show is already their choice; what it replaced must stay covered.
        approval = approval.replace(shown=earlier.shown.replace(then=()), instead=instead or earlier.instead)
    if ctx.validation is None:
        ctx = ctx.moved(Planning(ctx.drain and Drain(ctx.now)))  # a drain gets its full time again
    extras = f" (also allowing {', '.join(decision.allows)})" if decision.allows else ""
    return ctx.updated(approval=approval).noting(f"{decision.by} approved {instead or shown.steps}{extras}{why}.")
