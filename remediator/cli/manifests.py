"""remediator crds, remediator rbac"""

from typing import Annotated

import typer


def crds() -> None:
    """Print the CustomResourceDefinitions as YAML."""
    from remediator.controller import manifests

    typer.echo(manifests.as_yaml(manifests.crds()), nl=False)


def rbac(namespace: Annotated[str, typer.Option(help="Where the controller runs.")] = "gpu-remediator") -> None:
    """Print the controller's namespaces, service account and roles as YAML."""
    from remediator.controller import manifests

    typer.echo(manifests.as_yaml(manifests.rbac(namespace)), nl=False)
