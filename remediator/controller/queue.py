"""A keyed work queue: a key waits at most once, and is never worked on by two workers at a time."""

import asyncio
from collections.abc import Awaitable, Callable


class WorkQueue:
    def __init__(self) -> None:
        self._ready: asyncio.Queue[str] = asyncio.Queue()
        self._waiting: set[str] = set()
        self._active: set[str] = set()
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def add(self, key: str) -> None:
        if key not in self._waiting:
            self._waiting.add(key)
            if key not in self._active:
                self._ready.put_nowait(key)

    async def work(self, handle: Callable[[str], Awaitable[float | None]]) -> None:
        """`handle` returns the seconds after which it wants the key again, if it does."""
        while True:
            key = await self._ready.get()
            self._waiting.discard(key)
            self._active.add(key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            delay = await handle(key)
            self._active.discard(key)
            if key in self._waiting:
                self._ready.put_nowait(key)
            elif delay is not None:
                self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)
            # A pass that needed no I/O never yields, and a thousand of them must not starve the Lease.
            await asyncio.sleep(0)
