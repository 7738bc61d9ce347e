"""A bad network between the controllers and the API server."""

import asyncio
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web

from tests.safety.proxy import Proxy

_LONGEST_DELAY = 3


class Network(Proxy):
    """With the chance `loss` for each: a request or a reply is dropped, a reply is late, a watch lags or is cut."""

    def __init__(self, lab, session, dice, tally):
        super().__init__(lab, session)
        self.loss = 0.0
        self._dice, self._tally = dice, tally
        self._writes, self._no_restart = 0, asyncio.Lock()

    @asynccontextmanager
    async def writing(self):
        async with self._no_restart:
            self._writes += 1
        try:
            yield
        finally:
            self._writes -= 1

    @asynccontextmanager
    async def between_writes(self):
        """The API server logs a write after storing it, so one that died in between would hide it from the checker."""
        async with self._no_restart:
            await self._lab.wait_until(lambda: not self._writes, "the writes under way are answered")
            yield

    async def handle(self, request):
        with suppress(aiohttp.ClientError, ConnectionError):
            self._maybe_drop("requests dropped")
            return await (self._watch(request) if "watch" in request.query else self._exchange(request))
        if request.transport:
            request.transport.abort()
        return web.Response(status=502)

    async def _exchange(self, request):
        async with self.writing(), await self._send(request) as reply:
            body = await reply.read()
        await self._maybe_delay()
        self._maybe_drop("replies dropped")
        return web.Response(status=reply.status, body=body, content_type=reply.content_type)

    async def _watch(self, request):
        async with await self._send(request) as reply:
            response = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.content_type})
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await self._maybe_delay()
                self._maybe_drop("watches cut")
                await response.write(chunk)
            return response

    def _maybe_drop(self, what):
        if self._dice.random() < self.loss:
            self._tally[what] += 1
            raise ConnectionResetError

    async def _maybe_delay(self):
        if self._dice.random() < self.loss:
            self._tally["replies delayed"] += 1
            await asyncio.sleep(self._dice.uniform(0, _LONGEST_DELAY))
