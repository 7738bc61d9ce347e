"""The Prometheus rules that find faults.

They are one group, because a group is evaluated in order and at one instant: a check can consult those before it, and
an alert sees its check's newest result.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from io import StringIO
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString

from remediator.catalog import library
from remediator.catalog.compiler import CHECK, IDENTITY, RECORDED, Compiler, highest
from remediator.catalog.entries import UNKNOWN_XID_ALERT, XID_ALERT, alert_name, is_own
from remediator.catalog.fault import Fault, Scope
from remediator.catalog.promql import either, lay_out, quote, selections, with_label
from remediator.catalog.proofs import checks_named, recorded
from remediator.catalog.settings import CatalogSettings
from remediator.catalog.trust import RENAMED
from remediator.catalog.xids import XID_CHECK, code_of, fault_name
from remediator.core.model.faults import FaultKind
from remediator.core.model.values import format_duration

Rule = dict[str, Any]

_AGENT_OUTLASTS = "2h"
_NEWS_SECONDS = 300

_WHERE = "{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}"


def to_yaml(document: object) -> str:
    yaml, text = YAML(), StringIO()
    yaml.width = 1 << 20
    yaml.version = (1, 1)  # as kubectl reads it, where an unquoted `no` is false
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(document, text)
    return text.getvalue().removeprefix("%YAML 1.1\n---\n")


def severity(fault: Fault) -> str | None:
    """None for a fault that is recorded and raises no alert."""
    if not fault.alerts:
        return None
    return "critical" if any(action.takes_node_out for action in fault.ladder) else "warning"


class RuleBuilder:
    def __init__(self, settings: CatalogSettings, faults: Mapping[str, Fault], compiler: Compiler) -> None:
        self._settings = settings
        self._faults = faults
        self._compiler = compiler

    def group(self) -> dict[str, Any]:
        # Equal group names in one file are refused, and a shared store may load several clusters' rules.
        name = "-".join(["gpu-remediator", *self._settings.telemetry.cluster.values()])
        return {"name": name, "rules": list(self._rules())}

    def _rules(self) -> Iterator[Rule]:
        recordings = dict(library.shared().recordings)
        if any(override.model for fault in self._faults.values() for override in fault.overrides):
            recordings["node_info"] = f"$with_model({recordings['node_info']})"
        earlier: set[str] = set()
        for name, fault in self._faults.items():
            if code_of(name) or not (check := self._check(name, fault)):
                continue
            # Each recording comes just before its first use, so that the Xid alerts leave first.
            yield from self._recordings(f"{RECORDED}gpus_reporting {check}", recordings, earlier)
            yield self._rule("record", CHECK, recorded(CHECK, check, earlier), {"check": name})
            earlier.add(name)
            for alert in self._xid_alerts() if name == XID_CHECK else self._alerts(name, fault):
                yield from self._recordings(alert["expr"], recordings, earlier)
                yield alert

    def _recordings(self, query: str, pending: dict[str, str], earlier: set[str]) -> Iterator[Rule]:
        for name in list(pending):
            if name in pending and (metric := RECORDED + name) in query:
                recording = self._compiler.expand(pending.pop(name))
                yield from self._recordings(recording, pending, earlier)
                yield self._rule("record", metric, recorded(metric, recording, earlier), {})

    def _rule(self, kind: str, name: str, query: str, labels: Mapping[str, str]) -> Rule:
        rule: Rule = {kind: name, "expr": LiteralScalarString(lay_out(self._compiler.finish(query, in_rule=True)))}
        if stamped := {**labels, **self._settings.telemetry.cluster}:
            rule["labels"] = stamped
        return rule

    def _check(self, name: str, fault: Fault) -> str | None:
        queries = [self._failing(it) if it.enabled or name in self._relied_on else None for it in fault.ruled]
        if not any(queries):
            return None
        query = self._compiler.overrides.together(fault, queries)
        if fault.scope is not Scope.FLEET:
            query = f"({query}) unless on (node) vector(1)"  # drops the series that name no node
        if name == XID_CHECK:
            return f'label_replace({self._counted(query)}, "fault", "xid-$1", "xid", "(.+)")'
        kept = {label: renamed for label, renamed in RENAMED.items() if label in fault.labels}
        return with_label(_renamed(query, kept), "fault", name)

    @cached_property
    def _relied_on(self) -> set[str]:
        """Switching one fault off must neither blind a critical one, nor have it take the blame instead.

        `$critical_faults` only collects causes, of which there may well be fewer.
        """
        return {
            check
            for name, fault in self._faults.items()
            if not code_of(name) and any(severity(variant) == "critical" for variant in fault.variants)
            for selection in selections(self._compiler.expand(fault.check, fault.parameters))
            for check in checks_named(selection)
            if check != name and "$critical_faults" not in fault.check
        }

    def _failing(self, fault: Fault) -> str:
        query = self._compiler.unless_held_back(self._compiler.results(fault), fault)
        return f"({query} and on (node) {RECORDED}gpus_expected)" if fault.scope is Scope.HOST else query

    def _counted(self, xids: str) -> str:
        """Holds back the codes tuned to "N times in T" until they have happened that often."""
        codes, often = [], []
        for name, fault in self._faults.items():
            if (code := code_of(name)) and float(fault.parameters["times"]) > 1:
                codes.append(with_label("vector(1)", "xid", str(code)))
                often.append(self._compiler.expand(f'$xid_count("{code}", $window) >= $times', fault.parameters))
        if not codes:
            return xids
        return f"({xids}) unless on (xid) ({either(codes)}) or ({xids}) and on (node, uuid, xid) ({either(often)})"

    def _alerts(self, name: str, fault: Fault) -> Iterator[Rule]:
        variants, firing = fault.ruled, self._firing(f"fault={quote(name)}", fault)
        if len({(severity(variant), variant.sustained) for variant in variants}) == 1:
            variants = variants[-1:]
        queries = self._compiler.overrides.apart(fault, firing) if len(variants) > 1 else [firing]
        anchor = "own-faults" if is_own(name, fault) else name
        for number, (variant, query) in enumerate(zip(variants, queries, strict=True), start=1):
            labels = {"fault": name} | ({"override": str(number)} if number < len(variants) else {})
            yield from self._alert(alert_name(name, self._faults), query, variant, labels, fault.title or name, anchor)

    def _xid_alerts(self) -> Iterator[Rule]:
        xids = {name: fault for name, fault in self._faults.items() if code_of(name)}
        tuned = {fault_name(key) for key in self._settings.faults}
        shared, title = self._faults[XID_CHECK], "Xid {{ $labels.xid }}"
        for level in ("critical", "warning"):
            names = [name for name, fault in xids.items() if severity(fault) == level and name not in tuned]
            if names:
                query = self._firing(f'check="{XID_CHECK}", xid=~"{_codes(names)}"', shared)
                like = shared.model_copy(update={"ladder": xids[names[0]].ladder})
                yield from self._alert(XID_ALERT, query, like, {}, title, "{{ $labels.fault }}")
        query = self._firing(f'check="{XID_CHECK}", xid!~"|{_codes(list(xids))}"', shared)
        yield from self._alert(UNKNOWN_XID_ALERT, query, shared, {}, f"Unknown {title}", XID_CHECK)
        for name in xids:
            if name in tuned:
                yield from self._alerts(name, xids[name])

    def _firing(self, matchers: str, fault: Fault) -> str:
        labels = ("fault", *IDENTITY[fault.scope], *fault.labels)
        restored = {renamed: label for label, renamed in RENAMED.items() if label in fault.labels}
        if fault.kind is FaultKind.STATE:
            return highest(_renamed(f"{CHECK}{{{matchers}}}", restored), labels)

        def held(more: str, hold: str = format_duration(self._settings.alerts.event_hold)) -> str:
            return highest(_renamed(f"last_over_time({CHECK}{{{matchers}{more}}}[{hold}])", restored), labels)

        if fault.scope is not Scope.GPU:
            return held("")
        # The agent knows no GPU index. Its series must not make a second alert beside the exporter's.
        # Nor after it: a reset restarts the exporter, while the agent goes on showing that Xid's time.
        with_index, earlier = held(', gpu!=""'), held(', gpu!=""', _AGENT_OUTLASTS)
        news = f"{held('')} > time() - {_NEWS_SECONDS} or {held('')} unless ignoring (gpu) {earlier}"
        return f"({with_index} or ignoring (gpu) ({news}))"

    def _alert(
        self, name: str, query: str, fault: Fault, labels: dict[str, str], title: str, anchor: str
    ) -> Iterator[Rule]:
        if not (level := severity(fault)):
            return
        rule = self._rule("alert", name, query, labels | {"severity": level})
        if fault.sustained:
            rule["for"] = format_duration(fault.sustained)
        details = "".join(
            f"{{{{ with $labels.{label} }}}}, {label} {{{{ . }}}}{{{{ end }}}}"
            for label in fault.labels
            if label != "xid"
        )
        rule["annotations"] = {
            "summary": title + (_WHERE if fault.scope is not Scope.FLEET else "") + details,
            "description": "`remediator faults {{ $labels.fault }}` prints the runbook.",
            "runbook_url": fault.runbook_url or f"{self._settings.alerts.runbook_url}#{anchor}",
        }
        yield rule


def _renamed(query: str, names: Mapping[str, str]) -> str:
    for old, new in names.items():
        query = with_label(f'label_join({query}, "{new}", "", "{old}")', old, "")
    return query


def _codes(names: list[str]) -> str:
    return "|".join(str(code_of(name)) for name in names)
