"""What runs only while this replica holds the Lease. Each term rebuilds it all from the cluster."""

import asyncio
from functools import partial

import structlog

from remediator.clients.kubernetes import KubeError
from remediator.clients.lease import Lease
from remediator.controller import metrics
from remediator.controller.admission import Admission
from remediator.controller.detectors import Detectors
from remediator.controller.housekeeping import Housekeeping
from remediator.controller.intake import Intake
from remediator.controller.kube.pods import Pods
from remediator.controller.kube.state import State
from remediator.controller.kube.writer import Writer
from remediator.controller.kube_ports import KubeCluster, KubeRecords, KubeRunner
from remediator.controller.nodecheck.loops import run_checks
from remediator.controller.notify.loops import report
from remediator.controller.notify.node_events import Announcer
from remediator.controller.prometheus.feed import Feed, View
from remediator.controller.providers.calls import Calls
from remediator.controller.providers.exemptions import Exemptions
from remediator.controller.queue import WorkQueue
from remediator.controller.reconciler import RETRY_SECONDS, Reconciler

WORKERS = 16
_STEP = "work on a repair"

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
            exemptions = Exemptions(state, writer)
            pods, announcer = Pods(state, tasks, lease.namespace), Announcer(writer, state.rush)
            records = KubeRecords(state, writer, intake)
            cluster = KubeCluster(state, writer, pods, feed, admission, announcer)
            runner = KubeRunner(state, writer, Calls(state, writer, exemptions, tasks))
            reconciler = Reconciler(state, admission.claims, records, cluster, runner)
            tasks.create_task(Housekeeping(state, writer, reconciler, admission).run())
            await state.repairs.wait_synced()
            loops = [queue.work(partial(_work_on, state, reconciler)) for _ in range(WORKERS)]
            loops.append(Detectors(state, writer, intake).run())
            loops.append(run_checks(state, writer, intake, feed, admission, pods))
            loops.append(report(state, writer, pods, reconciler.drafts, lease))
            for loop in (exemptions.run(), feed.run(), admission.run(), announcer.run(), *loops):
                tasks.create_task(loop)
    finally:
        state.unsubscribe()


async def _work_on(state: State, reconciler: Reconciler, name: str) -> float | None:
    repair = state.open.get(name)
    node = state.nodes.items.get(repair.spec.node_name) if repair else None
    if repair and node and node.cordoned_by_us and state.rush.defers(repair):
        return state.rush.seconds_left
    try:
        delay = await reconciler.reconcile(name)
    except KubeError as error:
        log.warning("pass failed", repair=name, cause=str(error))
    except Exception as error:
        # One repair that meets a bug must not stop the others.
        log.exception("pass crashed", repair=name)
        state.obstacles.note(_STEP, name, error)
    else:
        state.obstacles.note(_STEP, name, None)
        return delay
    metrics.PASS_ERRORS.inc()
    return RETRY_SECONDS
