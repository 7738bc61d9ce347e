"""The pods that held a node's GPUs, from the exporter's labels. Other pods leave no trace there."""

from dataclasses import dataclass, field
from datetime import timedelta

from remediator.analysis.backtest.past import Past
from remediator.analysis.backtest.source import Partial, Source, Unanswered
from remediator.catalog import Queries
from remediator.core.snapshot import PIPELINE_LAG

MOST_LOOKUPS = 2000

# Longer than the default wait for idle. A pod that is still there by then is taken to run until it is evicted.
_HORIZON = int(timedelta(hours=14).total_seconds())
_STEP = 300  # the query itself looks back twice as far


@dataclass(slots=True)
class Tenant:
    namespace: str
    pod: str
    uuids: list[str] = field(default_factory=list)
    left: float | None = None


class Tenants:
    def __init__(self, source: Source, queries: Queries, past: Past) -> None:
        self._source, self._queries, self._end = source, queries, past.window[1]
        self._known: dict[tuple[str, int], list[Tenant]] = {}
        self.unknown = 0

    @property
    def never_found(self) -> bool:
        return bool(self._known) and not any(self._known.values())

    def of(self, node: str, at: int) -> list[Tenant]:
        if (node, at) not in self._known:
            self._known[node, at] = self._look_up(node, at)
        return self._known[node, at]

    def _look_up(self, node: str, at: int) -> list[Tenant]:
        horizon = max(at + 1, min(at + _HORIZON, self._end))
        try:
            if len(self._known) >= MOST_LOOKUPS:
                raise Unanswered
            found = self._source.range(self._queries.pods([node]), (at, horizon), _STEP)
        except (Unanswered, Partial):
            self.unknown += 1
            return []
        tenants: dict[tuple[str, str], Tenant] = {}
        for series in found:
            asked, seen = series.samples[0]
            if asked == at and seen >= at - PIPELINE_LAG.total_seconds():
                key = series.labels.get("namespace", ""), series.labels.get("pod", "")
                tenant = tenants.setdefault(key, Tenant(*key))
                tenant.uuids.append(series.labels.get("uuid", ""))
                tenant.left = series.value if series.value < horizon - 2 * _STEP else None
        return list(tenants.values())
