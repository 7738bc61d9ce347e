"""The Prometheus rules as the chart needs them, since Helm cannot run the catalog's compiler.

The catalog is compiled once with a recognisable value for everything that Helm may tune, and each becomes a
@@placeholder@@ that deploy/templates/_rules.tpl fills in. Settings that change the rules' structure are compiled by
`remediator chart-rules` instead.
"""

import itertools
import json
import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, field_validator, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString

from remediator.catalog import Catalog, CatalogSettings, library
from remediator.catalog.dashboards import dashboard_files
from remediator.catalog.entries import UNKNOWN_XID_ALERT, XID_ALERT
from remediator.catalog.fault import Fault, Scope, parameter_type
from remediator.catalog.promql import quote
from remediator.catalog.telemetry import JOBS, NAMESPACES, TARGET_LABELS, Alerts, Telemetry, kube_label
from remediator.catalog.trust import RECORDED_HERE
from remediator.catalog.xids import XID_CHECK
from remediator.config import Config
from remediator.config.yamlfile import read_model, read_text
from remediator.core.faults import ActionName
from remediator.core.values import format_duration
from remediator.install.access import LEAST_CONFIG

Json = dict[str, Any]

_PLAIN = ("rackLabel", "nvlinkDomainLabel", "stepTimeMetric", "ncclTimeoutMetric")
_CLUSTER, _TARGET = 'cluster="CLUSTER"', 'namespace="TARGET"'
_MATCHERS = re.compile(rf"(?P<recorded>{RECORDED_HERE})?(?P<opening>\{{|, ){_CLUSTER}(?P<raw>, {_TARGET})?\}}")
# The release's own namespace is known only to Helm, so these stay open in compiled rules too.
_NAMESPACE_MARKS = {exporter: (f"@@{exporter} namespaces@@",) for exporter in NAMESPACES}
_RUNBOOK = "@@runbookUrl@@"


class _Marks:
    """Hands out values that occur nowhere else in the rules, and later replaces what they were compiled to."""

    def __init__(self) -> None:
        self._numbers = itertools.count(9_000_001)
        self.placeholders: dict[str, str] = {}

    def like(self, default: float | str, name: str) -> float | str:
        number, kind = next(self._numbers), parameter_type(default)
        if kind == "number":
            self.placeholders[str(number)] = name
            return number
        if kind == "text":
            self.placeholders[quote(f"text{number}")] = name
            return f"text{number}"
        self.placeholders |= {format_duration(timedelta(seconds=number)): name, str(number): f"{name} in seconds"}
        return f"{number}s"

    def replace(self, query: str) -> str:
        found = "|".join(map(re.escape, self.placeholders))
        return re.sub(rf"(?<!\w)(?:{found})(?!\w)", lambda match: f"@@{self.placeholders[match[0]]}@@", query)


def tunable_rules() -> Json:
    marks = _Marks()
    catalog = _with_namespaces_open(_marked_settings(marks))
    critical = catalog.compiler.expand("$critical_faults")
    marks.placeholders[critical] = "critical faults"
    groups = catalog.rule_groups()
    for place, group in enumerate(groups):
        group["name"] = group["name"].removesuffix("-CLUSTER")
        for rule in group["rules"]:
            _open_up(rule, marks, own_metrics=place > 0)
    telemetry = Telemetry().model_dump(by_alias=True)
    return {
        "telemetry": {key: telemetry[key] for key in _PLAIN},
        "jobs": {exporter: list(names) for exporter, names in JOBS.items()},
        "namespaces": {exporter: list(names) for exporter, names in NAMESPACES.items()},
        "targetLabels": sorted(TARGET_LABELS),
        "alerts": Alerts().model_dump(by_alias=True),
        "faults": {name: _defaults(fault) for name, fault in library.shipped_faults().items()},
        "takesNodeOut": [str(action) for action in ActionName if action.takes_node_out],
        "mayBeCritical": critical.split('"')[1].split("|"),
        "groups": groups,
    }


def _with_namespaces_open(settings: CatalogSettings) -> Catalog:
    telemetry = settings.telemetry.model_copy(update={"namespaces": settings.telemetry.namespaces | _NAMESPACE_MARKS})
    return Catalog(settings.model_copy(update={"telemetry": telemetry}))


