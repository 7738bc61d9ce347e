"""How the faults stand on the nodes that people look at. A page never waits long for Prometheus."""

import asyncio
import time
from contextlib import aclosing, nullcontext
from dataclasses import dataclass

from remediator.clients.alertmanager import Alertmanager
from remediator.clients.prometheus import Prometheus
from remediator.config.policies import Policies
from remediator.core.model.cluster import Node
from remediator.oncall.models import Standings
from remediator.oncall.standings import standings

FRESH_SECONDS = 15

_PATIENCE_SECONDS = 2
_MOST_REMEMBERED = 32


@dataclass(slots=True)
class _Look:
    task: asyncio.Task[None] | None = None
    found: Standings = Standings(problems=("Prometheus is still being asked.",))  # noqa: RUF009 - it is frozen
    until: float = 0


class Lookout:
    """However many people look, Prometheus is asked once in a while for each node, and for one at a time."""

    def __init__(self) -> None:
        self._looks: dict[tuple[str, str | None], _Look] = {}
        self._turn = asyncio.Lock()

    async def at(self, node: Node, only: str | None, policies: Policies) -> Standings:
        look = self._looks[node.name, only] = self._looks.pop((node.name, only), _Look())
        if len(self._looks) > _MOST_REMEMBERED and (oldest := self._looks.pop(next(iter(self._looks))).task):
            oldest.cancel()
        if look.task is None or (look.task.done() and look.until <= time.monotonic()):
            look.task = asyncio.create_task(self._ask(look, node, only, policies))
            await asyncio.wait([look.task], timeout=_PATIENCE_SECONDS)
        return look.found

    async def _ask(self, look: _Look, node: Node, only: str | None, policies: Policies) -> None:
        config = policies.config
        if_configured = aclosing(Alertmanager(config.alertmanager)) if config.alertmanager else nullcontext()
        async with self._turn, aclosing(Prometheus(config.prometheus)) as prometheus, if_configured as alertmanager:
            look.found = await standings(prometheus, alertmanager, policies, node, only)
        look.until = time.monotonic() + FRESH_SECONDS
