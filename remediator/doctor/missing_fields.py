"""Which faults cannot show on which nodes, for want of a field. A rule without its metric never complains."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator

from remediator.catalog.fault import Scope
from remediator.catalog.needs import Need, needs, source_of
from remediator.catalog.xids import XID_CHECK, code_of
from remediator.core.limits.breaker import Member
from remediator.core.model.text import listed
from remediator.doctor.exporters import counters_file, reporting
from remediator.doctor.report import Finding, ok, problem, warning
from remediator.doctor.site import Site

# Every datacenter GPU and every exporter has these, so their absence is a mistake and not the hardware's nature.
_ALWAYS_AVAILABLE = {"DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", "DCGM_FI_DEV_CLOCK_THROTTLE_REASONS"}
_IF_NOT_APPLICABLE = "For hardware that lacks it, set the fault to `ignore` under `consent.faults`."
_FIXES = {
    "agent": "Run the agent there, and have Prometheus scrape it.",
    "nodeExporter": "Run node_exporter there, with that collector.",
    "kubeStateMetrics": "Have Prometheus scrape kube-state-metrics.",
    "bmc": "Run ipmi_exporter, with a `node` label on its series.",
}


async def fields(site: Site) -> AsyncIterator[Finding]:
    named = await reporting(site)
    members = [member for member in await site.members() if member.node.name in named]
    faults = {name: it for name, it in site.catalog.faults.items() if it.scope is not Scope.FLEET and not code_of(name)}
    wanted = await asyncio.to_thread(lambda: {name: needs(site.catalog, fault) for name, fault in faults.items()})
    asked = list({(metric, need.scope) for each in wanted.values() for need in each for metric in need.metrics})
    having = dict(zip(asked, await asyncio.gather(*(site.nodes_with(*one) for one in asked)), strict=True))

    gaps: dict[tuple[str | None, frozenset[str], bool], dict[str, Need]] = defaultdict(dict)
    for name, each in wanted.items():
        heeded = _heeded_on(site, members, name)
        for need in each:
            if without := heeded.difference(*(having[metric, need.scope] for metric in need.metrics)):
                remedy = site.catalog.remedy(name)
                grave = remedy is not None and remedy.critical and not _ALWAYS_AVAILABLE.isdisjoint(need.metrics)
                gaps[name if name == XID_CHECK else source_of(need.metrics[0]), frozenset(without), grave][name] = need
    for (source, nodes, grave), unseen in sorted(gaps.items(), key=lambda gap: not gap[0][2]):
        yield (await _finding(site, source, nodes, unseen, grave=grave)).on(nodes)
    if members and not gaps:
        yield ok("Every fault that the config heeds can show on every node that reports.")


def _heeded_on(site: Site, members: list[Member], fault: str) -> set[str]:
    samples = {member.pool: member.node for member in members}
    pools = {pool for pool, node in samples.items() if fault == XID_CHECK or site.policies.for_node(node).heeded(fault)}
    return {member.node.name for member in members if member.pool in pools}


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
