"""Asks the controller's Prometheus and Alertmanager about a node, from wherever the command runs."""

from collections.abc import Mapping
from contextlib import aclosing, nullcontext, suppress
from typing import Any

from remediator.clients.alertmanager import Alertmanager
from remediator.clients.endpoint import Endpoint, EndpointError, JsonClient
from remediator.clients.kubernetes import Kube, KubeError
from remediator.clients.prometheus import Prometheus
from remediator.config import ConfigError, load_config
from remediator.config.written import NO_PROMETHEUS
from remediator.doctor.reach import MOUNTED_CONFIG, OutOfReach, client_for, in_controllers_pod
from remediator.install.manifests import NAME
from remediator.oncall.models import Standings
from remediator.oncall.picture import Picture
from remediator.oncall.standings import standings


class _FromHere(JsonClient):
    """Takes a closed way to a store for that store's own refusal."""

    def __init__(self, endpoint: Endpoint, kube: Kube, namespace: str) -> None:
        super().__init__(endpoint)
        self._kube, self._namespace = kube, namespace
        self._way: JsonClient | None = None

    async def request(self, path: str, params: Mapping[str, str], form: Mapping[str, str] | None = None) -> Any:
        try:
            if self._endpoint.url == NO_PROMETHEUS:
                raise OutOfReach("only the controller has its address and credentials")
            if self._way is None:
                self._way = await client_for(self._endpoint, self._kube, self._namespace, has_files=True)
            return await self._way.request(path, params, form)
        except (OutOfReach, KubeError) as error:
            raise EndpointError(f"cannot be asked from here: {error}") from error

    async def aclose(self) -> None:
        if self._way:
            await self._way.aclose()


async def standings_from_here(kube: Kube, picture: Picture, name: str, only: str | None) -> Standings:
    policies, published = picture.policies, picture.control.status.published
    if policies is None or published is None or name not in picture.members:
        return Standings(
            problems=("Faults are shown only for a managed node, by a known policy.",) * (only is not None)
        )
    config, namespace = policies.config, published.namespace
    with suppress(ConfigError):
        config = load_config(MOUNTED_CONFIG) if in_controllers_pod() else config
    store, pager = config.prometheus, config.alertmanager
    if_configured = aclosing(Alertmanager(pager, _FromHere(pager, kube, namespace))) if pager else nullcontext()
    async with aclosing(Prometheus(store, _FromHere(store, kube, namespace))) as prometheus, if_configured as silences:
        found = await standings(prometheus, silences, policies, picture.nodes[name], only)
    problems = [problem.replace(f" at {NO_PROMETHEUS}", "") for problem in found.problems]
    if any("from here" in problem for problem in problems):
        problems.append(
            f"Use the console, or `kubectl -n {namespace} exec deploy/{NAME} -- remediator explain {name}`."
        )
    return found.replace(problems=tuple(problems))
