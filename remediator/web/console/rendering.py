"""Templates, assets, and how values are worded. Everything is escaped unless this module made it markup."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup, escape

from remediator.controller.kube import objects
from remediator.core.model.record import JobState, Permission, Phase
from remediator.core.model.values import format_time
from remediator.oncall.models import NodeState

_HERE = Path(__file__).parent
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_WHAT_THE_BUTTONS_DO = re.compile(r" Run `remediator approve [\w.-]+` or `remediator reject [\w.-]+`\.$")
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))

_TONES: dict[str, str] = {
    Phase.NEEDS_ATTENTION: NodeState.NEEDS_ATTENTION,
    Phase.AWAITING_APPROVAL: NodeState.AWAITING_APPROVAL,
    **dict.fromkeys((Phase.DRAINING, Phase.REPAIRING, Phase.VALIDATING), NodeState.REPAIRING),
    **dict.fromkeys((Phase.QUEUED, Phase.WAITING_FOR_IDLE), NodeState.QUEUED),
    **dict.fromkeys((Phase.VERIFYING, Phase.WATCHING), NodeState.WATCHING),
    Phase.SUCCEEDED: NodeState.OK,
    **dict.fromkeys((JobState.STOPPED, JobState.LOST), NodeState.NEEDS_ATTENTION),
    JobState.WAITING_FOR_CAPACITY: NodeState.QUEUED,
    JobState.RESTARTING: NodeState.REPAIRING,
    JobState.RUNNING: NodeState.OK,
}
_WORDS: dict[str, str] = {
    NodeState.OK: "No known fault",
    NodeState.PARKED: "Parked for RMA",
    NodeState.CORDONED: "Cordoned by others",
    NodeState.HELD: "On hold",
    "reset-gpu": "Reset GPU",
    "no-gpu": "No GPU",
}
_ALLOWS: dict[str, str] = {
    Permission.INTERRUPT: "interrupting work that still runs",
    Permission.OUTSIDE_WINDOW: "acting outside the maintenance window",
    Permission.EVICT_UNMANAGED: "evicting pods that nothing will recreate",
    Permission.DELETE_LOCAL_DATA: "deleting pods' emptyDir data",
    Permission.LEAVE_PODS: "going on although pods have not confirmed that they stopped",
    Permission.DELETE_DEAD_PODS: "deleting dead pods past their disruption budget",
}


@dataclass(frozen=True, slots=True)
class Asset:
    content: bytes
    type: str
    url: str  # changes with the content, so it may be cached for good


@cache
def assets() -> dict[str, Asset]:
    files = {path: path.read_bytes() for path in (_HERE / "static").iterdir() if path.suffix in _TYPES}
    return {
        path.name: Asset(
            content, _TYPES[path.suffix], f"/static/{path.name}?v={hashlib.sha256(content).hexdigest()[:12]}"
        )
        for path, content in files.items()
    }


def render(template: str, **values: object) -> str:
    # A token's user name may hold a lone surrogate, which cannot be sent.
    return _environment().get_template(template).render(values).encode(errors="replace").decode()


def words(name: str) -> str:
    """`AwaitingApproval` and `awaiting-approval` as a person would write them."""
    return _WORDS.get(name) or re.sub(r"(?<=[a-z])(?=[A-Z])|-", " ", name).capitalize()


def plan_words(action: str, then: Iterable[str]) -> str:
    return words(action) + "".join(f", then {words(step)[0].lower()}{words(step)[1:]} if that fails" for step in then)


def prose(text: str) -> Markup:
    """Our sentences put commands between backticks."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return escape(text)
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts))


def _sentence(text: str) -> str:
    """A name such as gpu-3 or nvidia-smi keeps its spelling."""
    return re.sub(r"^[a-z]+(?= )", lambda word: word[0].capitalize(), text).rstrip(".") + "."


def _ago(moment: datetime) -> Markup:
    seconds = (objects.now() - moment).total_seconds()
    span = next((f"{abs(seconds) // size:.0f} {unit}" for unit, size in _UNITS if abs(seconds) >= size), None)
    return _time(moment, "just now" if span is None else f"{span} ago" if seconds > 0 else f"in {span}")


def _clock(moment: datetime) -> Markup:
    moment = moment.astimezone(UTC)
    return _time(moment, moment.strftime("%H:%M:%S" if moment.date() == objects.now().date() else "%b %d %H:%M"))


def _time(moment: datetime, text: str) -> Markup:
    return Markup('<time datetime="{0}" title="{0}">{1}</time>').format(format_time(moment), text)


def _link(path: str, **query: object) -> str:
    written = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{written}" if written else path


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "words": words,
        "plan_words": plan_words,
        "prose": prose,
        "without_commands": lambda text: _WHAT_THE_BUTTONS_DO.sub("", text),
        "ago": _ago,
        "clock": _clock,
        "tone": lambda phase: _TONES.get(phase, "ended"),
        "allowing": lambda permissions: "; ".join(_ALLOWS.get(one, one) for one in permissions),
        "count_of": lambda number, noun: f"{number:,} {noun}{'' if number == 1 else 's'}",
        "sentence": _sentence,
    }
    environment.globals |= {"asset": lambda name: assets()[name].url, "link": _link}
    return environment
