from contextlib import asynccontextmanager

import pytest

from remediator.clients import kubernetes
from remediator.clients.cache import Cache
from remediator.clients.kubernetes import Expired
from tests.clients.support import config_map, running, until


def value_of(raw):
    return raw["data"].get("value")


class Watched(Cache):
    def __init__(self, kube, path, slim=value_of, **selectors):
        self.changes, self.syncs = [], []
        super().__init__(
            kube, path, slim, lambda *change: self.changes.append(change), on_sync=self._note_sync, **selectors
        )

    def _note_sync(self):
        self.syncs.append(self.values())

    def values(self):
        return sorted(self.items.values())


@asynccontextmanager
async def watched(kube, path, **options):
    cache = Watched(kube, path, **options)
    async with running(cache.run()):
        await until(lambda: cache.synced)
        yield cache


async def test_it_lists_in_pages_and_then_follows(kube, namespace, maps, monkeypatch):
    monkeypatch.setattr(kubernetes, "PAGE_SIZE", 2)
    for name in "abcde":
        await kube.create(maps, config_map(name, name))
    async with watched(kube, maps) as cache:
        await cache.wait_synced()
        assert cache.syncs == [list("abcde")]
        cache.changes.clear()
        same = await kube.patch(f"{maps}/a", {"data": {"unwatched": "x" * 900_000}})
        await kube.patch(f"{maps}/b", {"data": {"value": "B"}})
        await kube.patch(f"{maps}/c", {"data": {"value": None, "other": ""}})
        await kube.delete(f"{maps}/d")
        await until(lambda: f"{namespace}/d" not in cache.items)
        assert cache.changes == [("b", "B"), ("c", None), ("d", None)]
        assert cache.version(f"{namespace}/a") == same["metadata"]["resourceVersion"]
        assert cache.version(f"{namespace}/d") is None
    assert not cache.synced


async def test_one_bad_object_or_listener_does_not_stop_the_rest(kube, namespace, maps):
    def listener(old, new):
        raise RuntimeError("a bug")

    await kube.create(maps, config_map("a", "not a number"))
    good = await kube.create(maps, config_map("b", "1"))
    cache = Cache(kube, maps, lambda raw: int(value_of(raw)), listener)
    async with running(cache.run()):
        await cache.wait_synced()
        await kube.patch(f"{maps}/b", {"data": {"value": "no longer a number"}})
        await kube.create(maps, config_map("c", "3"))
        await until(lambda: len(cache.items) == 2)
        assert cache.items == {f"{namespace}/b": 1, f"{namespace}/c": 3}
        assert cache.version(f"{namespace}/b") == good["metadata"]["resourceVersion"]
        assert cache.unreadable == {f"{namespace}/a", f"{namespace}/b"}
        await kube.delete(f"{maps}/a")
        await kube.patch(f"{maps}/b", {"data": {"value": "2"}})
        await until(lambda: not cache.unreadable)


async def test_late_events_never_undo_what_was_absorbed(kube, relay, relayed, maps):
    await kube.create(maps, config_map("a", "first"))
    async with watched(relayed, maps) as cache:
        relay.flowing.clear()
        await kube.patch(f"{maps}/a", {"data": {"value": "second"}})
        await kube.delete(f"{maps}/a")
        cache.absorb(await kube.create(maps, config_map("a", "reborn")))
        assert cache.values() == ["reborn"]
        await kube.create(maps, config_map("z", "end"))
        relay.flowing.set()
        await until(lambda: "end" in cache.values())
    assert cache.changes == [(None, "first"), ("first", "reborn"), (None, "end")]


async def test_a_late_reply_does_not_bring_back_a_deleted_object(kube, maps):
    async with watched(kube, maps) as cache:
        reply = await kube.create(maps, config_map("a"))
        await kube.delete(f"{maps}/a")
        await until(lambda: len(cache.changes) == 2)
        cache.absorb(reply)
        assert cache.items == {}


