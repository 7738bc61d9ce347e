"""The lab's background work. A failure is kept, so that whoever waits on the lab learns of it."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from remediator.lab.errors import LabError


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._failure: BaseException | None = None

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def check(self) -> None:
        if self._failure:
            raise LabError(f"the simulation failed: {self._failure!r}") from self._failure

    async def cancel(self) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running, timeout=1)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            self._failure = self._failure or task.exception()
