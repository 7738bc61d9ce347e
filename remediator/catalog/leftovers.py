"""Keeps a rule from reading what another rule no longer records.

Prometheus ends no series across its own restart, and reads the last sample for five minutes. A check built on such a
leftover would go on failing, with new samples, on a GPU that has been cured.
"""

from dataclasses import replace
from functools import cache

from remediator.catalog import library
from remediator.catalog.compiler import CHECK, RECORDED
from remediator.catalog.promql import Selection, rewrite

_STEPS_RECORDED = "steps_recorded"
_OF_EACH_NODE = ("gpus_reporting", "gpus_expected", "node_info")


def current(query: str) -> str:
    """Leaves out each recorded series that is older than the proof that its rule ran."""
    return rewrite(query, _current)


def _current(selection: Selection) -> object:
    proof = _proofs().get(selection.metric)
    if not proof or selection.range or selection.offset or selection.function:
        return selection
    recorded_at = replace(selection, function="timestamp", filters="")
    return f"({selection} unless {recorded_at} < {proof})"


@cache
def _proofs() -> dict[str, str]:
    names = list(library.shared().recordings)
    steps = (RECORDED + name for name in names[: names.index(_STEPS_RECORDED)] if name not in _OF_EACH_NODE)
    of_steps = dict.fromkeys(steps, f"scalar(max(timestamp({RECORDED}{_STEPS_RECORDED})))")
    return of_steps | {CHECK: f'on (check) group_left () max by (check) (timestamp({CHECK}{{fault=""}}))'}
