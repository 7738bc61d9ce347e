"""The terminal, JSON and CSV."""

import csv
import json
from collections.abc import Iterable
from datetime import datetime
from io import StringIO

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from remediator.analysis.output.document import Cell, Document, Spread, Table, Unit, grid
from remediator.core.model.values import format_time

TERMINAL_ROWS = 40

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def print_tables(document: Document, console: Console) -> None:
    for warning in document.warnings:
        console.print(Text(f"{Unit.TEXT.show(warning)}\n", style="yellow"))
    console.print(Text(Unit.TEXT.show(document.title), style="bold"))
    facts = RichTable.grid(padding=(0, 2))
    for column, cell in document.facts:
        facts.add_row(Text(column.title), Text(column.unit.show(cell)))
    console.print(facts)
    for table in document.tables:
        console.print(Text(f"\n{table.title}{'' if table.rows else ': none'}", style="bold"))
        if table.rows:
            console.print(_rich(table))
        if len(table.rows) > TERMINAL_ROWS:
            console.print(Text(f"  and {len(table.rows) - TERMINAL_ROWS:,} more; -o csv --table {table.key} has all"))
    for note in document.notes:
        console.print(Text(f"\n{Unit.TEXT.show(note)}"))


def _rich(table: Table) -> RichTable:
    heads, rows, figures = grid(table, TERMINAL_ROWS)
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False)
    for head, figure in zip(heads, figures, strict=True):
        shown.add_column(Text(head), justify="right" if figure else "left", overflow="fold")
    for row in rows:
        shown.add_row(*map(Text, row))
    return shown


def to_json(document: Document) -> str:
    facts = {column.key: _plain(cell) for column, cell in document.facts}
    first, tables = _records(filter(None, [document.mistakes])), _records(document.tables)
    return json.dumps({**first, **facts, **tables, "notes": document.notes}, indent=2, allow_nan=False) + "\n"


def _records(tables: Iterable[Table]) -> dict[str, object]:
    return {
        table.key: [{column.key: _plain(row[column.key]) for column in table.columns} for row in table.rows]
        for table in tables
    }


def to_csv(table: Table) -> str:
    ranged = {column.key for column in table.columns if any(isinstance(row[column.key], Spread) for row in table.rows)}
    fields = [
        (column.key, part)
        for column in table.columns
        for part in (("", "Low", "High") if column.key in ranged else [""])
    ]
    out = StringIO()
    writer = csv.writer(out)
    writer.writerow(key + part for key, part in fields)
    writer.writerows([_field(row[key], part) for key, part in fields] for row in table.rows)
    return out.getvalue()


def _field(cell: Cell, part: str) -> object:
    if isinstance(cell, Spread):
        cell = {"": cell.value, "Low": cell.low, "High": cell.high}[part]
    # A spreadsheet would run such text as a formula.
    if isinstance(cell, str) and (cell.startswith(_FORMULA_STARTS) or cell.lstrip().startswith(_FORMULA_STARTS)):
        return f"'{cell}"
    return _plain(cell)


def _plain(cell: Cell) -> object:
    match cell:
        case Spread(value, low, high):
            return {"value": _plain(value), "low": _plain(low), "high": _plain(high)}
        case datetime():
            return format_time(cell)
        case float():
            return round(cell, 6)
    return cell
