"""What a set of rules would have recorded. Prometheus evaluates each rule in turn, a window at a time."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from hashlib import sha256

from remediator.analysis.backtest.carried import still_carried, unbroken
from remediator.analysis.backtest.literals import substituted
from remediator.analysis.backtest.reader import STRIDES, Gap, Reader, Reading
from remediator.analysis.backtest.rules import REPORTING, Rule, RuleSet
from remediator.analysis.backtest.source import QUERIES_AT_ONCE
from remediator.analysis.backtest.spans import Span, Spans, Window, joined, spliced, union
from remediator.analysis.inputs import InputError
from remediator.catalog.proofs import is_step
from remediator.core.evidence.observations import Labels

MOST_SPANS = 300_000

# The second is for rules that read their own results, or those of a later rule.
_PASSES = 2
_MOST_HOLDS = 6  # in a window; more are read as one

Shared = dict[tuple[object, ...], Reading]  # one window's answers, for the rule sets that ask the same


class Evaluation:
    def __init__(self, book: RuleSet, reader: Reader, step: int) -> None:
        self.book, self._reader, self._step = book, reader, step
        self.spans: dict[Rule, Spans] = {rule: {} for rule in book.rules}
        self.gaps: dict[Rule, list[Gap]] = {rule: [] for rule in book.rules}
        self._current: dict[Rule, Reading] = {}
        self._readers = {rule: [other for other in book.rules if rule in book.reads[other]] for rule in book.rules}
        self._strides = {rule: reader.stride(self._shortest(rule)) for rule in book.rules}

    def _shortest(self, rule: Rule) -> int:
        """A brief result also matters to a state that reads it, by holding it back or by letting it fail."""
        states = [other for other in self._readers[rule] if other.check and not other.exact]
        if rule.lasts is None:
            return min((other.lasts for other in states if other.lasts is not None), default=0)
        return min([rule.lasts, *(other.lasts or 0 for other in states if other.critical and not rule.exact)])

    def advance(self, window: Window, shared: Shared) -> None:
        due, independent = set(self.book.rules), list[Rule]()
        for rule in [*self.book.rules] * _PASSES:
            if any(other is rule or other in self.book.reads[rule] for other in independent):
                due |= self._evaluate_together(independent, window, shared)
                independent = []
            if rule in due:
                due.remove(rule)
                independent.append(rule)
        self._evaluate_together(independent, window, shared)
        self._explain_endings(window)
        for rule, reading in self._current.items():
            self.gaps[rule] += reading.gaps
            for labels, spans in reading.spans.items():
                kept = self.spans[rule].setdefault(labels, [])
                since = 0 if rule.during else -1  # that one may have read back into the window before
                kept[since:] = joined(sorted([*kept[since:], *spans]), exact=rule.exact)
        self._current = {}
        sizes = {rule: sum(map(len, spans.values())) for rule, spans in self.spans.items()}
        if sum(sizes.values()) > MOST_SPANS:
            raise InputError(
                f"the rules' results change more than {MOST_SPANS:,} times, most of all those of "
                f"{max(sizes, key=sizes.__getitem__).name}; backtest a shorter period, or with a longer --step"
            )

    def _evaluate_together(self, rules: list[Rule], window: Window, shared: Shared) -> set[Rule]:
        """None of these reads an earlier one of them. Returns the rules whose inputs have changed."""
        with ThreadPoolExecutor(QUERIES_AT_ONCE) as threads:
            readings = dict(
                zip(rules, threads.map(lambda rule: self._evaluate(rule, window, shared), rules), strict=True)
            )
        changed = [rule for rule, reading in readings.items() if reading != self._current.get(rule, Reading())]
        self._current |= readings
        return {reader for rule in changed for reader in self._readers[rule]}

    def _explain_endings(self, window: Window) -> None:
        """A failure that ends has either cleared or lost its exporter, perhaps for less than a stride."""
        series = (spans for rule, it in self._current.items() if rule.critical for spans in it.spans.values())
        ends = [span.end for spans in series for span in joined(spans, exact=False)]
        for rule in (rule for rule in self.book.rules if rule.metric == REPORTING):
            doubts, reading = [(end, end + self._strides[rule]) for end in ends], self._current[rule]
            closer = Reading({}, list(reading.gaps))
            read = self._reader.look_closer(closer, self._query(rule), window, doubts, rule.exact)
            self._current[rule] = Reading(spliced(reading.spans, read, _stamped(closer, rule), exact=True), closer.gaps)

    def glance(self, expr: str, window: Window, stride: int) -> Reading:
        """Any query, as if these rules had been recording."""
        rule = Rule("", expr, {})
        query = partial(substituted, rule, list(filter(rule.reads, self.book.rules)), self._results, step=self._step)
        return self._reader.glance(query, window, stride, exact=True)

    def _query(self, rule: Rule) -> Callable[[Window], str]:
        return partial(substituted, rule, self.book.reads[rule], self._results, step=self._step)

    def _evaluate(self, rule: Rule, window: Window, shared: Shared) -> Reading:
        if is_step(rule.metric) and rule in self.book.reads[rule]:
            reading = self._read_carried(rule, window, shared)
        elif rule.during:
            reading = self._read_around(rule, rule.during, window, shared)
        else:
            reading = self._read(rule, self._query(rule), window, shared)
        # What rests on an unknown result is unknown too.
        read = (self._current.get(other) for other in self.book.reads[rule] if other is not rule)
        gaps = list(dict.fromkeys([*reading.gaps, *(gap for one in read if one for gap in one.gaps)]))
        unknown = union(gaps)
        return Reading(spliced(reading.spans, unknown, {}, exact=rule.exact) if unknown else reading.spans, gaps)

    def _read(self, rule: Rule, query: Callable[[Window], str], window: Window, shared: Shared) -> Reading:
        stride, asked = self._strides[rule], query((window[0] - self._step, window[1]))
        key = (sha256(asked.encode()).digest(), window, stride, rule.sustained, rule.exact)
        if key not in shared:
            shared[key] = self._reader.read(query, window, stride, rule.sustained, rule.exact)
        return Reading(_stamped(shared[key], rule), shared[key].gaps)

    def _read_around(self, rule: Rule, hold: Rule, window: Window, shared: Shared) -> Reading:
        """Only while the hold stood, and for a `for` on either side, which tells whether a failure lasted."""
        (first, last), unit, margin = window, STRIDES[-1] * self._step, rule.sustained + self._step
        held = (span for _, spans in self._results(hold, first - margin) for span in spans)
        around = union(
            (
                first + (start - margin - first) // unit * unit if start >= first else first,
                last - max(0, last - end - margin) // unit * unit,
            )
            for start, end, _ in held
        )
        found = Reading()
        for part in around if len(around) <= _MOST_HOLDS else [(around[0][0], around[-1][1])]:
            reading = self._read(rule, self._query(rule), part, shared)
            found = Reading(spliced(found.spans, [], reading.spans, exact=rule.exact), found.gaps + reading.gaps)
        return found

    def _read_carried(self, rule: Rule, window: Window, shared: Shared) -> Reading:
        def given(own: Spans) -> Reading:
            def results(source: Rule, since: int) -> Iterable[tuple[Labels, Sequence[Span]]]:
                return own.items() if source is rule else self._results(source, since)

            query = partial(substituted, rule, self.book.reads[rule], results, step=self._step)
            return self._read(rule, query, window, shared)

        fresh, carried = given({}), still_carried(self.spans[rule], window[0])
        beginnings = {it: [*carried.get(it, ()), *fresh.spans.get(it, ())] for it in {**carried, **fresh.spans}}
        lasting = given(beginnings)
        return Reading(unbroken(lasting.spans, beginnings), lasting.gaps)

    def _results(self, rule: Rule, since: int) -> Iterator[tuple[Labels, Sequence[Span]]]:
        earlier, current = self.spans[rule], self._current.get(rule, Reading()).spans
        for labels in {**earlier, **current}:
            kept = earlier.get(labels, [])
            recent = kept[bisect_right(kept, since, key=lambda span: span.end) :]
            if spans := joined([*recent, *current.get(labels, ())], exact=rule.exact):
                yield labels, spans


def _stamped(reading: Reading, rule: Rule) -> Spans:
    return {tuple(sorted({**dict(labels), **rule.labels}.items())): spans for labels, spans in reading.spans.items()}
