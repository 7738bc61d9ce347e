"""What a pool's healthy GPUs read, so that the data suggest a threshold.

Health is judged among peers and never by the threshold, which is what is in doubt. A floor's readings are negated
throughout, so that the worst is always the highest.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

from remediator.analysis.backtest.samples import Sampler
from remediator.analysis.backtest.spans import Spans
from remediator.analysis.backtest.sweep import Sweep
from remediator.analysis.output.document import Column, Row, Table, text
from remediator.catalog import Catalog
from remediator.catalog.compiler import IDENTITY, highest
from remediator.catalog.entries import is_own
from remediator.catalog.fault import Scope
from remediator.catalog.mistakes import Fleet
from remediator.catalog.thresholds import Threshold, thresholds
from remediator.core.evidence.observations import Labels
from remediator.core.model.text import listed

MEANING = (
    "Healthy is judged among the GPUs or nodes of a row, and not by the threshold. One is left out if its worst "
    "reading is over 5% worse than that of every other, or beyond their worse quartile by over 5% and over 1.5 "
    "interquartile ranges. So what more than a quarter of them went through, such as a hot rack, stays in. The worst "
    "reading is that of any step; the median and the percentile come from evenly spaced samples."
)

_SAMPLES = 200_000
_FEWEST_LOOKS, _MOST_LOOKS = 50, 500
_FENCE_IN_RANGES, _FENCE_AS_SHARE = 1.5, 0.05


@dataclass(frozen=True, slots=True)
class _Read:
    peaks: Mapping[Labels, float]
    samples: Spans


def table(sweep: Sweep, catalog: Catalog, nodes: Fleet, sampler: Sampler) -> Table:
    fault, compiler = sweep.entry(catalog), catalog.compiler

    def attribute(query: str) -> str:
        if fault.labelled and is_own(sweep.fault, fault):
            return highest(query, IDENTITY[fault.scope])
        return compiler.attribute(fault.scope, query)

    @cache
    def read(query: str) -> _Read:
        peaks = sampler.peaks(query, attribute)
        looks = min(_MOST_LOOKS, max(_FEWEST_LOOKS, _SAMPLES // max(1, len(peaks))))
        return _Read(peaks, sampler.evenly(attribute(query), looks) if peaks else {})

    # An override may stand for other hardware, so it parts a pool.
    peers: dict[tuple[str, int], set[str]] = defaultdict(set)
    for node, labels in nodes.items() if fault.scope is not Scope.FLEET else ():
        pool = next((pool.name for pool in catalog.settings.pools if pool.selector.matches(labels)), "")
        peers[pool, -1 if (at := compiler.overrides.first(fault, labels)) is None else at].add(node)
    rows: list[Row] = [
        {"pool": pool or None, "override": fault.overrides[at].nodes_text if at >= 0 else None, **figures}
        for (pool, at), names in sorted(peers.items())
        for it in thresholds(sweep.fault, fault.variants[at], compiler)
        if sweep.parameter in (it.parameter, "for")
        if (figures := _figures(it, read(f"(0 - {it.query})" if it.is_floor else it.query), names))
    ]
    unit = "GPUs" if fault.scope is Scope.GPU else "nodes"
    columns = [text("pool", "Pool"), text("override", "Override"), text("reading", "Reading")]
    columns += [Column("limit", "Threshold now"), Column("healthy", f"Healthy {unit}"), Column("median", "Median")]
    if any("p99" in row for row in rows) or not rows:
        columns += [Column("p99", "p99"), Column("maximum", "Maximum")]
    if any("p1" in row for row in rows):
        columns += [Column("p1", "p1"), Column("minimum", "Minimum")]
    columns += [Column("leftOut", "Left out"), text("worst", "The worst of those")]
    filled = [{column.key: row.get(column.key) for column in columns} for row in rows]
    return Table("readings", f"What the healthy {unit} read", columns, filled)


def _figures(threshold: Threshold, read: _Read, nodes: Collection[str]) -> Row | None:
    peaks = {labels: peak for labels, peak in read.peaks.items() if dict(labels).get("node") in nodes}
    if not peaks:
        return None
    fence, sign = _fence(sorted(peaks.values())), -1 if threshold.is_floor else 1
    healthy = [labels for labels, peak in peaks.items() if peak <= fence]
    others = sorted((labels for labels, peak in peaks.items() if peak > fence), key=lambda it: (-peaks[it], it))
    seconds = Counter[float]()
    for span in (span for labels in healthy for span in read.samples.get(labels, ())):
        seconds[span.value] += span.end - span.start
    values = sorted(seconds)
    totals = list(accumulate(seconds[value] for value in values))

    # Adding 0 turns -0.0 into 0.0.
    def quantile(share: float) -> float | None:
        return sign * values[bisect_left(totals, share * totals[-1])] + 0 if values else None

    tail, worst = ("p1", "minimum") if threshold.is_floor else ("p99", "maximum")
    return {
        "reading": threshold.metric,
        "limit": threshold.limit,
        "healthy": len(healthy),
        "median": quantile(0.5),
        tail: quantile(0.99),
        worst: sign * max(peaks[labels] for labels in healthy) + 0,
        "leftOut": len(others),
        "worst": listed([f"{_named(labels)} ({sign * peaks[labels] + 0:g})" for labels in others]),
    }


def _fence(peaks: Sequence[float]) -> float:
    """Tukey's. Idle GPUs among busy ones widen it, so the runner-up bounds it too."""
    low, high = (peaks[(len(peaks) - 1) * quarters // 4] for quarters in (1, 3))
    second = peaks[-2:][0]
    tukeys = high + max(_FENCE_IN_RANGES * (high - low), _FENCE_AS_SHARE * abs(high))
    return min(tukeys, second + _FENCE_AS_SHARE * abs(second))


def _named(labels: Labels) -> str:
    named = dict(labels)
    return named["node"] + (f" GPU {named['gpu']}" if "gpu" in named else "")
