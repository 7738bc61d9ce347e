"""Mistakes in `faults` that only a fleet's data show. The doctor and the backtest both judge and word them here."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from enum import StrEnum

from remediator.catalog import library
from remediator.catalog.catalog import Catalog
from remediator.catalog.compiler import CHECK, RECORDED
from remediator.catalog.entries import is_own
from remediator.catalog.fault import Fault, Override, Scope
from remediator.catalog.overrides import Labels
from remediator.catalog.promql import STRING, Selection, rewrite, selections
from remediator.catalog.trust import exporter_of, names_its_job
from remediator.catalog.xids import fault_name
from remediator.core.model.cluster import MODEL_LABEL
from remediator.core.model.text import excerpt, listed
from remediator.core.model.values import Selector

Fleet = Mapping[str, Labels]  # the managed nodes

_COMPARISON = re.compile(rf"{STRING}|\{{(?:{STRING}|[^}}\"'`])*+\}}|([<>]=?+|[=!]=)(?!\s*(?i:bool)\b)")
_WORD_END = re.compile(r"[-_.:]|$")


class Kind(StrEnum):
    NO_METRIC = "no-metric"
    NOT_BELIEVED = "not-believed"
    NO_NODE = "no-node"
    NO_SERIES = "no-series"
    UNKNOWN_NODES = "unknown-nodes"
    MOST_NODES = "most-nodes"
    UNUSED_OVERRIDE = "unused-override"
    IDLE_SWEEP = "idle-sweep"


@dataclass(frozen=True, slots=True)
class Mistake:
    fault: str
    kind: Kind
    summary: str
    fix: str
    grave: bool = True  # otherwise it may be meant
    nodes: Collection[str] = ()

    @property
    def blinds(self) -> bool:
        return self.grave and self.kind not in (Kind.MOST_NODES, Kind.UNUSED_OVERRIDE, Kind.IDLE_SWEEP)


@dataclass(frozen=True, slots=True)
class Store:
    """Prometheus, at present or over a period."""

    ask: Callable[[str], Sequence[Labels] | None]  # the series of a query that is still to be finished; None if refused
    metrics: Callable[[], Collection[str]]
    failing: Callable[[str], Collection[str]]  # the nodes that a fault's check matches at one time


def enabled_on(catalog: Catalog, fault: Fault, fleet: Fleet) -> set[str]:
    enabled, first = [variant.enabled for variant in fault.variants], catalog.compiler.overrides.first
    return {node for node, labels in fleet.items() if enabled[-1 if (at := first(fault, labels)) is None else at]}


def in_own_faults(catalog: Catalog, fleet: Fleet, store: Store) -> Iterator[Mistake]:
    for name, fault in catalog.faults.items():
        if is_own(name, fault) and (nodes := enabled_on(catalog, fault, fleet)):
            yield from _Own(name, fault, catalog, store).mistakes(nodes, fleet)


@dataclass(frozen=True, slots=True)
class _Own:
    name: str
    fault: Fault
    catalog: Catalog
    store: Store

    def mistakes(self, enabled: set[str], fleet: Fleet) -> Iterator[Mistake]:
        named = self._nodes_named()
        # A check may have results without one of its metrics, or name in `inputs` what is there in health.
        has_inputs = self._has_inputs()
        lacking = [replace(one, grave=named is None and not has_inputs) for one in self._lacking()]
        lacking = [one for one in lacking if not (has_inputs and one.kind is Kind.NO_METRIC)]
        yield from lacking
        if self.fault.scope is Scope.FLEET or any(one.grave for one in lacking):
            return
        if named == set():
            labels = listed(["node"] if self.fault.labelled else list(self.catalog.settings.telemetry.host_labels), 7)
            fix = f"Keep one of the labels {labels} in its result, or make `node` with label_replace."
            yield self._mistake(Kind.NO_NODE, "its check gives results with no node, which the rules drop.", fix)
        elif not lacking and self.store.ask(f"group({self.catalog.queries.seen(self.name)})") == []:
            summary = "its metrics exist, but its matchers or its joins leave none of their series, so it sees no node."
            fix = "Run each part of the check alone. If only a fault brings a series, name another in `inputs`."
            yield self._mistake(Kind.NO_SERIES, summary, fix)
        elif named:
            yield from self._misnamed(named, enabled, fleet)
        if len(failing := enabled.intersection(self.store.failing(self.name))) > max(1, len(enabled) / 2):
            summary = f"its check matches most of the fleet: {len(failing)} of {len(enabled)} nodes at once."
            fix = "A check must give series only for what is broken. Look at its comparison, threshold and unit."
            acts = any(action.takes_node_out for variant in self.fault.variants for action in variant.ladder)
            yield replace(self._mistake(Kind.MOST_NODES, summary, fix), grave=acts, nodes=failing)

    def _misnamed(self, named: set[str], enabled: set[str], fleet: Fleet) -> Iterator[Mistake]:
        strays, unseen, some = sorted(named - fleet.keys()), enabled - named, not named.isdisjoint(fleet)
        if some:
            # An exporter may well cover other machines too. Only another form of an unseen node's name is suspect.
            stems = {node.lower().partition(".")[0] for node in unseen}
            strays = [it for it in strays if any(it[: end.start()].lower() in stems for end in _WORD_END.finditer(it))]
        if strays:
            summary = f"its series name {listed(list(map(_quoted, strays)))}, and no managed node is so called."
            fix = f"Make `node` the Node's name with label_replace, like {_quoted(_nearest(strays[0], unseen))}."
            yield replace(self._mistake(Kind.UNKNOWN_NODES, summary, fix), grave=not some)

    def _mistake(self, kind: Kind, summary: str, fix: str) -> Mistake:
        return Mistake(self.name, kind, f"{self.name}: {summary}", fix)

    def _expanded(self, template: str) -> str:
        return self.catalog.compiler.expand(template, self.fault.parameters)

    def _has_inputs(self) -> bool:
        return any(self.store.ask(f"group({self._expanded(one)})") for one in self.fault.inputs)

    def _nodes_named(self) -> set[str] | None:
        """By the check's results if everything failed. None if even then it would have none."""
        check = _COMPARISON.sub(lambda it: f"{it[0]} bool " if it[1] else it[0], self._expanded(self.fault.check))
        # A matcher may pick the series that exist only during the fault, as state="dead" does.
        for query in dict.fromkeys((check, rewrite(check, _any_series))):
            if self.store.ask(f"group({query})"):
                results = self.catalog.compiler.results(self.fault.model_copy(update={"check": query}))
                found = self.store.ask(f"group by (node) ({results})")
                return None if found is None else {labels.get("node", "") for labels in found} - {""}
        return None

    def _lacking(self) -> Iterator[Mistake]:
        written = (self.fault.check, *self.fault.inputs, *self.fault.also_needs)
        # A macro's metrics are not the user's to mend. The others have no series while all is well.
        judged = set(re.findall(r"[\w:]+", " ".join(written))) - {CHECK, "ALERTS", "ALERTS_FOR_STATE"}
        judged -= {RECORDED + name for name in library.shared().recordings}
        read = (one for template in written for one in selections(self._expanded(template)))
        for one in dict.fromkeys(Selection(one.metric, _job_matchers(one)) for one in read):
            if one.metric in judged and self.store.ask(f"group({one})") == []:
                yield from self._why_empty(one)

    def _why_empty(self, one: Selection) -> Iterator[Mistake]:
        metric = one.metric
        if targets := self.store.ask(f'group by (job, namespace) ({metric}{{job=~".*"}})'):
            exporter = exporter_of(metric, self.catalog.settings.telemetry)
            keys = f"`telemetry.jobs.{exporter}` and `telemetry.namespaces.{exporter}`"
            fix = f"If that is your exporter, name it in {keys}."
            where = f"{metric} exists, but only from {listed(sorted(map(target_text, targets)))}"
            if one.matchers:
                yield self._mistake(Kind.NOT_BELIEVED, f"{where}, and the check names another job.", "Correct the job.")
            else:
                yield self._mistake(Kind.NOT_BELIEVED, f"{where}, which is not believed.", fix)
        elif targets is not None and metric in (known := self.store.metrics()):
            fix = "Check that its exporter is up, and that `telemetry.selector` takes its series in."
            yield self._mistake(Kind.NO_METRIC, f"the metric {metric} is known, but no series of it was found.", fix)
        elif targets is not None:
            likely = _nearest(metric, known, 0.6)
            summary = f"the metric {metric} does not exist." + f" The nearest name is {_quoted(likely)}." * bool(likely)
            fix = "Correct the name, or scrape its exporter. If only a fault brings it, name another in `inputs`."
            yield self._mistake(Kind.NO_METRIC, summary, fix)


