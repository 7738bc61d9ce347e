"""Looks at each stopped job until it runs again or is lost, ever less often, and stores what has become of it."""

import asyncio
from collections.abc import Mapping
from datetime import datetime, timedelta

import structlog

from remediator.clients.kubernetes import KubeError
from remediator.controller import metrics
from remediator.controller.kube import objects, records
from remediator.controller.kube.job_owners import owner_status
from remediator.controller.kube.state import State
from remediator.controller.kube.writer import Writer
from remediator.core.model.draft import Draft
from remediator.core.model.record import Repair, StoppedJob
from remediator.core.repair.following import Sighting, follow, has_left

_PASS_SECONDS = 1
_SOONEST, _LATEST = timedelta(seconds=2), timedelta(minutes=1)
_LOOKS_PER_AGE = 10

log = structlog.get_logger()


class Follower:
    def __init__(self, state: State, writer: Writer, drafts: Mapping[str, Draft | None]) -> None:
        self._state, self._writer, self._drafts = state, writer, drafts
        self._looked: dict[tuple[str, str, datetime | None], datetime] = {}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_PASS_SECONDS)
            await self._state.rush.over()
            if self._state.problem is None:
                await self._pass()

    async def _pass(self) -> None:
        # One job can have lost pods on a thousand nodes.
        sightings: dict[object, Sighting] = {}
        looked, self._looked = self._looked, {}
        for repair in [it for it in self._state.repairs.items.values() if it.status.stopped_jobs]:
            status, jobs = repair.status, []
            for job in status.stopped_jobs:
                key, now = (repair.name, job.key, job.left_at), objects.now()
                if job.ended_at is None and key in looked and not _is_due(job, looked[key], now):
                    self._looked[key] = looked[key]
                elif job.ended_at is None:
                    self._looked[key] = now
                    subject = job.key, job.selector, job.owner, (with_pods := has_left(job, status))
                    if subject not in sightings:
                        sightings[subject] = await self._look(job, with_pods=with_pods)
                    job = follow(job, sightings[subject], status, repair.spec.node_name, objects.now())
                jobs.append(job)
            if tuple(jobs) != status.stopped_jobs and not await self._store(repair, tuple(jobs)):
                self._looked = {key: at for key, at in self._looked.items() if key[0] != repair.name}

    async def _look(self, job: StoppedJob, *, with_pods: bool) -> Sighting:
        kube = self._state.kube
        try:
            owner = await owner_status(kube, job.namespace, job.owner) if job.owner else None
            if not with_pods:
                return Sighting(None, owner)
            selector = f"{job.gang_key}={owner.gang}" if owner and owner.gang and job.selector else job.selector
            listed = kube.list(f"/api/v1/namespaces/{job.namespace}/pods", selector)
            return Sighting([objects.pod_from(raw) async for raw in listed], owner)
        except KubeError as error:
            log.warning("cannot look up a stopped job", job=job.key, cause=str(error))
            return Sighting()

    async def _store(self, known: Repair, jobs: tuple[StoppedJob, ...]) -> bool:
        """The cache holds only part of an ended record, and lacks an open one's draft."""
        state, name = self._state, known.name
        try:
            raw = await state.kube.get(f"{objects.REPAIRS}/{name}")
            repair, draft = records.repair_from(raw), self._drafts.get(name)
            if isinstance(repair, records.UnreadableRepair):
                return True
            if repair.status.stopped_jobs != known.status.stopped_jobs:
                return False
            status = (draft.status if draft and draft.continues(repair) else repair.status).replace(stopped_jobs=jobs)
            write = self._writer.status("NodeRepair", objects.REPAIRS, name, raw["metadata"]["resourceVersion"], status)
            if stored := await state.store(state.repairs, name, write):
                metrics.count_progress(repair, status)
        except KubeError as error:
            log.warning("cannot store what became of a job", repair=name, cause=str(error))
            return True  # at its next look
        return stored


def _is_due(job: StoppedJob, last: datetime, now: datetime) -> bool:
    # Nobody is to be paged for a job that has come back since the last look.
    if job.page_at and last < job.page_at - 2 * _SOONEST <= now:
        return True
    pause = (now - job.left_at) / _LOOKS_PER_AGE if job.left_at else _LATEST
    return now >= last + min(max(pause, _SOONEST), _LATEST)
