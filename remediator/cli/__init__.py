"""The `remediator` command. Each module is thin, and imports what it needs only when it runs, so that help is quick."""

import typer

app = typer.Typer(
    help="Take Kubernetes GPU nodes from a fault back to service, within your consent and limits.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def main() -> None:
    app(prog_name="remediator")
