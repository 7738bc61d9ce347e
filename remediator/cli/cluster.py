"""Runs a command against the cluster, and turns its refusals into a message and an exit code."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from remediator.cli.common import BAD_INPUT, fail

if TYPE_CHECKING:
    from remediator.clients.kubernetes import Kube

T = TypeVar("T")

_LONGEST_REASON = 500


def checked_node_name(name: str) -> str:
    name = name.removeprefix("node/")
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,252}", name):
        raise typer.BadParameter(f"{name[:60]!r} cannot be a Node's name")
    return name


def _checked_reason(reason: str) -> str:
    if len(reason) > _LONGEST_REASON:
        raise typer.BadParameter(f"a reason has at most {_LONGEST_REASON} characters")
    return " ".join(printable(reason).split())


NodeName = Annotated[str, typer.Argument(metavar="NODE", callback=checked_node_name, help="The Node's name.")]
Reason = Annotated[str, typer.Option(callback=_checked_reason, help="Why; kept in the record.")]


def printable(text: str) -> str:
    """Labels, pod messages and comments come from outside, and must not drive the terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


def say(text: str) -> None:
    typer.echo(printable(text))


def on_cluster(kubeconfig: Path | None, context: str | None, work: Callable[["Kube"], Awaitable[T]]) -> T:
    import asyncio

    from remediator.clients.kubernetes import KubeError, NoCredentials, NotFound, connect
    from remediator.controller.orders import Refused

    async def run() -> T:
        async with connect(kubeconfig, context) as kube:
            return await work(kube)

    try:
        return asyncio.run(run())
    except NoCredentials as error:
        fail(str(error), BAD_INPUT)
    except NotFound as error:
        missing_kind = "page not found" in str(error) or "could not find the requested resource" in str(error)
        fail("this cluster lacks our CRDs: `remediator crds | kubectl apply -f -`" if missing_kind else str(error))
    except (KubeError, Refused) as error:
        fail(printable(str(error)))
