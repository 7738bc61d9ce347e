"""The PromQL behind the dashboards: the macros that dashboards.yaml adds to the catalog's, and Grafana's variables."""

import re
from functools import partial

from remediator.catalog.catalog import Catalog
from remediator.catalog.fault import Override, Scope, parameter_promql
from remediator.catalog.overrides import Overrides
from remediator.catalog.promql import either, narrow, quote, rewrite, with_label
from remediator.catalog.template import Deferred, Names, expand

_NONE = "(none)"  # no pool's key and no value of a node's label
_THE_NODE = with_label("vector(1)", "node", "__node")
_ITS_ADDRESSES = 'instance=~"__host"'
_ITS_ADDRESS_THEN = 'node_uname_info{nodename="__node"}'  # another node may have had it before or since
# From the nodes' own labels, so that it takes neither the controller nor the rules.
_RACKS = f"""label_replace(group by (node, rack) (label_join(kube_node_labels, "rack", "", $rack_label)
    or on (node) gpu_remediator:gpus_expected), "rack", "{_NONE}", "rack", "")"""


class DashboardQueries:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._compiler = catalog, catalog.compiler
        self.pools = {_key(pool.name): pool.name for pool in catalog.settings.pools} | {_NONE: _NONE}
        racks = self._compiler.expand(_RACKS)
        # A node is in the first pool that matches.
        members = [
            with_label(f"group by (node) {Overrides([pool]).nodes(Override(pool=pool.name))}", "pool", _key(pool.name))
            for pool in catalog.settings.pools
        ]
        other_pools = _left_out(" or on (node) ".join([*members, with_label(racks, "pool", _NONE)]), "pool")
        self._names: Names = {
            **self._compiler.names,
            "racks": racks,
            "once": _once,
            # Subtracting what is not chosen lets "All" keep the series of a node that nothing else knows.
            "in_pools": lambda query: f"(({query}) unless on (node) {other_pools})",
            "chosen": lambda query: f"(({query}) unless on (node) ({other_pools} or {_left_out(racks, 'rack')}))",
            "of_pools": self._of_pools,
            "here": lambda query: f"(({query}) and on (node) {_THE_NODE})",
            **{f"its_{scope}": partial(self._its, scope) for scope in (Scope.GPU, Scope.NODE, Scope.HOST)},
            "peak": lambda query: f"max_over_time(({query})[__rate_interval:])",
            "low": lambda query: f"min_over_time(({query})[__rate_interval:])",
            "line": Deferred(_line),
            "as_checked": Deferred(self._as_checked),
            "clock_event": Deferred(_clock_event),
        }

    def promql(self, template: str) -> str:
        """From any target: the chart's dashboards are not rendered for a site's jobs, and they decide nothing."""
        query = self._compiler.finish(expand(template, self._names), any_target=True)
        query = re.sub(r"\b__(range|rate_interval)\b", r"$__\1", query)
        return re.sub(r'(?<=")__(node|host|pool|rack)\b', r"${\1}", query)

    def _of_pools(self, metric: str) -> str:
        """The chosen pools' series of a metric of the controller's."""
        return either(
            f"{metric}{{pool={_inert('' if key == _NONE else name)}}}"
            f" unless on () {_not_chosen(with_label('vector(1)', 'pool', key), 'pool')}"
            for key, name in self.pools.items()
        )

    def _its(self, scope: Scope, query: str, *labels: str) -> str:
        """The chosen node's raw series. Only a guest's are picked from those of the whole fleet."""
        compiler, labels = self._compiler, tuple(label.strip() for label in labels)
        if not compiler.telemetry.guests:
            branches = compiler.by_host_label(lambda label: f'{label}="__node"')
            # node_exporter's series often name no node, and finding it at every step would read them all.
            by_address = f"({narrow(query, _ITS_ADDRESSES)}) and on (instance) {_ITS_ADDRESS_THEN}"
            query = either(f"({narrow(query, *matchers)})" for matchers in branches)
            if scope is Scope.HOST:
                scope, query = Scope.NODE, with_label(f"{query} or {by_address}", "node", "__node")
        return f"({compiler.attribute(scope, query, *labels)} and on (node) {_THE_NODE})"

    def _as_checked(self, names: Names, fault: str, template: str) -> str:
        """Like `$tuned`, but a reading stays where its fault is switched off."""
        entry = self._catalog.faults[fault]
        queries = [
            expand(template, {**names, **{name: parameter_promql(value) for name, value in it.parameters.items()}})
            for it in entry.variants
        ]
        return f"({self._compiler.overrides.together(entry, queries)})"


def _line(names: Names, fault: str, level: str) -> str:
    return expand(f'max($tuned({fault}, gpu_remediator:gpus_expected{{node="__node"}} * 0 + {level}))', names)


def _clock_event(names: Names, bit: str, event: str) -> str:
    bits = f"(DCGM_FI_DEV_CLOCK_THROTTLE_REASONS < 1e6) % (2 * {bit}) >= {bit}"
    counts = f"DCGM_EXP_CLOCK_EVENTS_COUNT{{clock_event={event}}} > 0 < 1e6"
    return expand(f"group by (gpu) ($peak($its_gpu({bits} or {counts})))", names)


def _once(nodes: str) -> str:
    """Each node as it was last seen. Prometheus works that out once, and not at every step of a graph."""
    return rewrite(nodes, lambda it: f"({it} @ end() or on (node) last_over_time({it}[__range] @ end()))")


def _left_out(nodes: str, label: str) -> str:
    # Only "All" matches a label that is missing, and then no series is read.
    known = _once(narrow(nodes, f'no_such_label!~"__{label}"'))
    return _not_chosen(f"topk by (node) (1, {known})", label)  # one that has left may have had several


def _not_chosen(query: str, label: str) -> str:
    """The series whose label the variable of the same name does not match."""
    return f'(label_replace({query}, "{label}", "", "{label}", "__{label}") unless on ({label}) vector(1))'


def _key(pool: str) -> str:
    """Stands for a pool in URLs and regular expressions. Grafana does not escape all that a name may hold."""
    return re.sub(r"[^A-Za-z0-9-]|^A(?=ll$)", lambda char: f"_{ord(char[0]):x}_", pool)


def _inert(text: str) -> str:
    """A string in which neither Grafana nor `promql` finds a variable."""
    return re.sub(r"[$\[_]", lambda char: f"\\x{ord(char[0]):02x}", quote(text))
