"""remediator approve, reject, cancel, retry, return and repair"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from remediator.cli.cluster import Cluster, NodeName, NodeUnderRepair, Reason, Yes, confirm, say
from remediator.cli.common import BAD_INPUT, fail
from remediator.core.model.faults import ActionName
from remediator.core.model.text import MAX_NAME, clip

if TYPE_CHECKING:
    from remediator.clients.kubernetes import Kube
    from remediator.core.model.record import Decision, Repair

Now = Annotated[bool, typer.Option("--now", help="Do not wait for running work, or for the cooldown.")]
OutsideWindow = Annotated[bool, typer.Option("--outside-window", help="Ignore windows and freezes.")]
LiftCordon = Annotated[bool, typer.Option("--lift-cordon", help="Also return the node, unvalidated, to service.")]

_PATIENCE_SECONDS = 5


def approve(
    cluster: Cluster,
    node: NodeUnderRepair,
    reason: Reason = "",
    action: Annotated[
        ActionName | None, typer.Option(help="Approve this action alone, instead of the plan's steps.")
    ] = None,
    plan: Annotated[str, typer.Option(help="Refuse unless this is still the plan's id.")] = "",
    now: Now = False,
    outside_window: OutsideWindow = False,
    delete_dead_pods: Annotated[
        bool, typer.Option("--delete-dead-pods", help="Delete pods that lost a GPU past their disruption budget.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Approve a node's plan, and answer whatever its repair is asking."""
    from remediator.core.model.record import Permission

    repair = _confirmed(cluster, node, f"Approve only {action}" if action else "Approve", yes, with_steps=not action)
    # Breaking a budget is never implied by a plain approval.
    allows = {*repair.status.asks} - {Permission.DELETE_DEAD_PODS}
    flags = {
        Permission.INTERRUPT: now,
        Permission.OUTSIDE_WINDOW: outside_window,
        Permission.DELETE_DEAD_PODS: delete_dead_pods,
    }
    allows |= {permission for permission, given in flags.items() if given}
    _decide(cluster, repair, verb="approve", reason=reason, plan=plan, action=action, allows=sorted(allows))


def reject(
    cluster: Cluster, node: NodeUnderRepair, reason: Reason = "", lift_cordon: LiftCordon = False, yes: Yes = False
) -> None:
    """Refuse a node's plan. The repair ends, and any cordon becomes yours."""
    _decide(cluster, _confirmed(cluster, node, "Reject", yes), verb="reject", reason=reason, lift_cordon=lift_cordon)


def cancel(
    cluster: Cluster, node: NodeUnderRepair, reason: Reason = "", lift_cordon: LiftCordon = False, yes: Yes = False
) -> None:
    """Stop a node's repair, in any phase. Any cordon becomes yours."""
    _decide(cluster, _confirmed(cluster, node, "Cancel", yes), verb="cancel", reason=reason, lift_cordon=lift_cordon)


def retry(cluster: Cluster, node: NodeUnderRepair, reason: Reason = "", yes: Yes = False) -> None:
    """Run the ladder afresh on a node that needs attention, or start its validation again."""
    _decide(cluster, _confirmed(cluster, node, "Retry", yes), verb="retry", reason=reason)


def return_(cluster: Cluster, node: NodeUnderRepair, reason: Reason = "", yes: Yes = False) -> None:
    """Say that a parked or stuck node is fixed. It is burnt in, and uncordoned if it passes."""
    _decide(cluster, _confirmed(cluster, node, "Burn it in and return it", yes), verb="return", reason=reason)


def repair(
    cluster: Cluster,
    node: NodeName,
    action: Annotated[
        ActionName,
        typer.Option(help="restart-plugin, reset-gpu, reboot, reprovision, replace or quarantine.", metavar="ACTION"),
    ],
    gpu: Annotated[
        list[str] | None, typer.Option(metavar="UUID", help="Reset only this GPU; repeat it for several.")
    ] = None,
    reason: Reason = "",
    now: Now = False,
    outside_window: OutsideWindow = False,
    yes: Yes = False,
) -> None:
    """Ask for a repair. Your request stands in for evidence and is its own approval; limits still hold."""
    from pydantic import ValidationError

    from remediator.config.causes import causes
    from remediator.config.published import policies_from
    from remediator.core.model.record import Permission
    from remediator.oncall import commands
    from remediator.oncall.requests import Ask

    flags = {Permission.INTERRUPT: now, Permission.OUTSIDE_WINDOW: outside_window}
    try:
        ask = Ask(action=action, gpus=tuple(gpu or ()), reason=reason, allows=tuple(it for it in flags if flags[it]))
    except ValidationError as error:
        fail(causes(error), BAD_INPUT)
    work = "is evicted at once" if now else "may finish first, as the idle settings say"
    confirm(yes, f"{node} will be cordoned and drained for {action}. Running work {work}.", "Go ahead?")

    async def request(kube: "Kube") -> None:
        found, _, repairs = await commands.node_and_timeline(kube, node)
        policies = policies_from((await commands.fleet_control(kube)).status.published)
        if found is None:
            raise commands.Missing(f"there is no Node named {node}")
        if policies and not policies.manages(found):
            raise commands.Refused(f"{node} is not a managed node; `remediator explain {node}` says why")
        await _record(kube, partial(commands.request, kube, found, repairs), verb="request", **ask.choice())

    cluster.run(request)


def _confirmed(cluster: Cluster, node: str, verb: str, yes: bool, *, with_steps: bool = False) -> "Repair":
    from remediator.oncall import commands

    repair = cluster.run(lambda kube: commands.open_repair(kube, node))
    plan = repair.status.plan
    steps = f" {plan.steps}" if with_steps and plan and plan.then else ""
    confirm(yes, f"{node} is {repair.status.phase}: {repair.status.reason}", f"{verb}{steps}?")
    return repair


def _decide(cluster: Cluster, repair: "Repair", plan: str = "", **choice: Any) -> None:
    from remediator.oncall import commands

    plan = clip(plan or (repair.status.plan.id if repair.status.plan else ""), MAX_NAME)
    cluster.run(lambda kube: _record(kube, partial(commands.decide, kube, repair.name), plan=plan, **choice))


async def _record(kube: "Kube", write: Callable[["Decision"], Awaitable["Repair"]], **choice: Any) -> None:
    """Signs and writes the decision, and reports what the controller makes of it."""
    from remediator.controller.kube import objects
    from remediator.core.model.record import Decision
    from remediator.core.repair.decisions import NOT_APPLIED
    from remediator.oncall import commands

    decided = await write(Decision(**choice, by=await commands.author(kube), at=objects.now()))
    decision = decided.spec.decisions[-1]
    say(f"Recorded on {decided.name}: {decision.verb} by {decision.by}.")
    answered = await commands.answer_to(kube, decided, _PATIENCE_SECONDS)
    if answered is None:
        say("The controller has not taken it in yet; it will when it next runs.")
        return
    for entry in answered.status.timeline:
        if entry not in decided.status.timeline and entry.message.startswith(NOT_APPLIED):
            raise commands.Refused(entry.message)
    say(f"{decided.spec.node_name} is {answered.status.phase}: {answered.status.reason}")
