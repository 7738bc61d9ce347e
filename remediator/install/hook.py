"""What the chart's hook writes into the release's PrometheusRule and dashboards, which Helm makes empty."""

import json
import re

from remediator.catalog import Catalog, CatalogSettings
from remediator.catalog.dashboards import dashboard_files
from remediator.catalog.rules import to_yaml
from remediator.clients.kubernetes import Json, Kube, NotFound
from remediator.config import ConfigError
from remediator.install.manifests import NAME

# The Prometheus operator leaves a larger one out.
_LARGEST_RULES = 2**19


def patches(
    settings: CatalogSettings, rules_in: str | None, dashboards_in: str | None, datasource: str | None = None
) -> dict[str, Json]:
    """By API path."""
    found: dict[str, Json] = {}
    if rules_in:
        path = f"/apis/monitoring.coreos.com/v1/namespaces/{rules_in}/prometheusrules/{NAME}"
        found[path] = {"spec": _rules(settings)}
    if dashboards_in:
        for name, data in dashboard_data(settings, datasource).items():
            found[f"/api/v1/namespaces/{dashboards_in}/configmaps/{name}"] = {"data": data}
    return found


async def write(kube: Kube, path: str, patch: Json) -> bool:
    """False if Helm has not made the object yet."""
    try:
        await kube.patch(path, patch)
    except NotFound:
        return False
    return True


def dashboard_data(settings: CatalogSettings, datasource: str | None = None) -> dict[str, dict[str, str]]:
    return {
        f"{NAME}-dashboard-{file.removesuffix('.json')}": {f"{NAME}-{file}": json.dumps(json.loads(text))}
        for file, text in dashboard_files(settings, datasource).items()
    }


def _rules(settings: CatalogSettings) -> Json:
    groups = Catalog(settings).rule_groups()
    for rule in (rule for group in groups for rule in group["rules"]):
        rule["expr"] = re.sub(r"\n +", "\n", rule["expr"])  # indentation is a third of their size
    if (size := len(to_yaml({"groups": groups}).encode())) > _LARGEST_RULES:
        raise ConfigError(
            f"the rules take {size // 1024} KiB, and the Prometheus operator loads at most "
            f"{_LARGEST_RULES // 1024} KiB; remove some faults or overrides"
        )
    return {"groups": groups}
