"""Reads a period once for all the rule sets that are to be compared, with what Prometheus knows of the nodes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from remediator.analysis.backtest.evaluation import Evaluation, Shared
from remediator.analysis.backtest.reader import STRIDES, Gap, Reader
from remediator.analysis.backtest.rules import REPORTING, RuleSet
from remediator.analysis.backtest.source import Source
from remediator.analysis.backtest.spans import Span, Window, joined
from remediator.analysis.inputs import InputError, Period
from remediator.catalog.compiler import Compiler, highest
from remediator.catalog.fault import Scope
from remediator.catalog.telemetry import kube_label
from remediator.config import Config
from remediator.core.model.cluster import MODEL_LABEL

MOST_STEPS = 1_100_000  # a year at the default step

# Before the period, so that what already fails has a past, and the rules have seen the nodes.
_WARM_UP_STEPS = 120
_SAMPLES_PER_REPLY = 100_000
_LONGEST_WINDOW_STEPS = 2880


@dataclass
class Past:
    window: Window
    start: int  # of the warm-up
    step: int
    metrics: set[str]  # every metric that exists in the period
    labels: dict[str, dict[str, str]] = field(default_factory=dict)  # by node; the latest known
    not_ready: dict[str, list[Span]] = field(default_factory=dict)
    cordoned: dict[str, list[Span]] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)  # in the above


def label_keys(config: Config) -> set[str]:
    """The node labels that this config's decisions depend on."""
    overrides = [override for fault in config.faults.values() for override in fault.overrides]
    selectors = [config.nodes.selector, *(pool.selector for pool in config.pools), *(one.selector for one in overrides)]
    limits = [config.limits, *(pool.limits for pool in config.pools)]
    return {
        *(term.key for selector in selectors if selector for term in selector.terms),
        *(label for one in limits for label in (*one.breaker.domains, *(domain.label for domain in one.domains))),
        *(MODEL_LABEL for override in overrides if override.model),
    }


def read_past(
    source: Source,
    configs: Sequence[Config],
    rule_sets: Iterable[RuleSet],
    period: Period,
    step: timedelta,
    progress: Callable[[int, int], None],
) -> tuple[Past, list[Evaluation]]:
    seconds = int(step.total_seconds())
    if seconds != step.total_seconds() or not 1 <= seconds <= 300:
        raise InputError("--step is a whole number of seconds, from 1s to 5m")
    if period.length / step > MOST_STEPS:
        raise InputError(f"that is more than {MOST_STEPS:,} steps; give a shorter period or a longer --step")
    unit, reader = STRIDES[-1] * seconds, Reader(source, seconds)
    first, last = int(period.start.timestamp()), int(period.end.timestamp()) // seconds * seconds
    if last <= first:
        raise InputError("the period is shorter than --step")
    # Windows are counted back from the end, so that nothing after it is ever read.
    start = last - -(-(last - first + _WARM_UP_STEPS * seconds) // unit) * unit
    past = Past((first, last), start, seconds, source.metric_names((start, last)))
    evaluations, facts = [Evaluation(one, reader, seconds) for one in rule_sets], _Facts(past, reader, configs)
    at, steps = start, _WARM_UP_STEPS
    while at < last:
        progress(at - start, last - start)
        window, shared = (at, min(last, at + steps * seconds)), Shared()
        for evaluation in evaluations:
            evaluation.advance(window, shared)
        facts.advance(window)
        at, steps = window[1], window_steps(len(reporting(evaluations[0])), steps)
    return past, evaluations


def reporting(evaluation: Evaluation) -> dict[str, list[Span]]:
    """By node, how many GPUs had readings."""
    found = (spans for rule, spans in evaluation.spans.items() if rule.metric == REPORTING)
    return {node: spans for series in found for labels, spans in series.items() if (node := dict(labels).get("node"))}


def window_steps(nodes: int, before: int) -> int:
    """The largest replies have one series for each node. Until one has come, the fleet's size is unknown."""
    fits = _SAMPLES_PER_REPLY * STRIDES[0] // nodes if nodes else before * 2
    return max(1, min(fits, _LONGEST_WINDOW_STEPS) // STRIDES[-1]) * STRIDES[-1]


class _Facts:
    def __init__(self, past: Past, reader: Reader, configs: Sequence[Config]) -> None:
        self._past, self._reader = past, reader
        compiler = Compiler(configs[0].telemetry, {})
        self._keys = {kube_label(key): key for config in configs for key in label_keys(config)}
        self._not_ready = compiler.finish(compiler.expand("$not_ready"))
        self._cordoned = compiler.finish(highest("kube_node_spec_unschedulable == 1", ["node"]))
        self._labelled = [compiler.finish(highest("kube_node_labels", ["node", *self._keys]))] if self._keys else []
        if MODEL_LABEL in self._keys.values():
            self._keys["modelName"] = MODEL_LABEL
            self._labelled.insert(
                0, compiler.finish(compiler.attribute(Scope.NODE, "DCGM_FI_DEV_FB_USED", "modelName"))
            )

    def advance(self, window: Window) -> None:
        past = self._past
        for query, kept in ((self._not_ready, past.not_ready), (self._cordoned, past.cordoned)):
            reading = self._reader.read(_always(query), window, STRIDES[0] * past.step, 0, exact=False)
            past.gaps += reading.gaps
            for labels, spans in reading.spans.items():
                node = dict(labels).get("node", "")
                kept[node] = joined([*kept.get(node, ()), *spans], exact=False)
        for query in self._labelled:
            reading = self._reader.glance(_always(query), window, STRIDES[-1] * past.step, exact=False)
            past.gaps += reading.gaps
            for labels in sorted(reading.spans, key=lambda labels: reading.spans[labels][-1].end):
                known = {self._keys[name]: value for name, value in labels if name in self._keys}
                past.labels.setdefault(dict(labels).get("node", ""), {}).update(known)


def _always(query: str) -> Callable[[Window], str]:
    return lambda _: query
