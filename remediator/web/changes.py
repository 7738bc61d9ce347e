"""Tells live clients what has changed. It passes on names, not objects, so a slow client costs a bounded set."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from remediator.web.problems import Problem

MOST_CLIENTS = 256
MOST_CLIENTS_PER_USER = 32
MOST_PENDING = 1000

_BATCHING_SECONDS = 0.5


@dataclass(slots=True)
class Changed:
    """False if nothing has. With `everything` the names are incomplete, and the client must read afresh."""

    nodes: set[str] = field(default_factory=set)
    repairs: set[str] = field(default_factory=set)
    fleet: bool = False
    everything: bool = False

    def __bool__(self) -> bool:
        return bool(self.nodes or self.repairs or self.fleet or self.everything)


class Subscription:
    def __init__(self, user: str) -> None:
        self.user = user
        self.closed = False
        self._pending = Changed()
        self._news = asyncio.Event()

    async def next(self, timeout: float) -> Changed:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._news.wait()
                # All clients wake on the same beat, so that they share one summary of the fleet.
                await asyncio.sleep(-asyncio.get_running_loop().time() % _BATCHING_SECONDS)
        self._news.clear()
        changed, self._pending = self._pending, Changed()
        return changed

    def note(self, kind: str, name: str) -> None:
        pending = self._pending
        if kind == "all" or len(pending.nodes) + len(pending.repairs) >= MOST_PENDING:
            self._pending = Changed(everything=True)
        elif kind == "fleet":
            pending.fleet = True
        elif not pending.everything:
            (pending.nodes if kind == "node" else pending.repairs).add(name)
        self._news.set()

    def close(self) -> None:
        self.closed = True
        self._news.set()


class Changes:
    def __init__(self) -> None:
        self.generation = 0  # goes up with every change
        self._subscriptions: set[Subscription] = set()

    def note(self, kind: str, name: str) -> None:
        self.generation += 1
        for subscription in self._subscriptions:
            subscription.note(kind, name)

    @contextmanager
    def subscribe(self, user: str) -> Iterator[Subscription]:
        own = sum(each.user == user for each in self._subscriptions)
        if len(self._subscriptions) >= MOST_CLIENTS or own >= MOST_CLIENTS_PER_USER:
            limits = f"{MOST_CLIENTS} streams, and {MOST_CLIENTS_PER_USER} for one user"
            raise Problem(429, f"a replica serves at most {limits}", {"Retry-After": "15"})
        subscription = Subscription(user)
        self._subscriptions.add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions.discard(subscription)

    def close(self) -> None:
        for subscription in self._subscriptions:
            subscription.close()
