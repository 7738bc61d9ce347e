"""remediator approve, reject and cancel"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from remediator.cli.cluster import NodeName, Reason, on_cluster, say
from remediator.cli.common import Kubeconfig, KubeContext, fail
from remediator.core.faults import ActionName

if TYPE_CHECKING:
    from remediator.clients.kubernetes import Kube
    from remediator.core.record import Repair

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, even on a terminal.")]
LiftCordon = Annotated[bool, typer.Option("--lift-cordon", help="Also return the node, unvalidated, to service.")]

_PATIENCE_SECONDS = 5


def approve(
    node: NodeName,
    reason: Reason = "",
    action: Annotated[ActionName | None, typer.Option(help="Approve this instead of the plan's action.")] = None,
    plan: Annotated[str, typer.Option(help="Refuse unless this is still the plan's id.")] = "",
    now: Annotated[bool, typer.Option("--now", help="Do not wait for running work, or for the cooldown.")] = False,
    outside_window: Annotated[bool, typer.Option("--outside-window", help="Ignore windows and freezes.")] = False,
    delete_dead_pods: Annotated[
        bool, typer.Option("--delete-dead-pods", help="Delete pods that lost a GPU past their disruption budget.")
    ] = False,
    yes: Yes = False,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Approve a node's plan, and answer whatever its repair is asking."""
    from remediator.core.record import Permission

    repair = _show(node, "Approve", yes, kubeconfig, context)
    # Breaking a budget is never implied by a plain approval.
    allows = {*repair.status.asks} - {Permission.DELETE_DEAD_PODS}
    flags = {
        Permission.INTERRUPT: now,
        Permission.OUTSIDE_WINDOW: outside_window,
        Permission.DELETE_DEAD_PODS: delete_dead_pods,
    }
    allows |= {permission for permission, given in flags.items() if given}
    _decide(repair, kubeconfig, context, verb="approve", reason=reason, plan=plan, action=action, allows=sorted(allows))


def reject(
    node: NodeName,
    reason: Reason = "",
    lift_cordon: LiftCordon = False,
    yes: Yes = False,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Refuse a node's plan. The repair ends, and the cordon becomes yours."""
    repair = _show(node, "Reject", yes, kubeconfig, context)
    _decide(repair, kubeconfig, context, verb="reject", reason=reason, lift_cordon=lift_cordon)


def cancel(
    node: NodeName,
    reason: Reason = "",
    lift_cordon: LiftCordon = False,
    yes: Yes = False,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Stop a node's repair, in any phase. The cordon becomes yours."""
    repair = _show(node, "Cancel", yes, kubeconfig, context)
    _decide(repair, kubeconfig, context, verb="cancel", reason=reason, lift_cordon=lift_cordon)


def _show(node: str, verb: str, yes: bool, kubeconfig: Path | None, context: str | None) -> "Repair":
    from remediator.controller import orders

    repair = on_cluster(kubeconfig, context, lambda kube: orders.open_repair(kube, node))
    if not yes and sys.stdin.isatty() and sys.stdout.isatty():
        say(f"{node} is {repair.status.phase}: {repair.status.reason}")
        typer.confirm(f"{verb}?", abort=True)
    return repair


def _decide(repair: "Repair", kubeconfig: Path | None, context: str | None, **choice: Any) -> None:
    from remediator.controller import objects, orders
    from remediator.core.people import NOT_APPLIED
    from remediator.core.record import Decision, clip

    choice["plan"] = choice.get("plan") or (repair.status.plan.id if repair.status.plan else "")

    async def record(kube: "Kube") -> "Repair | None":
        decision = Decision(
            **choice | {"plan": clip(choice["plan"], 253)}, by=clip(await kube.whoami(), 253), at=objects.now()
        )
        decided = await orders.decide(kube, repair.name, decision)
        say(f"Recorded on {repair.name}: {decision.verb} by {decision.by}.")
        return await orders.answer_to(kube, decided, _PATIENCE_SECONDS)

    answered = on_cluster(kubeconfig, context, record)
    if answered is None:
        say("The controller has not taken it in yet; it will when it next runs.")
        return
    for entry in answered.status.timeline:
        if entry not in repair.status.timeline and entry.message.startswith(NOT_APPLIED):
            fail(entry.message)
    say(f"{repair.spec.node_name} is {answered.status.phase}: {answered.status.reason}")
