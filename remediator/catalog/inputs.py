"""What shows that a fault's check can see a node. Without it, an empty result does not mean health."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from remediator.catalog.compiler import CHECK, Compiler
from remediator.catalog.entries import is_own
from remediator.catalog.fault import Fault, Scope
from remediator.catalog.promql import Selection, either, selections
from remediator.catalog.proofs import checks_named, is_step
from remediator.catalog.subjects import Query, Subject
from remediator.catalog.telemetry import TARGET_LABELS


class Inputs:
    def __init__(self, faults: Mapping[str, Fault], compiler: Compiler) -> None:
        self._faults, self._compiler = faults, compiler

    def times(self, name: str, template: str | None = None) -> str | None:
        """A query for the times of the samples that the fault's check reads, or `template`."""
        fault = self._faults[name]
        check = self._compiler.expand(fault.check, fault.parameters)
        written = [self._compiler.expand(each, fault.parameters) for each in ([template] if template else fault.inputs)]
        if not is_own(name, fault):
            return sample_times(written or [check])
        if written:
            return either(dict.fromkeys(_relabelled(written, Query(check).subjects(_is_there_in_health)))) or None
        return Query(check).unfiltered(partial(self._judged, name))

    def _judged(self, name: str, subject: Subject, valued: bool) -> str | None:
        if subject.metric == CHECK:
            return self._built_on(name, checks_named(subject.selection()))
        # A series whose presence is the fault, as with state="dead", is there in health under other labels.
        selection = subject.selection(None if valued else {*TARGET_LABELS, *self._compiler.telemetry.host_labels})
        return _time_of_a_number(selection) if _is_there_in_health(subject.metric) else None

    def _built_on(self, name: str, checks: Iterable[str]) -> str | None:
        """Another check's result stands for that check's inputs."""
        earlier = list(self._faults)[: list(self._faults).index(name)]
        scopes = {check: self._faults[check].scope for check in checks if check in earlier}
        found = [
            self._compiler.attribute(scope, times)
            for check, scope in scopes.items()
            if scope is not Scope.FLEET and (times := self.times(check))
        ]
        return f"({either(dict.fromkeys(found))})" if found else None


def sample_times(queries: Iterable[str]) -> str:
    return either(dict.fromkeys(_time_of(selection) for query in queries for selection in selections(query)))


def _relabelled(written: Iterable[str], subjects: Iterable[Subject]) -> Iterator[str]:
    """A bare metric gets its node as the check's own series do."""
    ways = [str, *(one.relabel for one in subjects)]
    for one in (one for query in written for one in Query(query).subjects(lambda _: True)):
        yield from (relabel(one.relabel(_time_of_a_number(one.selection()))) for relabel in ways)


def _time_of(selection: Selection) -> str:
    return str(replace(selection, function="timestamp", range="", offset=""))


def _time_of_a_number(selection: Selection) -> str:
    """A sensor without a reading is often NaN, which passes every threshold."""
    return f"({_time_of(selection)} and {selection} > -Inf)"


def _is_there_in_health(metric: str) -> bool:
    """Nor can timestamp() take several names at once."""
    return bool(metric) and not (metric.startswith("ALERTS") or is_step(metric))
