"""The remediator's own critical alerts, as they would fire, and the tickets that it would leave."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import Protocol

from remediator.analysis.simulate.scheduler import Scheduler
from remediator.analysis.world.engine import Engine
from remediator.analysis.world.world import World
from remediator.catalog.service import service_alerts
from remediator.core.model.record import HeldBy, Repair

_FIRST_LOOK = timedelta(seconds=30)
_STARVED, _BLOCKED, _PARKED = "GpuRemediatorQueueStarved", "GpuRemediatorQueueBlocked", "GpuRemediatorTooManyParked"


class People(Protocol):
    def page(self, repairs: Callable[[], list[str]]) -> None:
        """Whoever answers it sees to the repairs that then wait."""

    def ticket(self, repair: str) -> None: ...


class Alerts:
    def __init__(self, world: World, engine: Engine, scheduler: Scheduler, people: People) -> None:
        self._world, self._engine, self._scheduler, self._people = world, engine, scheduler, people
        self._parked_limit = world.policies.fleet.limits.max_parked.of(len(world.machines))
        self._asked: dict[str, object] = {}
        self._next_look: dict[str, datetime] = {}
        self._paging: set[str] = set()
        self._paged_jobs: set[tuple[str, str, datetime]] = set()
        self._parked: set[str] = set()
        self._queued: set[str] = set()
        self._pending: dict[str, datetime] = {}

    def stored(self, repair: Repair) -> None:
        name, status = repair.name, repair.status
        if status.pages and name not in self._paging:
            self._people.page(lambda: [name])
        question = (status.phase, status.asks, len(status.attempts), status.decisions_seen)
        if not status.waits_on_person:
            self._asked.pop(name, None)
        elif self._asked.get(name) != question:
            self._asked[name] = question
            self._people.ticket(name)
        stalling = any(job.pages(self._world.now) for job in status.stopped_jobs)
        queued = status.held_by is HeldBy.LIMIT and not stalling
        for names, belongs in ((self._paging, status.pages), (self._parked, status.is_parked), (self._queued, queued)):
            (names.add if belongs else names.discard)(name)
        self._watch_the_fleet()
        self._plan_a_look(repair)

    def _watch_the_fleet(self) -> None:
        held_up = bool(self._queued) and any(name in self._world.control.status.slots for name in self._asked)
        conditions = {
            _STARVED: held_up,
            _BLOCKED: bool(self._queued) and not held_up,
            _PARKED: len(self._parked) >= max(1, self._parked_limit),
        }
        for alert, holds in conditions.items():
            if not holds:
                self._pending.pop(alert, None)
            elif alert not in self._pending:
                self._pending[alert] = now = self._world.now
                wait = service_alerts()[alert].sustained or timedelta()
                self._engine.at(now + wait, partial(self._fire, alert, now))

    def _fire(self, alert: str, since: datetime) -> None:
        if self._pending.get(alert) == since:
            self._people.page(lambda: list(self._asked))

    def _plan_a_look(self, repair: Repair) -> None:
        now = self._world.now
        down = [job for job in repair.status.stopped_jobs if job.ended_at is None]
        times = [now + max(_FIRST_LOOK, now - job.left_at) for job in down if job.left_at]
        unpaged = (job for job in down if (repair.name, job.key, job.stopped_at) not in self._paged_jobs)
        times += [max(job.page_at, now) for job in unpaged if job.page_at]
        if times and min(times) < self._next_look.get(repair.name, datetime.max.replace(tzinfo=now.tzinfo)):
            self._next_look[repair.name] = min(times)
            self._engine.at(min(times), partial(self._look, repair.name))

    def _look(self, name: str) -> None:
        world = self._world
        if self._next_look.get(name) != world.now:
            return
        del self._next_look[name]
        repair = world.follow_jobs(name, self._scheduler.sighting)
        for job in repair.status.stopped_jobs:
            if job.pages(world.now) and (key := (name, job.key, job.stopped_at)) not in self._paged_jobs:
                self._paged_jobs.add(key)
                self._people.page(lambda: [name])
        self.stored(repair)
