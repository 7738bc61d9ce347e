"""What people should hear of, read from the records as they stand. Whatever no longer holds is no longer news."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from remediator.core.model.cluster import Node
from remediator.core.model.fleet import FleetControl, Trip
from remediator.core.model.record import Evidence, JobState, Outcome, Phase, Repair, RepairStatus
from remediator.core.model.text import listed, short_hash
from remediator.core.model.values import format_duration, format_time
from remediator.core.node.condition import RECORD_DELETED, how_to_return, left_cordoned

# How long a finished repair stays news, for a receiver that could not be reached.
NEWS_FOR = timedelta(hours=1)


class Kind(StrEnum):
    """Most urgent first."""

    BREAKER_OPENED = "breaker-opened"
    NEEDS_ATTENTION = "needs-attention"
    APPROVAL_NEEDED = "approval-needed"
    REPAIRED = "repaired"


_RANKS = {kind: rank for rank, kind in enumerate(Kind)}


@dataclass(frozen=True, slots=True)
class Notice:
    id: str  # the same on every replica, and for as long as it is the same news
    kind: Kind
    at: datetime
    title: str
    evidence: str
    detail: str
    node: str | None = None
    repair: str | None = None


@dataclass(frozen=True, slots=True)
class News:
    notices: tuple[Notice, ...]
    subjects: frozenset[str]

    def may_return(self, notice_id: str) -> bool:
        """A repair can leave AwaitingApproval and come back with the same plan, which is not worth a second message."""
        return notice_id.partition("-")[0] in self.subjects


def news(repairs: Iterable[Repair], fleet: FleetControl, now: datetime, nodes: Iterable[Node] = ()) -> News:
    trips = {
        short_hash(f"{trip.scope} {trip.name} {trip.cause} {trip.opened_at.timestamp()}"): trip
        for trip in fleet.status.trips
    }
    recent = {short_hash(repair.name): repair for repair in repairs if _is_recent(repair.status, now)}
    notices = [_of_trip(subject, trip) for subject, trip in trips.items()]
    notices += [notice for subject, repair in recent.items() for notice in _of_repair(subject, repair, now)]
    orphans = [notice for node in nodes for notice in _of_node(node)]
    notices += orphans
    notices.sort(key=lambda notice: (_RANKS[notice.kind], notice.at, notice.id))
    return News(tuple(notices), frozenset({*trips, *recent, *(it.id.partition("-")[0] for it in orphans)}))


def _is_recent(status: RepairStatus, now: datetime) -> bool:
    ends = (status.ended_at, *(job.ended_at for job in status.stopped_jobs))
    return any((at or now) > now - NEWS_FOR for at in ends)


def evidence_line(status: RepairStatus) -> str:
    items = status.confirmed or tuple(item for item in status.evidence if item.confirmed_at)
    decisive_first = sorted(items, key=lambda item: item.severity != "critical")
    return listed([_stated(item) for item in decisive_first], 2) or "No fault is confirmed"


def _stated(item: Evidence) -> str:
    return f"{item.label} ({item.title})" + (f" at {format_time(item.occurred_at)}" if item.occurred_at else "")


def _of_trip(subject: str, trip: Trip) -> Notice:
    scope = "the fleet" if trip.scope == "fleet" else f"{trip.scope} {trip.name}"
    detail = "Nothing new is cordoned or disrupted there. Mend the common cause, then run `remediator breaker reset`."
    return Notice(
        f"{subject}-open", Kind.BREAKER_OPENED, trip.opened_at, f"The breaker opened for {scope}", trip.reason, detail
    )


def _of_node(node: Node) -> Iterator[Notice]:
    """A deleted record cannot speak for its node, so the Node's condition does."""
    if (left := left_cordoned(node)) and left.reason == RECORD_DELETED:
        key = f"{short_hash(f'{node.uid} {left.since} {left.message}')}-deleted"
        at, title = left.since or node.created, f"{node.name} is still cordoned"
        yield Notice(key, Kind.NEEDS_ATTENTION, at, title, "Its record was deleted", left.message, node.name)


def _of_repair(subject: str, repair: Repair, now: datetime) -> Iterator[Notice]:
    status, node = repair.status, repair.spec.node_name

    def notice(kind: Kind, title: str, detail: str, *what_makes_it_new: object) -> Notice:
        at = status.ended_at or status.phase_since or repair.created
        version = short_hash(" ".join(map(str, (repair.uid, kind, *what_makes_it_new))))
        return Notice(f"{subject}-{version}", kind, at, title, evidence_line(status), detail, node, repair.name)

    down = [job for job in status.stopped_jobs if job.state is JobState.STOPPED]
    for job in status.stopped_jobs:
        if job.state is JobState.LOST and (job.ended_at or now) > now - NEWS_FOR:
            yield notice(Kind.NEEDS_ATTENTION, f"Job {job.key} is lost", job.story, job.key, job.stopped_at, "lost")
        elif job.pages(now) and not (job in down and status.waits_on_person):  # or else the question names it
            yield notice(Kind.NEEDS_ATTENTION, f"Job {job.key} is down", job.story, job.key, job.stopped_at)
    if (status.ended_at or now) <= now - NEWS_FOR:
        return
    stalled = "".join(f"; job {job.key} ({job.gpus} GPUs) is down" for job in down[:1])
    if status.left_cordoned:
        yield notice(
            Kind.NEEDS_ATTENTION, f"{node} is still cordoned", f"{status.reason} {how_to_return(node)}", "ended"
        )
    elif status.phase is Phase.SUCCEEDED:
        yield notice(
            Kind.REPAIRED,
            f"{node} is repaired",
            " ".join([_cure(status), *(job.story for job in status.stopped_jobs[:2])]),
        )
    elif status.phase.ended:
        return
    elif status.is_stuck:
        title = f"{node} is parked for its vendor" if status.parked_at else f"{node} needs attention"
        yield notice(Kind.NEEDS_ATTENTION, title + stalled, status.reason, len(status.attempts), bool(status.parked_at))
    elif status.waits_on_person and status.plan:
        title = f"{node} needs approval for {status.plan.steps}{stalled}"
        yield notice(Kind.APPROVAL_NEEDED, title, status.reason, status.plan.id, status.held_by, *status.asks)


def _cure(status: RepairStatus) -> str:
    actions = ", then ".join(item.action for item in status.attempts if item.outcome is not Outcome.WITHDRAWN)
    cure = f"Done: {actions}." if actions else "Done."
    if not (status.cordoned_at and status.ended_at):
        return cure
    out = timedelta(seconds=max(0, round((status.ended_at - status.cordoned_at).total_seconds())))
    return f"{cure} It passed validation {format_duration(out)} after its cordon."
