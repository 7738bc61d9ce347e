"""The series that Prometheus would record for the machines, read into snapshots by the real Tracker."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise

from remediator.analysis.world.hardware import Machine
from remediator.analysis.world.telemetry import checks_of, describe
from remediator.analysis.world.world import Asked
from remediator.catalog import Catalog
from remediator.core.evidence.observations import Labels, Tracker, moment
from remediator.core.model.node_history import Gap, NodeHistory
from remediator.core.model.snapshot import Details, GpuCount, PodOnGpu, Snapshot, Topic

SOURCES = {"sticky": "gauge", "blip": "gauge", "count": "total"}
EPOCH = moment(0)


class Monitoring:
    def __init__(self, catalog: Catalog, start: datetime) -> None:
        self.up = True
        self.latency = timedelta()
        # Without staleness markers, as behind a remote store, a dead exporter's last sample lingers.
        self.lingers = timedelta()
        self.node_exporter = self.kube_state_metrics = True
        self.agents = False  # otherwise only a node with a logged fault has one
        self.hung: set[str] = set()  # the boots in which the exporter gives nothing, while the agent still does
        self.counting: set[str] = set()  # the GPUs whose count of double-bit errors stands still above zero
        self.guests = False
        self.last_scrape: dict[str, Machine] = {}  # copies that the rules still read, whatever the machines do since
        self._catalog = catalog
        self._boots: dict[str, tuple[str, datetime]] = {}
        self._cordoned: dict[str, datetime] = {}
        self._checks = checks_of(catalog)
        self._history: dict[Labels, list[tuple[float, float]]] = defaultdict(list)
        self._reporting: dict[str, list[float]] = defaultdict(list)
        self._present: list[Labels] = []
        self._tenants: dict[str, dict[tuple[str, str], datetime]] = defaultdict(dict)
        self._at = start
        self._next: dict[float, float] = {}  # for each evaluation, the one after
        self.forget(start)

    def forget(self, now: datetime, reach: timedelta = timedelta(hours=1)) -> None:
        """A new controller process rebuilds its Tracker from the recent past."""
        start = (now - reach).timestamp()
        self._tracker = Tracker(start, self._catalog.is_event)
        recent = {labels: [one for one in samples if one[0] >= start] for labels, samples in self._history.items()}
        self._tracker.feed(recent, self._reporting)

    def wipe(self) -> None:
        """Prometheus has lost its disk. The controller's Tracker lives on until `forget`."""
        self._history.clear()
        self._reporting.clear()
        self._cordoned.clear()

    def evaluate(self, machines: Iterable[Machine], now: datetime) -> None:
        self._next[self._at.timestamp()] = now.timestamp()
        self._at, samples = now, {}
        for actual in machines:
            self._watch(actual, now)
            machine = self.last_scrape.get(actual.name, actual)
            if not machine.reports:
                continue
            if not (hung := machine.node.boot_id in self.hung):
                machine.reported = now
                self._reporting[machine.name].append(now.timestamp())
                for work in machine.work.values():
                    self._tenants[machine.name].update({(uuid, work.pod.key): now for uuid in work.uuids})
            for fault in (fault for fault in machine.faults.values() if fault.signal == "agent" or not hung):
                if (value := fault.read(now, machine.skew)) is not None:
                    source = SOURCES.get(fault.signal, fault.signal)
                    labels = {"fault": fault.name, "node": machine.name, "source": source}
                    labels |= {"xid": fault.name[4:]} if fault.name.startswith("xid-") else {}
                    labels |= {"uuid": fault.uuid} if fault.uuid else {}
                    # The kernel log, which the agent reads, has no GPU index.
                    labels |= {"gpu": fault.uuid[-1]} if fault.uuid and fault.signal != "agent" else {}
                    samples[tuple(labels.items())] = [(now.timestamp(), value)]
        for series, sample in samples.items():
            self._history[series] += sample
        self._tracker.feed(samples, self._reporting)
        self._present = list(samples)

    def snapshot(self, machines: Mapping[str, Machine], questions: Iterable[Asked], now: datetime) -> Snapshot | None:
        """Like the controller's, it answers only what was asked."""
        if not self.up:
            return None
        gpu_count, inputs, counted, oldest_inputs, details, activity = {}, {}, {}, {}, {}, {}
        for name, asked in questions:
            machine = machines.get(name)
            running = machine.work.values() if machine else ()
            scraped = self._scraped(machine)
            for question in asked:
                if question.topic is Topic.GPUS:
                    gpu_count[name] = GpuCount(scraped, len(machine.uuids) if machine else 0, self._agent(machine))
                elif question.topic is Topic.INPUTS:
                    inputs[name, question.fault] = scraped
                    if question.fault == "ecc-double-bit":
                        counted[name, question.fault] = {uuid: scraped[uuid] for uuid in self.counting & {*scraped}}
                elif question.topic is Topic.OLDEST_INPUTS:
                    oldest_inputs[name, question.fault] = scraped
                elif question.topic is Topic.DETAILS:
                    tenants = tuple(PodOnGpu(uuid, pod, at) for (uuid, pod), at in self._tenants[name].items())
                    details[name, question.fault] = Details(tenants=tenants)
                else:
                    levels = {uuid: work.activity for work in running for uuid in work.uuids}
                    activity[name] = {uuid: levels.get(uuid, 0.0) for uuid in scraped}
        working = [work for machine in machines.values() for work in machine.work.values()]
        return Snapshot(
            asked_at=now - self.latency,
            took=self.latency,
            at=self._at,
            checks=self._checks,
            describe=describe,
            covers_from=moment(self._tracker.covers_from),
            observations=self._observations(),
            gpu_count=gpu_count,
            guests=self.guests,
            inputs=inputs,
            counted=counted,
            oldest_inputs=oldest_inputs,
            details=details,
            activity=activity,
            checkpoints={work.pod.key: work.checkpoint for work in working if work.checkpoint},
        )

    def _watch(self, machine: Machine, now: datetime) -> None:
        boot_id = machine.node.boot_id
        if self._boots.setdefault(machine.name, (boot_id, machine.node.created))[0] != boot_id:
            self._boots[machine.name] = boot_id, now - timedelta(seconds=1)
        if machine.cordoned:
            self._cordoned[machine.name] = now

    def _observations(self) -> dict[str, tuple]:
        found = self._tracker.observations(self._present)
        for name, observations in found.items():
            if not any(self._catalog.is_event(seen.fault) for seen in observations):
                continue
            readings = self._reporting[name][-400:]
            # Scenarios change their step, so a gap is told by the evaluations that it spans.
            gaps = (Gap(moment(a), moment(b)) for a, b in pairwise(readings) if self._next.get(a, b) < b)
            node_history = NodeHistory(
                booted=self._boots[name][1] if self.node_exporter else None,
                cordoned=self._cordoned.get(name, EPOCH) if self.kube_state_metrics else None,
                gaps=tuple(gaps),
            )
            found[name] = tuple(replace(seen, node_history=node_history) for seen in observations)
        return found

    def _agent(self, machine: Machine | None) -> datetime | None:
        has_one = machine and (self.agents or any(fault.signal == "agent" for fault in machine.faults.values()))
        return machine.reported if has_one else None

    def _scraped(self, machine: Machine | None) -> dict[str, datetime]:
        if machine is None or machine.reported is None or machine.reported < self._at - self.lingers:
            return {}
        return dict.fromkeys(machine.uuids[: len(machine.uuids) - machine.silent_gpus], machine.reported)
