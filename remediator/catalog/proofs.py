"""Each check and each step records, in the same rule, a proof that it ran. The rules that build on it read both.

Prometheus ends no series across its own restart, and reads the last sample for five minutes. A check built on such a
leftover would go on failing on a GPU that has been cured. A rule that errors records nothing at all, and a check built
on it would pass a GPU that is still ill.
"""

import re
from collections.abc import Collection
from dataclasses import replace

from remediator.catalog import library
from remediator.catalog.compiler import CHECK, RECORDED
from remediator.catalog.promql import Selection, one_of, rewrite, selections, with_label
from remediator.catalog.xids import check_behind

STEP_PROOF = with_label("vector(0)", "proof", "ran")

_OF_EACH_NODE = ("gpus_reporting", "gpus_expected", "node_info")
_NAMED_CHECKS = re.compile(r'\b(?:fault|check)\s*=~?\s*"([^"]*)"')


def is_step(metric: str) -> bool:
    name = metric.removeprefix(RECORDED)
    return name != metric and name in library.shared().recordings and name not in _OF_EACH_NODE


def recorded(metric: str, query: str, earlier_checks: Collection[str]) -> str:
    """The expression that records a query. It gives its own proof only while those that it builds on give theirs."""
    current = rewrite(query, _without_leftovers)
    if metric != CHECK and not is_step(metric):
        return current
    read = list(filter(_reads_the_present, selections(query)))
    steps = dict.fromkeys(one.metric for one in read if is_step(one.metric) and one.metric != metric)
    needed = [f'{step}{{proof!=""}}' for step in steps]
    if checks := sorted({check for one in read for check in checks_named(one) if check in earlier_checks}):
        needed.append(f'count(group by (check) ({CHECK}{{{one_of("check", checks)}, fault=""}})) == {len(checks)}')
    proof = "vector(time())" if metric == CHECK else STEP_PROOF
    return f"{current} or {' and on () '.join([proof, *needed])}"


def _reads_the_present(selection: Selection) -> bool:
    return not (selection.range or selection.offset or selection.function)


def checks_named(selection: Selection) -> list[str]:
    values = _NAMED_CHECKS.findall(selection.matchers) if selection.metric == CHECK else []
    return [check_behind(name) for value in values for name in value.split("|")]


def _without_leftovers(selection: Selection) -> object:
    """Leaves out each series that is older than the proof of its rule."""
    if selection.metric == CHECK:
        proved_at = f'on (check) group_left () max by (check) (timestamp({CHECK}{{fault=""}}))'
    elif is_step(selection.metric) and "proof" not in selection.matchers:
        selection = selection.narrowed('proof=""')
        proved_at = f'scalar(max(timestamp({selection.metric}{{proof!=""}})))'
    else:
        return selection
    if not _reads_the_present(selection):
        return selection
    return f"({selection} unless {replace(selection, function='timestamp', filters='')} < {proved_at})"
