"""Several values of one threshold, and whom each would have flagged."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Self

from pydantic import ValidationError

from remediator.analysis.backtest.episodes import Episode
from remediator.analysis.backtest.evaluation import Evaluation
from remediator.analysis.backtest.history import Past, reporting
from remediator.analysis.backtest.spans import Span, covering, joined
from remediator.analysis.inputs import InputError, quoted
from remediator.analysis.output.document import Column, Row, Table, Unit, text
from remediator.catalog import Catalog, CatalogSettings
from remediator.catalog.fault import Fault
from remediator.catalog.template import unknown
from remediator.catalog.xids import fault_name
from remediator.config.causes import causes
from remediator.core.model.faults import FaultKind

MOST_VALUES = 12

# A reboot or a reset this close to a fault's end is what ended it.
_AROUND_THE_END = 300


@dataclass(frozen=True, slots=True)
class Sweep:
    fault: str
    parameter: str
    values: Sequence[str]

    @classmethod
    def parse(cls, written: str, catalog: Catalog) -> Self:
        if not (parts := re.fullmatch(r"\s*([\w -]+)\.(\w+)\s*=(.*)", written)):
            raise InputError(f"--sweep {quoted(written)} is not FAULT.PARAMETER=VALUES, like gpu-hot.limit=80,85,90")
        fault, values = fault_name(parts[1]), list(dict.fromkeys(filter(None, map(str.strip, parts[3].split(",")))))
        if (entry := catalog.entry(fault)) is None:
            raise InputError(unknown("fault", fault, catalog.names()))
        if parts[2] not in (names := [*entry.parameters, "for"]):
            raise InputError(f"{fault}: {unknown('parameter', parts[2], names)}")
        if not 1 <= len(values) <= MOST_VALUES:
            raise InputError(f"a sweep takes from 1 to {MOST_VALUES} values")
        return cls(fault, parts[2], values)

    def settings(self, base: CatalogSettings, value: str) -> CatalogSettings:
        number = float(value) if re.fullmatch(r"-?\d{1,18}(\.\d+)?(e-?\d)?", value) else value
        tuning = {"for": value} if self.parameter == "for" else {"parameters": {self.parameter: number}}
        faults = {fault_name(key): entry for key, entry in base.faults.items()}
        try:
            tuned = Fault.model_validate(tuning)
            faults[self.fault] = faults[self.fault].tuned(tuned) if self.fault in faults else tuned
            return CatalogSettings(telemetry=base.telemetry, alerts=base.alerts, faults=faults, pools=base.pools)
        except ValidationError as error:
            raise InputError(f"--sweep value {quoted(value)}: {causes(error)}") from None

    def table(self, found: Sequence[Sequence[Episode]], evaluations: Sequence[Evaluation], past: Past) -> Table:
        rows: list[Row] = []
        for value, every, evaluation in zip(self.values, found, evaluations, strict=True):
            own = [episode for episode in every if self.fault in (episode.remedy.fault, episode.remedy.check)]
            unknown_at = [Span(gap.start, gap.end) for gaps in evaluation.gaps.values() for gap in gaps]
            heard = {node: joined(spans, exact=False) for node, spans in reporting(evaluation).items()}
            stayed = [one for one in own if not _cleared_by_itself(one, heard.get(one.node, ()), unknown_at, past)]
            nodes = sorted({episode.node for episode in own} - {""})
            judged = all(one.remedy.kind is FaultKind.STATE and one.node for one in own)
            rows.append(
                {
                    "value": value,
                    "nodesFlagged": len(nodes),
                    "nodesCleared": len({*nodes} - {one.node for one in stayed}) if judged else None,
                    "alerts": len(own),
                    "alertsCleared": len(own) - len(stayed) if judged else None,
                    "medianHours": median((one.end - one.start) / 3600 for one in own) if own else None,
                    "nodes": " ".join(nodes),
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
        ]
        return Table("sweep", "Nodes flagged by each value", columns, rows)


def _cleared_by_itself(episode: Episode, heard: Sequence[Span], unknown_at: Sequence[Span], past: Past) -> bool:
    """It ended in plain sight, with no sign that anyone cordoned, reset or rebooted the node."""
    first, last = episode.end - _AROUND_THE_END, episode.end + past.step
    watched = covering(heard, max(first, episode.start))
    troubles = (*past.not_ready.get(episode.node, ()), *past.cordoned.get(episode.node, ()), *unknown_at)
    return (
        watched is not None and watched.end >= last and not any(it.start < last and first < it.end for it in troubles)
    )
