"""The floor: a bare asyncio service that makes only the unavoidable calls, and checks, limits and retries nothing.

For each payload one evidence query; for each fault one record created, one Node patched and one status written.
"""

import asyncio
import os
import ssl
import sys
from collections.abc import Iterator
from typing import Any

import aiohttp
from aiohttp import web

REPAIRS = "/apis/gpu-remediator.io/v1alpha1/noderepairs"
MERGE = {"Content-Type": "application/merge-patch+json"}
IN_FLIGHT = 16


async def main(port: str, api_url: str, ca_file: str, prometheus_url: str, query: str) -> None:
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=ca_file))
    headers = {"Authorization": f"Bearer {os.environ['TOKEN']}"}
    kube = aiohttp.ClientSession(api_url, connector=connector, headers=headers, raise_for_status=True)
    prometheus = aiohttp.ClientSession(prometheus_url, raise_for_status=True)

    async def repair(alerts: Iterator[Any]) -> None:
        for alert in alerts:
            node, at = alert["labels"]["node"], alert["startsAt"]
            finding = {"fault": alert["labels"]["fault"], "since": at, "receivedAt": at}
            record = {
                "apiVersion": "gpu-remediator.io/v1alpha1",
                "kind": "NodeRepair",
                "metadata": {"name": node},
                "spec": {"nodeName": node, "nodeUID": node, "findings": [finding]},
            }
            record = await (await kube.post(REPAIRS, json=record)).json()
            await (
                await kube.patch(f"/api/v1/nodes/{node}", json={"spec": {"unschedulable": True}}, headers=MERGE)
            ).read()
            record |= {"status": {"phase": "AwaitingApproval"}}
            await (await kube.put(f"{REPAIRS}/{node}/status", json=record)).read()

    async def webhook(request: web.Request) -> web.Response:
        alerts = iter((await request.json())["alerts"])
        await (await prometheus.post("/api/v1/query", data={"query": query})).json()
        await asyncio.gather(*(repair(alerts) for _ in range(IN_FLIGHT)))
        return web.Response()

    async def ready(_: web.Request) -> web.Response:
        await (await kube.get(REPAIRS)).read()
        return web.Response()

    app = web.Application(client_max_size=2**25)
    app.add_routes([web.post("/webhook", webhook), web.get("/readyz", ready)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(port)).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
