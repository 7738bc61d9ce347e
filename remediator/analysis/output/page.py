"""One HTML page that needs nothing else: no script, no font and no request."""

from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from remediator.analysis.output.document import Column, Document, Spread, Table, Unit, grid

PAGE_ROWS = 1000

_MOST_BARS = 31


@dataclass(frozen=True, slots=True)
class _Bar:
    name: str
    figure: str
    length: Spread  # in percent of the longest


@cache
def _template() -> Template:
    templates = Environment(
        loader=PackageLoader("remediator.analysis.output", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html")


def to_html(document: Document) -> str:
    page = _template()
    return page.render(document=document, grid=grid, bars=_bars, most_rows=PAGE_ROWS, most_bars=_MOST_BARS) + "\n"


def _bars(table: Table, column: Column) -> list[_Bar]:
    figures = [
        (Unit.TEXT.show(row[table.columns[0].key]), cell if isinstance(cell, Spread) else Spread(cell, cell, cell))
        for row in table.rows[:_MOST_BARS]
        if isinstance(cell := row[column.key], Spread | int | float)
    ]
    longest = max((figure.high for _, figure in figures), default=0)
    if longest <= 0:
        return []
    scale = 100 / longest
    return [
        _Bar(name, column.unit.show(it.value), Spread(it.value * scale, it.low * scale, it.high * scale))
        for name, it in figures
    ]
