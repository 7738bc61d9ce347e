"""remediator explain"""

from typing import TYPE_CHECKING, Annotated

import typer

from remediator.cli.cluster import NodeName, on_cluster, say
from remediator.cli.common import Kubeconfig, KubeContext

if TYPE_CHECKING:
    from remediator.clients.kubernetes import Kube


def explain(
    node: NodeName,
    queries: Annotated[bool, typer.Option("--queries", help="Also print the supporting queries' PromQL.")] = False,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Tell a node's story: the evidence, the plan, what it waits for, and what has happened."""
    from remediator.controller import objects, orders
    from remediator.core.explanation import explanation

    async def tell(kube: "Kube") -> str:
        story, fleet = await orders.story_of(kube, node), await orders.fleet_control(kube)
        return explanation(node, story.node, story.repair, fleet, objects.now(), queries=queries)

    say(on_cluster(kubeconfig, context, tell))
