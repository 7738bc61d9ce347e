"""What a query is about: the series that it judges and the numbers that it compares them with.

Each is given the labels that the query would give its result, so that it belongs to the same node.
"""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import promql_parser as ast

from remediator.catalog.promql import STRING, Selection

Relabel = Callable[[str], str]

_OPERATORS = ((ast.MatchOp.Equal, "="), (ast.MatchOp.NotEqual, "!="), (ast.MatchOp.Re, "=~"), (ast.MatchOp.NotRe, "!~"))
_ONLY_LABELS = re.compile(r".*_info|kube_.*_(labels|annotations|taint|reason)")  # their value is always 1
_ABSENT = ("absent(", "absent_over_time(")
_COUNTING = ("count", "group", "count_over_time", "present_over_time")
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


@dataclass(frozen=True, slots=True)
class Subject:
    metric: str
    matchers: tuple[tuple[str, str], ...]  # each one's label and text
    relabel: Relabel

    def selection(self, labels: Collection[str] | None = None) -> Selection:
        """With only the matchers on these labels."""
        return Selection(self.metric, ", ".join(text for on, text in self.matchers if labels is None or on in labels))


@dataclass(frozen=True, slots=True)
class Comparisons:
    """`value > 0 < 500`"""

    value: str
    bounds: tuple[tuple[str, float], ...]
    relabel: Relabel


class Query:
    def __init__(self, text: str) -> None:
        # The parser prints strings without escaping them, so it only gets their numbers.
        self._strings: list[str] = []
        self._root = ast.parse(re.sub(STRING, self._numbered, text))

    def subjects(self, usable: Callable[[str], bool]) -> list[Subject]:
        """Of an operator's two sides, the one whose labels it keeps, unless that has no usable metric."""

        def within(expr: ast.Expr, relabel: Relabel) -> list[Subject]:
            if isinstance(expr, ast.VectorSelector):
                return [self._subject(expr, relabel)] if usable(expr.name or "") else []
            found = ([one for part in parts for one in within(*part)] for parts in self._parts(expr, relabel))
            return next(filter(None, found), [])

        return within(self._root, str)

    def unfiltered(self, write: Callable[[Subject, bool], str | None]) -> str | None:
        """The query without its comparisons: its series wherever it has all that it needs to decide.

        `write` gives what stands for a selector, or None to leave it out. It is told whether the selector's values
        count, rather than its mere presence.
        """

        def within(expr: ast.Expr, valued: bool) -> str | None:
            if isinstance(expr, ast.VectorSelector):
                return write(self._subject(expr, str), valued and not _ONLY_LABELS.fullmatch(expr.name or ""))
            if isinstance(expr, ast.BinaryExpr):
                return both(expr, valued or str(expr.op) in _MIRRORED)
            name = expr.func.name if isinstance(expr, ast.Call) else str(getattr(expr, "op", ""))
            parts = (part for parts in self._parts(expr, str) for part in parts)
            found = (relabel(it) for part, relabel in parts if (it := within(part, valued and name not in _COUNTING)))
            inner = next(found, None)
            if inner and isinstance(expr, ast.AggregateExpr) and name not in ("topk", "bottomk"):
                by = not expr.modifier or expr.modifier.type == ast.AggModifierType.By
                labels = ", ".join(expr.modifier.labels if expr.modifier else ())
                return f"min {'by' if by else 'without'} ({labels}) ({inner})"
            return f"min without (le) ({inner})" if inner and name == "histogram_quantile" else inner

        def both(expr: ast.BinaryExpr, valued: bool) -> str | None:
            operator, how = str(expr.op), expr.modifier
            mirrored = how and how.card == ast.VectorMatchCardinality.OneToMany
            first, second = (expr.rhs, expr.lhs) if mirrored else (expr.lhs, expr.rhs)
            many, one, (key, grouping) = within(first, valued), within(second, valued), _matching(how)
            # Absence needs no data to be seen.
            if operator == "unless" or (operator == "and" and self._text(second).lstrip("(").startswith(_ABSENT)):
                return many
            if not (many and one):
                return many or one
            if operator == "or":
                return f"({many} or {one})"
            if how and how.group_labels:
                # Its matchers say which labels are meant.
                return f"({many} {_join(how, self._text(_bounded(second)[0]))})"
            paired = f"({many} and {key} {one})"
            one_to_one = how and how.matching and how.card == ast.VectorMatchCardinality.OneToOne
            return f"min {grouping} {paired}" if one_to_one else paired

        return within(self._root, False)

    def comparisons(self, wanted: Callable[[Comparisons], bool]) -> Iterator[Comparisons]:
        """The outermost that are wanted."""

        def within(expr: ast.Expr, relabel: Relabel) -> Iterator[Comparisons]:
            value, bounds = _bounded(expr)
            if bounds and wanted(found := Comparisons(self._text(value), bounds, relabel)):
                yield found
            else:
                yield from (one for part in next(self._parts(value, relabel), ()) for one in within(*part))

        return within(self._root, str)

    def _parts(self, expr: ast.Expr, relabel: Relabel) -> Iterator[list[tuple[ast.Expr, Relabel]]]:
        """First those that give the result its labels, and then the others."""
        if isinstance(expr, ast.MatrixSelector):
            yield [(expr.vector_selector, relabel)]
        elif isinstance(expr, ast.ParenExpr | ast.UnaryExpr | ast.SubqueryExpr | ast.AggregateExpr):
            yield [(expr.expr, relabel)]
        elif isinstance(expr, ast.Call) and expr.func.name in ("label_replace", "label_join"):
            name, rest = expr.func.name, ", ".join(map(self._text, expr.args[1:]))
            yield [(expr.args[0], lambda inner: relabel(f"{name}({inner}, {rest})"))]
        elif isinstance(expr, ast.Call) and expr.func.name != "scalar":
            yield from ([(argument, relabel)] for argument in expr.args)
        elif isinstance(expr, ast.BinaryExpr) and str(expr.op) == "or":
            yield [(expr.lhs, relabel), (expr.rhs, relabel)]
        elif isinstance(expr, ast.BinaryExpr):
            mirrored = expr.modifier and expr.modifier.card == ast.VectorMatchCardinality.OneToMany
            many, one = (expr.rhs, expr.lhs) if mirrored else (expr.lhs, expr.rhs)
            yield [(many, self._joining(expr.modifier, one, relabel))]
            yield [(one, relabel)]

    def _joining(self, how: ast.BinModifier | None, other: ast.Expr, relabel: Relabel) -> Relabel:
        if not (how and how.group_labels and how.matching):
            return relabel
        key, join = _matching(how)[0], _join(how, self._text(other))
        # The other side may be there only while the check fails.
        return lambda inner: relabel(f"(({inner}) {join} or {key} ({inner}))")

    def _subject(self, expr: ast.VectorSelector, relabel: Relabel) -> Subject:
        return Subject(expr.name or "", tuple((it.name, self._matcher(it)) for it in expr.matchers.matchers), relabel)

    def _matcher(self, it: ast.Matcher) -> str:
        return it.name + next(sign for op, sign in _OPERATORS if op == it.op) + self._strings[int(it.value)]

    def _numbered(self, string: re.Match[str]) -> str:
        self._strings.append(string[0])
        return f'"{len(self._strings) - 1}"'

    def _text(self, expr: object) -> str:
        return re.sub(r'"(\d+)"|\{\}', lambda it: self._strings[int(it[1])] if it[1] else "", str(expr))


