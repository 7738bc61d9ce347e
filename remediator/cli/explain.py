"""remediator explain"""

from typing import TYPE_CHECKING, Annotated

import typer

from remediator.cli.cluster import Cluster, NodeName
from remediator.cli.common import fail, failing_on
from remediator.cli.output import Format, Output, Screen, Watch, show

if TYPE_CHECKING:
    from remediator.clients.kubernetes import Kube
    from remediator.oncall.models import Standings
    from remediator.oncall.picture import Picture

_FAULTS_FRESH_SECONDS = 10


def explain(
    cluster: Cluster,
    node: NodeName,
    fault: Annotated[
        str | None, typer.Option(metavar="NAME", help="Show how this one fault stands, also if it passes.")
    ] = None,
    queries: Annotated[bool, typer.Option("--queries", help="Also print the supporting queries' PromQL.")] = False,
    output: Output = Format.TEXT,
    watch: Watch = False,
) -> None:
    """Tell a node's story: evidence, policy, what it waits for and what moves it. Or why nothing has fired."""
    import time
    from functools import partial

    from remediator.cli.monitors import standings_from_here
    from remediator.controller.kube import objects
    from remediator.core.model.cluster import HOLD_LABEL
    from remediator.oncall import commands, reading
    from remediator.oncall.details import node_detail
    from remediator.oncall.models import Explanation
    from remediator.oncall.standings import named_fault
    from remediator.oncall.text import explanation, one_fault

    def as_text(told: Explanation) -> str:
        wide = queries or output is Format.WIDE
        return explanation(told, objects.now(), queries=wide) if fault is None else one_fault(told.faults)

    async def ask(kube: "Kube", picture: "Picture") -> "Standings":
        with failing_on(ValueError):
            only = named_fault(fault, picture.policies) if fault is not None and picture.policies else fault
        return await standings_from_here(kube, picture, node, only)

    async def tell(kube: "Kube") -> None:
        picture, detail = await reading.one_node(kube, node)
        faults, asked_at = await ask(kube, picture), time.monotonic()
        if not watch:
            if fault is not None and not faults.items:
                fail(" ".join(faults.problems))
            told = Explanation(**dict(detail), faults=faults)
            show(output, told, partial(as_text, told))
            return
        screen, label, held = Screen(output), None, None
        async for picture, repairs in reading.follow(kube, node):
            found = picture.nodes.get(node)
            if label != (label := found.labels.get(HOLD_LABEL) if found else None):
                _, held = await commands.node_and_hold(kube, node)
            if time.monotonic() >= asked_at + _FAULTS_FRESH_SECONDS:
                faults, asked_at = await ask(kube, picture), time.monotonic()
            detail = node_detail(picture, node, found, held, commands.timeline_in(repairs.values(), node))
            told = Explanation(**dict(detail), faults=faults)
            screen.show(told, partial(as_text, told))

    cluster.run(tell)
