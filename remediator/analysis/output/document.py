"""What an analysis found, before it is given a form."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from math import sqrt
from statistics import fmean
from typing import Self, TypeVar

from remediator.core.model.text import printable
from remediator.core.model.values import format_time

T = TypeVar("T")

Z_95 = 1.96


@dataclass(frozen=True, slots=True)
class Spread:
    """A figure with its range: over seeds, or a confidence interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float | None]) -> Self | None:
        known = [value for value in values if value is not None]
        return cls(fmean(known), min(known), max(known)) if known else None

    @classmethod
    def of_share(cls, some: int, every: int) -> Self:
        """With Wilson's 95% interval."""
        middle = (some + Z_95**2 / 2) / (every + Z_95**2)
        reach = Z_95 * sqrt(some * (every - some) / every + Z_95**2 / 4) / (every + Z_95**2)
        return cls(some / every, max(0, middle - reach), min(1, middle + reach))


Cell = str | float | datetime | Spread | None
Row = Mapping[str, Cell]


class Unit(Enum):
    TEXT = auto()
    NUMBER = auto()
    SHARE = auto()  # 0 to 1
    HOURS = auto()

    def show(self, cell: Cell) -> str:
        match cell:
            case None:
                return "-"
            case str():
                return printable(cell)
            case datetime():
                return format_time(cell)
            case Spread(value, low, high) if self.show(low) != self.show(high):
                return f"{self.show(value)} ({self.show(low)} to {self.show(high)})"
            case Spread(value):
                return self.show(value)
            case _:
                return self._number(cell)

    def _number(self, value: float) -> str:
        if self is Unit.SHARE:
            return f"{value:.1%}"
        if self is Unit.HOURS:
            scale, unit = (3600, "s") if value < 1 / 60 else (60, "min") if value < 1 else (1, "h")
            return f"{value * scale:,.{int(unit == 'h' and value < 100)}f} {unit}"
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass(frozen=True, slots=True)
class Column:
    key: str
    title: str
    unit: Unit = Unit.NUMBER
    chart: bool = False  # as bars, named by the table's first column


def text(key: str, title: str) -> Column:
    return Column(key, title, Unit.TEXT)


Fact = tuple[Column, Cell]
Cells = Mapping[Column, Callable[[T], Cell]]  # the columns, each with what it shows of an item


@dataclass(frozen=True, slots=True)
class Table:
    key: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    sideways: bool = False  # people see each row as a column: for few rows of many figures


@dataclass(frozen=True, slots=True)
class Document:
    title: str
    facts: Sequence[Fact]
    tables: Sequence[Table]  # the first is the one that CSV gives by default
    notes: Sequence[str] = ()
    mistakes: Table | None = None  # in the input, each with a `summary` and a `fix`; every form shows them first

    @property
    def warnings(self) -> list[str]:
        return [f"{row['summary']} {row['fix']}" for row in self.mistakes.rows] if self.mistakes else []


def tabulate(key: str, title: str, items: Iterable[T], cells: Cells[T]) -> Table:
    """One row for each item."""
    rows = [{column.key: cell(item) for column, cell in cells.items()} for item in items]
    return Table(key, title, list(cells), rows)


def grid(table: Table, most_rows: int) -> tuple[list[str], list[list[str]], list[bool]]:
    """The heads and cells as people read them, and which columns are figures."""
    heads = [column.title for column in table.columns]
    rows = [[column.unit.show(row[column.key]) for column in table.columns] for row in table.rows[:most_rows]]
    if not table.sideways:
        return heads, rows, [column.unit is not Unit.TEXT for column in table.columns]
    turned = [list(line) for line in zip(heads, *rows, strict=True)]
    return turned[0], turned[1:], [False, *(True for _ in rows)]
