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
from remediator.lab.lab import Lab
from tests.clients.support import kubeconfig, serving


@dataclass
class Clinic:
    lab: Lab
    sound: dict
    extra: dict  # `series`: what one more of Prometheus' targets serves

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

    async def run_until(self, found_in, what, *arguments, cluster=None, timeout=120):
        """The first run in which something is found, and what: a lost scrape or a stall spoils a single one."""
        last = []

        async def attempt():
            last[:] = [ran := await self.run(*arguments, cluster=cluster)]
            return (ran, found) if (found := found_in(ran)) else None

        try:
            return await self.lab.wait_until(attempt, what, timeout)
        except Exception as error:
            error.add_note("".join(ran.output for ran in last))
            raise

    async def finds(self, check, cause, fix, *flags, status="problem", overlay=None, nodes=None):
        """Waits until the check names the cause and any `nodes`, and requires the fix and that run to fail."""

        def named(ran):
            findings = json.loads(ran.stdout)["findings"]
            found = (it for it in findings if it["status"] == status and re.search(cause, it["summary"]))
            return next((it for it in found if nodes in (None, it.get("nodes"))), None)

        arguments = "--config", self.config(overlay), "--only", check, "-o", "json", *flags
        ran, finding = await self.run_until(named, f"{check} says {cause!r}", *arguments)
        assert re.search(fix, finding["fix"]), finding
        assert ran.exit_code == 1

    async def says(self, lines, *arguments, cluster=None, exit_code=0):
        def said(ran):
            return ran.exit_code == exit_code and all(re.search(line, ran.stdout) for line in lines)

        what = f"the doctor exits with {exit_code} and says {lines}"
        await self.run_until(said, what, *arguments, cluster=cluster, timeout=240)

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
    async def serving(self, series):
        self.extra["series"] = series
        try:
            yield
        finally:
            self.extra.clear()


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
