"""Hands the results of earlier rules back to Prometheus, written out in the query that reads them.

The recorded series may never have existed, and those that do may come from other thresholds. Repeating each rule's
expression inside those that read it would read the fleet's raw series hundreds of times.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

from remediator.analysis.backtest.rules import Rule, matches
from remediator.analysis.backtest.spans import Span, Window, union
from remediator.catalog.compiler import CHECK
from remediator.catalog.promql import NOTHING, Selection, rewrite, with_label
from remediator.core.evidence.observations import Labels
from remediator.core.model.values import parse_duration

Results = Callable[[Rule, int], Iterable[tuple[Labels, Sequence[Span]]]]  # what a rule has recorded since a time

_FOR_EVER = 2**40
_FEW = 4
_BITS = 52  # a float holds them exactly


def substituted(rule: Rule, reads: Sequence[Rule], results: Results, window: Window, step: int) -> str:
    def literal(selection: Selection) -> object:
        sources = [source for source in reads if source.may_feed(selection)]
        if not sources and selection.metric != CHECK:
            return selection
        offset, length = _seconds(selection.offset_duration), _seconds(selection.range)
        since = window[0] - rule.reach - offset
        series = []
        for source in sources:
            for labels, spans in results(source, since):
                if matches(selection.matchers, dict(labels)):
                    remembered = _highest_so_far(spans) if source is rule and not rule.check else spans
                    held = _held(remembered, length) if selection.function == "last_over_time" else remembered
                    series.append((labels, [Span(start + offset, end + offset, value) for start, end, value in held]))
        text = _vector(series, (window[0] - rule.reach, window[1]), step)
        if selection.function == "last_over_time":
            return text + selection.filters
        text += f"[{length}s:{step}s]" if selection.range else ""
        return (f"{selection.function}({text})" if selection.function else text) + selection.filters

    return rewrite(rule.expr, literal)


def _seconds(text: str) -> int:
    text = text.strip("[] ")
    return round(parse_duration(text.lstrip("-")).total_seconds()) * (-1 if text.startswith("-") else 1) if text else 0


def _highest_so_far(spans: Sequence[Span]) -> list[Span]:
    """A rule that reads its own past, as gpus_expected does, is taken to keep its highest value."""
    peaks: list[Span] = []
    for span in spans:
        if not peaks or span.value > peaks[-1].value:
            peaks.append(span)
    ends = [*(span.start for span in peaks[1:]), _FOR_EVER]
    return [span._replace(end=end) for span, end in zip(peaks, ends, strict=False)]


def _held(spans: Sequence[Span], length: int) -> Iterator[Span]:
    for span, following in pairwise([*spans, Span(_FOR_EVER, _FOR_EVER)]):
        yield span._replace(end=min(span.end + length, following.start))


def _vector(series: Iterable[tuple[Labels, Sequence[Span]]], window: Window, step: int) -> str:
    """Series that come and go together share one condition. Prometheus evaluates what has none only once."""
    by_time: dict[str, list[str]] = defaultdict(list)
    for labels, spans in series:
        by_value: dict[float, list[Span]] = defaultdict(list)
        for span in spans:
            by_value[span.value] += [span] * (span.start < window[1] and span.end > window[0])
        for value, own in by_value.items():
            text = f"vector({value!r})"
            for name, label in labels:
                text = with_label(text, name, label.replace("$", "$$"))
            for condition in _conditions(union(own), window, step):
                by_time[condition].append(text)
    parts = [f"({_any_of(texts)} and on () {when})" if when else _any_of(texts) for when, texts in by_time.items()]
    return f"({_any_of(parts)})" if parts else NOTHING


def _conditions(times: Sequence[Window], window: Window, step: int) -> list[str]:
    """Queries that have a result at just these times. "" is always.

    A reading that hovers at its threshold comes and goes hundreds of times a day. Then each step is one bit.
    """
    inside = [(max(start, window[0]), min(end, window[1])) for start, end in times]
    if len(times) > _FEW and len({edge % step for each in times for edge in each if window[0] < edge < window[1]}) == 1:
        origin, masks = times[1][0], Counter[int]()
        for start, end in inside:
            for at in range((start - origin) // step, -((origin - end) // step)):
                masks[at // _BITS] |= 1 << at % _BITS
        if len(masks) < len(times):
            shifts = {
                mask_at: f"ceil(vector(({origin + mask_at * _BITS * step} - time()) / {step}))" for mask_at in masks
            }
            return [_any_of([f"({mask} * 2 ^ {shifts[at]} % 2 >= 1)" for at, mask in masks.items()])]
    return ["" if when == window else f"(vector(time()) >= {when[0]} < {when[1]})" for when in inside]


def _any_of(texts: Sequence[str]) -> str:
    """Balanced, since a chain of `or` costs the square of its length."""
    half = len(texts) // 2
    return f"({_any_of(texts[:half])} or {_any_of(texts[half:])})" if half else texts[0]
