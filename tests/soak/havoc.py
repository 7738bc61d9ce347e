"""What goes wrong around the controller. Each lane plays all of its mishaps in a shuffled order, again and again."""

import asyncio
from contextlib import suppress

import aiohttp

from tests.e2e.support import metric

_LEASE_SECONDS = 15
_LOSS = 0.15


class Havoc:
    def __init__(self, storm):
        self._storm, self._lab, self._network = storm, storm.lab, storm.network
        self._dice = storm.dice("havoc")

    async def run(self):
        await asyncio.gather(
            self._lane("controllers", self.leader_killed, self.leader_frozen, self.replica_killed),
            self._lane("servers", self.api_server_restarted, self.prometheus_restarted, self.alertmanager_restarted),
            self._lane("network", self.bad_spell, self.etcd_compacted),
        )

    async def _lane(self, name, *mishaps):
        dice, options = self._storm.dice(name), self._storm.options
        for _ in range(options.rounds):
            for mishap in dice.sample(mishaps, len(mishaps)):
                turn = options.seconds / options.rounds / len(mishaps)
                await asyncio.gather(asyncio.sleep(turn), self._after(dice.uniform(0, turn / 2), mishap))

    async def _after(self, seconds, mishap):
        await asyncio.sleep(seconds)
        self._storm.note(mishap.__name__.replace("_", " "))
        await mishap()

    async def leader_killed(self):
        await self._storm.start(await leader(self._lab))

    async def replica_killed(self):
        await self._storm.start(self._dice.choice(self._lab.replicas))

    async def leader_frozen(self):
        """For longer than its Lease, so that it wakes beside a successor."""
        frozen = await leader(self._lab)
        frozen.freeze()
        await asyncio.sleep(_LEASE_SECONDS + self._dice.uniform(2, 6))
        frozen.thaw()

    async def api_server_restarted(self):
        async with self._network.between_writes():
            await self._lab.control_plane.stop()
        await self.etcd_compacted()
        await self._lab.control_plane.start()

    async def prometheus_restarted(self):
        await self._restart(self._lab.prometheus)

    async def alertmanager_restarted(self):
        await self._restart(self._lab.alertmanager)

    async def bad_spell(self):
        self._network.loss = _LOSS
        await asyncio.sleep(min(20, self._storm.options.seconds / 3))
        self._network.loss = 0

    async def etcd_compacted(self):
        url = f"http://{self._lab.control_plane._etcd.address}/v3"
        async with aiohttp.ClientSession() as session:
            status = await (await session.post(f"{url}/maintenance/status", json={})).json()
            reply = await session.post(f"{url}/kv/compaction", json={"revision": status["header"]["revision"]})
            assert reply.ok or "has been compacted" in await reply.text()

    async def _restart(self, server):
        await server.stop()
        await asyncio.sleep(self._dice.uniform(1, 5))
        await server.start()


async def leader(lab):
    async def leading():
        for replica in lab.replicas:
            with suppress(aiohttp.ClientError):  # it may be starting
                if await metric(replica, "leader"):
                    return replica
        return None

    return await lab.wait_until(leading, "a replica leads", 300)
