"""One watch of a whole collection, dealt out to many small caches. A watch of its own costs each a TLS connection."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from remediator.clients.cache import SHORTEST_WATCH_SECONDS, version_of
from remediator.clients.kubernetes import Expired, Json, Kube, Unavailable

# First the version up to which the watch has come, then the events after it, and last whatever broke it.
_Inbox = asyncio.Queue[str | Json | Exception]


class SharedWatch:
    """Runs while it has members. After a break they all list again, and the first to do so starts it anew."""

    def __init__(self, kube: Kube, path: str, key_of: Callable[[Json], str]) -> None:
        self.kube, self._path, self._key_of = kube, path, key_of
        self._inboxes: dict[str, set[_Inbox]] = {}
        self._task: asyncio.Task[None] | None = None
        self._position: str | None = None  # unset until the server has accepted the watch

    def join(self, key: str) -> _Inbox:
        inbox = _Inbox()
        self._inboxes.setdefault(key, set()).add(inbox)
        if self._position:
            inbox.put_nowait(self._position)
        self._task = self._task or asyncio.create_task(self._run())
        return inbox

    def leave(self, key: str, inbox: _Inbox) -> None:
        if others := self._inboxes.pop(key, set()) - {inbox}:
            self._inboxes[key] = others
        if self._task and not self._inboxes:
            self._task.cancel()
            self._task = self._position = None

    async def _run(self) -> None:
        try:
            [nothing] = [page async for page in self.kube.pages(self._path, None, "metadata.name=-", cached=True)]
            version = nothing["metadata"]["resourceVersion"]
            while True:
                began = time.monotonic()
                await self._watch(self._position or version)
                await asyncio.sleep(began + SHORTEST_WATCH_SECONDS - time.monotonic())
        except Exception as error:  # noqa: BLE001 - whatever it was, no member may go on trusting its cache
            self._tell_all(error)
            self._inboxes, self._task, self._position = {}, None, None

    async def _watch(self, version: str) -> None:
        async with self.kube.watch(self._path, version) as events:
            if self._position is None:
                self._position = version
                self._tell_all(version)
            async for event in events:
                self._position = event["object"]["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    for inbox in self._inboxes.get(self._key_of(event["object"]), ()):
                        inbox.put_nowait(event)

    def _tell_all(self, news: str | Exception) -> None:
        for inboxes in self._inboxes.values():
            for inbox in inboxes:
                inbox.put_nowait(news)


class Share:
    """A cache's `Source`, for selectors that match exactly the objects with this key."""

    def __init__(self, shared: SharedWatch, key: str) -> None:
        self._shared, self._key = shared, key
        self._inbox = _Inbox()

    def close(self) -> None:
        self._shared.leave(self._key, self._inbox)

    async def pages(
        self, path: str, label_selector: str | None, field_selector: str | None, *, cached: bool
    ) -> AsyncIterator[Json]:
        """Joins first, and lists nothing older than that, so that no change falls between the list and the events."""
        earlier, self._inbox = self._inbox, self._shared.join(self._key)
        self._shared.leave(self._key, earlier)
        joined_at, kube = int(str(await self._next())), self._shared.kube
        if cached:
            # Asking the cache for that version would time out on a quiet collection, where etcd reports no progress.
            [page] = [page async for page in kube.pages(path, label_selector, field_selector, cached=True)]
            if version_of(page) >= joined_at:
                yield page
                return
        async for page in kube.pages(path, label_selector, field_selector):
            yield page

    @asynccontextmanager
    async def watch(self, _path: str, version: str, /, *_: str | None) -> AsyncIterator[AsyncIterator[Json]]:
        yield self._events_after(int(version))

    async def _events_after(self, listed: int) -> AsyncIterator[Json]:
        while isinstance(event := await self._next(), dict):
            if version_of(event["object"]) > listed:
                yield event

    async def _next(self) -> str | Json:
        news = await self._inbox.get()
        if isinstance(news, Exception):
            raise (Expired if isinstance(news, Expired) else Unavailable)(str(news))
        return news
