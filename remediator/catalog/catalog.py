"""The catalog as one config has tuned it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from remediator.catalog import entries
from remediator.catalog.compiler import CHECK, Compiler
from remediator.catalog.fault import Fault
from remediator.catalog.queries import Queries
from remediator.catalog.rules import RuleBuilder, to_yaml
from remediator.catalog.service import service_group
from remediator.catalog.settings import CatalogSettings
from remediator.catalog.xids import XID_CHECK, check_behind
from remediator.core.model.faults import FaultKind, Remedy

_HEADER = "# Rendered by `remediator rules`. Tune it in the config file and render it again.\n"
_SERVER_SIDE = "# Use `kubectl apply --server-side`: this can be too large for the annotation of a client-side apply.\n"


class Catalog:
    def __init__(self, settings: CatalogSettings | None = None) -> None:
        self.settings = settings or CatalogSettings()
        self._remedies: dict[str, tuple[Fault, list[Remedy]]] = {}

    @cached_property
    def faults(self) -> Mapping[str, Fault]:
        """Every entry as tuned, with `xid`, which holds the check that all Xid codes share."""
        return entries.merge(self.settings.faults)

    @cached_property
    def queries(self) -> Queries:
        return Queries(self.faults, self.compiler)

    @cached_property
    def compiler(self) -> Compiler:
        return Compiler(self.settings.telemetry, self.faults, self.settings.pools)

    def entry(self, fault: str) -> Fault | None:
        return self.faults.get(fault) or entries.shipped(fault)

    def remedy(self, fault: str, node_labels: Mapping[str, str] = {}) -> Remedy | None:
        if fault not in self._remedies:
            if fault == XID_CHECK or not (entry := self.entry(fault)):
                return None
            variants = [entries.remedy(fault, variant, self.faults, self.compiler) for variant in entry.ruled]
            self._remedies[fault] = entry, variants
        entry, remedies = self._remedies[fault]
        at = self.compiler.overrides.first(entry, node_labels) if len(remedies) > 1 else None
        return remedies[-1 if at is None else at]

    def is_event(self, fault: str) -> bool:
        remedy = self.remedy(fault)
        return remedy is not None and remedy.kind is FaultKind.EVENT

    def check(self, fault: str) -> str:
        """The PromQL that records a fault, laid out for reading. Empty if nothing does."""
        rules = (rule for group in self.rule_groups() for rule in group["rules"])
        check = check_behind(fault)
        return next((str(rule["expr"]) for rule in rules if rule.get("labels", {}).get("check") == check), "")

    def names(self) -> list[str]:
        return [name for name in self.faults if name != XID_CHECK]

    def owns(self, alert_labels: Mapping[str, str]) -> bool:
        """False for another cluster's alert. The rules stamp the cluster's labels on every alert of ours."""
        return all(alert_labels.get(label) == value for label, value in self.settings.telemetry.cluster.items())

    def rule_groups(self) -> list[dict[str, Any]]:
        finding = RuleBuilder(self.settings, self.faults, self.compiler).group()
        checks = sum(rule.get("record") == CHECK for rule in finding["rules"])
        groups = [finding, service_group(self.settings, self.compiler, checks)]
        for alert in (rule for group in groups for rule in group["rules"] if "alert" in rule):
            entry = self.faults.get(alert["labels"].get("fault", ""))
            # Overwriting a label that tells a fault's series apart would merge them, and fail the rule.
            taken = {*alert["labels"], *(entry.labels if entry else ())}
            alert["labels"] |= {name: value for name, value in self.settings.alerts.labels.items() if name not in taken}
        return groups

    def rules_yaml(self) -> str:
        return _HEADER + to_yaml({"groups": self.rule_groups()})

    def prometheus_rule_yaml(self, namespace: str, labels: Mapping[str, str]) -> str:
        metadata = {
            "name": "gpu-remediator",
            "namespace": namespace,
            "labels": {"app.kubernetes.io/name": "gpu-remediator", **labels},
        }
        resource = {"apiVersion": "monitoring.coreos.com/v1", "kind": "PrometheusRule", "metadata": metadata}
        return _HEADER + _SERVER_SIDE + to_yaml(resource | {"spec": {"groups": self.rule_groups()}})
