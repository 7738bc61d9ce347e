"""The lab's own HTTP server: the machines' exporters, the controller's Service, and `remediator lab inject`."""

import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial

import aiohttp
from aiohttp import web
from yarl import URL

from remediator.lab.errors import BadRequest
from remediator.lab.fleet import Fleet
from remediator.lab.hardware import inject
from remediator.lab.replica import Replica
from remediator.lab.stack.ports import LOOPBACK, Port

_FORWARD_TIMEOUT = aiohttp.ClientTimeout(total=30)


class HttpServer:
    def __init__(self, replicas: Sequence[Replica], deliveries: list[int], stack: AsyncExitStack) -> None:
        """`deliveries` is given the status of each answer to Alertmanager, and `stack` closes the server."""
        self.delivering = True
        self.alerted_at: dict[str, float] = {}  # when each node's first alert arrived
        self._replicas, self._deliveries, self._stack = replicas, deliveries, stack
        port = Port()
        stack.callback(port.release)
        # The path is a secret, because other users of this machine can reach the port.
        self.url = URL.build(scheme="http", host=LOOPBACK, port=port.number, path=f"/{secrets.token_hex(12)}")
        self.webhook_url, self.inject_url = str(self.url / "webhook"), str(self.url / "inject")

    async def open(self, fleet: Fleet) -> None:
        app = web.Application(client_max_size=2**26)
        app.add_routes(fleet.routes())
        app.router.add_post(f"{self.url.path}/webhook", self._webhook)
        app.router.add_post(f"{self.url.path}/inject", partial(_inject, fleet))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, LOOPBACK, self.url.port, backlog=4096).start()

    async def _webhook(self, request: web.Request) -> web.Response:
        if not self.delivering:
            return web.Response()
        arrived = time.time()
        for alert in (await request.json())["alerts"]:
            self.alerted_at.setdefault(alert["labels"].get("node", ""), arrived)
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type") if name in request.headers}
        status, body = await _deliver(self._replicas, await request.read(), headers)
        self._deliveries.append(status)
        return web.Response(status=status, body=body)


async def _deliver(replicas: Sequence[Replica], body: bytes, headers: Mapping[str, str]) -> tuple[int, bytes]:
    """As the controller's Service would: hands a webhook call to the first replica that answers."""
    for replica in replicas:
        if replica.alive and not replica.frozen:
            with suppress(aiohttp.ClientError, TimeoutError):
                url = f"{replica.url}/webhook"
                async with aiohttp.request("POST", url, data=body, headers=headers, timeout=_FORWARD_TIMEOUT) as reply:
                    return reply.status, await reply.read()
    return 503, b"no replica of the controller is running"


async def _inject(fleet: Fleet, request: web.Request) -> web.Response:
    order = await request.json()
    try:
        machine = fleet.machine(order["node"])
        if order["fixedBy"] == inject.NOW:
            return web.Response(text=inject.mend(machine, order["fault"]))
        injection = inject.inject(machine, order["fault"], order["gpu"], order["fixedBy"])
    except BadRequest as error:
        return web.Response(status=400, text=str(error))
    return web.Response(text=injection.describe())
