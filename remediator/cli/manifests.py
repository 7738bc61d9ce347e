"""The commands that print what goes into a cluster or an editor."""

from pathlib import Path
from typing import Annotated

import typer

from remediator.cli.common import BAD_INPUT, fail


def crds() -> None:
    """Print the CustomResourceDefinitions as YAML."""
    from remediator.controller import manifests

    typer.echo(manifests.as_yaml(manifests.crds()), nl=False)


def rbac(
    config: Annotated[
        Path | None,
        typer.Option(help="The config file, which decides the rights and the images. Default: shadow mode."),
    ] = None,
    namespace: Annotated[str, typer.Option(help="Where the controller runs.")] = "gpu-remediator",
) -> None:
    """Print the namespaces, the service account, the roles and the admission policies as YAML."""
    from remediator.config import Config, ConfigError, load_config
    from remediator.controller.manifests import as_yaml
    from remediator.install import access

    try:
        settings = load_config(config) if config else Config.model_validate(access.LEAST_CONFIG)
    except ConfigError as error:
        fail(str(error), BAD_INPUT)
    typer.echo(as_yaml(access.for_config(settings, namespace)), nl=False)


def config_schema() -> None:
    """Print the config file's JSON Schema, for an editor."""
    import json

    from remediator.config import schema

    typer.echo(json.dumps(schema.config_schema(), indent=2))


def chart_rules(values: Annotated[Path, typer.Argument(help="The Helm values file that holds `config`.")]) -> None:
    """Check the config in a Helm values file, and print further values with the rules compiled from it."""
    from remediator.catalog.rules import to_yaml
    from remediator.config import ConfigError
    from remediator.install.chart_rules import compiled_values

    try:
        typer.echo(to_yaml(compiled_values(values)), nl=False)
    except ConfigError as error:
        fail(str(error), BAD_INPUT)