def _job_matchers(selection: Selection) -> str:
    matchers = re.findall(rf"\w+\s*[=!~]+\s*(?:{STRING})", selection.matchers)
    return ", ".join(matcher for matcher in matchers if names_its_job(Selection("", matcher)))


def _any_series(selection: Selection) -> Selection:
    if not selection.metric or selection.metric.startswith(RECORDED):
        return selection
    return replace(selection, matchers=_job_matchers(selection))


def target_text(labels: Labels) -> str:
    job, namespace = (labels.get(label, "") for label in ("job", "namespace"))
    return f"the job {_quoted(job)}" + (f" in the namespace {_quoted(namespace)}" if namespace else "")


def written_overrides(catalog: Catalog) -> Iterator[tuple[str, int, Override]]:
    """Without those that rack-hot takes from gpu-hot."""
    for key, entry in catalog.settings.faults.items():
        yield from ((fault_name(key), at, override) for at, override in enumerate(entry.overrides))


def override_text(name: str, at: int, override: Override) -> str:
    return f"{name}: overrides.{at} ({override.nodes_text})"


def in_override(catalog: Catalog, name: str, at: int, fleet: Fleet) -> Iterator[Mistake]:
    fault, overrides = catalog.faults[name], catalog.compiler.overrides
    override = fault.overrides[at]
    takers = {overrides.first(fault, labels) for labels in fleet.values() if overrides.covers(override, labels)}
    if at in takers or not fleet:
        return
    if takers:
        earlier = (f"overrides.{n} ({it.nodes_text})" for n, it in enumerate(fault.overrides) if n in takers)
        cause = f"never applies: the first match wins, and all its nodes match {' or '.join(earlier)}."
        fix = "Move it up, or remove it."
    else:
        cause, fix = f"matches no node. {why_no_node(catalog, override, fleet)}", "Correct it, or label the nodes."
    yield Mistake(name, Kind.UNUSED_OVERRIDE, f"{override_text(name, at, override)} {cause}", fix, grave=False)


