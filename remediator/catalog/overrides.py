"""Which nodes an override governs, by their labels and in PromQL. The first one that matches wins."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product

from pydantic import ConfigDict, Field

from remediator.catalog.fault import Fault, Override
from remediator.catalog.promql import NOTHING, escape_regex, quote
from remediator.catalog.telemetry import kube_label
from remediator.core.model.cluster import MODEL_LABEL
from remediator.core.model.values import LabelSelector, Selector, Settings

Labels = Mapping[str, str]

_MOST_TRIES = 2000
_ANOTHER = "~"  # no label has this value, so it stands for every one that no selector names


class PoolName(Settings):
    """As much of a pool as the rules need."""

    model_config = ConfigDict(extra="ignore")

    name: str = Field(min_length=1, max_length=63)
    selector: LabelSelector


@dataclass(frozen=True, slots=True)
class Overrides:
    pools: Sequence[PoolName] = ()

    def covers(self, override: Override, labels: Labels) -> bool:
        pool = (
            next((pool.name for pool in self.pools if pool.selector.matches(labels)), None) if override.pool else None
        )
        return pool == override.pool and override.matches(labels)

    def first(self, fault: Fault, labels: Labels) -> int | None:
        """The index of the override that governs a node."""
        return next((at for at, override in enumerate(fault.overrides) if self.covers(override, labels)), None)

    def never_first(self, overrides: Sequence[Override]) -> set[int] | None:
        """If no node could get the last of these: the earlier ones that would take its nodes."""
        *earlier, last = overrides
        selectors = [selector for override in overrides for selector in self.selectors(override)]
        takers = set()
        for tries, labels in enumerate(_every_kind_of_node(selectors, last.model)):
            if tries == _MOST_TRIES:
                return None
            if self.covers(last, labels):
                if (taker := next((at for at, one in enumerate(earlier) if self.covers(one, labels)), None)) is None:
                    return None
                takers.add(taker)
        return takers

    def selectors(self, override: Override) -> list[Selector]:
        """All that decide whether it covers a node."""
        return [*filter(None, [override.selector]), *self._of_pool(override.pool)]

    def nodes(self, override: Override) -> str:
        """A query for the nodes that it covers, whether or not an earlier one does."""
        pool = self._of_pool(override.pool)
        wanted = [f"gpu_remediator:node_info{{model=~{quote(override.model_regex)}}}"] if override.model else []
        wanted += [_labelled(selector) for selector in (override.selector, *pool[:1]) if selector]
        taken = "".join(f" unless on (node) {_labelled(rival)}" for rival in pool[1:])
        return f"({' and on (node) '.join(wanted)}{taken})"

    def apart(self, fault: Fault, query: str) -> list[str]:
        """The query once for each of the fault's variants, on the nodes of that variant."""
        nodes = [self.nodes(override) for override in fault.overrides]
        return [
            f"({query})"
            + (f" and on (node) {nodes[at]}" if at < len(nodes) else "")
            + "".join(f" unless on (node) {earlier}" for earlier in nodes[:at])
            for at in range(len(nodes) + 1)
        ]

    def together(self, fault: Fault, queries: Sequence[str | None]) -> str:
        """One query from those of the fault's variants, each on its own nodes. None is one that finds nothing."""
        rest = queries[-1]
        for override, own in reversed(list(zip(fault.overrides, queries, strict=False))):
            if own != rest:
                nodes = self.nodes(override)
                parts = own and f"({own}) and on (node) {nodes}", rest and f"({rest}) unless on (node) {nodes}"
                rest = " or ".join(filter(None, parts))
        return rest or NOTHING

    def _of_pool(self, name: str | None) -> list[Selector]:
        """Its selector, and then those of the earlier pools that could take a node from it."""
        at = next((at for at, pool in enumerate(self.pools) if pool.name == name), None)
        if at is None:
            return []
        own = self.pools[at].selector
        return [own, *(pool.selector for pool in self.pools[:at] if _may_overlap(own, pool.selector))]


def _may_overlap(one: Selector, other: Selector) -> bool:
    nodes = list(islice(_every_kind_of_node([one, other], None), _MOST_TRIES))
    return len(nodes) == _MOST_TRIES or any(one.matches(labels) and other.matches(labels) for labels in nodes)


def _every_kind_of_node(selectors: Sequence[Selector], model: str | None) -> Iterator[Labels]:
    """A set of labels for each way in which these selectors can tell nodes apart."""
    values: dict[str, set[str]] = defaultdict(lambda: {_ANOTHER})
    for term in (term for selector in selectors for term in selector.terms):
        values[term.key] |= term.values or set()
    if model:
        values[MODEL_LABEL].add(f"{model} {_ANOTHER}")
    for chosen in product(*([None, *sorted(each)] for each in values.values())):
        yield {key: value for key, value in zip(values, chosen, strict=True) if value is not None}


def _labelled(selector: Selector) -> str:
    matchers = []
    for term in selector.terms:
        label = kube_label(term.key)
        if term.values is None:
            matchers.append(f'{label}=""' if term.negated else f'{label}!=""')
        else:
            values = "|".join(sorted(map(escape_regex, term.values)))
            matchers.append(f"{label}{'!~' if term.negated else '=~'}{quote(values)}")
    return f"kube_node_labels{{{', '.join(matchers)}}}"
