"""`remediator faults`: the catalog, or one entry of it."""

import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

from remediator.cli.common import BAD_INPUT, fail
from remediator.cli.rules import TuningFile, load_catalog

if TYPE_CHECKING:
    from remediator.catalog import Catalog


def faults(
    name: Annotated[str | None, typer.Argument(help="A fault, like gpu-hot, or an Xid, like xid-79 or 79.")] = None,
    config: TuningFile = None,
    query: Annotated[bool, typer.Option("--query", help="Also print the PromQL of the fault's check.")] = False,
) -> None:
    """List the faults that are detected, or explain one."""
    if query and name is None:
        fail("--query needs a fault's name", BAD_INPUT)
    catalog = load_catalog(config)
    typer.echo(_listing(catalog) if name is None else _explanation(catalog, name, with_query=query))


def _listing(catalog: "Catalog") -> str:
    from remediator.catalog.reference import ladder_text
    from remediator.catalog.rules import severity

    rows = [("FAULT", "FAMILY", "SEVERITY", "LADDER", "MEANING")]
    for name in catalog.names():
        fault = catalog.faults[name]
        rows.append((name, fault.family, severity(fault) or "-", ladder_text(fault), fault.title))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _explanation(catalog: "Catalog", written: str, *, with_query: bool) -> str:
    from remediator.catalog.reference import facts
    from remediator.catalog.template import unknown
    from remediator.catalog.xids import fault_name

    name = fault_name(written.lower())
    if not (fault := catalog.entry(name)):
        fail(unknown("fault", written, catalog.names()), BAD_INPUT)
    listed = "\n".join(f"{key + ':':<12}{value}" for key, value in facts(name, fault, catalog).items())
    parts = [f"{name}: {fault.title or name}", listed, textwrap.fill(fault.runbook, 100)]
    return "\n\n".join(filter(None, [*parts, catalog.check(name) if with_query else ""]))
