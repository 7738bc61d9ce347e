"""Whoever is on call: when they answer a page or a ticket, and how many they get. There are always enough hands."""

from collections.abc import Callable
from datetime import datetime, timedelta
from random import Random

from remediator.analysis.simulate.assumptions import PeopleAssumptions
from remediator.analysis.simulate.failures import lognormal
from remediator.analysis.world.engine import Engine

_SATURDAY = 5
_HOURS_OF_A_WEEK = 168


class OnCall:
    def __init__(self, assumed: PeopleAssumptions, engine: Engine, random: Random) -> None:
        self._assumed, self._engine, self._random = assumed, engine, random
        self.pages = self.night_pages = self.tickets = 0
        self._last_page: tuple[datetime, datetime] | None = None  # when it was sent, and when it is answered

    def page(self, now: datetime, answer: Callable[[], None]) -> None:
        assumed = self._assumed
        if self._last_page is None or now >= self._last_page[0] + assumed.one_page_within:
            by_day = self._is_day(now)
            delay = lognormal(self._random, assumed.by_day if by_day else assumed.by_night, assumed.spread)
            self._last_page = now, now + delay
            self.pages += 1
            self.night_pages += not by_day
        self._engine.at(self._last_page[1], answer)

    def ticket(self, now: datetime, answer: Callable[[], None]) -> None:
        """It wakes nobody, so it waits for the working day, if there is one."""
        assumed, hour = self._assumed, now.replace(minute=0, second=0, microsecond=0)
        times = (max(now, hour + timedelta(hours=ahead)) for ahead in range(_HOURS_OF_A_WEEK))
        seen = next(filter(self._is_day, times), now)
        self.tickets += 1
        self._engine.at(seen + lognormal(self._random, assumed.by_day, assumed.spread), answer)

    def _is_day(self, at: datetime) -> bool:
        return at.weekday() < _SATURDAY and self._assumed.day_starts <= at.hour < self._assumed.day_ends