def why_no_node(catalog: Catalog, override: Override, fleet: Fleet) -> str:
    pool = next((pool for pool in catalog.settings.pools if pool.name == override.pool), None)
    if pool and not any(catalog.compiler.overrides.covers(Override(pool=pool.name), it) for it in fleet.values()):
        if any(map(pool.selector.matches, fleet.values())):
            return "The pool is empty: earlier pools take all its nodes."
        return f"The pool is empty. {_unmet(pool.selector, fleet)}".strip()
    models = {model for labels in fleet.values() if (model := labels.get(MODEL_LABEL))}
    if override.model and not any(re.fullmatch(override.model_regex, model) for model in models):
        words = {word: model for model in sorted(models) for word in (model, *re.split("[ -]", model))}
        likely = _nearest(override.model, words)
        return f"The nearest model is {_quoted(words[likely])}." if likely else f"No node has the label {MODEL_LABEL}."
    return (override.selector and _unmet(override.selector, fleet)) or "No node meets all of its conditions."


def _unmet(selector: Selector, fleet: Fleet) -> str:
    for term in selector.terms:
        if not term.negated and not any(map(term.matches, fleet.values())):
            if values := {labels[term.key] for labels in fleet.values() if term.key in labels}:
                return f"The nearest value of {term.key} is {_quoted(_nearest(min(term.values or ['']), values))}."
            likely = _nearest(term.key, {key for labels in fleet.values() for key in labels}, 0.6)
            return f"No node has the label {term.key}." + f" The nearest is {_quoted(likely)}." * bool(likely)
    return ""


def _nearest(name: str, known: Iterable[str], least_likeness: float = 0) -> str:
    folded = {one[:200].lower(): one for one in sorted(known)}
    return next((folded[one] for one in get_close_matches(name[:200].lower(), folded, 1, least_likeness)), "")


def _quoted(text: str) -> str:
    return repr(excerpt(text, 80))
