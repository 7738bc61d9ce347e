"""A config as people keep it: a file of its own, or under `config` in the chart's values."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationInfo, create_model, model_validator

from remediator.catalog.settings import BEING_WRITTEN
from remediator.config.model import Config
from remediator.config.yamlfile import read_model

M = TypeVar("M", bound=BaseModel)

DEFAULT_NAMESPACE = "gpu-remediator"
NO_PROMETHEUS = "http://prometheus.invalid"
PLACEHOLDERS = {"prometheus": {"url": NO_PROMETHEUS}, "webhook": {"tokenFile": "unused"}}
CHART_ONLY = {"config", "image", "imagePullSecrets", "compiledRules", "crds", "monitoring", "dashboards", "tls"}
CHART_ONLY |= {"dcgmExporter", "people", "rbac", "networkPolicy", "controller", "agent", "global", "enabled"}

_CONFIG_ONLY = Config.model_fields.keys() - {"webhook"}


class _Either(BaseModel, extra="allow"):
    pass


class _Values(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _as_the_chart_reads_them(cls, values: Mapping[str, Any], info: ValidationInfo) -> object:
        if misplaced := sorted(_CONFIG_ONLY & values.keys()):
            raise ValueError(f"in Helm values, these keys belong under `config`: {', '.join(misplaced)}")
        if unknown := sorted(values.keys() - CHART_ONLY - {"webhook"}):
            raise ValueError(f"the chart has no such values: {', '.join(unknown)}")
        supplied = _supplied(values, (info.context or {})["namespace"])
        return {"config": _filled(values.get("config"), PLACEHOLDERS | supplied)}


def read_written(path: Path, model: type[M], namespace: str = DEFAULT_NAMESPACE, *, in_force: bool = False) -> M:
    """`namespace` is the release's. A config that is `in_force` opens as it does in the controller."""
    keys, context = read_model(path, _Either).model_fields_set, {BEING_WRITTEN: not in_force, "namespace": namespace}
    if "config" not in keys and not (keys & CHART_ONLY and not keys & _CONFIG_ONLY):
        return read_model(path, model, context)
    config: M = vars(read_model(path, create_model("Values", __base__=_Values, config=(model, ...)), context))["config"]
    return config


def _supplied(values: Mapping[str, Any], namespace: str) -> dict[str, Any]:
    """What shapes the rules, of all that `remediator.config` in the chart's _helpers.tpl adds."""
    sections = {key: section for key, section in values.items() if isinstance(section, Mapping)}
    monitoring, exporter = sections.get("monitoring", {}), sections.get("dcgmExporter", {})
    namespaces: dict[str, object] = {"controller": namespace} if namespace != DEFAULT_NAMESPACE else {}
    if (dcgm := exporter.get("namespace")) and dcgm != "gpu-operator":
        namespaces["dcgm"] = dcgm
    if (stack := monitoring.get("namespace")) and stack != "monitoring":
        namespaces |= dict.fromkeys(("nodeExporter", "kubeStateMetrics", "bmc"), (stack, "kube-system"))
    supplied: dict[str, Any] = {"telemetry": {"namespaces": namespaces}} if namespaces else {}
    if "false" not in (monitoring.get("operator"), monitoring.get("alertmanagerConfig")):  # the reader leaves it text
        supplied["alerts"] = {"labels": {"namespace": namespace}}
    return supplied


def _filled(written: object, supplied: object) -> object:
    if not (isinstance(written, Mapping) and isinstance(supplied, Mapping)):
        return supplied if written is None else written
    return {**written, **{key: _filled(written.get(key), value) for key, value in supplied.items()}}
