"""Alertmanager's silences. A webhook never hears of them, so they are polled."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pydantic import AwareDatetime, BaseModel, ConfigDict, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import SchemaError, SchemaValidator, core_schema

from remediator.clients.endpoint import Endpoint, EndpointError, JsonClient
from remediator.core.model.faults import HEARTBEAT_FAULT
from remediator.core.model.values import format_time

Labels = Mapping[str, str]

_OFTEN_RELABELLED = ("alertname", "severity", "namespace")


class AlertmanagerError(Exception):
    """The message is a sentence that stays the same while the cause does."""


class _Reply(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True)


class Matcher(_Reply):
    name: str
    value: str
    is_regex: bool = False
    is_equal: bool = True

    def matches(self, labels: Labels) -> bool:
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

    def matches(self, labels: Labels) -> bool:
        return all(matcher.matches(labels) for matcher in self.matchers)

    def __str__(self) -> str:
        return f"by {self.created_by} until {format_time(self.ends_at)} ({self.comment})"

    def may_mean(self, labels: Labels) -> bool:
        """It names this node, and whatever else it asks for is either so or not known."""
        known = [matcher for matcher in self.matchers if matcher.name in labels]
        names_node = any(matcher.name == "node" and matcher.is_equal for matcher in known)
        return names_node and all(matcher.matches(labels) for matcher in known)


class _Alert(_Reply):
    labels: dict[str, str]


_ALERTS = TypeAdapter(list[_Alert])


@dataclass(frozen=True, slots=True)
class Silences:
    """Those that were active when Alertmanager was asked, the longest-lasting first."""

    active: tuple[Silence, ...] = ()
    silenced: Mapping[tuple[str, str], Sequence[Labels]] = field(default_factory=dict)  # by node and fault
    heartbeats: Sequence[Labels] = ()

    def matching(self, labels: Labels) -> Silence | None:
        """Labels are added to an alert on its way, and a silenced one is not delivered, so `labels` may lack some.

        The alert itself has them while it fires, and the heartbeat has those that every alert gets.
        """
        held = self.silenced.get((labels.get("node", ""), labels.get("fault", "")), ())
        forms = [
            labels,
            *(alert for alert in held if _is_same_alert(alert, labels)),
            *({**heartbeat, **labels} for heartbeat in self.heartbeats),
        ]
        return next((it for it in self.active if it.may_mean(labels) or any(map(it.matches, forms))), None)


def _is_same_alert(alert: Labels, labels: Labels) -> bool:
    """Nodes of two clusters may share a name."""
    return all(alert.get(name, value) == value for name, value in labels.items() if name not in _OFTEN_RELABELLED)


class Alertmanager:
    def __init__(self, endpoint: Endpoint, client: JsonClient | None = None) -> None:
        self._url = endpoint.url
        self._client = client or JsonClient(endpoint)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def silences(self) -> Silences:
        try:
            if not (active := _active(await self._client.request("/api/v2/silences", {}))):
                return Silences()
            silenced = defaultdict(list)
            for labels in await self._alerts({"filter": 'fault=~".+"', "active": "false"}):
                silenced[labels.get("node", ""), labels.get("fault", "")].append(labels)
            return Silences(active, dict(silenced), await self._alerts({"filter": f'fault="{HEARTBEAT_FAULT}"'}))
        except EndpointError as error:
            raise AlertmanagerError(f"Alertmanager at {self._url} {error}") from error

    async def _alerts(self, params: Mapping[str, str]) -> list[Labels]:
        reply = await self._client.request("/api/v2/alerts", params)
        try:
            return [alert.labels for alert in _ALERTS.validate_python(reply)]
        except ValidationError as error:
            raise EndpointError("sent JSON that is not a list of alerts") from error


def _active(reply: Any) -> tuple[Silence, ...]:
    unexpected = EndpointError("sent JSON that is not a list of silences")
    if not isinstance(reply, list):
        raise unexpected
    try:
        active = [Silence.model_validate(item) for item in reply if item["status"]["state"] == "active"]
    except (LookupError, TypeError, ValueError) as error:
        raise unexpected from error
    return tuple(sorted(active, key=lambda silence: (silence.ends_at, silence.id), reverse=True))
