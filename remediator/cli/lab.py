"""`remediator lab`: a local cluster with simulated GPU nodes, to try the controller on."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from remediator.cli.common import failing_on

app = typer.Typer(
    help="Run real Kubernetes and monitoring with simulated GPU nodes, and break them.", no_args_is_help=True
)

Directory = Annotated[Path, typer.Option("--dir", help="Where the lab keeps its kubeconfig and its state.")]


@app.command()
def up(
    directory: Directory,
    nodes: Annotated[int, typer.Option(min=1, help="How many nodes to simulate.")] = 10,
    config: Annotated[
        Path | None, typer.Option(help="Controller settings to lay over the lab's own; edits apply while it runs.")
    ] = None,
) -> None:
    """Run the stack, the fleet and the controller in the foreground, until Ctrl-C."""
    from remediator.lab.configuration import read_overlay
    from remediator.lab.foreground import run_until_signal, terminal
    from remediator.lab.up import keep_open

    with _explained():
        overlay = read_overlay(config) if config else {}
        run_until_signal(lambda: keep_open(directory, nodes, config, overlay, terminal()))
    typer.echo("The lab is stopped.")


@app.command()
def inject(
    directory: Directory,
    node: Annotated[str, typer.Argument(help="Such as gpu-1.")],
    fault: Annotated[str, typer.Argument(help="Such as xid-79; `remediator faults` lists them.")],
    fixed_by: Annotated[
        str | None,
        typer.Option(
            metavar="ACTION|now|never",
            help="The lightest action that cures it. By default, the first of its ladder. `now` ends the fault.",
        ),
    ] = None,
    gpu: Annotated[int | None, typer.Option(help="The GPU's index. By default the first busy one, else 0.")] = None,
) -> None:
    """Give a node of a running lab a fault."""
    from remediator.lab.remote import inject_into

    with _explained():
        injected = inject_into(directory, node, fault, gpu, fixed_by)
    kubeconfig = f"--kubeconfig {shlex.quote(str(directory / 'kubeconfig'))}"
    typer.echo(f"{node} now has {injected}. Watch the lab's terminal, or try:")
    typer.echo(f"  remediator explain {node} {kubeconfig}\n  remediator approve {node} {kubeconfig}")


@contextmanager
def _explained() -> Iterator[None]:
    from remediator.lab.errors import BadRequest, LabError

    with failing_on(LabError, code=1), failing_on(BadRequest):
        yield
