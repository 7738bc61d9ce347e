"""Alertmanager's silences. A webhook never hears of them, so they are polled."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic import AwareDatetime, BaseModel, ConfigDict
from pydantic.alias_generators import to_camel
from pydantic_core import SchemaError, SchemaValidator, core_schema

from remediator.clients.endpoint import Endpoint, EndpointError, JsonClient


class AlertmanagerError(Exception):
    """The message is a sentence that stays the same while the cause does."""


class _Reply(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True)


class Matcher(_Reply):
    name: str
    value: str
    is_regex: bool = False
    is_equal: bool = True

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.name, "")
        if not self.is_regex:
            return (value == self.value) == self.is_equal
        test = _compile(self.value)
        # Somebody asked for quiet and we cannot tell about what, so assume that it is this.
        return test is None or test(value) == self.is_equal


@lru_cache(maxsize=1024)
def _compile(pattern: str) -> Callable[[str], bool] | None:
    # pydantic's Rust engine is close to Go's dialect and, unlike `re`, takes linear time on any pattern.
    try:
        schema = core_schema.str_schema(pattern=f"^(?:{pattern})$", regex_engine="rust-regex")
        return SchemaValidator(schema).isinstance_python
    except SchemaError:
        return None


class Silence(_Reply):
    id: str
    matchers: tuple[Matcher, ...]
    ends_at: AwareDatetime
    created_by: str = ""
    comment: str = ""


@dataclass(frozen=True, slots=True)
class Silences:
    """Those that were active when Alertmanager was asked, the longest-lasting first."""

    active: tuple[Silence, ...] = ()

    def matching(self, labels: Mapping[str, str]) -> Silence | None:
        return next((s for s in self.active if all(matcher.matches(labels) for matcher in s.matchers)), None)


class Alertmanager:
    def __init__(self, endpoint: Endpoint) -> None:
        self._url = endpoint.url
        self._client = JsonClient(endpoint)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def silences(self) -> Silences:
        try:
            return _active(await self._client.request("/api/v2/silences", {}))
        except EndpointError as error:
            raise AlertmanagerError(f"Alertmanager at {self._url} {error}") from error


def _active(reply: Any) -> Silences:
    unexpected = EndpointError("sent JSON that is not a list of silences")
    if not isinstance(reply, list):
        raise unexpected
    try:
        active = [Silence.model_validate(item) for item in reply if item["status"]["state"] == "active"]
    except (LookupError, TypeError, ValueError) as error:
        raise unexpected from error
    return Silences(tuple(sorted(active, key=lambda silence: (silence.ends_at, silence.id), reverse=True)))
