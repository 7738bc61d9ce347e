"""The series that Prometheus would record for the machines, read into snapshots by the real Tracker."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from remediator.analysis.world.hardware import Machine
from remediator.analysis.world.instant import checks_of, describe
from remediator.analysis.world.world import Asked
from remediator.catalog import Catalog
from remediator.core.sightings import Labels, Tracker, moment
from remediator.core.snapshot import Census, Details, Snapshot, Tenancy, Topic


class Monitoring:
    def __init__(self, catalog: Catalog, start: datetime) -> None:
        self.up = True
        self.latency = timedelta()
        # Without staleness markers, as behind a remote store, a dead exporter's last sample lingers.
        self.lingers = timedelta()
        self._catalog = catalog
        self._checks = checks_of(catalog)
        self._history: dict[Labels, list[tuple[float, float]]] = defaultdict(list)
        self._reporting: dict[str, list[float]] = defaultdict(list)
        self._present: list[Labels] = []
        self._tenants: dict[str, dict[tuple[str, str], datetime]] = defaultdict(dict)
        self._at = start
        self.forget(start)

    def forget(self, now: datetime, reach: timedelta = timedelta(hours=1)) -> None:
        """A new controller process rebuilds its Tracker from the recent past."""
        start = (now - reach).timestamp()
        self._tracker = Tracker(start, self._catalog.is_event)
        recent = {labels: [one for one in samples if one[0] >= start] for labels, samples in self._history.items()}
        self._tracker.feed(recent, self._reporting)

    def evaluate(self, machines: Iterable[Machine], now: datetime) -> None:
        self._at, samples = now, {}
        for machine in machines:
            if not machine.reports:
                continue
            machine.reported = now
            self._reporting[machine.name].append(now.timestamp())
            for work in machine.work.values():
                self._tenants[machine.name].update({(uuid, work.pod.key): now for uuid in work.uuids})
            for fault in machine.faults.values():
                if (value := fault.read(now)) is not None:
                    labels = {"fault": fault.name, "node": machine.name, "source": fault.signal}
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
        census, inputs, oldest_inputs, details, activity = {}, {}, {}, {}, {}
        for name, asked in questions:
            machine = machines.get(name)
            running = machine.work.values() if machine else ()
            scraped = self._scraped(machine)
            for question in asked:
                if question.topic is Topic.GPUS:
                    census[name] = Census(scraped, len(machine.uuids) if machine else 0)
                elif question.topic is Topic.INPUTS:
                    inputs[name, question.fault] = scraped
                elif question.topic is Topic.OLDEST_INPUTS:
                    oldest_inputs[name, question.fault] = scraped
                elif question.topic is Topic.DETAILS:
                    tenants = tuple(Tenancy(uuid, pod, at) for (uuid, pod), at in self._tenants[name].items())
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
            sightings=self._tracker.sightings(self._present),
            census=census,
            inputs=inputs,
            oldest_inputs=oldest_inputs,
            details=details,
            activity=activity,
            checkpoints={work.pod.key: work.checkpoint for work in working if work.checkpoint},
        )

    def _scraped(self, machine: Machine | None) -> dict[str, datetime]:
        if machine is None or machine.reported is None or machine.reported < self._at - self.lingers:
            return {}
        return dict.fromkeys(machine.uuids[: len(machine.uuids) - machine.silent_gpus], machine.reported)
