"""The leader's loops that only tell people things. None of them may stop a repair, even by crashing."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

import structlog

from remediator.clients.lease import Lease
from remediator.controller.kube.pods import Pods
from remediator.controller.kube.state import State
from remediator.controller.kube.writer import Writer
from remediator.controller.notify.notifier import Notifier
from remediator.controller.notify.pod_events import Owners
from remediator.controller.notify.stopped_jobs import Follower
from remediator.controller.prometheus.coverage import watch_coverage
from remediator.core.model.draft import Draft

_RESTART_SECONDS = 30

log = structlog.get_logger()


async def report(state: State, writer: Writer, pods: Pods, drafts: Mapping[str, Draft | None], lease: Lease) -> None:
    notifier = Notifier(state, lease.namespace, lambda: lease.held)
    owners = Owners(state, pods, drafts, lambda: lease.held)
    async with asyncio.TaskGroup() as tasks:
        for loop in (notifier.run, owners.run, Follower(state, writer, drafts).run, lambda: watch_coverage(state)):
            tasks.create_task(_kept_running(loop))


async def _kept_running(loop: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await loop()
        except Exception:
            log.exception("reporting crashed, and will start again")
        await asyncio.sleep(_RESTART_SECONDS)
