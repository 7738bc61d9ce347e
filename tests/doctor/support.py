"""A sound lab for the doctor, and the means to miswire it for the length of a test."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from typer.testing import CliRunner

from remediator.cli import app
from remediator.lab.configuration import merged
from tests.clients.support import kubeconfig, serving
from tests.lab.driven import Lab


@dataclass
class Clinic:
    lab: Lab
    sound: dict
    extra: dict  # by path, what some more of Prometheus' targets serve

    def settings(self, overlay=None):
        return merged(self.sound, overlay or {})

    def config(self, overlay=None):
        path = self.lab.config_file.with_name("doctor.yaml")
        path.write_text(json.dumps(self.settings(overlay)))
        return path

    async def run(self, *arguments, cluster=None):
        """The command itself, in a thread: a process for each run would cost more than the lab."""
        words = ["doctor", *map(str, arguments), "--kubeconfig", str(cluster or self.lab.kubeconfig)]
        return await asyncio.to_thread(CliRunner().invoke, app, words, catch_exceptions=False)

    async def finds(self, check, cause, fix, *flags, status="problem", overlay=None, nodes=None):
        """One run of the check names the cause, the fix and any `nodes`, and fails."""
        ran = await self.run("--config", self.config(overlay), "--only", check, "-o", "json", *flags)
        findings = json.loads(ran.stdout)["findings"]
        found = [it for it in findings if it["status"] == status and re.search(cause, it["summary"])]
        assert found, ran.stdout
        assert re.search(fix, found[0]["fix"]), found
        assert nodes in (None, found[0].get("nodes")), found
        assert ran.exit_code == 1

    async def says(self, lines, *arguments, cluster=None, exit_code=0):
        ran = await self.run(*arguments, cluster=cluster)
        assert [line for line in lines if not re.search(line, ran.stdout)] == [], ran.output
        assert ran.exit_code == exit_code, ran.output

    async def once_stored(self, query):
        await self.lab.wait_until(lambda: self.lab.prometheus.query(query), f"Prometheus has {query}")

    async def once_shown(self, url, text):
        async def there():
            async with aiohttp.request("GET", url) as reply:
                return text in await reply.text()

        await self.lab.wait_until(there, f"{url} shows {text}")

    @asynccontextmanager
    async def changed(self, server, **attributes):
        """Prometheus or Alertmanager, reloaded with other attributes."""
        before = {name: getattr(server, name) for name in attributes}
        vars(server).update(attributes)
        await server.reload()
        try:
            yield
        finally:
            vars(server).update(before)
            await server.reload()

    @asynccontextmanager
    async def serving(self, target, series, value):
        self.extra[f"/{target}"] = f"{series} {value}\n"
        try:
            await self.once_stored(series)
            yield
        finally:
            self.extra.clear()
            await self.once_stored(f'absent({series}) and on () up{{instance=~"(.*-)?{target}(:.*)?"}} == 1')


@asynccontextmanager
async def with_service_proxy(lab, directory, services):
    """A kubeconfig, and the proxied paths. The real API server proxies to no loopback address, so this does."""
    plane, proxied = lab.control_plane, []

    async def relay(request):
        url, headers = plane.url + request.raw_path, dict(request.headers)
        del headers["Host"]
        body = await request.read() or None
        if match := re.fullmatch(r"/api/v1/namespaces/([^/]+/services/[^/]+)/proxy(/.*)", request.raw_path):
            assert headers.pop("Authorization") == f"Bearer {plane.token}"
            proxied.append(match[1])
            url = services[match[1]] + match[2]
        async with session.request(request.method, url, data=body, headers=headers) as reply:
            return web.Response(status=reply.status, body=await reply.read(), content_type=reply.content_type)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=plane.tls)) as session, serving(relay) as url:
        yield kubeconfig(directory / "laptop.json", url, {"token": plane.token}), proxied
