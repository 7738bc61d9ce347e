"""Tells a workload's owner, by an Event on the pod, what hit it. No repair waits for this."""

import asyncio
import re
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from datetime import datetime, timedelta

import structlog

from remediator.clients.kubernetes import Conflict, KubeError, NotFound, Unavailable
from remediator.clients.prometheus import Prometheus, PrometheusError, Series
from remediator.controller.kube import objects
from remediator.controller.kube.events import post_event
from remediator.controller.kube.pods import Pods
from remediator.controller.kube.state import State
from remediator.core.drain.workloads import annotated_checkpoint
from remediator.core.evidence.blame import Blame, blame_of
from remediator.core.evidence.observations import moment
from remediator.core.model.cluster import Pod
from remediator.core.model.draft import Draft
from remediator.core.model.faults import Source
from remediator.core.model.record import Evidence, Repair, RepairStatus
from remediator.core.model.text import short_hash
from remediator.core.notify.blame import Hit, hits, message

# Less than the hour for which Kubernetes keeps an Event: until then, its name stops a new leader from repeating it.
_NEWS_FOR = timedelta(minutes=30)
_LOOK_SECONDS = 1
_POD_KEY = re.compile(r"([a-z0-9][a-z0-9-]{0,62})/([a-z0-9][a-z0-9.-]{0,252})")

log = structlog.get_logger()


class Owners:
    def __init__(
        self, state: State, pods: Pods, drafts: Mapping[str, Draft | None], leading: Callable[[], bool]
    ) -> None:
        self._state, self._pods, self._drafts, self._leading = state, pods, drafts, leading
        self._served: dict[str, RepairStatus] = {}
        self._told: dict[str, set[tuple[str, Blame]]] = {}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            state = self._state
            if state.problem is None and state.policies.config.notifications.pod_events:
                # Those that have ended since the last look get one more.
                for name in state.open.keys() | self._served.keys():
                    with suppress(Unavailable):
                        await self._serve(name)

    async def _serve(self, name: str) -> None:
        state = self._state
        repair = state.repairs.items.get(name)
        if repair and (draft := self._drafts.get(name)) and draft.due and draft.continues(repair):
            repair = repair.replace(status=draft.status)  # the pods that were hit may not be written yet
        if repair and self._served.get(name) is not repair.status:
            if state.policies.for_node(state.nodes.items.get(repair.spec.node_name)).enforcing:
                told = self._told.setdefault(name, set())
                for hit in hits(await self._with_last_tenants(repair), objects.now() - _NEWS_FOR):
                    if (hit.pod, hit.blame) not in told:
                        await self._tell(repair, hit)
                        told.add((hit.pod, hit.blame))
            self._served[name] = repair.status
        if repair is None or repair.status.phase.ended:
            self._served.pop(name, None)
            self._told.pop(name, None)

    async def _with_last_tenants(self, repair: Repair) -> RepairStatus:
        """A check runs on an idle GPU, so the corruption that it finds concerns the pod that was there before."""
        status, since = repair.status, objects.now() - _NEWS_FOR
        found = [
            item
            for item in status.confirmed
            if item.source == Source.CHECK and blame_of(item) is Blame.CORRUPTION and item.observed_at > since
        ]
        if not found or any(blame is Blame.CORRUPTION for _, blame in self._told[repair.name]):
            return status
        query = self._state.policies.catalog.queries.pods([repair.spec.node_name])
        seen = await self._ask(query, min(item.observed_at for item in found).timestamp())

        def with_pods(item: Evidence) -> Evidence:
            return item.replace(pods=tuple(_pod_of(one) for one in seen if item.uuid in (None, one.labels.get("uuid"))))

        return status.replace(evidence=tuple(with_pods(item) if item in found else item for item in status.evidence))

    async def _tell(self, repair: Repair, hit: Hit) -> None:
        # The pod's name came from a metric's labels.
        if not (key := _POD_KEY.fullmatch(hit.pod)):
            return
        try:
            pod = await self._pod_that_was_hit(repair, hit, *key.groups())
            checkpoints = await self._checkpoints(repair, hit, pod) if hit.blame is Blame.CORRUPTION else []
            if not self._leading():
                raise Unavailable("this replica no longer holds the Lease")
            about = {"apiVersion": "v1", "kind": "Pod", "namespace": key[1], "name": key[2], "uid": pod and pod.uid}
            name = f"{key[2][:200].rstrip('.-')}.{short_hash(f'{repair.uid} {hit.pod} {hit.blame}')}"
            text = message(hit, repair.spec.node_name, checkpoints)
            await post_event(self._state.kube, about, hit.blame, text, warning=True, name=name)
        except Conflict:
            pass
        except Unavailable:
            raise
        except KubeError as error:
            log.warning("cannot tell a pod's owner", pod=hit.pod, repair=repair.name, cause=str(error))

    async def _pod_that_was_hit(self, repair: Repair, hit: Hit, namespace: str, name: str) -> Pod | None:
        """None if it is gone. The Event is then listed under its name, and not on a later pod of that name."""
        cache = self._pods.cache(repair.name)
        if cache and cache.synced:
            pod = cache.items.get(hit.pod)
        else:
            try:
                raw = await self._state.kube.get(f"/api/v1/namespaces/{namespace}/pods/{name}")
            except NotFound:
                return None
            pod = objects.pod_from(raw) if raw["spec"].get("nodeName") == repair.spec.node_name else None
        since = hit.evidence.confirmed_at or hit.occurred
        return pod if pod and (pod.created or since) <= since else None

    async def _checkpoints(self, repair: Repair, hit: Hit, pod: Pod | None) -> list[datetime]:
        """The annotation shows only the newest checkpoint; the metric's history also shows those before it."""
        policies = self._state.policies
        recorded = [workload.checkpoint_at for workload in repair.status.workloads if workload.pod == hit.pod]
        found = list(filter(None, [*recorded, annotated_checkpoint(pod) if pod else None]))
        if query := policies.catalog.queries.checkpoints():
            until = hit.trusted_until.timestamp()
            series = [*await self._ask(query, until), *await self._ask(query, None)]
            found += [moment(one.value) for one in series if _pod_of(one) == hit.pod and 0 < one.value <= until]
        return found

    async def _ask(self, query: str, at: float | None) -> list[Series]:
        try:
            async with aclosing(Prometheus(self._state.policies.config.prometheus)) as prometheus:
                return (await prometheus.query(query, at)).series
        except PrometheusError as error:
            log.warning("cannot look up a pod's history", cause=str(error))
            return []


def _pod_of(series: Series) -> str:
    return f"{series.labels.get('namespace')}/{series.labels.get('pod')}"
