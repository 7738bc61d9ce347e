"""One backtest, from its configs to its document."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from remediator.analysis.backtest import data_gaps, held_back, mistakes, readings, tables
from remediator.analysis.backtest.episodes import episodes
from remediator.analysis.backtest.evaluation import Evaluation
from remediator.analysis.backtest.gpu_pods import Tenants
from remediator.analysis.backtest.history import Past, label_keys, read_past, reporting
from remediator.analysis.backtest.replay import Replay
from remediator.analysis.backtest.rules import RuleSet, rule_set
from remediator.analysis.backtest.samples import Sampler
from remediator.analysis.backtest.source import Source
from remediator.analysis.backtest.sweep import Sweep
from remediator.analysis.backtest.telemetry import Recorded
from remediator.analysis.inputs import Period, enforcing
from remediator.analysis.output.document import Column, Document, Fact, Table, Unit, text
from remediator.analysis.world.hardware import Machine
from remediator.catalog import Catalog
from remediator.catalog.mistakes import Fleet, Mistake
from remediator.clients.prometheus import PrometheusError
from remediator.config import Config
from remediator.config.policies import Policies
from remediator.core.evidence.observations import moment
from remediator.core.model.text import listed
from remediator.core.model.values import format_duration

REPLAY_TABLES = (
    "mistakes",
    "repairs",
    "approvals",
    "evictions",
    "breakerTrips",
    "byFault",
    "findings",
    "totals",
    "heldBack",
    "gaps",
)
DIFFERENCE_TABLES = ("mistakes", "repairs", "breakerTrips", "totals", "byNode", "gaps")
SWEEP_TABLES = ("mistakes", "sweep", "readings", "gaps")


@dataclass(frozen=True, slots=True)
class Backtest:
    source: Source
    period: Period
    step: timedelta
    answer_after: timedelta
    progress: Callable[[int, int], None]

    def replay(self, config: Config, rules: Path | None = None, against: Config | None = None) -> Document:
        configs = [config, against] if against else [config]
        rule_sets = [rule_set(config, rules, holds=not against), *map(rule_set, configs[1:])]
        past, evaluations = self._read(configs, rule_sets)
        tenants = Tenants(self.source, config, past)
        results = [self._result(*each, past, tenants) for each in zip(configs, evaluations, strict=True)]
        notes = [
            "History cannot tell whether an action would have worked. Each is assumed to, and to end its incident.",
            "The config is replayed as if in enforce mode. People are assumed to approve everything, to reset the "
            f"breaker, and to return a parked node whose checks pass, each after {format_duration(self.answer_after)}.",
            "History shows no disruption budget, hold, silence, request or active check, and only pods with a GPU.",
            *rule_sets[0].notes,
        ]
        if tenants.unknown:
            notes.append(
                f"The pods of {tenants.unknown} repairs could not be looked up, so their evictions are missing."
            )
        elif tenants.never_found:
            notes.append("No GPU of a repaired node carried a pod label, so no eviction or wait for idle is shown.")
        notes += _unknown_labels(configs, past)
        shown = tables.differences(results[1], results[0]) if against else tables.tables(results[0])
        title = "Backtest: what would have differed" if against else "Backtest: what would have followed"
        catalog, fleet = Catalog(config), _fleet(config, evaluations[0], past)
        if not against:
            held = held_back.held_back(evaluations[0], past, catalog)
            shown.append(held_back.table([one for one in held if one.episode.node in fleet]))
        sampler = Sampler(evaluations[0], past, catalog.compiler)
        found = mistakes.find(catalog, fleet, sampler, past, evaluations[0])
        return self._document(title, found, shown, notes + sampler.notes(), config, past, evaluations)

    def sweep(self, config: Config, sweep: Sweep) -> Document:
        variants = [sweep.settings(config, value) for value in sweep.values]
        catalog = Catalog(config)
        remedy = catalog.remedy(sweep.fault)
        check = remedy.check if remedy else sweep.fault
        past, evaluations = self._read([config], [rule_set(it, holds=True).needed_for([check]) for it in variants])
        fleet, sampler = _fleet(config, evaluations[0], past), Sampler(evaluations[0], past, catalog.compiler)
        counted = sweep.nodes(catalog, fleet)
        table = sweep.table(list(zip(map(Catalog, variants), evaluations, strict=True)), past, counted)
        healthy = readings.table(sweep, catalog, counted, sampler)
        found = [*sweep.in_vain(catalog, fleet), *mistakes.find(catalog, fleet, sampler, past)]
        notes = [
            "An alert cleared by itself if it ended while its node was reporting, Ready and not cordoned. A node did "
            "if all its alerts did. History cannot tell that of an event, or whether someone changed something."
        ]
        if 0 < (reached := len(sweep.reached(catalog, fleet))) < len(counted):
            notes.append(
                f"The values take effect on {reached} of {len(counted)} nodes. On the others an override sets its own, "
                "or the fault is not enabled."
            )
        if any(row["nodesHeldBack"] for row in table.rows):
            notes.append(
                "A node that is held back crossed the value for long enough, and raised no alert meanwhile. So fewer "
                "nodes flagged need not mean fewer nodes beyond it."
            )
        notes += [readings.MEANING] * bool(healthy.rows) + sampler.notes() + _unknown_labels([config], past)
        title = f"Backtest: a sweep of {sweep.fault}" + f" in the pool {sweep.pool}" * bool(sweep.pool)
        return self._document(title, found, [table, healthy], notes, config, past, evaluations)

    def _read(self, configs: Sequence[Config], rule_sets: Sequence[RuleSet]) -> tuple[Past, list[Evaluation]]:
        past, evaluations = read_past(self.source, configs, rule_sets, self.period, self.step, self.progress)
        if data_gaps.fleet_silences(evaluations[0], past) == [past.window]:
            unanswered = next((gap.cause for gaps in evaluations[0].gaps.values() for gap in gaps), None)
            raise PrometheusError(
                unanswered or "Prometheus holds no GPU readings for this period; check its retention, and `telemetry`"
            )
        return past, evaluations

    def _result(self, config: Config, evaluation: Evaluation, past: Past, tenants: Tenants) -> tables.Result:
        policies, found = Policies(enforcing(config)), episodes(evaluation, past, Catalog(config))
        replay = Replay(policies, past, Recorded(evaluation, past, policies.catalog), tenants, self.answer_after)
        replay.run(found)
        managed = [episode for episode in found if episode.node in replay.world.machines or not episode.node]
        repairs = [replayed for replayed in replay.repairs.values() if replayed.first_plan]
        return tables.Result(managed, repairs, replay.trips, moment(past.window[1]))

    def _document(
        self,
        title: str,
        found: Sequence[Mistake],
        shown: list[Table],
        notes: list[str],
        config: Config,
        past: Past,
        evaluations: list[Evaluation],
    ) -> Document:
        first, last = past.window
        silent = sum(end - start for start, end in data_gaps.fleet_silences(evaluations[0], past))
        gaps = data_gaps.gaps(evaluations, past)
        if gaps.rows:
            notes.insert(0, f"The data has gaps ({len(gaps.rows)}). Nothing found in them is not the same as health.")
        if blind := data_gaps.blind_checks(evaluations[0], past, Catalog(config), _fleet(config, evaluations[0], past)):
            notes.append(f"These checks saw nothing, since Prometheus has none of their metrics: {', '.join(blind)}.")
        facts: list[Fact] = [
            (text("from", "From"), moment(first)),
            (text("to", "To"), moment(last)),
            (text("step", "Step"), format_duration(self.step)),
            (Column("coverage", "Time with GPU readings", Unit.SHARE), 1 - silent / (last - first)),
            (Column("nodes", "Nodes"), len(reporting(evaluations[0]))),
            (Column("queries", "Queries"), self.source.queries),
        ]
        return Document(title, facts, [*shown, gaps], notes, mistakes.table(found))


def _fleet(config: Config, evaluation: Evaluation, past: Past) -> Fleet:
    """The managed nodes that had GPU readings, with the labels that Prometheus knows."""
    manages, known = Policies(config).manages, {node: past.labels.get(node, {}) for node in reporting(evaluation)}
    return {node: it for node, it in known.items() if manages(Machine.new(node, moment(past.start), it).node)}


def _unknown_labels(configs: Sequence[Config], past: Past) -> list[str]:
    known = {key for labels in past.labels.values() for key in labels}
    missing = sorted({key for one in configs for key in label_keys(one)} - known)
    return [
        f"No node in kube_node_labels has {listed(missing, 10)}, so pools, selectors and limits see no such "
        "label. kube-state-metrics exports only those named in its --metric-labels-allowlist."
    ] * bool(missing)
