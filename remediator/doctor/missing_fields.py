"""Which faults cannot show on which nodes, for want of a field. A rule without its metric never complains."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace

from remediator.catalog.entries import is_own
from remediator.catalog.fault import Fault, Scope
from remediator.catalog.needs import Need, needs, source_of
from remediator.catalog.promql import Selection, rewrite
from remediator.catalog.xids import XID_CHECK, code_of
from remediator.core.model.text import listed
from remediator.doctor.exporters import counters_file, reporting
from remediator.doctor.faults import in_own_faults
from remediator.doctor.report import Finding, ok, problem, warning
from remediator.doctor.site import Site

# Every datacenter GPU and every exporter has these, so their absence is a mistake and not the hardware's nature.
_ALWAYS_AVAILABLE = {"DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", "DCGM_FI_DEV_CLOCK_THROTTLE_REASONS"}
_IF_NOT_APPLICABLE = "For hardware that lacks it, give the fault `enabled: false` under `faults`, or in an override."
_FIXES = {
    "agent": "Run the agent there, and have Prometheus scrape it.",
    "nodeExporter": "Run node_exporter there, with that collector.",
    "kubeStateMetrics": "Have Prometheus scrape kube-state-metrics.",
    "bmc": "Run ipmi_exporter, with a `node` label on its series.",
}


async def fields(site: Site) -> AsyncIterator[Finding]:
    named = await reporting(site)
    policies = {it.node.name: site.policies.for_node(it.node) for it in await site.members() if it.node.name in named}
    told = sorted({mistake.fault for mistake in (await in_own_faults(site))[0] if mistake.blinds})
    faults = {
        name: fault
        for name, fault in site.catalog.faults.items()
        if fault.scope is not Scope.FLEET and not code_of(name) and name not in told
    }
    gaps: dict[tuple[str | None, frozenset[str], bool], dict[str, Need]] = defaultdict(dict)
    for name, need, having in await _met(site, faults):
        remedies = {node: policy.heeded(name) for node, policy in policies.items() if node not in having}
        if without := frozenset(node for node, remedy in remedies.items() if remedy or name == XID_CHECK):
            critical = any(remedy.critical for remedy in remedies.values() if remedy)
            grave = critical and not _ALWAYS_AVAILABLE.isdisjoint(need.metrics)
            gaps[name if name == XID_CHECK else source_of(need.metrics[0]), without, grave][name] = need
    for (source, nodes, grave), unseen in sorted(gaps.items(), key=lambda gap: not gap[0][2]):
        yield (await _finding(site, source, nodes, unseen, grave=grave)).on(nodes)
    if policies and not gaps:
        but = f" The check `faults` is about {listed(told)}." * bool(told)
        yield ok(f"Every {'other ' * bool(told)}fault that the config heeds can show on every node that reports.{but}")


async def _met(site: Site, faults: Mapping[str, Fault]) -> list[tuple[str, Need, set[str]]]:
    """Each need of each fault, with the nodes that meet it."""
    wanted = await asyncio.to_thread(lambda: {name: needs(site.catalog, fault) for name, fault in faults.items()})
    own = {name: wanted.pop(name) for name, fault in faults.items() if is_own(name, fault)}
    asked = list({(metric, need.scope) for each in wanted.values() for need in each for metric in need.metrics})
    having = dict(zip(asked, await asyncio.gather(*(site.nodes_with(*one) for one in asked)), strict=True))
    met = [
        (name, need, {node for metric in need.metrics for node in having[metric, need.scope]})
        for name, each in wanted.items()
        for need in each
    ]
    for name, each in own.items():
        if each:
            # Without timestamp(), a lost scrape is forgiven.
            seen = rewrite(site.catalog.queries.seen(name), _without_timestamp)
            nodes = {series.labels.get("node", "") for series in await site.scraped(f"group by (node) ({seen})")}
            named = each[0].metrics[0] + "".join(f" or {need.metrics[0]}" for need in each[1:])
            met.append((name, replace(each[0], metrics=(named, *each[0].metrics[1:])), nodes))
    return met


def _without_timestamp(selection: Selection) -> Selection:
    return replace(selection, function="") if selection.function == "timestamp" else selection


async def _finding(
    site: Site, source: str | None, nodes: frozenset[str], unseen: dict[str, Need], *, grave: bool
) -> Finding:
    counters = f"Give dcgm-exporter {await counters_file(site, nodes)}."
    if source == XID_CHECK:
        summary = "Nothing shows that Xids are exported. From 4.5.2 the default gauge appears only with the first one."
        return warning(summary, f"{counters} Or run the agent there.")
    missing = listed(list(dict.fromkeys(need.metrics[0] for need in unseen.values())), 4)
    fix = counters if source == "dcgm" else _FIXES.get(source or "", "Have Prometheus scrape it.")
    return (problem if grave else warning)(
        f"Blind to {', '.join(unseen)}, for want of {missing}.", f"{fix} {_IF_NOT_APPLICABLE}"
    )
