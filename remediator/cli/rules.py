"""`remediator rules`: the Prometheus rules, as a config tunes them."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from remediator.cli.common import BAD_INPUT, fail, failing_on

if TYPE_CHECKING:
    from remediator.catalog import Catalog

TuningFile = Annotated[
    Path | None, typer.Option(help="A config file or Helm values. Only telemetry, alerts, faults and pools count.")
]


class RuleFormat(StrEnum):
    RULES = "rules"
    PROMETHEUS_RULE = "prometheusrule"


def load_catalog(config: Path | None, namespace: str = "gpu-remediator") -> "Catalog":
    from pydantic import create_model

    from remediator.catalog import Catalog, CatalogSettings

    if not config:
        return Catalog()

    from remediator.config import Config, ConfigError
    from remediator.config.written import read_written

    # Rules are often rendered where the controller's addresses and token files do not exist. Its keys may be there
    # or not; a key that it does not know either is still refused.
    others = Config.model_fields.keys() - CatalogSettings.model_fields.keys()
    fields: dict[str, Any] = dict.fromkeys(others, (object, None))
    with failing_on(ConfigError):
        return Catalog(read_written(config, create_model("Tuning", __base__=CatalogSettings, **fields), namespace))


def rules(
    config: TuningFile = None,
    form: Annotated[RuleFormat, typer.Option("--format", case_sensitive=False)] = RuleFormat.RULES,
    namespace: Annotated[str, typer.Option(help="Of the PrometheusRule and the release.")] = "gpu-remediator",
    label: Annotated[
        list[str] | None, typer.Option(help="KEY=VALUE on the PrometheusRule, such as release=kube-prometheus-stack.")
    ] = None,
) -> None:
    """Print the Prometheus rules that detect the faults."""
    labels = {}
    for pair in label or ():
        if not (match := re.fullmatch(r"([\w./-]+)=([\w.-]*)", pair, re.ASCII)):
            fail(f"--label {pair[:80]!r} is not KEY=VALUE", BAD_INPUT)
        labels[match[1]] = match[2]
    if labels and form is RuleFormat.RULES:
        fail("--label is for --format prometheusrule; a plain rule file has no metadata", BAD_INPUT)
    catalog = load_catalog(config, namespace)
    text = catalog.rules_yaml() if form is RuleFormat.RULES else catalog.prometheus_rule_yaml(namespace, labels)
    typer.echo(text, nl=False)