def _matching(how: ast.BinModifier | None) -> tuple[str, str]:
    """As an operator says it, and as an aggregation does."""
    on = how and how.matching and how.matching.type == ast.LabelModifierType.Include
    labels = ", ".join(how.matching.labels if how and how.matching else ())
    return (f"on ({labels})", f"by ({labels})") if on else (f"ignoring ({labels})", f"without ({labels})")


def _join(how: ast.BinModifier, other: str) -> str:
    """The check meets duplicates only on a node that fails. This meets them on any, and must not be refused."""
    key, grouping = _matching(how)
    return f"* {key} group_left ({', '.join(how.group_labels or ())}) topk {grouping} (1, ({other}) ^ 0)"


def _bounded(expr: ast.Expr) -> tuple[ast.Expr, tuple[tuple[str, float], ...]]:
    if isinstance(expr, ast.ParenExpr):
        return _bounded(expr.expr)
    if isinstance(expr, ast.BinaryExpr) and (operator := str(expr.op)) in _MIRRORED:
        for value, number, sign in ((expr.lhs, expr.rhs, operator), (expr.rhs, expr.lhs, _MIRRORED[operator])):
            if isinstance(number, ast.NumberLiteral) and not (expr.modifier and expr.modifier.return_bool):
                inner, bounds = _bounded(value)
                return inner, (*bounds, (sign, number.val))
    return expr, ()
