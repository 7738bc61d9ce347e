"""remediator hold, release, pause, resume and breaker"""

from typing import TYPE_CHECKING, Annotated

import typer

from remediator.cli.cluster import Cluster, Reason, Yes, any_node, checked_node_name, confirm, say, with_cluster_options
from remediator.cli.common import fail
from remediator.cli.output import Format, Output, show

if TYPE_CHECKING:
    from remediator.clients.kubernetes import Kube

breaker = typer.Typer(help="The circuit breaker, which opens when many nodes fail at once.", no_args_is_help=True)

Nodes = Annotated[list[str], typer.Argument(metavar="NODE...", autocompletion=any_node, help="The Nodes' names.")]


def hold(cluster: Cluster, nodes: Nodes, reason: Reason = "") -> None:
    """Hands off these nodes: nothing is done to them, not even an uncordon, until you release them."""
    _label(nodes, reason, "is held; an action that has already started is seen to its end", cluster)


def release(cluster: Cluster, nodes: Nodes) -> None:
    """Lift the hold on these nodes."""
    _label(nodes, None, "is released", cluster)


def pause(cluster: Cluster, reason: Reason = "") -> None:
    """The kill switch: no new cordon, eviction or action anywhere."""
    cluster.run(lambda kube: _order(kube, "paused", reason))
    say("Paused. Nodes that are already past their action will still be validated and returned.")


def resume(cluster: Cluster) -> None:
    """Lift the pause."""
    from remediator.oncall import commands

    if cluster.run(commands.fleet_control).spec.paused is None:
        fail("nothing changed: the fleet is not paused. `remediator status` says what else holds repairs back")
    cluster.run(lambda kube: commands.order_fleet(kube, "paused", None))
    say("Resumed.")


@breaker.command()
@with_cluster_options
def status(cluster: Cluster, output: Output = Format.TEXT) -> None:
    """Show whether the breaker is open, and why."""
    from remediator.oncall import commands
    from remediator.oncall.picture import breaker_of
    from remediator.oncall.text import breaker_text

    view = breaker_of(cluster.run(commands.fleet_control))
    show(output, view, lambda: breaker_text(view))


@breaker.command()
@with_cluster_options
def reset(cluster: Cluster, reason: Reason = "", yes: Yes = False) -> None:
    """Close the breaker. Only faults that still show, or nodes that fail validation, are then repaired."""
    from remediator.oncall import commands
    from remediator.oncall.picture import breaker_of
    from remediator.oncall.text import breaker_text

    view = breaker_of(cluster.run(commands.fleet_control))
    if not view.trips:
        fail("nothing changed: the breaker is already closed")
    confirm(yes, breaker_text(view), "Close it?")
    cluster.run(lambda kube: _order(kube, "breakerReset", reason))
    for trip in view.trips:
        say(f"Closing: {trip.reason}")
    say("The breaker is reset.")


def _label(nodes: list[str], reason: str | None, done: str, cluster: Cluster) -> None:
    """No reason at all releases. A misspelt name does not stop the others."""
    from remediator.core.model.cluster import HOLD_LABEL
    from remediator.oncall import commands

    names = [checked_node_name(name) for name in nodes]

    async def label(kube: "Kube") -> list[str]:
        order, missing = None if reason is None else await commands.signed(kube, reason), []
        for name in names:
            try:
                node, _ = await commands.node_and_hold(kube, name) if order is None else (None, None)
                if node and HOLD_LABEL not in node.labels:
                    raise commands.Refused(f"nothing changed: {name} is not on hold")
                await commands.hold(kube, name, order)
                say(f"{name} {done}.")
            except commands.Refused as error:
                missing.append(str(error))
        return missing

    if missing := cluster.run(label):
        fail("; ".join(missing))


async def _order(kube: "Kube", key: str, reason: str) -> None:
    from remediator.oncall import commands

    await commands.order_fleet(kube, key, await commands.signed(kube, reason))