async def test_what_is_absorbed_during_a_list_outlives_it(kube, maps, monkeypatch):
    monkeypatch.setattr(kubernetes, "PAGE_SIZE", 1)
    for name in "ab":
        await kube.create(maps, config_map(name, name))
    pages = kube.pages

    async def pages_with_writes_between(*arguments, **options):
        async for page in pages(*arguments, **options):
            yield page
            if page["metadata"].get("continue"):
                cache.absorb(await kube.patch(f"{maps}/b", {"data": {"value": "newer"}}))
                cache.absorb(await kube.create(maps, config_map("c", "c")))

    monkeypatch.setattr(kube, "pages", pages_with_writes_between)
    cache = Watched(kube, maps)
    async with running(cache.run()):
        await cache.wait_synced()
    assert cache.syncs == [["a", "c", "newer"]]


@pytest.mark.parametrize(
    "selectors",
    [{"label_selector": "ours=yes"}, {"field_selector": "metadata.name=a"}, {"field_selector": "metadata.name!=b"}],
)
async def test_only_what_the_selectors_match_is_absorbed(kube, maps, selectors):
    cache = Watched(kube, maps, **selectors)
    cache.absorb(await kube.create(maps, config_map("a", "a", ours="yes")))
    cache.absorb(await kube.create(maps, config_map("b", "b")))
    assert cache.values() == ["a"]


async def test_a_watch_that_ends_in_good_order_resumes_without_a_list(kube, maps, monkeypatch):
    monkeypatch.setattr(kubernetes, "WATCH_SECONDS", (1, 1))
    watch, watches = kube.watch, []
    monkeypatch.setattr(kube, "watch", lambda *arguments: watches.append(arguments) or watch(*arguments))
    async with watched(kube, maps) as cache:
        await until(lambda: len(watches) > 1)
        await kube.create(maps, config_map("a"))
        await until(lambda: cache.items)
    assert len(cache.syncs) == 1


async def test_a_silently_dead_watch_is_noticed(kube, relay, relayed, maps, monkeypatch):
    monkeypatch.setattr(kubernetes, "WATCH_SECONDS", (1, 1))
    monkeypatch.setattr(kubernetes, "WATCH_GRACE_SECONDS", 1)
    async with watched(relayed, maps) as cache:
        relay.flowing.clear()
        await until(lambda: not cache.synced)
        assert cache.problem.endswith("no reply in time")
        await kube.create(maps, config_map("a", "missed"))
        relay.flowing.set()
        await until(lambda: cache.synced)
        assert (cache.syncs[-1], cache.problem) == (["missed"], None)


async def test_it_outlives_a_restart_and_lists_again_when_history_is_gone(plane, kube, maps, monkeypatch):
    old = await kube.create(maps, config_map("a", "a"))
    await kube.create(maps, config_map("b", "b"))
    async with watched(kube, maps) as cache:
        await plane.stop()
        try:
            await until(lambda: not cache.synced)
            assert "cannot reach the Kubernetes API server" in cache.problem
            assert cache.values() == ["a", "b"]
        finally:
            await plane.start()
        await kube.create(maps, config_map("c", "c"))
        await until(lambda: cache.synced and cache.values() == ["a", "b", "c"])

    # A restarted server has no history from before its start, so this version is really expired.
    expired = old["metadata"]["resourceVersion"]
    with pytest.raises(Expired):
        async with kube.watch(maps, expired) as events:
            await anext(events)

    watch = kube.watch

    @asynccontextmanager
    async def falls_behind_once(path, version, *selectors):
        monkeypatch.setattr(kube, "watch", watch)
        await kube.delete(f"{maps}/a")
        async with watch(path, expired, *selectors) as events:
            yield events

    monkeypatch.setattr(kube, "watch", falls_behind_once)
    async with watched(kube, maps) as cache:
        await until(lambda: len(cache.syncs) == 2)
    assert cache.syncs == [["a", "b", "c"], ["b", "c"]]
    assert cache.changes[-1] == ("a", None)


async def test_a_missing_kind_is_the_problem_shown(kube):
    cache = Watched(kube, "/apis/absent.example/v1/things")
    async with running(cache.run()):
        await until(lambda: cache.problem)
        assert not cache.synced
        assert "not found" in cache.problem
