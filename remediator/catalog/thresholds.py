"""The readings that a fault's check compares with a number."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from remediator.catalog.compiler import Compiler
from remediator.catalog.entries import is_own
from remediator.catalog.fault import Fault, Scope, parameter_promql, parameter_type
from remediator.catalog.promql import STRING, either, rewrite, selections
from remediator.catalog.subjects import Comparisons, Query
from remediator.catalog.template import expand
from remediator.catalog.xids import code_of

_FIRST_MARK = 7_777_001_000  # each number stands in the check as one of these, so that it can be found there
_RAW_SCOPES = (Scope.GPU, Scope.HOST)
_LONGEST_NAME = 70
_ORDERINGS = ("<", "<=", ">", ">=")


@dataclass(frozen=True, slots=True)
class Threshold:
    parameter: str | None  # None for a number in a check of the user's own
    operator: str  # by which a reading fails
    limit: float
    metric: str
    query: str  # the reading, with the labels that the check gives it, and without placeholders

    @property
    def is_floor(self) -> bool:
        return self.operator.startswith("<")

    def is_crossed_by(self, reading: float) -> bool:
        if reading == self.limit:
            return self.operator.endswith("=")
        return (reading < self.limit) == self.is_floor


def thresholds(name: str, fault: Fault, compiler: Compiler) -> list[Threshold]:
    """`fault` is one of its variants."""
    if code := code_of(name):
        times = float(fault.parameters["times"])
        count = compiler.expand(f'$xid_count("{code}", $window)', fault.parameters)
        return [Threshold("times", ">=", times, f"Xid {code} in {fault.parameters['window']}", count)] * (times > 1)
    numbers = [key for key, value in fault.parameters.items() if parameter_type(value) == "number"]
    marks, own = {float(_FIRST_MARK + at): key for at, key in enumerate(numbers)}, is_own(name, fault)

    def deciding(found: Comparisons) -> list[tuple[str, float]]:
        ordered = [bound for bound in found.bounds if bound[0] in _ORDERINGS]
        return [bound for bound in ordered if bound[1] in marks] or ordered * (own and len(ordered) == 1)

    def unmarked(query: str) -> str:
        for mark, key in marks.items():
            query = query.replace(f"{mark:.0f}", parameter_promql(fault.parameters[key]))
        return query

    written = {key: parameter_promql(value) for key, value in fault.parameters.items()}
    written |= {key: f"{mark:.0f}" for mark, key in marks.items()}
    # Left raw, a shipped reading can be selected for one node.
    raw = {f"per_{fault.scope}": lambda query, *_: f"({query})"} if not own and fault.scope in _RAW_SCOPES else {}
    queries: dict[tuple[str | None, str, float, str], list[str]] = defaultdict(list)
    check = Query(expand(fault.check, {**compiler.names, **raw, **written}))
    for found in check.comparisons(lambda it: bool(deciding(it))):
        others = (bound for bound in found.bounds if bound not in deciding(found))
        filters = "".join(f" {sign} {number:.17g}" for sign, number in others)
        for sign, number in deciding(found):
            limit = float(fault.parameters[marks[number]]) if number in marks else number
            query = unmarked(found.relabel(f"({found.value}){filters}"))
            queries[marks.get(number), sign, limit, _named(unmarked(found.value))].append(query)
    return [Threshold(*key, f"({either(dict.fromkeys(each))})") for key, each in queries.items()]


def _named(value: str) -> str:
    """What is worked out from a metric must not pass for the metric itself."""
    bare = rewrite(value, lambda it: replace(it, matchers=""))
    first = next(map(str, selections(bare)), "")
    rest = re.sub(rf"{STRING}|label_(?:replace|join)|[(),\s]", "", bare.replace(first, "", 1))
    return first if not rest else bare if len(bare) <= _LONGEST_NAME else f"a figure from {first}"
