"""Dates faults from the history of the checks' recorded series.

A series that is present proves little about when its fault happened: the Xid gauge is sticky, and comes back unchanged
after a gap in the scrapes. So a fault has happened *anew* only if its count rose, or if it came back after its node
was seen reporting without it. That a node reported does not show that this check had its inputs, so whoever can look
that up passes on the `comebacks` that it could not prove.

Everything here can be rebuilt from Prometheus, so a restart loses nothing.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from math import isfinite

from remediator.core.snapshot import Sighting

Labels = tuple[tuple[str, str], ...]
Samples = Sequence[tuple[float, float]]

# An event check's value from here up is the Unix time of the occurrence, rather than a count.
_TIMESTAMPS_FROM = 1e9
# One evaluation can straddle a scrape and see the node without its fault, so one clean reading proves little.
_CLEAN_READINGS = 2


@dataclass(slots=True)
class _Run:
    began: float
    sampled: float
    value: float
    showed: float | None = None
    moved: float | None = None
    quiet_until: float | None = None
    returned: float | None = None


@dataclass(frozen=True, slots=True)
class Comeback:
    """A series that appears after its node has reported without it."""

    labels: Labels
    at: float
    readings: Sequence[float]  # when the node did
    first: bool  # the series was never seen before


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


class Tracker:
    def __init__(self, covers_from: float, is_event: Callable[[str], bool]) -> None:
        self.covers_from = covers_from
        self._is_event = is_event
        self._runs: dict[Labels, _Run] = {}

    def gaps(self, history: Mapping[Labels, Samples], interval: float) -> dict[str, float]:
        """The nodes on which a series (re)appears, with the earliest time at which one does."""
        appeared: dict[str, float] = {}
        for labels, samples in history.items():
            last = self.last_sample(labels)
            for before, after in pairwise([last, *(at for at, _ in samples if at > last)]):
                if after - before > _CLEAN_READINGS * interval:
                    node = dict(labels)["node"]
                    appeared[node] = min(after, appeared.get(node, after))
        return appeared

    def comebacks(self, labels: Labels, samples: Samples, reported: Sequence[float]) -> Iterator[Comeback]:
        """Those that `feed` would take as a new occurrence, oldest first."""
        event = self._is_event(dict(labels)["fault"])
        since, first = self.last_sample(labels), labels not in self._runs
        for at, value in samples:
            if at > since:
                readings = _clean_readings(reported, since, at)
                if readings and not (event and value >= _TIMESTAMPS_FROM):
                    yield Comeback(labels, at, readings, first)
                since, first = at, False

    def feed(
        self,
        history: Mapping[Labels, Samples],
        reporting: Mapping[str, Sequence[float]],
        unproven: Container[tuple[Labels, float]] = (),
    ) -> None:
        """Take in samples, which may overlap earlier ones. `reporting` holds sorted times at which a node reported."""
        for labels, samples in history.items():
            named = dict(labels)
            event, reported = self._is_event(named["fault"]), reporting.get(named["node"], ())
            for at, value in samples:
                if isfinite(value):
                    self._take(labels, at, value, event, () if (labels, at) in unproven else reported)
                elif run := self._runs.get(labels):
                    run.sampled = max(run.sampled, at)  # NaN is no clean reading

    def _take(self, labels: Labels, at: float, value: float, event: bool, reported: Sequence[float]) -> None:
        run = self._runs.get(labels)
        if run and at <= run.sampled:
            return
        since = self.last_sample(labels)
        clean = _clean_readings(reported, since, at)
        if run is None:
            run = self._runs[labels] = _Run(began=at, sampled=at, value=value)
        if event and value >= _TIMESTAMPS_FROM:
            if run.moved is None or value > run.value:
                run.moved = run.quiet_until = min(value, at)
                run.began = min(run.began, run.moved)
        elif clean:
            run.began = run.moved = run.returned = at
            run.quiet_until = clean[-1]
        elif event and value > run.value:
            run.moved, run.quiet_until = at, since
        if value > 0 or not event or clean:
            run.showed = run.moved if event and value >= _TIMESTAMPS_FROM else at
        run.sampled, run.value = at, value

    def last_sample(self, labels: Labels) -> float:
        return run.sampled if (run := self._runs.get(labels)) else self.covers_from

    def forget_before(self, cutoff: float) -> None:
        self._runs = {labels: run for labels, run in self._runs.items() if run.sampled >= cutoff}
        self.covers_from = max(self.covers_from, cutoff)

    def sightings(self, present: Iterable[Labels]) -> dict[str, tuple[Sighting, ...]]:
        """By node, with the signals for one fault on one GPU merged."""
        current = set(present)
        signals: dict[tuple[str, str, str], list[tuple[Labels, _Run]]] = defaultdict(list)
        for labels, run in self._runs.items():
            # A look-back that was already running when our history starts says nothing about when.
            if run.showed is not None:
                named = dict(labels)
                signals[named["node"], named["fault"], named.get("uuid", "")].append((labels, run))
        by_node: dict[str, list[Sighting]] = defaultdict(list)
        for (node, fault, uuid), group in sorted(signals.items()):
            event = self._is_event(fault)
            failing = [run for labels, run in group if labels in current and (run.value > 0 or not event)]
            by_node[node].append(_merge(fault, uuid, group, failing))
        return {node: tuple(found) for node, found in by_node.items()}


def _clean_readings(reported: Sequence[float], last_sample: float, back_at: float) -> Sequence[float]:
    """When the node reported between two samples of a series. Nothing, if that was too seldom to count."""
    readings = reported[bisect_right(reported, last_sample) : bisect_left(reported, back_at)]
    # The straddle happens as the node goes down, so one reading is enough if it follows a gap, as after a reboot.
    after_a_gap = len(readings) == 1 and readings[0] - last_sample > 1.5 * (back_at - readings[0])
    return readings if after_a_gap or len(readings) >= _CLEAN_READINGS else ()


def _merge(fault: str, uuid: str, group: list[tuple[Labels, _Run]], failing: list[_Run]) -> Sighting:
    runs = [run for _, run in group]
    named = {name: value for labels, _ in group for name, value in labels}
    moved = max((run.moved for run in runs if run.moved), default=None)
    quiet_until = max((run.quiet_until for run in runs if run.quiet_until), default=None)
    returned = max((run.returned for run in runs if run.returned), default=None)
    return Sighting(
        fault=fault,
        uuid=uuid or None,
        failing=bool(failing),
        began=moment(min(run.began for run in failing or runs)),
        last_seen=moment(max(run.showed or 0 for run in runs)),
        moved=moment(moved) if moved else None,
        quiet_until=moment(quiet_until) if quiet_until else None,
        returned=moment(returned) if returned else None,
        value=(failing or runs)[0].value,
        gpu=named.get("gpu"),
        xid=named.get("xid"),
    )
