"""What shows that a fault's check can see a node. Without it, an empty result does not mean health."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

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

    def times(self, name: str, template: str | None = None) -> list[tuple[Scope, str]]:
        """Queries for the times of the samples that the fault's check reads, or `template`. Any of them will do."""
        fault = self._faults[name]
        written = [self._compiler.expand(each, fault.parameters) for each in ([template] if template else fault.inputs)]
        if not is_own(name, fault):
            return [(fault.scope, sample_times(written or [self._compiler.expand(fault.check, fault.parameters)]))]
        check = Query(self._compiler.expand(fault.check, fault.parameters))
        subjects = check.subjects(_is_there_in_health)
        if written:
            return [(fault.scope, own)] if (own := either(dict.fromkeys(self._relabelled(written, subjects)))) else []
        found = [(fault.scope, judged)] if (judged := check.unfiltered(self._judged)) else []
        return list(dict.fromkeys([*found, *(it for one in self._built_on(name, subjects) for it in self.times(one))]))

    def _judged(self, subject: Subject, valued: bool) -> str | None:
        if subject.metric == CHECK or not _is_there_in_health(subject.metric):
            return None
        # A series whose presence is the fault, as with state="dead", is there in health under other labels.
        selection = subject.selection(None if valued else {*TARGET_LABELS, *self._compiler.telemetry.host_labels})
        # A sensor without a reading is often NaN, which passes every threshold.
        return f"({_time_of(selection)} and {selection} > -Inf)"

    def _relabelled(self, written: Iterable[str], subjects: Iterable[Subject]) -> Iterator[str]:
        """A bare metric gets its node as the check's own series do."""
        ways = [str, *(one.relabel for one in subjects)]
        for one in (one for query in written for one in Query(query).subjects(lambda _: True)):
            yield from (relabel(one.relabel(_time_of(one.selection()))) for relabel in ways)

    def _built_on(self, name: str, subjects: Iterable[Subject]) -> list[str]:
        earlier = list(self._faults)[: list(self._faults).index(name)]
        named = (check for one in subjects for check in checks_named(one.selection()))
        return [check for check in named if check in earlier and self._faults[check].scope is not Scope.FLEET]


def sample_times(queries: Iterable[str]) -> str:
    return either(dict.fromkeys(_time_of(selection) for query in queries for selection in selections(query)))


def _time_of(selection: Selection) -> str:
    return str(replace(selection, function="timestamp", range="", offset=""))


def _is_there_in_health(metric: str) -> bool:
    """A check's result is not, but it stands for that check's inputs. timestamp() fails on several names at once."""
    return bool(metric) and not (metric.startswith("ALERTS") or is_step(metric))
