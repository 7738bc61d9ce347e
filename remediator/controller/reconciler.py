"""One pass over one repair: observe, `step`, store the record, and only then perform the effects.

The live controller, the backtest and the simulator all run this.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import structlog

from remediator.clients.kube_errors import BudgetRefused, Conflict, KubeError, NotFound
from remediator.controller.claims import Claims
from remediator.controller.index import RepairIndex
from remediator.controller.kube.records import UnreadableRepair
from remediator.controller.ports import Cluster, NodeRunner, RecordStore
from remediator.core.evidence.findings import left_over, missed
from remediator.core.model.calls import AskProvider, FollowSuccessor, departing
from remediator.core.model.cluster import Node
from remediator.core.model.draft import Draft
from remediator.core.model.effects import AnnotatePod, Announce, ChangeNode, DeletePod, Effect, Evict, RunJob
from remediator.core.model.nodecheck import StartCheck
from remediator.core.model.observed import EvictionAnswer, Observed, Trouble
from remediator.core.model.record import Repair
from remediator.core.model.snapshot import Snapshot
from remediator.core.model.text import clip
from remediator.core.policy.resolved import Policy
from remediator.core.repair.step import Result, step

RETRY_SECONDS = 2.0
AT_ONCE = 0.02

log = structlog.get_logger()


@dataclass(slots=True)
class _Replies:
    """What the API server said to a repair's effects. Losing it costs one more try."""

    evictions: dict[str, EvictionAnswer] = field(default_factory=dict)
    errors: dict[Trouble, str] = field(default_factory=dict)


class Reconciler:
    def __init__(
        self, repairs: RepairIndex, claims: Claims, records: RecordStore, cluster: Cluster, runner: NodeRunner
    ) -> None:
        self._repairs, self._claims = repairs, claims
        self._records, self._cluster, self._runner = records, cluster, runner
        self._replies: dict[str, _Replies] = defaultdict(_Replies)
        self.drafts: dict[str, Draft | None] = {}

    async def reconcile(self, name: str) -> float | None:
        """Returns the seconds until the next pass is due."""
        repair, cluster = self._repairs.open.get(name), self._cluster
        if repair is None or isinstance(repair, UnreadableRepair):
            self._forget(name, repair)
            return None
        observed = await cluster.observe(repair)
        # Nothing is awaited from here to the write, so the step sees one moment.
        if self._repairs.open.get(name) is not repair:
            return AT_ONCE
        if observed is None or (observed.node and self._predecessor_is_open(repair)):
            return None
        policy = cluster.policy(observed.node or departing(repair))
        result = step(repair, self._complete(observed, repair), self._claims.grants.get(name), policy, cluster.now())

        cluster.watch(repair, result)
        self._claims.ask(name, result.status.request)
        if result.wants_grant or (awaits_first_evidence(repair, result) and not repair.spec.decisions):
            return RETRY_SECONDS  # The answer is a moment away, and then one write stores it all.
        if result.record != repair.status and not await self._records.write_status(repair, result.record):
            return AT_ONCE
        self.drafts[name] = result.draft
        delay = await self._perform_all(result.effects, repair, observed.node, policy)
        if result.status.phase.ended and observed.node:
            await self._records.add_findings(
                observed.node, left_over(repair.replace(status=result.status), cluster.now())
            )
        if delay is None and result.wake_at:
            return max(AT_ONCE, (result.wake_at - cluster.now()).total_seconds())
        return delay

    async def sweep(self, node: Node, snapshot: Snapshot) -> None:
        """Opens a repair for the faults whose alert never came."""
        if self._repairs.open_on(node.name):
            return
        last, cluster = self._repairs.last_ended(node.name), self._cluster
        if last and last.ended_at and snapshot.asked_at < last.ended_at:
            return
        seen, spent = snapshot.observations[node.name], last.spent if last else ()
        if findings := missed(node, seen, spent, cluster.policy(node), cluster.now()):
            await self._records.add_findings(node, findings)

    def _forget(self, name: str, unreadable: Repair | None) -> None:
        self._replies.pop(name, None)
        self.drafts.pop(name, None)
        self._cluster.forget(name)
        self._runner.forget(name)
        if unreadable:
            self._claims.ask(name, unreadable.status.request)
        else:
            self._claims.forget(name)

    def _predecessor_is_open(self, repair: Repair) -> bool:
        """The repair of a deleted node of the same name ends first, and says what its successor must not inherit."""
        return any(it.spec.node_uid != repair.spec.node_uid for it in self._repairs.open_on(repair.spec.node_name))

    def _complete(self, observed: Observed, repair: Repair) -> Observed:
        replies = self._replies[repair.name]
        return replace(
            observed,
            previous=self._repairs.last_ended(repair.spec.node_name),
            rival=self._repairs.rival(repair),
            earlier=self._repairs.earlier(repair),
            jobs=self._runner.jobs(repair),
            provider=self._runner.answers_for(repair),
            evictions=replies.evictions,
            errors={**replies.errors, **observed.errors},
            draft=self.drafts.get(repair.name),
        )

    async def _perform_all(
        self, effects: tuple[Effect, ...], repair: Repair, node: Node | None, policy: Policy
    ) -> float | None:
        delay = None
        self._replies[repair.name].errors.clear()
        for effect in effects:
            try:
                if isinstance(effect, Announce):
                    self._cluster.announce(effect, repair, node)
                elif delay is None:
                    await self._perform(effect, repair, policy)
            except KubeError as error:
                delay = self._after_failure(effect, repair, error)
        return delay or (AT_ONCE if any(isinstance(effect, Evict) for effect in effects) else None)

    def _after_failure(self, effect: Effect, repair: Repair, error: KubeError) -> float:
        starts_job = isinstance(effect, RunJob | StartCheck)
        if isinstance(error, Conflict | NotFound) and not starts_job:
            return AT_ONCE  # The world has moved on since it was observed, so the other effects may not be wanted.
        trouble: Trouble = "node" if isinstance(effect, ChangeNode) else "job" if starts_job else "pods"
        self._replies[repair.name].errors[trouble] = clip(str(error), 300)
        log.warning("effect failed", repair=repair.name, effect=type(effect).__name__, cause=str(error))
        return RETRY_SECONDS

    async def _perform(self, effect: Effect, repair: Repair, policy: Policy) -> None:
        match effect:
            case ChangeNode() | AnnotatePod():
                await self._cluster.apply(effect, repair)
            case Evict() | DeletePod():
                self._replies[repair.name].evictions[effect.pod.uid] = await self._remove(effect, repair)
            case RunJob() | StartCheck() | AskProvider():
                await self._runner.run(effect, repair, policy)
            case FollowSuccessor():
                await self._records.follow_successor(repair)
                self._cluster.forget(repair.name)

    async def _remove(self, effect: Evict | DeletePod, repair: Repair) -> EvictionAnswer:
        if isinstance(effect, Evict):
            answer = EvictionAnswer(effect.pod, self._cluster.now(), effect.dry_run)
        else:
            earlier = self._replies[repair.name].evictions.get(effect.pod.uid)
            budget = earlier.budget if earlier else None
            answer = EvictionAnswer(effect.pod, self._cluster.now(), deletion=True, budget=budget)
        try:
            await self._cluster.apply(effect, repair)
        except BudgetRefused as error:
            return replace(answer, budget=clip(str(error), 300).rstrip("."))
        except KubeError as error:
            return replace(answer, error=clip(str(error), 300))
        return answer


def awaits_first_evidence(repair: Repair, result: Result) -> bool:
    return result.wants_snapshot and repair.status.mode is None and not result.status.evidence
