"""Runs each policy with each seed, and sums the runs up."""

import gc
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from math import ceil, floor
from operator import call
from pathlib import Path
from statistics import fmean, median

from remediator.analysis.inputs import YEAR, InputError, read_text
from remediator.analysis.output.document import Cells, Column, Document, Row, Spread, Table, Unit, tabulate, text
from remediator.analysis.simulate.assumptions import MOST_NODES, UNDETECTED, Assumptions
from remediator.analysis.simulate.csv_trace import parse_csv
from remediator.analysis.simulate.event_trace import parse_events
from remediator.analysis.simulate.failures import Failure, Fate
from remediator.analysis.simulate.outcome import Outcome
from remediator.analysis.simulate.run import Simulation
from remediator.analysis.simulate.trace import LARGEST_TRACE, MOST_FAULTS, Trace
from remediator.analysis.world.hardware import Machine
from remediator.catalog import Catalog, CatalogSettings
from remediator.catalog.fault import Scope
from remediator.catalog.template import unknown
from remediator.config import Config
from remediator.config.policies import Policies
from remediator.core.model.values import format_duration

TABLES = ("policies", "jobs", "assumptions")

_A_MONDAY = datetime(2027, 1, 4, tzinfo=UTC)
_NODES = 400
_MOST_PROCESSES = 8
_OBJECTS_BETWEEN_COLLECTIONS = 200_000

_FIGURES: Mapping[Column, Callable[[Outcome], float | None]] = {
    Column("goodput", "Goodput", Unit.SHARE): lambda run: run.useful_gpu_hours / run.planned_gpu_hours,
    Column("jobGpuHoursLost", "GPU-hours lost by jobs", chart=True): lambda run: (
        run.planned_gpu_hours - run.useful_gpu_hours
    ),
    Column("nodeGpuHoursLost", "GPU-hours out of service", chart=True): lambda run: run.gpu_hours_out,
    Column("medianHoursToReturn", "Time to return, median", Unit.HOURS, chart=True): lambda run: (
        median(run.hours_to_return) if run.hours_to_return else None
    ),
    Column("meanHoursToReturn", "Time to return, mean", Unit.HOURS): lambda run: (
        fmean(run.hours_to_return) if run.hours_to_return else None
    ),
    Column("stillOut", "Not back at the end"): lambda run: run.still_out,
    Column("pages", "Pages", chart=True): lambda run: run.pages,
    Column("nightPages", "Pages out of hours"): lambda run: run.night_pages,
    Column("tickets", "Tickets"): lambda run: run.tickets,
    Column("approvals", "Approvals"): lambda run: run.approvals,
    Column("byHand", "Repairs by hand", chart=True): lambda run: run.by_hand,
    Column("resets", "Our resets"): lambda run: run.actions["reset-gpu"],
    Column("reboots", "Our reboots"): lambda run: run.actions["reboot"],
    Column("jobStops", "Jobs stopped", chart=True): lambda run: run.job_stops,
    Column("breakerTrips", "Breaker trips"): lambda run: run.breaker_trips,
}


def known_faults(configs: Iterable[Config]) -> Catalog:
    """The shipped faults, untuned, and these configs' own."""
    own = {
        name: entry.model_copy(update={"overrides": ()})
        for config in configs
        for name, entry in config.faults.items()
        if entry.check
    }
    return Catalog(CatalogSettings().model_copy(update={"faults": own}))


def read_trace(path: Path, catalog: Catalog) -> Trace:
    content = read_text(path, LARGEST_TRACE)
    if content.lstrip().startswith(("[", "{")) or path.suffix.lower() == ".json":
        return parse_events(content, str(path))
    return parse_csv(content, str(path), catalog)


