"""What each page shows."""

import heapq
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from remediator.controller.kube import objects
from remediator.core.model.faults import ActionName
from remediator.core.model.nodecheck import CheckPhase, NodeCheck
from remediator.core.model.record import Permission, Phase, Repair, RepairStatus
from remediator.core.policy.detectors import REQUESTABLE
from remediator.oncall.details import repair_detail
from remediator.oncall.models import Move, RepairDetail, Standings
from remediator.oncall.requests import RepairFilter
from remediator.oncall.standings import named_fault
from remediator.web.console.fleet_map import MapFilter, fleet_map
from remediator.web.console.rendering import plan_words
from remediator.web.console.visit import Page, Visit

PAGE_SIZE = 50
STAGES = ("Evidence", "Cordon", "Consent", "Drain", "Repair", "Validate", "Return")

_MOST_ON_THE_FLEET_PAGE = 6
_MOST_CHECKS = 20
_APPROVALS = {
    "--delete-dead-pods": ("Delete the dead pods", Permission.DELETE_DEAD_PODS),
    "--outside-window": ("Go ahead outside the window", Permission.OUTSIDE_WINDOW),
    "--now": ("Go ahead now", Permission.INTERRUPT),
}
_LABELS = {"reject": "Reject", "cancel": "Cancel repair", "retry": "Retry", "return": "Return to service"}
_STAGE_OF = {
    Phase.VERIFYING: 0,
    Phase.AWAITING_APPROVAL: 2,
    Phase.WAITING_FOR_IDLE: 3,
    Phase.DRAINING: 3,
    Phase.REPAIRING: 4,
    Phase.VALIDATING: 5,
    Phase.SUCCEEDED: len(STAGES),
}


@dataclass(frozen=True, slots=True)
class Button:
    verb: str
    label: str
    move: Move
    allows: tuple[Permission, ...] = ()
    only: ActionName | None = None  # leaves the plan's later steps unapproved


def buttons(repair: RepairDetail) -> Iterator[Button]:
    for move in repair.guidance.moves:
        if move.verb in _LABELS:
            yield Button(move.verb, _LABELS[move.verb], move)
        elif move.verb == "approve":
            yield _approval(repair, move)


def _approval(repair: RepairDetail, move: Move) -> Button:
    """Does what the move's command does."""
    flags = move.command.split()
    only = repair.action if "--action" in flags else None
    steps = plan_words(repair.action or "", () if only else repair.then)
    label = f"Approve {'only ' if only else ''}{steps[:1].lower()}{steps[1:]}"
    # Breaking a budget is never implied.
    allows: list[Permission] = [it for it in repair.asks if it is not Permission.DELETE_DEAD_PODS]
    if flagged := _APPROVALS.get(flags[-1]):
        both = flagged[1] is Permission.DELETE_DEAD_PODS and repair.phase is Phase.AWAITING_APPROVAL
        label = f"{label}, and {flagged[0].lower()}" if both else flagged[0]
        allows.append(flagged[1])
    return Button("approve", label, move, tuple(dict.fromkeys(allows)), only)


async def fleet(visit: Visit) -> Page:
    console, wanted = visit.console, MapFilter(visit.query("search"), visit.query("state"))
    picture, generation = await visit.service.picture(visit.who), visit.service.changes.generation
    if wanted != MapFilter():
        drawn = fleet_map(picture, wanted)
    elif console.whole_map and console.whole_map[0] == generation:
        drawn = console.whole_map[1]
    else:
        console.whole_map = generation, (drawn := fleet_map(picture, wanted))
    active = [repair for repair in picture.open.values() if not repair.status.parked_at]
    active.sort(key=_urgency)
    rows = [picture.repair_row(repair) for repair in active[:_MOST_ON_THE_FLEET_PAGE]]
    return Page(
        "fleet.html",
        {
            "map": drawn,
            "wanted": wanted,
            "rows": rows,
            "open": len(picture.open),
            "stops": picture.stops[:_MOST_ON_THE_FLEET_PAGE],
        },
    )


def _urgency(repair: Repair) -> tuple[object, ...]:
    return not repair.status.waits_on_person, repair.status.phase is Phase.WATCHING, repair.created, repair.name


