import asyncio
import json
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from yarl import URL


async def until(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


@asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


@asynccontextmanager
async def serving(handler):
    """A loopback server, for the replies that the real programs cannot be made to give."""
    runner = web.ServerRunner(web.Server(handler), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def kubeconfig(path, server, user, context="test", **cluster):
    config = {
        "current-context": context,
        "clusters": [{"name": context, "cluster": {"server": server, **cluster}}],
        "users": [{"name": context, "user": user}],
        "contexts": [{"name": context, "context": {"cluster": context, "user": context}}],
    }
    path.write_text(json.dumps(config))
    return path


class Relay:
    """Carries TCP to the API server. While `flowing` is clear, connections stay open and nothing arrives."""

    def __init__(self, plane):
        self._plane = plane
        self._writers = []
        self.flowing = asyncio.Event()
        self.flowing.set()

    async def start(self, directory):
        self._server = await asyncio.start_server(self._carry, "127.0.0.1", 0)
        url = f"https://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        authority = {"certificate-authority": str(self._plane.ca_file)}
        self.kubeconfig = kubeconfig(directory / "relayed", url, {"token": self._plane.token}, **authority)

    def cut(self):
        while self._writers:
            self._writers.pop().transport.abort()

    def close(self):
        self._server.close()
        self.cut()
        self.flowing.set()

    async def _carry(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", URL(self._plane.url).port)
        self._writers += [writer, far_writer]
        with suppress(asyncio.CancelledError):
            await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))

    async def _pump(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                await self.flowing.wait()
                writer.write(data)
        await self.flowing.wait()
        writer.close()


def config_map(name, value="1", **labels):
    return {"metadata": {"name": name, "labels": labels}, "data": {"value": value}}
