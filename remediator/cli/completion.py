"""remediator completion"""

from enum import StrEnum
from typing import Annotated

import typer
from typer.completion import get_completion_script  # type: ignore[attr-defined]


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


def completion(shell: Annotated[Shell, typer.Argument(help="The shell.")]) -> None:
    """Print the script that completes commands, flags and node names: source <(remediator completion bash)"""
    typer.echo(get_completion_script(prog_name="remediator", complete_var="_REMEDIATOR_COMPLETE", shell=shell))