class Study:
    """Without a recorded trace, failures are drawn from the assumed rate."""

    def __init__(self, assumed: Assumptions, recorded: Trace | None, catalog: Catalog) -> None:
        self._catalog, self._recorded = catalog, recorded
        trace = recorded or Trace((), _A_MONDAY, _A_MONDAY + YEAR, _NODES)
        nodes, days = assumed.fleet.nodes or trace.nodes, assumed.fleet.days or (trace.end - trace.start).days
        self._trace = replace(trace, end=trace.start + timedelta(days=days), nodes=nodes)
        self._assumed = assumed.model_copy(
            update={"fleet": assumed.fleet.model_copy(update={"nodes": nodes, "days": days})}
        )
        self._check()

    @property
    def faults(self) -> list[str]:
        """Every fault that may occur."""
        assumed, outages = self._assumed, self._trace.outages
        names = [outage.fault or assumed.failures.unknown for outage in outages] or list(assumed.failures.mix)
        return sorted({*names, assumed.storms.fault} - {UNDETECTED})

    def run(self, policies: Mapping[str, Config], seeds: range, progress: Callable[[int, int], None]) -> Document:
        failures = {seed: Fate(self._assumed, self._trace, self._catalog, seed).failures() for seed in seeds}
        runs = [(name, seed) for name in policies for seed in seeds]
        work = [partial(_run, policies[name], self._assumed, self._trace, seed, failures[seed]) for name, seed in runs]
        outcomes: dict[str, list[Outcome]] = {name: [] for name in policies}
        progress(0, len(runs))
        with ProcessPoolExecutor(min(len(runs), os.cpu_count() or 1, _MOST_PROCESSES)) as pool:
            results = pool.map(call, work) if len(runs) > 1 else map(call, work)
            for done, ((name, _), outcome) in enumerate(zip(runs, results, strict=True), 1):
                outcomes[name].append(outcome)
                progress(done, len(runs))
        return self._document(outcomes, seeds, list(self._unused(policies)))

    def _unused(self, configs: Mapping[str, Config]) -> Iterator[str]:
        """What the user gave, and that has no part in the result."""
        trace, fleet, hint = self._trace, self._assumed.fleet, "Give them labels with --set fleet.labels=KEY:VALUE."
        node = Machine.new("node", trace.start, fleet.labels, fleet.gpus_per_node).node
        for name, config in configs.items():
            if not (policies := Policies(config)).manages(node):
                yield f"{name} manages none of the simulated nodes, so people do everything. {hint}"
            elif config.pools and not any(pool.name == policies.pool_of(node) for pool in config.pools):
                yield f"No pool of {name} matches the simulated nodes. {hint}"
        if later := sum(outage.start > trace.end for outage in trace.outages):
            yield f"{later} of the trace's faults come after fleet.days, and were left out."

    def _check(self) -> None:
        assumed, trace, catalog = self._assumed, self._trace, self._catalog
        for name in (*self.faults, *assumed.failures.stop_work):
            if name != UNDETECTED and catalog.remedy(name) is None:
                raise InputError(unknown("fault", name, [UNDETECTED, *catalog.names()]))
            if (entry := catalog.entry(name)) and entry.scope is Scope.FLEET:
                raise InputError(f"{name} is about no single node, so no node can have it")
        if (named := len({outage.node for outage in trace.outages})) > trace.nodes:
            raise InputError(f"the trace names {named} nodes, and the fleet has only {trace.nodes}")
        if trace.nodes > MOST_NODES:
            raise InputError(f"a fleet has at most {MOST_NODES:,} nodes")
        gpus = assumed.fleet.gpus_per_node
        if beyond := next((outage for outage in trace.outages if (outage.gpu or 0) >= gpus), None):
            raise InputError(f"the trace names GPU {beyond.gpu}, and fleet.gpusPerNode is {gpus}")
        if ceil(min(assumed.jobs.sizes) / gpus) > trace.nodes - floor(trace.nodes * assumed.fleet.spares):
            raise InputError(f"no job in jobs.sizes fits on {trace.nodes} nodes, less fleet.spares")
        per_node = assumed.storms.per_year * assumed.storms.share + (not trace.outages) * assumed.failures.rate * gpus
        if (expected := per_node * trace.nodes * ((trace.end - trace.start) / YEAR)) > MOST_FAULTS:
            raise InputError(f"that would be about {expected:,.0f} faults; a run takes at most {MOST_FAULTS:,}")

    def _document(self, outcomes: Mapping[str, list[Outcome]], seeds: range, unused: list[str]) -> Document:
        first = next(iter(outcomes.values()))
        rows: list[Row] = [
            {"policy": name, **{column.key: Spread.of(list(map(figure, runs))) for column, figure in _FIGURES.items()}}
            for name, runs in outcomes.items()
        ]
        policies = [text("policy", "Policy"), *_FIGURES]
        assumptions = [text("name", "Name"), text("value", "Value"), text("meaning", "Meaning")]
        return Document(
            title=f"Simulation of {'a fault trace' if self._recorded else 'a failure rate'}",
            facts=[
                (Column("nodes", "Nodes"), self._trace.nodes),
                (Column("days", "Days"), self._assumed.fleet.days),
                (Column("faults", "Faults in a run"), round(fmean(run.faults for run in first))),
                (Column("seeds", "Seeds"), len(seeds)),
                (text("firstSeed", "First seed"), seeds.start),
            ],
            tables=[
                Table("policies", "Mean over the seeds (lowest to highest)", policies, rows, sideways=True),
                self._jobs(first, next(iter(outcomes))),
                Table("assumptions", "Assumptions (--set NAME=VALUE)", assumptions, list(self._assumed.rows())),
            ],
            notes=[*unused, *self._notes(seeds)],
        )

    def _jobs(self, runs: list[Outcome], policy: str) -> Table:
        jobs = sum((run.jobs for run in runs), Counter[int]())
        hit = sum((run.jobs_hit for run in runs), Counter[int]())
        cells: Cells[int] = {
            Column("gpus", "GPUs"): lambda gpus: gpus,
            Column("jobs", "Jobs"): lambda gpus: jobs[gpus],
            Column("hit", "Hit (95% interval)", Unit.SHARE, True): lambda gpus: Spread.of_share(hit[gpus], jobs[gpus]),
        }
        length = format_duration(self._assumed.jobs.length)
        return tabulate("jobs", f"Jobs of {length} that a fault hit, under {policy}", sorted(jobs), cells)

    def _notes(self, seeds: range) -> list[str]:
        notes = [
            *self._trace.notes,
            "These figures follow from the assumptions. Compare policies by them; do not read them as a forecast.",
        ]
        if self._recorded and self._trace.nodes == len({outage.node for outage in self._trace.outages}):
            notes.append("The fleet has only the nodes that the trace names. If others never failed, give --nodes.")
        if len(seeds) == 1:
            notes.append("One seed shows no spread: --seeds 5 does.")
        return notes


def _run(config: Config, assumed: Assumptions, trace: Trace, seed: int, failures: list[Failure]) -> Outcome:
    # A run makes millions of short-lived objects and hardly a cycle.
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        return Simulation(config, assumed, trace, seed).run(failures)
    finally:
        gc.set_threshold(*thresholds)
