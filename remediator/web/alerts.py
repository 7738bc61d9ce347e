"""Reads the payload of Alertmanager, Grafana or vmalert. One unusable alert never spoils its neighbours."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import AwareDatetime, BaseModel, Field, ValidationError
from pydantic_core import from_json

from remediator.core.record import Finding
from remediator.core.text import MAX_NAME

_NODE_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_MOST_LABELS = 32
_EARLIEST, _LATEST = datetime(2000, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC)
_OWN_LABELS = ("alertname", "fault", "node", "severity", "gpu", "uuid", "xid")


class BadPayload(Exception):
    pass


class Unusable(Exception):
    """`cause` is one of a few words, for the metric; the message has the particulars."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class _Wire(BaseModel):
    status: str = Field(pattern="^(firing|resolved)$")
    labels: dict[str, str]
    starts_at: AwareDatetime | None = Field(None, alias="startsAt")


class _Posted(BaseModel):
    """An alert as a ruler posts it to an Alertmanager. It has no status: it fires until its end."""

    ends_at: AwareDatetime | None = Field(None, alias="endsAt")


@dataclass(frozen=True, slots=True)
class Alert:
    firing: bool
    node: str
    labels: dict[str, str]
    finding: Finding


def split(body: bytes) -> tuple[list[object], int]:
    """The alerts, as yet unchecked, and how many more the sender left out."""
    payload = _decoded(body)
    if not isinstance(payload, dict) or not isinstance(alerts := payload.get("alerts"), list):
        raise BadPayload("the body must be a JSON object with a list `alerts`, as Alertmanager sends it")
    truncated = payload.get("truncatedAlerts")
    return alerts, truncated if isinstance(truncated, int) else 0


def split_posted(body: bytes, now: datetime) -> list[object]:
    """The same for the bare list that vmalert and Prometheus post, with each alert's status worked out."""
    if not isinstance(alerts := _decoded(body), list):
        raise BadPayload("the body must be a JSON list of alerts, as vmalert sends it")
    return [{**raw, "status": _status(raw, now)} if isinstance(raw, dict) else raw for raw in alerts]


def _status(raw: object, now: datetime) -> str:
    try:
        ends_at = _Posted.model_validate(raw).ends_at
    except ValidationError:
        return "firing"  # only a hint in any case
    return "resolved" if ends_at and _EARLIEST < ends_at <= now else "firing"


def _decoded(body: bytes) -> object:
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise BadPayload(f"the body is not JSON: {error}") from None


def parse(raw: object, now: datetime) -> Alert:
    try:
        wire = _Wire.model_validate(raw)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise Unusable("malformed", f"{'.'.join(map(str, error['loc']))[:100] or 'alert'}: {error['msg']}") from None
    labels = wire.labels
    for name in ("fault", "node"):
        if not labels.get(name):
            raise Unusable("malformed", f"it has no label `{name}`")
    for name in ("fault", "uuid"):
        if len(labels.get(name, "")) > MAX_NAME:
            raise Unusable("malformed", f"its label `{name}` is longer than {MAX_NAME} characters")
    if not _NODE_NAME.fullmatch(labels["node"]):
        raise Unusable("unknown_node", f"{labels['node'][:100]!r} cannot be a Node's name")
    if labels.get("alertname") in ("DatasourceNoData", "DatasourceError"):
        raise Unusable("malformed", "it reports a failure of the rule, not a fault")
    kept = [(name, value) for name, value in labels.items() if max(len(name), len(value)) <= MAX_NAME]
    kept.sort(key=lambda label: label[0] not in _OWN_LABELS)
    finding = Finding(
        fault=labels["fault"],
        uuid=labels.get("uuid") or None,
        since=wire.starts_at if wire.starts_at and _EARLIEST < wire.starts_at < _LATEST else now,
        received_at=now,
        labels=dict(kept[:_MOST_LABELS]),
    )
    return Alert(wire.status == "firing", labels["node"], labels, finding)
