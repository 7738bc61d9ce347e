"""remediator status, repairs and policy"""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from remediator.cli.cluster import Cluster, any_node, checked_node_name, say
from remediator.cli.common import BAD_INPUT, NEEDS_A_PERSON, fail
from remediator.cli.output import Format, Output, Screen, Watch, as_yaml, show
from remediator.core.model.text import printable

if TYPE_CHECKING:
    from collections.abc import Callable

    from remediator.clients.kubernetes import Kube
    from remediator.config.policies import Policies
    from remediator.core.model.record import Stored
    from remediator.oncall.models import RepairRow
    from remediator.oncall.picture import Picture
    from remediator.oncall.requests import RepairFilter

# Rows that come later cannot widen the columns, so they start with room for the usual values.
_WATCHED_WIDTHS = (12, len("AwaitingApproval"), 4, 16, len("reprovision"))


def status(
    cluster: Cluster,
    if_enforced: Annotated[bool, typer.Option("--if-enforced", help="What leaving shadow mode would cordon.")] = False,
    check: Annotated[
        bool,
        typer.Option(
            "--check",
            help="Exit 4 if anything waits for a person, a job pages, the breaker is open or no controller can act.",
        ),
    ] = False,
    output: Output = Format.TEXT,
    watch: Watch = False,
) -> None:
    """The fleet at a glance: mode, pause, breaker, the jobs that are down, and the repairs that wait for you."""
    from remediator.controller.kube.objects import now
    from remediator.oncall import reading

    async def keep_showing(kube: "Kube") -> None:
        screen = Screen(output)
        async for picture, _ in reading.follow(kube):
            screen.show(*view(picture))

    view = _preview if if_enforced else partial(_status, wide=output is Format.WIDE)
    if watch:
        cluster.run(keep_showing)
        return
    picture = cluster.run(reading.whole_fleet)
    show(output, *view(picture))
    summary, paging = picture.summary(), any(stop.pages(now()) for stop in picture.stops)
    if check and (paging or summary.waiting_on_people or summary.breaker.trips or summary.problems or summary.warnings):
        raise typer.Exit(NEEDS_A_PERSON)


def repairs(
    cluster: Cluster,
    node: Annotated[
        str | None, typer.Argument(autocompletion=any_node, help="Only this node's, ended ones too.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", "-A", help="Ended repairs too.")] = False,
    phase: Annotated[list[str] | None, typer.Option(help="Only in this phase; repeat it for several.")] = None,
    pool: Annotated[str | None, typer.Option(help="Only those of this pool's nodes.")] = None,
    fault: Annotated[str | None, typer.Option(help="Only those with this fault.")] = None,
    waiting: Annotated[bool, typer.Option("--waiting", help="Only those that wait for a person.")] = False,
    output: Output = Format.TEXT,
    watch: Watch = False,
) -> None:
    """List open repairs, newest first."""
    from pydantic import ValidationError

    from remediator.config.causes import causes
    from remediator.core.model.record import Phase
    from remediator.oncall.requests import RepairFilter

    spelt = {known.lower(): known for known in Phase}
    filters = {
        "node": node and checked_node_name(node),
        "phase": [spelt.get(name.lower(), name) for name in phase or ()],
        "open": None if everything or node or phase else True,
    }
    try:
        wanted = RepairFilter.model_validate(filters | {"pool": pool, "fault": fault, "waiting": waiting or None})
    except ValidationError as error:
        fail(causes(error), BAD_INPUT)
    cluster.run(partial(_watch_repairs if watch else _list_repairs, wanted, output))


def policy(cluster: Cluster, output: Output = Format.TEXT) -> None:
    """Show the policy in force: what the config file says or, with -o, also every pool's resolved settings."""
    from remediator.oncall import reading
    from remediator.oncall.policy import policy_view

    picture = cluster.run(reading.picture_of)
    view = policy_view(_policies(picture))
    _warn(picture)
    show(Format.YAML if output is Format.WIDE else output, view, lambda: as_yaml(view.written))


