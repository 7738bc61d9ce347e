"""Reads one expression over one window, as finely as the step only where it changes.

A first look, in strides, cannot miss a failure that lasts long enough to matter. The second finds when each began and
ended, and whether it held throughout its `for`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from remediator.analysis.backtest.source import Partial, Source, Unanswered
from remediator.analysis.backtest.spans import Spans, Window, from_samples, spliced, union

STRIDES = (2, 4, 5, 10, 20)  # in steps. Each divides the last, of which a window is a multiple.

_MOST_HALVINGS = 3
_MOST_CLOSER_LOOKS = 3
_MOST_WINDOWS = 24
# Prometheus 2 takes time by the square of a query's parts, at each step. This much is about half a second.
_MOST_WORK = 500_000


class Gap(NamedTuple):
    start: int
    end: int
    cause: str


@dataclass(slots=True)
class Reading:
    spans: Spans = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)


class Reader:
    def __init__(self, source: Source, step: int) -> None:
        self._source, self._step = source, step

    def stride(self, lasts: int) -> int:
        return self._step * max((steps for steps in STRIDES if steps * self._step <= lasts), default=STRIDES[0])

    def glance(self, query: Callable[[Window], str], window: Window, stride: int, *, exact: bool) -> Reading:
        reading = Reading()
        self._fill(reading, query, window, stride, exact, _MOST_HALVINGS)
        return reading

    def read(self, query: Callable[[Window], str], window: Window, stride: int, sustained: int, exact: bool) -> Reading:
        step, (first, last) = self._step, window
        # Starting a step early puts the last stride on the window's last step.
        reading = self.glance(query, (first - step, last), stride, exact=exact)
        proof = -(-sustained // step) * step + step
        spans = [span for found in reading.spans.values() for span in found]
        doubts = [(span.start - stride, span.start + proof) for span in spans if span.start >= first or sustained]
        doubts += [(span.end - stride, span.end) for span in spans if span.end < last]
        for looks in range(_MOST_CLOSER_LOOKS + 1):
            windows = self.look_closer(
                reading, query, window, [window] if doubts and looks == _MOST_CLOSER_LOOKS else doubts, exact
            )
            # What has broken off and begun again has to last its `for` anew.
            doubts = [
                (end, span.start + proof)
                for start, end in windows
                for found in reading.spans.values()
                for span in found
                if start <= span.start < end < min(span.end, span.start + proof)
            ]
        gaps = [Gap(max(gap.start, first), gap.end, gap.cause) for gap in reading.gaps if gap.end > first]
        return Reading(spliced(reading.spans, [(first - step, first), (last, last + stride)], {}, exact=exact), gaps)

    def look_closer(
        self, reading: Reading, query: Callable[[Window], str], window: Window, doubts: list[Window], exact: bool
    ) -> list[Window]:
        """Reads these parts of the window at every step, and says which it read."""
        inside = [(max(start, window[0]), min(end, window[1])) for start, end in doubts]
        windows = union(((start, end) for start, end in inside if start < end), STRIDES[-1] * self._step)
        windows = [window] if len(windows) > _MOST_WINDOWS else windows
        for closer in windows:
            self._fill(reading, query, closer, self._step, exact, _MOST_HALVINGS)
        return windows

    def _fill(
        self, reading: Reading, query: Callable[[Window], str], window: Window, step: int, exact: bool, halvings: int
    ) -> None:
        found: Spans = {}
        asked, steps = query(window), (window[1] - window[0]) // step
        middle = window[0] + steps // 2 * step
        halves = (window[0], middle), (middle, window[1])
        parts = asked.count("time()")
        if (
            steps > 1
            and parts**2 * steps > _MOST_WORK
            and any(query(it).count("time()") < 0.7 * parts for it in halves)
        ):
            for half in halves:
                self._fill(reading, query, half, step, exact, halvings)
            return
        try:
            for series in self._source.range(asked, window, step):
                labels = tuple(sorted(item for item in series.labels.items() if item[0] != "__name__"))
                found[labels] = from_samples(series.samples, step, exact=exact)
        except (Unanswered, Partial) as error:
            if isinstance(error, Unanswered) and halvings and middle > window[0]:
                for half in halves:
                    self._fill(reading, query, half, step, exact, halvings - 1)
                return
            reading.gaps.append(Gap(*window, str(error)))
        reading.spans = spliced(reading.spans, [window], found, exact=exact)
