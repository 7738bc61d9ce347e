"""Caches that share one watch see what each would have seen through its own."""

import asyncio
import random
from contextlib import AsyncExitStack, asynccontextmanager, closing

import pytest

from remediator.clients import kubernetes
from remediator.clients.shared_watch import Share, SharedWatch
from tests.clients.support import config_map, until
from tests.clients.test_cache import watched


def by_name(kube, maps):
    return SharedWatch(kube, maps, lambda raw: raw["metadata"]["name"])


@asynccontextmanager
async def member(shared, maps, name, **options):
    with closing(Share(shared, name)) as share:
        async with watched(share, maps, field_selector=f"metadata.name={name}", **options) as cache:
            yield cache


@pytest.mark.parametrize("may_lag", [True, False])
async def test_members_that_join_amid_changes_miss_none_and_never_go_back(kube, maps, monkeypatch, may_lag):
    names, dice, latest = "abcdefgh", random.Random(1), {}
    watch, watches = kube.watch, []
    monkeypatch.setattr(kube, "watch", lambda *arguments: watches.append(arguments) or watch(*arguments))
    monkeypatch.setattr(kubernetes, "WATCH_SECONDS", (600, 600))

    async def churn():
        for number in range(150):
            name, value = dice.choice(names), f"{number:03}"
            if name not in latest:
                await kube.create(maps, config_map(name, latest.setdefault(name, value)))
            elif dice.random() < 0.2:
                await kube.delete(f"{maps}/{name}")
                del latest[name]
            else:
                latest[name] = value
                await kube.patch(f"{maps}/{name}", {"data": {"value": value}})

    shared, churning = by_name(kube, maps), asyncio.create_task(churn())
    async with AsyncExitStack() as stack:
        caches = [await stack.enter_async_context(member(shared, maps, it, may_lag=lambda: may_lag)) for it in names]
        await churning
        expected = [[latest[name]] if name in latest else [] for name in names]
        await until(lambda: [cache.values() for cache in caches] == expected)
    for cache in caches:
        shown = [new for _, new in cache.changes if new]
        assert shown == sorted(set(shown))
    assert len(watches) == 1


async def test_a_quiet_collection_is_listed_although_others_have_moved_on(kube, namespace, maps):
    await kube.create(maps, config_map("a", "a"))
    await kube.create(f"/api/v1/namespaces/{namespace}/secrets", {"metadata": {"name": "newer"}})
    async with member(by_name(kube, maps), maps, "a", may_lag=lambda: True) as cache:
        await until(cache.values)
    assert len(cache.syncs) == 1


async def test_a_dead_watch_is_noticed_by_every_member_and_what_was_missed_is_listed(
    kube, relay, relayed, maps, monkeypatch
):
    monkeypatch.setattr(kubernetes, "WATCH_SECONDS", (1, 1))
    monkeypatch.setattr(kubernetes, "WATCH_GRACE_SECONDS", 1)
    shared = by_name(relayed, maps)
    async with member(shared, maps, "a") as first, member(shared, maps, "b") as second:
        relay.flowing.clear()
        await until(lambda: not first.synced and not second.synced)
        assert second.problem.endswith("no reply in time")
        await kube.create(maps, config_map("a", "missed"))
        relay.flowing.set()
        await until(lambda: first.synced and second.synced)
        assert (first.values(), second.values()) == (["missed"], [])


async def test_the_watch_ends_with_its_last_member_and_starts_again_with_the_next(kube, maps):
    shared, before = by_name(kube, maps), asyncio.all_tasks()
    for name in "ab":
        async with member(shared, maps, name) as cache:
            await kube.create(maps, config_map(name, name))
            await until(cache.values)
        await until(lambda: asyncio.all_tasks() <= before)
