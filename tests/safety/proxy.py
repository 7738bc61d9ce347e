"""Stands between the controller and the real API server, to see its reads and to kill it at a chosen write."""

import asyncio
import json
import signal
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
from aiohttp import web

from tests.safety.support import free_lease

RESPAWN = (sys.executable, str(Path(__file__).with_name("respawn.py")))
BEFORE, AFTER = "before", "after"


class Proxy:
    def __init__(self, lab, session):
        self.reads = []
        self.kills = []  # (BEFORE or AFTER, the write)
        # Given a write, says when to kill: BEFORE it reaches the server, AFTER it took effect but unanswered, or None.
        self.choose = lambda write, body: None
        self._lab, self._session, self._one_at_a_time = lab, session, asyncio.Lock()

    async def handle(self, request):
        with suppress(aiohttp.ClientError, ConnectionError):
            if "/leases" in request.path:
                async with self._one_at_a_time:
                    return await self._relay(request)
            if request.method == "GET":
                self.reads.append(request.rel_url)
            if request.method == "GET" or "dryRun" in request.query:
                return await self._relay(request)
            return await self._write(request)
        return web.Response(status=502)

    async def _write(self, request):
        body = json.loads(await request.read())
        write = _describe(request, body)
        async with self._one_at_a_time:
            if request.transport is None:
                raise ConnectionResetError
            moment = self.choose(write, body)
            if moment is None:
                return await self._relay(request)
            if moment == AFTER:
                async with await self._send(request) as reply:
                    await reply.read()
            self._lab.controller.child.send(signal.SIGUSR1)
            await self._lab.wait_until(lambda: request.transport is None, "the killed controller's connection closes")
            self.kills.append((moment, write))
            await free_lease(self._lab)
            raise ConnectionResetError

    async def _send(self, request):
        plane = self._lab.control_plane
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type", "User-Agent")}
        url, body = f"{plane.url}{request.raw_path}", await request.read()
        return await self._session.request(request.method, url, data=body, headers=headers, ssl=plane.tls)

    async def _relay(self, request):
        async with await self._send(request) as reply:
            response = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.content_type})
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            return response


def _describe(request, body):
    """The kind of write, as in `PUT noderepairs/status Draining`."""
    parts = request.path.split("/")[3 if request.path.startswith("/api/") else 4 :]
    resource = "/".join((parts[2:] if parts[0] == "namespaces" else parts)[::2])
    return f"{request.method} {resource} {body.get('status', {}).get('phase', '')}".strip()


@asynccontextmanager
async def proxied_controller(lab, command=RESPAWN):
    """Starts the lab's first replica behind a Proxy."""
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        proxy = Proxy(lab, session)
        runner = web.ServerRunner(web.Server(proxy.handle, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            await lab.new_replica().start(api_url=f"http://127.0.0.1:{runner.addresses[0][1]}", command=command)
            yield proxy
        finally:
            lab.controller.kill()
            await runner.cleanup()
