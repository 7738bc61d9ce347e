"""What the controller's Jobs run on a node."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, NoReturn

import typer

from remediator.cli import node_checks
from remediator.cli.capture import capture
from remediator.cli.common import BAD_INPUT
from remediator.node.attempt import Attempt, Outcome, Result
from remediator.node.host import Host, HostError
from remediator.node.reboot import reboot
from remediator.node.reset import parse_uuids, reset_gpus

app = typer.Typer(help="Act on this node's hardware. The controller's Jobs run these commands.", no_args_is_help=True)
app.command()(node_checks.check)
app.command()(node_checks.preflight)
app.command()(capture)

AttemptName = Annotated[str, typer.Option("--attempt", help="Names this attempt. The host acts once per name.")]
BootId = Annotated[str, typer.Option(help="Refuse unless this is still the host's boot ID.")]
Deadline = Annotated[str, typer.Option(help="Refuse after this time, such as 2030-01-31T12:00:00Z.")]


@app.command("reboot")
def reboot_command(attempt: AttemptName, boot_id: BootId, deadline: Deadline) -> None:
    """Reboot the host mounted at $REMEDIATOR_HOST_ROOT."""
    _perform("reboot", reboot, attempt, boot_id, deadline)


@app.command("reset-gpu")
def reset_command(
    attempt: AttemptName,
    boot_id: BootId,
    deadline: Deadline,
    gpu: Annotated[list[str] | None, typer.Option(help="A GPU's UUID. Repeat it to reset several together.")] = None,
    with_all: Annotated[
        bool, typer.Option("--with-all", help="Reset the host's other GPUs in the same command.")
    ] = False,
) -> None:
    """Reset GPUs of the host mounted at $REMEDIATOR_HOST_ROOT."""
    try:
        gpus = [] if with_all and not gpu else parse_uuids(gpu or ())
    except ValueError as error:
        _finish(Result(Outcome.REFUSED, str(error)), BAD_INPUT)
    _perform("reset-gpu", partial(reset_gpus, gpus=gpus, with_all=with_all), attempt, boot_id, deadline)


def _perform(action: str, act: Callable[[Attempt], Result], name: str, boot_id: str, deadline: str) -> NoReturn:
    try:
        attempt = Attempt(Host.from_environment(), name, boot_id, deadline)
    except (HostError, OSError, ValueError) as error:
        _finish(Result(Outcome.REFUSED, str(error)), BAD_INPUT)
    result = attempt.perform(action, act)
    _finish(result, 0 if result.outcome is Outcome.DONE else 1)


def _finish(result: Result, code: int) -> NoReturn:
    result.write_file()
    typer.echo(result.line())
    raise typer.Exit(code)