def _unindented(query: str) -> str:
    """Indentation is a third of the rules' size, and `kubectl apply` must fit them into one annotation."""
    return re.sub(r"\n +", "\n", query)


def _marked_settings(marks: _Marks) -> CatalogSettings:
    faults: Json = {}
    for name, fault in library.shipped_faults().items():
        faults[name] = {"parameters": {key: marks.like(it, f"{name}.{key}") for key, it in fault.parameters.items()}}
        if name != XID_CHECK:  # The heaviest that it can be, so that it has an alert and a place among the critical.
            faults[name]["ladder"] = [ActionName.NOTIFY if fault.scope is Scope.FLEET else ActionName.QUARANTINE]
    for key in _PLAIN:
        marks.placeholders[kube_label(f"the_{key}") if key.endswith("Label") else f"the_{key}"] = key
    telemetry = {
        "selector": f"{_CLUSTER}, {_TARGET}",
        "jobs": {exporter: f"JOB{exporter}" for exporter in JOBS},
        **{key: f"the_{key}" for key in _PLAIN},
    }
    marks.placeholders |= {f'job="JOB{exporter}"': f"{exporter} jobs" for exporter in JOBS}
    alerts = {"runbookUrl": _RUNBOOK, "eventHold": marks.like("5m", "eventHold")}
    marked = {"telemetry": telemetry, "alerts": alerts, "faults": faults}
    return CatalogSettings.model_validate(marked, context={"any_range": True})


def _open_up(rule: Json, marks: _Marks, *, own_metrics: bool) -> None:
    def matchers(match: re.Match[str]) -> str:
        which = "raw" if match["raw"] else "recorded" if match["recorded"] else "service"
        return f"@@only {which}@@" if match["opening"] == "{" else f"{match['recorded'] or ''}@@and {which}@@}}"

    rule["expr"] = LiteralScalarString(_unindented(marks.replace(_MATCHERS.sub(matchers, rule["expr"]))))
    del rule["labels"]["cluster"]
    if rule.get("alert") in (XID_ALERT, UNKNOWN_XID_ALERT):
        rule["tunedBy"] = XID_CHECK
    elif "alert" in rule and not own_metrics:
        rule["tunedBy"] = rule["labels"]["fault"]


def _defaults(fault: Fault) -> Json:
    return {"parameters": dict(fault.parameters), "ladder": list(map(str, fault.ladder)), "labels": list(fault.labels)}


_CONFIG_ONLY = Config.model_fields.keys() - {"webhook"}


class _Values(BaseModel):
    config: Config = Field({}, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _not_a_config_file(cls, values: object) -> object:
        if isinstance(values, Mapping) and (misplaced := sorted(_CONFIG_ONLY & values.keys())):
            raise ValueError(f"in Helm values, these keys belong under `config`: {', '.join(misplaced)}")
        return values

    @field_validator("config", mode="before")
    @classmethod
    def _with_what_the_chart_supplies(cls, config: object) -> object:
        if not isinstance(config, Mapping):
            return config
        written = {key: config[key] for key in LEAST_CONFIG if isinstance(config.get(key), Mapping)}
        return {**LEAST_CONFIG, **config, **{key: {**LEAST_CONFIG[key], **value} for key, value in written.items()}}


def compiled_values(values_file: Path) -> Json:
    """Helm values with the finished rules, and the settings that they came from, so that the chart notices a change."""
    config = read_model(values_file, _Values).config
    # As Helm will see them, with the keys that hold nothing.
    written = (YAML(typ="safe").load(read_text(values_file)) or {}).get("config") or {}
    source = {key: written[key] for key in CatalogSettings.model_fields if written.get(key)}
    groups = _with_namespaces_open(config).rule_groups()
    for rule in (rule for group in groups for rule in group["rules"]):
        rule["expr"] = LiteralScalarString(_unindented(rule["expr"]))
    return {"compiledRules": {"source": source, "groups": groups, "dashboards": compact_dashboards(config)}}


def compact_dashboards(settings: CatalogSettings) -> dict[str, str]:
    return {
        name: json.dumps(json.loads(text), separators=(",", ":")) for name, text in dashboard_files(settings).items()
    }
