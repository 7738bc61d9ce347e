"""Polls Prometheus and Alertmanager for the whole fleet, so that a storm costs about as many queries as one alert."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import aclosing, nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import structlog

from remediator.clients.alertmanager import Alertmanager, AlertmanagerError, Silences
from remediator.clients.prometheus import Prometheus, PrometheusError
from remediator.controller.kube.objects import now
from remediator.controller.kube.state import State
from remediator.controller.prometheus.answers import Answerer
from remediator.controller.prometheus.history import History
from remediator.controller.prometheus.node_history import with_node_history
from remediator.core.evidence.handled import OLD, is_new, unanswered
from remediator.core.evidence.observations import moment
from remediator.core.model.faults import FaultKind
from remediator.core.model.snapshot import Observation, Question, Snapshot

_SHORTEST_SPACING_SECONDS = 0.5
_SILENCES_SECONDS = 5
_OLDEST_VIEW = timedelta(seconds=90)

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class View:
    snapshot: Snapshot | None = None
    blind: str = "Prometheus has not been asked yet"
    external_labels: Mapping[str, str] = field(default_factory=dict)
    silences: Silences | None = None
    silences_error: str | None = None  # why there are no silences

    def as_of(self, moment: datetime) -> "View":
        """After an outage of the API server, repairs are woken before a new view has got past the breaker."""
        if self.snapshot is None or moment - self.snapshot.asked_at < _OLDEST_VIEW:
            return self
        return View(blind="Prometheus' last answer is too old", silences_error="the last answer is too old")

    def silence(self, labels: Mapping[str, str]) -> str | None:
        found = self.silences.matching(labels) if self.silences else None
        return str(found) if found else None


class Feed:
    def __init__(self, state: State, on_view: Callable[[View], None]) -> None:
        self._state, self._on_view = state, on_view
        self._questions: dict[str, tuple[str, frozenset[Question]]] = {}
        self._hurry, self._asked_more = asyncio.Event(), asyncio.Event()
        self._asked_at, self._hurried_at = now(), 0.0
        self._last = View()

    def ask(self, repair: str, node: str, questions: frozenset[Question]) -> None:
        _, before = self._questions.pop(repair, ("", frozenset()))
        self._questions[repair] = node, questions
        if questions - before:
            self._asked_more.set()

    def hurry(self, after: datetime) -> None:
        """Has Prometheus asked anew, unless it has been since then."""
        if self._asked_at < after:
            self._hurry.set()

    def forget(self, repair: str) -> None:
        self._questions.pop(repair, None)

    async def run(self) -> None:
        while True:
            policies = self._state.policies
            config = policies.config
            if_configured = aclosing(Alertmanager(config.alertmanager)) if config.alertmanager else nullcontext()
            async with aclosing(Prometheus(config.prometheus)) as prometheus, if_configured as alertmanager:
                history = History(prometheus, policies.catalog, config.evidence)
                answerer = Answerer(prometheus, policies.catalog.queries)
                while self._state.policies is policies:
                    self._hurried_at = time.monotonic() if self._hurry.is_set() else self._hurried_at
                    self._hurry.clear()
                    self._asked_more.clear()
                    self._asked_at = now()
                    looking = self._look(prometheus, history, answerer)
                    view, (silences, silences_error) = await asyncio.gather(looking, _listen(alertmanager))
                    self._publish(replace(view, silences=silences, silences_error=silences_error))
                    await self._rest(config.evidence.interval.total_seconds())

    async def _rest(self, interval: float) -> None:
        spacing = min(interval, _SHORTEST_SPACING_SECONDS)

        async def hurried() -> None:
            await self._hurry.wait()
            await asyncio.sleep(self._hurried_at + spacing * (3 if self._state.rush.on else 1) - time.monotonic())

        async def asked_more() -> None:
            await asyncio.sleep(spacing)
            await self._asked_more.wait()
            await self._state.rush.over()  # and then the whole burst's questions are asked together

        waits = [asyncio.create_task(wait()) for wait in (hurried, asked_more)]
        try:
            await asyncio.wait(waits, timeout=interval, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()

    async def _look(self, prometheus: Prometheus, history: History, answerer: Answerer) -> View:
        asked_at, policies = self._asked_at, self._state.policies
        asked: dict[str, frozenset[Question]] = {}
        for name, (node, questions) in self._questions.items():
            if (repair := self._state.open.get(name)) and self._state.rush.defers_questions(repair):
                self._asked_more.set()
            else:
                asked[node] = asked.get(node, frozenset()) | questions
        hints = (hint.since for repair in self._state.open.values() for hint in unanswered(repair))
        try:
            checks = await history.read(asked_at, min(hints, default=None))
            answers = await answerer.answer(asked, checks.at)
            stale_after = policies.config.evidence.stale_after
            observations = await with_node_history(
                prometheus, policies.catalog.queries, checks, stale_after, self._is_in_doubt
            )
        except PrometheusError as error:
            return View(blind=str(error))
        except Exception:
            # A reply that nobody foresaw must not take the webhook down with it.
            log.exception("cannot make sense of Prometheus' answer")
            return View(blind="Prometheus' answer could not be understood; see the remediator's log")
        snapshot = Snapshot(
            asked_at=asked_at,
            took=now() - asked_at,
            at=moment(checks.at),
            checks=checks.evaluated,
            describe=answerer.describe,
            covers_from=moment(checks.covers_from),
            guests=bool(policies.config.telemetry.guests),
            observations=observations,
            **vars(answers),
        )
        return View(snapshot, "", checks.external_labels)

    def _is_in_doubt(self, name: str, seen: Observation) -> bool:
        """Whether this event may yet start an action, or fail a validation."""
        state, member = self._state, self._state.members.get(name)
        remedy = member and state.policies.for_node(member.node).heeded(seen.fault)
        if not remedy or remedy.kind is not FaultKind.EVENT or not any(rung.disrupts for rung in remedy.ladder):
            return False
        status = next((one.status for one in state.history(name) if not one.status.phase.ended), None)
        if status and any(item.key == seen.key for item in status.confirmed):
            return status.validation is not None
        known = status if status and status.mode else state.last_ended(name)
        return self._asked_at - seen.last_seen < OLD and is_new(seen, known.spent if known else ())

    def _publish(self, view: View) -> None:
        if view.blind != self._last.blind:
            (log.warning if view.blind else log.info)("evidence", available=not view.blind, cause=view.blind)
        if view.silences_error != self._last.silences_error:
            (log.warning if view.silences_error else log.info)(
                "silences", available=not view.silences_error, cause=view.silences_error
            )
        self._last = view
        self._on_view(view)


async def _listen(alertmanager: Alertmanager | None) -> tuple[Silences | None, str | None]:
    if alertmanager is None:
        return Silences(), None
    try:
        return await asyncio.wait_for(alertmanager.silences(), _SILENCES_SECONDS), None
    except (AlertmanagerError, TimeoutError) as error:
        return None, str(error) or "Alertmanager did not reply in time"
