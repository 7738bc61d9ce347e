"""Several values of one threshold, and whom each would have flagged."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Self

from pydantic import ValidationError

from remediator.analysis.backtest.episodes import Episode, episodes
from remediator.analysis.backtest.evaluation import Evaluation
from remediator.analysis.backtest.held_back import held_back
from remediator.analysis.backtest.history import Past, reporting
from remediator.analysis.backtest.spans import Span, covering, joined
from remediator.analysis.inputs import InputError, quoted
from remediator.analysis.output.document import Column, Row, Table, Unit, text
from remediator.catalog import Catalog, CatalogSettings
from remediator.catalog.fault import Fault, Override, Scope
from remediator.catalog.mistakes import Fleet, Kind, Mistake, enabled_on, why_no_node
from remediator.catalog.template import unknown
from remediator.catalog.xids import fault_name
from remediator.config.causes import causes
from remediator.core.model.faults import FaultKind
from remediator.core.model.text import listed

MOST_VALUES = 12

# A reboot or a reset this close to a fault's end is what ended it.
_AROUND_THE_END = 300


@dataclass(frozen=True, slots=True)
class Sweep:
    fault: str
    parameter: str
    values: Sequence[str]
    pool: str | None = None

    @classmethod
    def parse(cls, written: str, catalog: Catalog) -> Self:
        if not (parts := re.fullmatch(r"(?:([^=]*):)?([\w -]+)\.(\w+)\s*=(.*)", written.strip())):
            like = "like gpu-hot.limit=80,85,90; put POOL: before it for one pool"
            raise InputError(f"--sweep {quoted(written)} is not FAULT.PARAMETER=VALUES, {like}")
        pool, fault, pools = parts[1], fault_name(parts[2].strip()), [pool.name for pool in catalog.settings.pools]
        values = list(dict.fromkeys(filter(None, map(str.strip, parts[4].split(",")))))
        if pool is not None and pool not in pools:
            raise InputError(unknown("pool", pool, pools) + " (there is none under `pools`)" * (not pools))
        if (entry := catalog.entry(fault)) is None:
            raise InputError(unknown("fault", fault, catalog.names()))
        if parts[3] not in (names := [*entry.parameters, "for"]):
            raise InputError(f"{fault}: {unknown('parameter', parts[3], names)}")
        if not 1 <= len(values) <= MOST_VALUES:
            raise InputError(f"a sweep takes from 1 to {MOST_VALUES} values")
        return cls(fault, parts[3], values, pool)

    def settings(self, base: CatalogSettings, value: str) -> CatalogSettings:
        number = float(value) if re.fullmatch(r"-?\d{1,18}(\.\d+)?(e-?\d)?", value) else value
        tuning = {"for": value} if self.parameter == "for" else {"parameters": {self.parameter: number}}
        faults = {fault_name(key): entry for key, entry in base.faults.items()}
        try:
            entry = faults.get(self.fault, Fault())
            if self.pool:
                overrides = _within(entry.overrides, Override.model_validate({"pool": self.pool, **tuning}))
                faults[self.fault] = entry.model_copy(update={"overrides": tuple(overrides)})
            else:
                faults[self.fault] = entry.tuned(Fault.model_validate(tuning))
            return CatalogSettings(telemetry=base.telemetry, alerts=base.alerts, faults=faults, pools=base.pools)
        except ValidationError as error:
            raise InputError(f"--sweep value {quoted(value)}: {causes(error)}") from None

    def nodes(self, catalog: Catalog, fleet: Fleet) -> Fleet:
        """Those that are counted."""
        if self.pool is None:
            return fleet
        pool = Override(pool=self.pool)
        return {node: labels for node, labels in fleet.items() if catalog.compiler.overrides.covers(pool, labels)}

    def reached(self, catalog: Catalog, fleet: Fleet) -> set[str]:
        """The nodes on which the values take effect."""
        entry = self.entry(catalog)

        def keeps_its_own(node: str) -> bool:
            if self.pool or (at := catalog.compiler.overrides.first(entry, fleet[node])) is None:
                return False
            override = entry.overrides[at]
            return self.parameter in override.parameters or (
                self.parameter == "for" and "sustained" in override.model_fields_set
            )

        return {node for node in enabled_on(catalog, entry, self.nodes(catalog, fleet)) if not keeps_its_own(node)}

    def entry(self, catalog: Catalog) -> Fault:
        entry = catalog.entry(self.fault)
        assert entry is not None
        return entry

    def in_vain(self, catalog: Catalog, fleet: Fleet) -> Iterator[Mistake]:
        if not fleet or self.reached(catalog, fleet):
            return
        swept, pools = f"{self.fault}.{self.parameter}", [pool.name for pool in catalog.settings.pools]
        if not (nodes := self.nodes(catalog, fleet)):
            cause, fix = why_no_node(catalog, Override(pool=self.pool), fleet), "Correct the pool's selector."
        elif not enabled_on(catalog, self.entry(catalog), nodes):
            cause, fix = f"{self.fault} is not enabled on any of its nodes.", "Enable it in the config that you try."
        else:
            cause = f"Overrides set {swept} on every node that has the fault enabled."
            example = f"--sweep {pools[0] if pools else 'POOL'}:{swept}={','.join(self.values)}"
            fix = f"{'Sweep one pool' if pools else 'Name a pool under `pools`, and sweep it'}: {example}"
        yield Mistake(self.fault, Kind.IDLE_SWEEP, f"The sweep changes nothing. {cause}", fix)

    def table(self, tried: Sequence[tuple[Catalog, Evaluation]], past: Past, counted: Collection[str]) -> Table:
        def counts(episode: Episode) -> bool:
            on_its_nodes = not self.pool or not episode.node or episode.node in counted
            return on_its_nodes and self.fault in (episode.remedy.fault, episode.remedy.check)

        rows: list[Row] = []
        for value, (catalog, evaluation) in zip(self.values, tried, strict=True):
            own = list(filter(counts, episodes(evaluation, past, catalog)))
            held = [one for one in held_back(evaluation, past, catalog) if counts(one.episode)]
            unknown_at = [Span(gap.start, gap.end) for gaps in evaluation.gaps.values() for gap in gaps]
            heard = {node: joined(spans, exact=False) for node, spans in reporting(evaluation).items()}
            stayed = [one for one in own if not _cleared_by_itself(one, heard.get(one.node, ()), unknown_at, past)]
            nodes = sorted({episode.node for episode in own} - {""})
            judged = all(one.remedy.kind is FaultKind.STATE and one.node for one in own)
            rows.append(
                {
                    "value": value,
                    "nodesFlagged": None if self.entry(catalog).scope is Scope.FLEET else len(nodes),
                    "nodesCleared": len({*nodes} - {one.node for one in stayed}) if judged else None,
                    "alerts": len(own),
                    "alertsCleared": len(own) - len(stayed) if judged else None,
                    "medianHours": median((one.end - one.start) / 3600 for one in own) if own else None,
                    "nodes": " ".join(nodes),
                    "nodesHeldBack": len({one.episode.node for one in held}),
                    "heldBackBy": listed(sorted({cause for one in held for cause in one.by})),
                }
            )
        columns = [
            text("value", f"{self.fault}.{self.parameter}"),
            Column("nodesFlagged", "Nodes flagged", chart=True),
            Column("nodesCleared", "Nodes that cleared by themselves", chart=True),
            Column("alerts", "Alerts"),
            Column("alertsCleared", "Alerts that cleared"),
            Column("medianHours", "Median length", Unit.HOURS),
            text("nodes", "Nodes"),
            Column("nodesHeldBack", "Nodes held back", chart=True),
            text("heldBackBy", "Held back by"),
        ]
        return Table("sweep", "Nodes flagged by each value", columns, rows)


def _within(overrides: Sequence[Override], swept: Override) -> Iterator[Override]:
    """The pool's nodes get the swept value on top of whichever override governs them."""
    for override in overrides:
        if override.pool in (None, swept.pool):
            yield override.tuned(swept)
        if override.pool != swept.pool:
            yield override
    if not any(it.pool == swept.pool and not (it.selector or it.model) for it in overrides):
        yield swept


def _cleared_by_itself(episode: Episode, heard: Sequence[Span], unknown_at: Sequence[Span], past: Past) -> bool:
    """It ended in plain sight, with no sign that anyone cordoned, reset or rebooted the node."""
    first, last = episode.end - _AROUND_THE_END, episode.end + past.step
    watched = covering(heard, max(first, episode.start))
    troubles = (*past.not_ready.get(episode.node, ()), *past.cordoned.get(episode.node, ()), *unknown_at)
    return (
        watched is not None and watched.end >= last and not any(it.start < last and first < it.end for it in troubles)
    )
