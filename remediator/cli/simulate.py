"""remediator simulate"""

from pathlib import Path
from typing import Annotated

import typer

from remediator.cli.analysis import Form, Output, TableName, check_table, checked_input, progress, show
from remediator.cli.common import BAD_INPUT, fail

_SEEDS_TO_COMPARE = 5


def simulate(
    trace: Annotated[Path | None, typer.Option(help="Recorded faults: a CSV file, or the InfiniteHBD JSON.")] = None,
    rate: Annotated[str | None, typer.Option(help="Instead of a trace: failures per GPU and year, like 1%.")] = None,
    nodes: Annotated[int | None, typer.Option(help="The fleet's size.")] = None,
    days: Annotated[float | None, typer.Option(help="The simulated time.")] = None,
    config: Annotated[
        list[Path] | None, typer.Option(help="A policy to run instead of the default. Repeatable.")
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Also run by-hand, always-reboot, default, default-auto and unattended.")
    ] = False,
    seeds: Annotated[int | None, typer.Option(min=1, max=100, help="Runs of each policy: 1, or 5 to compare.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=10**9, help="The first seed.")] = 1,
    assume: Annotated[Path | None, typer.Option(help="A YAML file of assumptions.")] = None,
    settings: Annotated[list[str] | None, typer.Option("--set", help="One assumption, like jobs.length=30d.")] = None,
    output: Output = Form.TABLE,
    table: TableName = None,
) -> None:
    """Run a policy on a simulated fleet, with its jobs and its people."""
    from remediator.analysis.inputs import read_config
    from remediator.analysis.simulate.assumptions import read_assumptions
    from remediator.analysis.simulate.compare import TABLES, Study, known_faults, read_trace
    from remediator.analysis.simulate.presets import DEFAULT, presets

    if trace and rate:
        fail("give --trace or --rate, not both", BAD_INPUT)
    check_table(table, TABLES)
    flags = {"failures.rate": rate, "fleet.nodes": nodes, "fleet.days": days}
    with checked_input():
        given = [f"{name}={value}" for name, value in flags.items() if value is not None]
        assumed = read_assumptions(assume, [*given, *(settings or ())])
        policies = {str(path): read_config(path) for path in config or ()}
        catalog = known_faults(policies.values())
        study = Study(assumed, read_trace(trace, catalog) if trace else None, catalog)
    if compare:
        builtin = presets(study.faults)
        policies = builtin | {f"./{name}" if name in builtin else name: own for name, own in policies.items()}
    policies = policies or {DEFAULT: read_config(None)}
    runs = seeds or (_SEEDS_TO_COMPARE if len(policies) > 1 else 1)
    with progress("Simulating") as advance:
        document = study.run(policies, range(seed, seed + runs), advance)
    show(document, output, table)