async def inbox(visit: Visit) -> Page:
    """Oldest first, so that what arrives does not move what a person is about to click."""
    picture = await visit.service.picture(visit.who)
    waiting = [repair for repair in picture.open.values() if repair.status.waits_on_person]
    waiting.sort(key=lambda repair: (repair.status.parked_at is not None, repair.created, repair.name))
    details = [repair_detail(picture, repair) for repair in waiting[:PAGE_SIZE]]
    cards = [(detail, next((one for one in buttons(detail) if one.verb == "approve"), None)) for detail in details]
    stuck = (
        check for check in visit.service.state.checks.open.values() if check.status.phase is CheckPhase.NEEDS_ATTENTION
    )
    checks = _newest(check for check in stuck if not check.spec.repair)
    return Page("inbox.html", {"cards": cards, "more": len(waiting) - len(cards), "checks": checks})


def _newest(checks: Iterable[NodeCheck]) -> list[NodeCheck]:
    return heapq.nlargest(_MOST_CHECKS, checks, key=lambda check: (check.created, check.name))


async def repairs(visit: Visit) -> Page:
    show, node, fault = visit.query("show"), visit.query("node"), visit.query("fault")
    wanted = RepairFilter(
        limit=PAGE_SIZE,
        after=visit.request.query.get("after", "")[:300] or None,
        open={"open": True, "ended": False}.get(show),
        node=node or None,
        fault=fault or None,
    )
    page = await visit.service.repairs(visit.who, wanted)
    return Page("repairs.html", {"page": page, "show": show, "node": node, "fault": fault})


async def repair(visit: Visit) -> Page:
    detail = await visit.service.repair(visit.who, visit.name)
    policies = visit.service.state.policies
    entries = {item.fault: policies.catalog.entry(item.fault) for item in detail.status.evidence}
    values = {
        "repair": detail,
        "buttons": list(buttons(detail)),
        "checks": _newest(one for one in visit.service.state.checks.on(detail.node) if one.spec.repair == detail.name),
        "stages": STAGES,
        "stage": _stage(detail.status),
        "actions": REQUESTABLE,
        "runbooks": {fault: entry.runbook for fault, entry in entries.items() if entry},
    }
    return Page("repair.html", values)


def _stage(status: RepairStatus) -> int | None:
    """How far along the way back to service it is, if it is on that way."""
    if not (status.cordoned_at or (status.plan and status.plan.action.takes_node_out and status.phase is Phase.QUEUED)):
        return None
    if status.phase is Phase.QUEUED:
        return 3 if status.cordoned_at else 1
    return _STAGE_OF.get(status.phase) if status.attempts or not status.phase.ended else None


async def charts(visit: Visit) -> Page:
    detail = await visit.service.repair(visit.who, visit.name)
    plotted = await visit.console.plotter.charts(detail, visit.service.state.policies, objects.now())
    return Page("charts.html", {"plotted": plotted, "repair": detail})


async def node(visit: Visit) -> Page:
    detail = await visit.service.node(visit.who, visit.name)
    state, only, standings = visit.service.state, visit.query("fault"), None
    if member := state.members.get(visit.name):
        try:
            name = named_fault(only, state.policies) if only else None
        except ValueError as error:
            standings = Standings(problems=(str(error),))
        else:
            standings = await visit.console.lookout.at(member.node, name, state.policies)
    checks = _newest(state.checks.on(visit.name))
    return Page("node.html", {"detail": detail, "checks": checks, "standings": standings, "only": only})


async def request(visit: Visit) -> Page:
    return Page("request.html", {"node": visit.form.get("node") or visit.query("node"), "actions": REQUESTABLE})


async def controls(visit: Visit) -> Page:
    """Needs no picture of the fleet: the pause must be within reach when the caches are not."""
    return Page("controls.html", {})


async def policy(visit: Visit) -> Page:
    view, wanted = await visit.service.policy(visit.who), visit.query("pool") or None
    pool = next((pool for pool in view.pools if pool.name == wanted), view.pools[-1])
    own: Mapping[str, Any] = next((each for each in view.written.get("pools", ()) if each["name"] == pool.name), {})
    writers = {f"pool {pool.name}": dict(_flat(own)), "config": dict(_flat(view.written))}
    sections: dict[str, list[tuple[str, str, str]]] = {}
    fleet_wide = {key: value for key, value in view.written.items() if key not in (*pool.settings, "pools")}
    for key, value in _flat(pool.settings | fleet_wide):
        source = next((writer for writer, written in writers.items() if key in written), "default")
        sections.setdefault(key.partition(".")[0], []).append((key, value, source))
    return Page("policy.html", {"pools": view.pools, "pool": pool, "sections": sections})


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", _as_text(value)


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_as_text, value))
    return "" if value in (None, {}) else value if isinstance(value, str) else json.dumps(value)
