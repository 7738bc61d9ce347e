"""Whether the user's own faults and overrides do on this fleet what they were written for."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import suppress
from functools import cache
from typing import TypeVar

from remediator.catalog import mistakes
from remediator.catalog.compiler import RECORDED
from remediator.catalog.entries import is_own
from remediator.catalog.fault import Override, Scope
from remediator.catalog.mistakes import Fleet, Mistake, Store
from remediator.catalog.overrides import Labels
from remediator.catalog.promql import Selection, rewrite
from remediator.clients.endpoint import EndpointError
from remediator.clients.prometheus import PrometheusError
from remediator.core.model.cluster import MODEL_LABEL
from remediator.core.model.text import listed
from remediator.doctor.exporters import reporting
from remediator.doctor.reach import OutOfReach
from remediator.doctor.report import Finding, ok, problem, skipped, warning
from remediator.doctor.site import NeedsPrometheus, Site, once
from remediator.oncall.text import counted

T = TypeVar("T")

_NAMES_OF_SECONDS = 3600


async def faults(site: Site) -> AsyncIterator[Finding]:
    if not any(is_own(*each) for each in site.catalog.faults.items()):
        yield ok("The config has no fault of your own.")
        return
    found, refusals = await in_own_faults(site)
    for mistake in found:
        yield _finding(mistake)
    if refusals:
        yield skipped(f"Not every fault of your own could be tried: {refusals[0]}.")
    elif not found and await site.members():
        yield ok("Your own faults read metrics that exist, name managed nodes, and match at most half of them.")


@once
async def in_own_faults(site: Site) -> tuple[list[Mistake], list[PrometheusError]]:
    loop, refusals, compiler = asyncio.get_running_loop(), list[PrometheusError](), site.catalog.compiler

    def wait(work: Coroutine[None, None, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    def ask(query: str) -> Sequence[Labels] | None:
        try:
            return [series.labels for series in wait(site.scraped(query))]
        except PrometheusError as error:
            refusals.append(error)
            return None

    def failing(name: str) -> set[str]:
        fault = site.catalog.faults[name]
        queries = [compiler.unless_held_back(compiler.results(it), it) for it in fault.variants]
        found = ask(f"group by (node) ({compiler.overrides.together(fault, queries)})")
        return {labels.get("node", "") for labels in found or ()}

    store = Store(ask, cache(lambda: wait(_metric_names(site))), failing)
    # The judging is the backtest's too, which has no event loop.
    judged = mistakes.in_own_faults(site.catalog, await _fleet(site), store)
    return await asyncio.to_thread(lambda: list(judged)), refusals


async def _metric_names(site: Site) -> set[str]:
    """Empty where the store does not list them."""
    since = {"start": f"{time.time() - _NAMES_OF_SECONDS:.0f}"}
    with suppress(EndpointError, LookupError, TypeError):
        reply = await (await site.prometheus_api()).request("/api/v1/label/__name__/values", since)
        return set(map(str, reply["data"]))
    return set()


async def _fleet(site: Site) -> Fleet:
    return {member.node.name: member.node.own_labels for member in await site.members()}


async def overrides(site: Site) -> AsyncIterator[Finding]:
    written, fleet = list(mistakes.written_overrides(site.catalog)), await _fleet(site)
    sound, unasked = bool(fleet), None
    for name, at, override in written:
        found = list(map(_finding, mistakes.in_override(site.catalog, name, at, fleet)))
        try:
            split = await _disagreement(site, mistakes.override_text(name, at, override), override, fleet)
        except (NeedsPrometheus, OutOfReach, PrometheusError) as error:
            split, unasked = None, error  # what Kubernetes alone shows is still told
        for finding in [split] if split else found:
            sound = False
            yield finding
    if unasked:
        raise unasked
    if not written:
        yield ok("The config overrides no fault.")
    elif sound:
        yield ok(f"Every override ({len(written)}) governs nodes, and the same ones in Prometheus as in Kubernetes.")


async def _disagreement(site: Site, text: str, override: Override, fleet: Fleet) -> Finding | None:
    compiler = site.catalog.compiler

    def from_the_exporter(one: Selection) -> object:
        """The loaded rules may not record the model yet."""
        if not one.metric.startswith(RECORDED):
            return one
        named = one.matchers.replace("model", "modelName", 1)
        return compiler.attribute(Scope.NODE, f"DCGM_FI_DEV_FB_USED{{{named}}} or DCGM_FI_DEV_GPU_TEMP{{{named}}}")

    found = await site.scraped(f"group by (node) {rewrite(compiler.overrides.nodes(override), from_the_exporter)}")
    judged = fleet.keys() & await reporting(site)
    for_rules = judged & {series.labels.get("node", "") for series in found}
    for_controller = {node for node in judged if compiler.overrides.covers(override, fleet[node])}
    if for_rules == for_controller:
        return None
    keys = sorted({term.key for selector in compiler.overrides.selectors(override) for term in selector.terms})
    fixes = [f"Name {listed(keys, 10)} in kube-state-metrics' `--metric-labels-allowlist=nodes=[...]`."] * bool(keys)
    fixes += [f"The model must match both the exporter's modelName and the label {MODEL_LABEL}."] * bool(override.model)
    others = f"{len(for_rules)}{' others' * (len(for_rules) == len(for_controller))}"
    summary = f"{text} matches {counted(len(for_controller), 'node')} in Kubernetes, but {others} in Prometheus."
    return problem(f"{summary} So the rules and the controller disagree.", " ".join(fixes)).on(
        for_rules ^ for_controller
    )


def _finding(mistake: Mistake) -> Finding:
    finding = (problem if mistake.grave else warning)(mistake.summary, mistake.fix)
    return finding.on(mistake.nodes) if mistake.nodes else finding
