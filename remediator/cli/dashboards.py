"""`remediator dashboards`: the Grafana dashboards, for a config's labels."""

from pathlib import Path
from typing import Annotated

import typer

from remediator.cli.common import fail
from remediator.cli.rules import TuningFile, load_catalog

DataSource = Annotated[
    str | None, typer.Option(help="The name or UID of the data source that dashboards open on. Default: Grafana's.")
]


def dashboards(
    directory: Annotated[Path, typer.Option("--dir", help="Where to write them.")],
    config: TuningFile = None,
    datasource: DataSource = None,
) -> None:
    """Write the Grafana dashboards, one JSON file each."""
    from remediator.catalog.dashboards import dashboard_files

    files = dashboard_files(load_catalog(config).settings, datasource)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (directory / name).write_text(text)
            typer.echo(directory / name)
    except OSError as error:
        fail(f"cannot write {error.filename}: {error.strerror}")
