"""remediator serve, remediator check-config"""

from pathlib import Path
from typing import Annotated

import typer

from remediator.cli.common import BAD_INPUT, Kubeconfig, KubeContext, fail, failing_on, host_and_port, log_as_json


def serve(
    config: Annotated[Path, typer.Option(help="The config file. Changes apply without a restart.")],
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For the webhook, probes and metrics.")
    ] = "127.0.0.1:8080",
    namespace: Annotated[str, typer.Option(help="Where the Lease lives.")] = "gpu-remediator",
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Run the webhook and the controller."""
    import asyncio

    from remediator.clients.kubernetes import NoCredentials
    from remediator.config import ConfigError
    from remediator.web import server
    from remediator.web.webhook import TokenError

    host, port = host_and_port(listen)
    log_as_json()
    try:
        asyncio.run(server.serve(config, host, port, namespace, kubeconfig, context))
    except (ConfigError, TokenError, NoCredentials) as error:
        fail(str(error), BAD_INPUT)
    except OSError as error:
        fail(f"cannot listen on {listen}: {error.strerror}")


def check_config(
    file: Annotated[Path, typer.Argument(help="The config file, or Helm values that hold `config`.")],
) -> None:
    """Check a config file: exit 0 and say who is asked when, or 2 with each problem's line and cause."""
    from remediator.config import Config, ConfigError
    from remediator.config.in_words import who_is_asked
    from remediator.config.policies import Policies
    from remediator.config.written import read_written

    with failing_on(ConfigError):
        config = read_written(file, Config)
    policies = Policies(config)
    typer.echo(f"{file} is valid: mode {config.mode}, consent {policies.settings_of(None).consent.default} by default.")
    typer.echo("\n".join(who_is_asked(policies)))
