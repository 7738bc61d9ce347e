"""What the three commands read: files as people save them, times, periods and configs."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, model_validator

from remediator.clients import files
from remediator.clients.endpoint import Endpoint, checked_url
from remediator.config import Config
from remediator.config.written import NO_PROMETHEUS, PLACEHOLDERS, read_written
from remediator.core.model.text import shown
from remediator.core.model.values import LONGEST_DURATION, format_duration, format_time, parse_duration

M = TypeVar("M", bound=BaseModel)

YEAR = timedelta(days=365)

_YEAR_FIRST = re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?!\d)", re.ASCII)
_DOTTED = re.compile(r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})(?!\d)", re.ASCII)
_CLOCK = re.compile(r"[T ,]+(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)? ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?", re.ASCII)


class InputError(Exception):
    """The message names the cause, and where it is."""


def quoted(value: object) -> str:
    return f"'{shown(value)}'"


def read_text(path: Path, largest: int) -> str:
    try:
        return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", files.read_text(path, largest)))
    except files.Unreadable as error:
        raise InputError(str(error)) from None


def parse_time(text: str) -> datetime:
    """A date and time whose order is not in doubt, or Unix seconds or milliseconds. Without a zone it is UTC."""
    text = " ".join(text.upper().split())
    try:
        if unix := re.fullmatch(r"(\d{10})(?:\.\d+|\d{3})?", text, re.ASCII):
            moment = datetime.fromtimestamp(int(unix[1]), UTC)
        else:
            moment = datetime.fromisoformat(_as_iso(text))
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        doubt = "; day and month could be either way round" if re.match(r"\d\d?[/-]\d\d?[/-]\d", text) else ""
        raise ValueError(f"{quoted(text)} is not a time like 2027-03-01T14:30:00Z{doubt}") from None
    if not 2000 <= moment.year < 2200:
        raise ValueError(f"{quoted(text)} is not between the years 2000 and 2199")
    return moment


def _as_iso(text: str) -> str:
    date = _YEAR_FIRST.match(text) or _DOTTED.match(text)
    if date is None:
        if not re.fullmatch(r"\d{8}(T.+)?", text):
            raise ValueError(text)
        return text
    day, rest = f"{date['year']}-{int(date['month']):02}-{int(date['day']):02}", text[date.end() :]
    if not rest:
        return day
    if (clock := _CLOCK.fullmatch(rest)) is None or (clock[3] and not 1 <= int(clock[1]) <= 12):
        raise ValueError(text)
    hour = int(clock[1]) % 12 + 12 * (clock[3] == "PM") if clock[3] else int(clock[1])
    return f"{day}T{hour:02}{clock[2]}{clock[4] if clock[4] and clock[4][0] in '+-' else ''}"


@dataclass(frozen=True, slots=True)
class Period:
    start: datetime
    end: datetime

    @classmethod
    def from_flags(cls, since: str | None, start: str | None, end: str | None, now: datetime) -> Self:
        if since and start:
            raise InputError("give --since or --from, not both")
        try:
            last = min(parse_time(end), now) if end else now
            first = parse_time(start) if start else last - parse_duration(since or "30d")
        except ValueError as error:
            raise InputError(str(error)) from None
        if first >= last:
            raise InputError(f"the period from {format_time(first)} to {format_time(last)} is empty")
        if last - first > LONGEST_DURATION:
            raise InputError(f"a period is at most {format_duration(LONGEST_DURATION)} long")
        return cls(first, last)

    @property
    def length(self) -> timedelta:
        return self.end - self.start

    def overlap(self, start: datetime, end: datetime) -> timedelta:
        return max(timedelta(), min(end, self.end) - max(start, self.start))


class _Offline(Config):
    """The controller's config, without the need for what only the controller uses."""

    @model_validator(mode="before")
    @classmethod
    def _addresses_are_optional(cls, written: Any) -> Any:
        return {**PLACEHOLDERS, **written} if isinstance(written, Mapping) else written


def read_config(path: Path | None, *, in_force: bool = False) -> Config:
    return read_written(path, _Offline, in_force=in_force) if path else config_from({})


def config_from(settings: Mapping[str, object]) -> Config:
    return _Offline.model_validate(settings)


def prometheus_of(config: Config, url: str | None) -> Endpoint:
    if not url and config.prometheus.url == NO_PROMETHEUS:
        raise InputError("name a Prometheus: give --prometheus URL, or a --config that has prometheus.url")
    try:
        return config.prometheus.model_copy(update={"url": checked_url(url)}) if url else config.prometheus
    except ValueError as error:
        raise InputError(f"--prometheus {error}") from None


def duration_flag(flag: str, value: str) -> timedelta:
    try:
        return parse_duration(value)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def enforcing(config: Config) -> Config:
    """As if it were in force everywhere. Reminders and captures decide nothing, and would only cost steps."""

    def in_force(policy: M) -> M:
        consent = vars(policy)["consent"].model_copy(update={"remind_after": LONGEST_DURATION})
        diagnostics = vars(policy)["diagnostics"].model_copy(update={"enabled": False})
        return policy.model_copy(update={"mode": "enforce", "consent": consent, "diagnostics": diagnostics})

    return in_force(config).model_copy(update={"pools": tuple(map(in_force, config.pools))})
