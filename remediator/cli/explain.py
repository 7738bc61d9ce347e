"""remediator explain"""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from remediator.cli.cluster import Cluster, any_node, checked_node_name
from remediator.cli.common import BAD_INPUT, fail, failing_on
from remediator.cli.output import Format, Output, Screen, Watch, show

if TYPE_CHECKING:
    from remediator.clients.kubernetes import Kube
    from remediator.oncall.models import Standings
    from remediator.oncall.picture import Picture

_FAULTS_FRESH_SECONDS = 10


def _checked_subject(name: str) -> str:
    """A slash is left only in a job's name: `node/NAME` is how kubectl prints a Node."""
    namespace, slash, job = name.partition("/")
    if not slash or namespace == "node":
        return checked_node_name(name)
    if not namespace or not job:
        raise typer.BadParameter(f"{name[:60]!r} is not NAMESPACE/JOB")
    return name


def explain(
    cluster: Cluster,
    node: Annotated[
        str,
        typer.Argument(
            metavar="NODE|NAMESPACE/JOB",
            callback=_checked_subject,
            autocompletion=any_node,
            help="A Node's name, or that of a job or of one of its pods.",
        ),
    ],
    fault: Annotated[
        str | None, typer.Option(metavar="NAME", help="Show how this one fault stands, also if it passes.")
    ] = None,
    queries: Annotated[bool, typer.Option("--queries", help="Also print the supporting queries' PromQL.")] = False,
    output: Output = Format.TEXT,
    watch: Watch = False,
) -> None:
    """Tell a node's story: evidence, policy, what it waits for, what moves it, why nothing fired. Or a job's stops."""
    if "/" in node:
        if fault is not None or queries:
            fail("--fault and --queries are for a node, and a name with a slash is a job", BAD_INPUT)
        cluster.run(partial(_tell_of_job, node, output, watch))
        return

    import time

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
        try:
            picture, detail = await reading.one_node(kube, node)
        except commands.Missing as missing:
            fail(f"{missing}{await _job_instead(kube, node)}")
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


async def _tell_of_job(name: str, output: Format, watch: bool, kube: "Kube") -> None:
    from remediator.controller.kube.objects import now
    from remediator.oncall import reading
    from remediator.oncall.jobs import job_history
    from remediator.oncall.text import job_text

    if not watch:
        history = job_history(await reading.repairs_with_jobs(kube), name)
        show(output, history, partial(job_text, history, now()))
        return
    screen = Screen(output)
    async for _, repairs in reading.follow(kube):
        history = job_history(repairs.values(), name)
        screen.show(history, partial(job_text, history, now()))


async def _job_instead(kube: "Kube", name: str) -> str:
    from shlex import quote

    from remediator.core.model.text import listed, printable
    from remediator.oncall import reading
    from remediator.oncall.jobs import jobs_called

    keys = jobs_called(await reading.repairs_with_jobs(kube), name)
    commands = [f"`remediator explain {quote(printable(key))}`" for key in keys]
    return f". For the job, run {listed(commands)}" if keys else ""
