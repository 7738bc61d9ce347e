"""What several commands share."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer

BAD_INPUT = 2

Kubeconfig = Annotated[
    Path | None, typer.Option(help="Defaults to $KUBECONFIG, then in-cluster credentials, then ~/.kube/config.")
]
KubeContext = Annotated[str | None, typer.Option(help="The kubeconfig context to use.")]


def fail(message: str, code: int = 1) -> NoReturn:
    typer.echo(f"error: {message}", err=True)
    raise typer.Exit(code)