def _status(picture: "Picture", *, wide: bool) -> tuple["Stored", "Callable[[], str]"]:
    from remediator.controller.kube.objects import now
    from remediator.oncall.models import Status
    from remediator.oncall.text import status_text

    view = Status(**dict(picture.summary()), repairs=picture.repair_rows(picture.open.values()))
    return view, partial(status_text, view, view.repairs, now(), wide=wide)


def _preview(picture: "Picture") -> tuple["Stored", "Callable[[], str]"]:
    from remediator.controller.kube.objects import now
    from remediator.oncall.preview import preview
    from remediator.oncall.text import preview_text

    view = preview(picture, _policies(picture), now())
    return view, lambda: "\n".join([*picture.problems, preview_text(view)])


async def _list_repairs(wanted: "RepairFilter", output: Format, kube: "Kube") -> None:
    from remediator.controller.kube import objects
    from remediator.oncall import commands, reading
    from remediator.oncall.models import RepairPage
    from remediator.oncall.text import columns, repair_cells

    fields = f"spec.nodeName={wanted.node}" if wanted.node else reading.OPEN_ONLY if wanted.open else None
    found = await commands.repairs_where(kube, fields)
    # Listing a large cluster's Nodes takes seconds, and only the pools need them.
    nodes = await reading.all_nodes(kube) if wanted.pool or output is not Format.TEXT else ()
    picture = await reading.picture_of(kube, nodes)
    _check_pool(picture, wanted)
    _warn(picture)
    rows = picture.repair_rows(repair for repair in found if picture.matches(repair, wanted))
    if not rows and output in (Format.TEXT, Format.WIDE):
        typer.echo(
            "No open repairs found; --all adds the ended ones." if wanted.open else "No repairs found.", err=True
        )
        return
    cells = repair_cells(rows, objects.now(), wide=output is Format.WIDE)
    show(output, RepairPage(items=rows, total=len(rows)), lambda: "\n".join(columns(cells)))


async def _watch_repairs(wanted: "RepairFilter", output: Format, kube: "Kube") -> None:
    """A row for each change. A repair that stops matching, by ending for one, is shown that one last time."""
    from remediator.controller.kube import objects
    from remediator.oncall import reading
    from remediator.oncall.text import column_widths, columns, repair_cells

    shown: dict[str, RepairRow] = {}
    widths: list[int] = []
    screen, problems = Screen(output), None
    async for picture, found in reading.follow(kube, wanted.node):
        _check_pool(picture, wanted)
        if problems != (problems := picture.problems):
            _warn(picture)
        matching = {name for name, repair in found.items() if picture.matches(repair, wanted)}
        rows = picture.repair_rows(found[name] for name in (matching | shown.keys()) & found.keys())
        changed = [row for row in reversed(rows) if shown.get(row.name) != row]
        shown = {row.name: row for row in rows if row.name in matching}
        if output in (Format.JSON, Format.YAML):
            for row in changed:
                screen.show(row, str)
        elif changed or not widths:
            cells = list(repair_cells(changed, objects.now(), wide=output is Format.WIDE))
            say("\n".join(columns(cells, widths or _WATCHED_WIDTHS)[1 if widths else 0 :]))
            widths = widths or column_widths(cells, _WATCHED_WIDTHS)


def _policies(picture: "Picture") -> "Policies":
    return picture.policies or fail(" ".join(["the policy is not known.", *picture.problems]))


def _check_pool(picture: "Picture", wanted: "RepairFilter") -> None:
    pools = [pool.name for pool in picture.policies.config.pools] if picture.policies else []
    if wanted.pool is not None and wanted.pool not in pools:
        fail(f"the policy has no pool {wanted.pool!r}; it has {', '.join(pools) or 'none'}", BAD_INPUT)


def _warn(picture: "Picture") -> None:
    for problem in picture.problems:
        typer.echo(f"warning: {printable(problem)}", err=True)
