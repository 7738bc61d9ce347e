"""What runs only while this replica holds the Lease. Each term rebuilds it all from the cluster."""

import asyncio
from collections.abc import Coroutine

import structlog

from remediator.clients.lease import Lease
from remediator.controller import metrics
from remediator.controller.admission import Admission
from remediator.controller.calls import Calls
from remediator.controller.checks.loops import run_checks
from remediator.controller.contracts import Contracts
from remediator.controller.feed import Feed, View
from remediator.controller.housekeeping import Housekeeping
from remediator.controller.intake import Intake
from remediator.controller.pods import Pods
from remediator.controller.queue import WorkQueue
from remediator.controller.reconciler import Reconciler
from remediator.controller.reporting import report
from remediator.controller.state import State
from remediator.controller.writer import Writer

WORKERS = 16

log = structlog.get_logger()


async def lead_when_elected(state: State, intake: Intake, lease: Lease) -> None:
    metrics.LEADER.set_function(lambda: lease.held)
    while True:
        metrics.EVIDENCE_OK.set(float("nan"))
        await lease.wait_held()
        log.info("leading")
        async with asyncio.TaskGroup() as tasks:
            term = tasks.create_task(_lead(state, intake, lease))
            await lease.wait_lost()
            term.cancel()
        log.warning("no longer leading", cause=lease.problem)


async def _lead(state: State, intake: Intake, lease: Lease) -> None:
    queue, writer = WorkQueue(), Writer(state.kube, lambda: lease.held and not state.other_installation)
    admission = Admission(state, writer, queue.add)

    def on_view(view: View) -> None:
        metrics.EVIDENCE_OK.set(view.snapshot is not None)
        admission.show(view)

    feed = Feed(state, on_view)
    state.subscribe(queue.add, admission.poke, feed.hurry)
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(Housekeeping(state, writer, intake, admission).run())
            await state.repairs.wait_synced()
            pods = Pods(state, tasks, lease.namespace)
            reconciler = Reconciler(state, writer, intake, feed, admission, pods, Calls(state, writer, tasks))
            loops: list[Coroutine[None, None, None]] = [queue.work(reconciler.reconcile) for _ in range(WORKERS)]
            loops.append(reconciler.announcer.run())
            loops.append(Contracts(state, writer, intake).run())
            loops.append(run_checks(state, writer, intake, feed, admission, pods))
            loops.append(report(state, pods, reconciler.drafts, lease))
            for loop in (feed.run(), admission.run(), *loops):
                tasks.create_task(loop)
    finally:
        state.unsubscribe()
