"""Any query, at a bounded number of times over the whole period."""

from collections import defaultdict
from collections.abc import Callable

from remediator.analysis.backtest.evaluation import Evaluation
from remediator.analysis.backtest.history import Past, reporting, window_steps
from remediator.analysis.backtest.spans import Span, Spans, Window
from remediator.catalog.compiler import Compiler
from remediator.core.evidence.observations import Labels


class Sampler:
    def __init__(self, evaluation: Evaluation, past: Past, compiler: Compiler) -> None:
        self._evaluation, self._past, self._compiler = evaluation, past, compiler
        self._longest = window_steps(len(reporting(evaluation)), 0) * past.step
        self.refusals: list[str] = []

    def evenly(self, query: str, times: int) -> Spans:
        """Each span stands for the time until the next look."""
        (first, last), step = self._past.window, self._past.step
        stride = max(1, (last - first) // step // times) * step
        length = max(1, self._longest // stride) * stride
        return self._read([(query, (at, min(last, at + length))) for at in range(first, last, length)], stride)

    def peaks(self, query: str, attribute: Callable[[str], str]) -> dict[Labels, float]:
        """The highest value at any step."""
        (first, last), step = self._past.window, self._past.step
        asked = [
            (attribute(f"max_over_time(({query})[{min(self._longest, at - first)}s:{step}s])"), (at, at + 1))
            for at in range(last, first, -self._longest)
        ]
        return {labels: max(span.value for span in spans) for labels, spans in self._read(asked, step).items()}

    def notes(self) -> list[str]:
        return [f"The search for mistakes, or the readings, are incomplete: {it}." for it in self.refusals[:1]]

    def _read(self, asked: list[tuple[str, Window]], stride: int) -> Spans:
        found: dict[Labels, list[Span]] = defaultdict(list)
        for query, window in asked:
            reading = self._evaluation.glance(self._compiler.finish(query), window, stride)
            self.refusals += [gap.cause for gap in reading.gaps]
            if reading.gaps and not (found or reading.spans):
                break  # a query that is at fault itself would fail every time
            for labels, spans in reading.spans.items():
                found[labels] += spans
        return found
