"""What `backtest`, `simulate` and `report` share: the forms of a result, progress, and errors in their input."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from remediator.cli.common import BAD_INPUT, fail, failing_on
from remediator.core.model.text import printable

if TYPE_CHECKING:
    from remediator.analysis.output.document import Document

_WIDTH_IN_A_PIPE = 200
_LINES_OF_PROGRESS = 10


class Form(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    HTML = "html"


Output = Annotated[Form, typer.Option("--output", "-o", case_sensitive=False, help="html is one page, with charts.")]
TableName = Annotated[str | None, typer.Option("--table", help="Only this table. CSV gives the first by default.")]
Since = Annotated[str | None, typer.Option(help="How far back, like 7d. The default is 30d.")]
From = Annotated[str | None, typer.Option("--from", help="Like 2027-03-01 or 2027-03-01T09:00+01:00; UTC by default.")]
To = Annotated[str | None, typer.Option("--to", help="The end, by default now. A date alone means its midnight.")]


@contextmanager
def checked_input() -> Iterator[None]:
    from remediator.analysis.inputs import InputError
    from remediator.config import ConfigError

    with failing_on(InputError, ConfigError):
        yield


@contextmanager
def progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    """On standard error: a bar on a terminal, and elsewhere a few lines if there are many steps."""
    from rich.console import Console
    from rich.progress import Progress

    console, told = Console(stderr=True), 0

    def advance(done: int, total: int) -> None:
        nonlocal told
        bar.update(task, completed=done, total=total, refresh=True)
        if not console.is_terminal and done < total and (reached := done * _LINES_OF_PROGRESS // total) > told:
            told = reached
            typer.echo(f"{doing}: {done / total:.0%}", err=True)

    with Progress(console=console, transient=True, auto_refresh=False, disable=not console.is_terminal) as bar:
        task = bar.add_task(doing, total=None)
        yield advance


def check_table(table: str | None, names: Sequence[str]) -> None:
    """Before the work, which may take minutes."""
    if table is not None and table not in names:
        fail(f"there is no table {table[:60]!r}; there are: {', '.join(names)}", BAD_INPUT)


def show(document: "Document", form: Form, table: str | None) -> None:
    from dataclasses import replace

    from rich.console import Console

    from remediator.analysis.output import formats

    if document.mistakes and table == document.mistakes.key:
        document = replace(document, tables=[document.mistakes], mistakes=None)
    elif table:
        document = replace(document, tables=[one for one in document.tables if one.key == table])
    if form is Form.TABLE:
        formats.print_tables(document, Console(width=None if Console().is_terminal else _WIDTH_IN_A_PIPE))
    elif form is Form.JSON:
        typer.echo(formats.to_json(document), nl=False)
    elif form is Form.CSV:
        for warning in document.warnings:
            typer.echo(printable(warning), err=True)
        typer.echo(formats.to_csv(document.tables[0]).encode(errors="replace"), nl=False)
        for note in document.notes:
            typer.echo(printable(note), err=True)
    else:
        from remediator.analysis.output.page import to_html

        typer.echo(to_html(document).encode(errors="replace"), nl=False)
