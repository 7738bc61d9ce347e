"""Answers the repairs' questions, with one query for all the nodes that ask the same."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from math import isfinite

import structlog

from remediator.catalog import Queries, SupportingQuery
from remediator.catalog.fault import Scope
from remediator.clients.prometheus import Prometheus, PrometheusError, Series
from remediator.controller.prometheus.history import batches
from remediator.controller.prometheus.raw_samples import AGENT_SCRAPED
from remediator.core.evidence.observations import moment
from remediator.core.evidence.verdicts import HISTORY
from remediator.core.model.record import Reading
from remediator.core.model.snapshot import Details, GpuCount, PodOnGpu, Question, Topic
from remediator.core.model.text import clip
from remediator.core.model.values import format_duration

# Rendering a query is slow, so the text that goes into a record is rendered once, for this stand-in name.
_ANY_NODE = "nameofthenode"
_LATEST_TIME = 1e10
_MOST_VALUES = 16
# These faults' checks see a counter grow, and so miss one that is back at its old value by the first scrape.
_VOLATILE = {
    "ecc-double-bit": (Scope.GPU, "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL"),
    "host-memory-failed": (Scope.HOST, "node_edac_uncorrectable_errors_total"),
}

log = structlog.get_logger()


@dataclass
class Answers:
    gpu_count: dict[str, GpuCount] = field(default_factory=dict)
    inputs: dict[tuple[str, str], Mapping[str, datetime]] = field(default_factory=dict)
    oldest_inputs: dict[tuple[str, str], Mapping[str, datetime]] = field(default_factory=dict)
    counted: dict[tuple[str, str], Mapping[str, datetime]] = field(default_factory=dict)
    details: dict[tuple[str, str], Details] = field(default_factory=dict)
    activity: dict[str, Mapping[str, float]] = field(default_factory=dict)
    checkpoints: dict[str, datetime] = field(default_factory=dict)


class Answerer:
    def __init__(self, prometheus: Prometheus, queries: Queries) -> None:
        self._prometheus, self._queries = prometheus, queries
        self._supporting_for_any_node = cache(lambda fault: queries.supporting(fault, [_ANY_NODE]))
        self._checks, self._checkpoints = queries.checks(), queries.checkpoints()

    def describe(self, node: str, fault: str) -> str:
        name, _, matchers = self._checks.partition("{")
        return f'{name}{{fault="{fault}", node="{node}"{", " + matchers if matchers else "}"}'

    async def answer(self, asked: Mapping[str, frozenset[Question]], at: float) -> Answers:
        """Everything is read as of `at`, when the rules were evaluated, so that it describes what they saw."""
        askers: dict[Question, list[str]] = defaultdict(list)
        for node, questions in asked.items():
            for question in questions:
                askers[question].append(node)
        answers = Answers()
        for question, all_nodes in askers.items():
            for nodes in batches(sorted(all_nodes)):
                await self._answer(answers, question, nodes, at)
        if self._checkpoints and asked:
            answers.checkpoints = await self._read_checkpoints(self._checkpoints)
        return answers

    async def _answer(self, answers: Answers, question: Question, nodes: Sequence[str], at: float) -> None:
        queries = self._queries
        if question.topic is Topic.GPUS:
            scraped = await self._by_node(queries.gpus(nodes), at)
            most = await self._by_node(f"max_over_time({queries.reporting(nodes)}[{format_duration(HISTORY)}])", at)
            agents = await self._by_node(queries.on_nodes(nodes, Scope.NODE, AGENT_SCRAPED), at)
            for node in nodes:
                peak = max((int(series.value) for series in most[node]), default=0)
                answers.gpu_count[node] = GpuCount(_times(scraped[node]), peak, _times(agents[node]).get(""))
        elif question.topic is Topic.INPUTS:
            scraped = await self._inputs(question.fault, queries.inputs(question.fault, nodes), at) or defaultdict(list)
            answers.inputs |= {(node, question.fault): _times(scraped[node]) for node in nodes}
            if question.fault in _VOLATILE:
                scope, counter = _VOLATILE[question.fault]
                above_zero = queries.on_nodes(nodes, scope, f"timestamp({counter}) and {counter} > 0 < 1e9")
                counted = await self._by_node(above_zero, at)
                answers.counted |= {(node, question.fault): _times(counted[node]) for node in nodes}
        elif question.topic is Topic.OLDEST_INPUTS:
            oldest = await self._inputs(question.fault, queries.oldest_inputs(question.fault, nodes), at)
            if oldest is not None:
                answers.oldest_inputs |= {(node, question.fault): _times(oldest[node]) for node in nodes}
        elif question.topic is Topic.ACTIVITY:
            levels = await self._by_node(queries.active(nodes, question.window), at)
            answers.activity |= {
                node: {one.labels.get("uuid", ""): one.value for one in levels[node]} for node in nodes
            }
        else:
            answers.details |= await self._details(question.fault, nodes, at)

    async def _inputs(self, fault: str, query: str, at: float) -> dict[str, list[Series]] | None:
        """A query that comes from the user's own check may be refused. That must blind us to this fault alone."""
        try:
            return await self._by_node(query, at)
        except PrometheusError as error:
            if not self._queries.is_own(fault):
                raise
            log.warning("cannot read a fault's inputs", fault=fault, cause=str(error))
            return None

    async def _details(self, fault: str, nodes: Sequence[str], at: float) -> dict[tuple[str, str], Details]:
        pods = await self._by_node(self._queries.pods(nodes), at)
        readings: dict[str, list[Reading]] = defaultdict(list)
        ruled_out: dict[str, list[str]] = defaultdict(list)
        for asked, shown in zip(
            self._queries.supporting(fault, nodes), self._supporting_for_any_node(fault), strict=True
        ):
            try:
                found = await self._by_node(asked.query, at)
            except PrometheusError as error:
                # Supporting queries only explain, so one that fails must not hold the repair up.
                for node in nodes:
                    readings[node].append(_reading(shown, node, at, [f"failed: {error}"]))
                continue
            for node in nodes:
                readings[node].append(_reading(shown, node, at, sorted(map(_as_text, found[node]))))
                if asked.rules_out and not found[node]:
                    ruled_out[node].append(clip(asked.rules_out, 200))
        return {
            (node, fault): Details(tuple(readings[node]), tuple(ruled_out[node]), tuple(map(_tenancy, pods[node])))
            for node in nodes
        }

    async def _read_checkpoints(self, query: str) -> dict[str, datetime]:
        try:
            answer = await self._prometheus.query(query)
        except PrometheusError as error:
            log.warning("cannot read checkpoint times", cause=str(error))
            return {}
        return {_pod(series): moment(series.value) for series in answer.series if 0 < series.value < _LATEST_TIME}

    async def _by_node(self, query: str, at: float) -> dict[str, list[Series]]:
        found: dict[str, list[Series]] = defaultdict(list)
        for series in (await self._prometheus.query(query, at)).series:
            if isfinite(series.value):
                found[series.labels.get("node", "")].append(series)
        return found


def _times(found: list[Series]) -> dict[str, datetime]:
    return {series.labels.get("uuid", ""): moment(series.value) for series in found}


def _pod(series: Series) -> str:
    return clip(f"{series.labels.get('namespace', '')}/{series.labels.get('pod', '')}", 320)


def _tenancy(series: Series) -> PodOnGpu:
    return PodOnGpu(series.labels.get("uuid", ""), _pod(series), moment(series.value))


def _as_text(series: Series) -> str:
    hidden = {"__name__", "node", "uuid" if "gpu" in series.labels else ""}
    labels = " ".join(f"{name}={value}" for name, value in sorted(series.labels.items()) if name not in hidden)
    return f"{labels}: {series.value:.12g}" if labels else f"{series.value:.12g}"


def _reading(shown: SupportingQuery, node: str, at: float, values: list[str]) -> Reading:
    return Reading(
        name=clip(shown.name, 200),
        query=clip(shown.query.replace(_ANY_NODE, node), 4000),
        at=moment(at),
        values=tuple(clip(value, 200) for value in values[:_MOST_VALUES]),
    )
