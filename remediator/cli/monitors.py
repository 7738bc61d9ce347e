"""Asks the controller's Prometheus and Alertmanager about a node, from wherever the command runs."""

from contextlib import AsyncExitStack, suppress

from remediator.clients.alertmanager import Alertmanager
from remediator.clients.endpoint import Endpoint, JsonClient
from remediator.clients.kubernetes import Kube, KubeError
from remediator.clients.prometheus import Prometheus
from remediator.config import ConfigError, load_config
from remediator.config.written import NO_PROMETHEUS
from remediator.doctor.reach import MOUNTED_CONFIG, OutOfReach, client_for, in_controllers_pod
from remediator.install.manifests import NAME
from remediator.oncall.models import Standings
from remediator.oncall.picture import Picture
from remediator.oncall.standings import standings


async def standings_from_here(kube: Kube, picture: Picture, name: str, only: str | None) -> Standings:
    policies, published = picture.policies, picture.control.status.published
    if policies is None or published is None or name not in picture.members:
        return Standings(
            problems=("Faults are shown only for a managed node, by a known policy.",) * (only is not None)
        )
    config = policies.config
    with suppress(ConfigError):
        config = load_config(MOUNTED_CONFIG) if in_controllers_pod() else config
    elsewhere = f"See the console's node page, or `kubectl -n {published.namespace} exec deploy/{NAME} -- remediator "
    elsewhere += f"explain {name}`."

    async with AsyncExitStack() as stack:

        async def client(endpoint: Endpoint) -> JsonClient:
            if endpoint.url == NO_PROMETHEUS:
                raise OutOfReach("only the controller has its address and credentials")
            made = await client_for(endpoint, kube, published.namespace, has_files=in_controllers_pod())
            stack.push_async_callback(made.aclose)
            return made

        try:
            prometheus = Prometheus(config.prometheus, await client(config.prometheus))
            alertmanager, unheard = None, []
            try:
                if config.alertmanager:
                    alertmanager = Alertmanager(config.alertmanager, await client(config.alertmanager))
            except OutOfReach as error:
                unheard = [f"Silences are not shown: {error}. {elsewhere}"]
            found = await standings(prometheus, alertmanager, policies, picture.nodes[name], only)
        except (OutOfReach, KubeError) as error:
            return Standings(problems=(f"Prometheus cannot be asked from here: {error}. {elsewhere}",))
    return found.replace(problems=(*found.problems, *unheard))
