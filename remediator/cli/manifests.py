"""The commands that print what goes into a cluster or an editor."""

from pathlib import Path
from typing import Annotated

import typer

from remediator.cli.cluster import Cluster
from remediator.cli.common import BAD_INPUT, fail, failing_on
from remediator.cli.dashboards import DataSource


def crds() -> None:
    """Print the CustomResourceDefinitions as YAML."""
    from remediator.install import manifests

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
    from remediator.install import access
    from remediator.install.manifests import as_yaml

    with failing_on(ConfigError):
        settings = load_config(config) if config else Config.model_validate(access.LEAST_CONFIG)
    typer.echo(as_yaml(access.for_config(settings, namespace)), nl=False)


def config_schema() -> None:
    """Print the config file's JSON Schema, for an editor."""
    import json

    from remediator.config import schema

    typer.echo(json.dumps(schema.config_schema(), indent=2))


def hook(
    cluster: Cluster,
    config: Annotated[Path, typer.Option(help="The config file.")],
    rules_in: Annotated[str | None, typer.Option(metavar="NAMESPACE", help="Of the release's PrometheusRule.")] = None,
    dashboards_in: Annotated[str | None, typer.Option(metavar="NAMESPACE", help="Of its dashboards.")] = None,
    datasource: DataSource = None,
) -> None:
    """Check a release's config, and write its rules and dashboards."""
    from remediator.clients.kubernetes import Kube
    from remediator.config import Config, ConfigError
    from remediator.config.written import read_written
    from remediator.install.hook import patches, write

    try:
        wanted = patches(read_written(config, Config), rules_in, dashboards_in, datasource)
    except ConfigError as error:
        fail(f"the values under `config` are refused:\n{error}", BAD_INPUT)

    async def work(kube: Kube) -> None:
        for path, patch in wanted.items():
            typer.echo(f"{path}: {'written' if await write(kube, path, patch) else 'not there yet'}")

    cluster.run(work)
