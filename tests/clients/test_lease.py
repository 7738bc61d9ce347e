import asyncio
import time
from datetime import timedelta
from types import SimpleNamespace

import pytest

from remediator.clients import lease as lease_module
from remediator.clients.lease import Lease
from tests.clients.support import running, until

RETRY = timedelta(seconds=0.1)
SHORT = {"duration": timedelta(seconds=3), "renew_deadline": timedelta(seconds=2), "retry": RETRY}
# Never runs out within a test, however loaded the machine is.
LONG = {"duration": timedelta(hours=2), "renew_deadline": timedelta(hours=1), "retry": RETRY}


@pytest.fixture
def path(namespace):
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/leader"


@pytest.fixture
def clock(monkeypatch):
    """Adding to `skipped` is how the lease sees a process that was frozen."""
    clock = SimpleNamespace(skipped=0, monotonic=lambda: time.monotonic() + clock.skipped)
    monkeypatch.setattr(lease_module, "time", clock)
    return clock


async def renewals(kube, path, count):
    seen = set()
    while len(seen) <= count:
        seen.add((await kube.get(path))["spec"]["renewTime"])
        await asyncio.sleep(0.02)


async def test_one_of_two_candidates_leads_and_hands_over_when_it_stops(kube, namespace, path):
    leases = {name: Lease(kube, namespace, "leader", name, **LONG) for name in "ab"}
    async with running(leases["a"].run()) as a, running(leases["b"].run()) as b:
        await until(lambda: any(lease.held for lease in leases.values()))
        await renewals(kube, path, 3)
        (leader,) = (name for name, lease in leases.items() if lease.held)
        (other,) = leases.keys() - {leader}
        {"a": a, "b": b}[leader].cancel()
        await leases[leader].wait_lost()
        await until(lambda: leases[other].held)
        spec = (await kube.get(path))["spec"]
    assert (spec["holderIdentity"], spec["leaseTransitions"]) == (other, 1)


async def test_a_leader_that_cannot_renew_stops_before_another_starts(kube, relay, relayed, namespace):
    cut_off, other = Lease(relayed, namespace, "leader", "a", **SHORT), Lease(kube, namespace, "leader", "b", **LONG)
    async with running(cut_off.run()):
        await cut_off.wait_held()
        relay.flowing.clear()
        async with running(cut_off.wait_lost()) as lost, running(other.run()):
            await other.wait_held()
            assert not cut_off.held
            assert lost.done()
            assert "in time" in cut_off.problem
            relay.flowing.set()
            await until(lambda: cut_off.problem is None)
            assert (cut_off.held, other.held) == (False, True)


async def test_a_frozen_leader_knows_on_waking_even_if_it_wins_again(kube, namespace, clock):
    lease = Lease(kube, namespace, "leader", "a", **LONG)
    async with running(lease.run()):
        await lease.wait_held()
        async with running(lease.wait_lost()) as lost:
            await asyncio.sleep(0)
            clock.skipped = 3601
            assert not lease.held
            await until(lambda: lease.held and lost.done())


@pytest.mark.parametrize("deleted", [False, True])
async def test_expiry_goes_by_our_own_clock_and_not_by_timestamps_or_deletion(kube, namespace, path, clock, deleted):
    spec = {"holderIdentity": "slow-clock", "leaseDurationSeconds": 600, "renewTime": "2001-01-01T00:00:00.000000Z"}
    await kube.create(path.removesuffix("/leader"), {"metadata": {"name": "leader"}, "spec": spec})
    lease = Lease(kube, namespace, "leader", "a", **LONG)
    await lease._try()
    if deleted:
        await kube.delete(path)
    await lease._try()
    assert not lease.held
    clock.skipped = 601
    await lease._try()
    assert lease.held


async def test_a_leader_steps_down_as_soon_as_it_sees_another_holder(kube, namespace, path):
    lease = Lease(kube, namespace, "leader", "a", **LONG)
    async with running(lease.run()):
        await lease.wait_held()
        await kube.patch(path, {"spec": {"holderIdentity": "by-hand"}})
        await until(lambda: not lease.held)
    assert (await kube.get(path))["spec"]["holderIdentity"] == "by-hand"
