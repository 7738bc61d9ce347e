"""remediator pause, resume and breaker"""

from typing import TYPE_CHECKING

import typer

from remediator.cli.cluster import Reason, on_cluster, say
from remediator.cli.common import Kubeconfig, KubeContext

if TYPE_CHECKING:
    from remediator.clients.kubernetes import Kube

breaker = typer.Typer(help="The circuit breaker, which opens when many nodes fail at once.", no_args_is_help=True)


def pause(reason: Reason = "", kubeconfig: Kubeconfig = None, context: KubeContext = None) -> None:
    """The kill switch: no new cordon, eviction or action anywhere."""
    on_cluster(kubeconfig, context, lambda kube: _order(kube, "paused", reason))
    say("Paused. Nodes that are already past their action will still be validated and returned.")


def resume(kubeconfig: Kubeconfig = None, context: KubeContext = None) -> None:
    """Lift the pause."""
    from remediator.controller import orders

    on_cluster(kubeconfig, context, lambda kube: orders.order_fleet(kube, "paused", None))
    say("Resumed.")


@breaker.command()
def status(kubeconfig: Kubeconfig = None, context: KubeContext = None) -> None:
    """Show whether the breaker is open, and why."""
    from remediator.controller import orders
    from remediator.core.values import format_time

    control = on_cluster(kubeconfig, context, orders.fleet_control)
    say(f"The breaker is {control.status.breaker}.")
    for trip in control.status.trips:
        say(f"  since {format_time(trip.opened_at)}: {trip.reason}")


@breaker.command()
def reset(reason: Reason = "", kubeconfig: Kubeconfig = None, context: KubeContext = None) -> None:
    """Close the breaker. Only faults that still show, or nodes that fail validation, are then repaired."""
    from remediator.controller import orders

    async def close(kube: "Kube") -> None:
        trips = (await orders.fleet_control(kube)).status.trips
        if trips:
            await _order(kube, "breakerReset", reason)
        for trip in trips:
            say(f"Closing: {trip.reason}")
        say("The breaker is reset." if trips else "The breaker is already closed.")

    on_cluster(kubeconfig, context, close)


async def _order(kube: "Kube", key: str, reason: str) -> None:
    from remediator.controller import objects, orders
    from remediator.core.fleet import Order
    from remediator.core.record import clip

    await orders.order_fleet(kube, key, Order(by=clip(await kube.whoami(), 253), at=objects.now(), reason=reason))
