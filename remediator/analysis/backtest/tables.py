"""What a replay found, and how two replays differ."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from remediator.analysis.backtest.episodes import Episode
from remediator.analysis.backtest.replay import Replayed
from remediator.analysis.output.document import Cells, Column, Row, Table, Unit, tabulate, text
from remediator.core.evidence.observations import moment
from remediator.core.model.fleet import Trip
from remediator.core.model.record import Outcome, RepairStatus

_WHERE = [text("at", "When"), text("node", "Node")]
_REPAIR: Cells[Replayed] = {
    text("at", "When"): lambda it: it.repair.created,
    text("node", "Node"): lambda it: it.node,
    text("faults", "Faults"): lambda it: _faults(it.repair.status),
    text("firstPlan", "First plan"): lambda it: it.first_plan.action if it.first_plan else None,
    text("consent", "Consent"): lambda it: it.first_plan.consent if it.first_plan else None,
    text("actions", "Actions"): lambda it: " ".join(_actions(it)),
    Column("approvals", "Approvals"): lambda it: len(it.approvals),
    Column("evictions", "Evictions"): lambda it: len(it.evictions),
    text("phase", "Outcome"): lambda it: _outcome(it.repair.status),
}


@dataclass(frozen=True, slots=True)
class Result:
    found: Sequence[Episode]
    repairs: Sequence[Replayed]  # those that had a plan; a mere notice is only a finding
    trips: Sequence[Trip]
    end: datetime

    def totals(self) -> dict[str, float]:
        statuses = [replayed.repair.status for replayed in self.repairs]
        out = ((status.ended_at or self.end) - status.cordoned_at for status in statuses if status.cordoned_at)
        actions = Counter(f"Actions: {action}" for replayed in self.repairs for action in _actions(replayed))
        faults = Counter(f"Findings: {episode.remedy.fault}" for episode in self.found)
        return {
            "Findings": len(self.found),
            "Repairs": len(self.repairs),
            "Cordons": sum(status.cordoned_at is not None for status in statuses),
            "Node-hours cordoned": round(sum(out, timedelta()) / timedelta(hours=1), 1),
            "Approvals": sum(len(replayed.approvals) for replayed in self.repairs),
            "Evictions": sum(len(replayed.evictions) for replayed in self.repairs),
            "Breaker trips": len(self.trips),
            **dict(sorted(actions.items())),
            **dict(sorted(faults.items())),
        }


def tables(result: Result) -> list[Table]:
    approvals: list[Row] = [
        {"at": at, "node": replayed.node, "asked": asked.partition(" Run `")[0]}
        for replayed in result.repairs
        for at, asked in replayed.approvals
    ]
    evictions: list[Row] = [
        {"at": at, "node": replayed.node, "pod": pod.key, "gpus": pod.gpus}
        for replayed in result.repairs
        for at, pod in replayed.evictions
    ]
    totals: list[Row] = [{"what": what, "total": n} for what, n in result.totals().items() if "Findings:" not in what]
    return [
        tabulate("repairs", "Repairs", result.repairs, _REPAIR),
        Table("approvals", "Approvals asked for", [*_WHERE, text("asked", "Question")], approvals),
        Table("evictions", "Evictions", [*_WHERE, text("pod", "Pod"), Column("gpus", "GPUs")], evictions),
        Table("breakerTrips", "Breaker trips", [text("at", "When"), text("reason", "Reason")], _trips(result.trips)),
        _by_fault(result.found),
        _findings(result.found, result.end),
        Table("totals", "Totals", [text("what", "What"), Column("total", "Total")], totals),
    ]


def differences(old: Result, new: Result) -> list[Table]:
    before, after = old.totals(), new.totals()
    totals: list[Row] = [
        {"what": what, "old": was, "new": now, "change": round(now - was, 1)}
        for what in {**after, **before}
        if (was := before.get(what, 0)) != (now := after.get(what, 0))
    ]
    repairs: list[Row] = [
        {**_repair(replayed), "old": _gist(was), "new": _gist(now)}
        for was, now in _paired(old, new)
        if _gist(was) != _gist(now) and (replayed := now or was)
    ]
    trips = [
        {"only": side, **row}
        for side, own, other in (("old", old, new), ("new", new, old))
        for row in _trips([trip for trip in own.trips if trip not in other.trips])
    ]
    repairs.sort(key=lambda row: str(row["at"]))
    compared = [*_WHERE, text("faults", "Faults"), text("old", "Old"), text("new", "New")]
    tripped = [text("at", "When"), text("only", "Only under"), text("reason", "Reason")]
    counted = [text("what", "What"), Column("old", "Old", chart=True), Column("new", "New", chart=True)]
    return [
        Table("repairs", "Repairs that differ", compared, repairs),
        Table("breakerTrips", "Breaker trips that differ", tripped, trips),
        Table("totals", "Totals that differ", [*counted, Column("change", "Change")], totals),
        _by_node(old.found, new.found),
    ]


def _by_node(old: Sequence[Episode], new: Sequence[Episode]) -> Table:
    """A warning leads to no repair, so only this names its node."""
    sides: dict[tuple[str, str], tuple[list[Episode], list[Episode]]] = defaultdict(lambda: ([], []))
    for side, found in enumerate((old, new)):
        for episode in found:
            sides[episode.node, episode.remedy.fault][side].append(episode)
    rows: list[Row] = []
    for (node, fault), (was, now) in sorted(sides.items()):
        before, after = ({(it.alert, it.end, it.about, it.remedy.severity) for it in side} for side in (was, now))
        if before != after:
            rows.append(
                {
                    "node": node,
                    "fault": fault,
                    "severity": " to ".join(dict.fromkeys(it.remedy.severity for it in (*was, *now))),
                    "at": moment(min(before ^ after)[0]),
                    "old": len(was),
                    "new": len(now),
                    "oldHours": sum(it.end - it.alert for it in was) / 3600,
                    "newHours": sum(it.end - it.alert for it in now) / 3600,
                }
            )
    columns = [text("node", "Node"), text("fault", "Fault"), text("severity", "Severity"), text("at", "First differs")]
    columns += [Column("old", "Old findings"), Column("new", "New findings")]
    columns += [Column("oldHours", "Old time firing", Unit.HOURS), Column("newHours", "New time firing", Unit.HOURS)]
    return Table("byNode", "Nodes whose findings differ", columns, rows)


def _paired(old: Result, new: Result) -> Iterator[tuple[Replayed | None, Replayed | None]]:
    """Repairs of one node that overlap in time are the same one."""
    waiting: dict[str, list[Replayed]] = defaultdict(list)
    for replayed in old.repairs:
        waiting[replayed.node].append(replayed)
    for replayed in new.repairs:
        others, repair = waiting[replayed.node], replayed.repair
        begun = (it for it in others if it.repair.created <= (repair.status.ended_at or new.end))
        same = next((it for it in begun if repair.created <= (it.repair.status.ended_at or old.end)), None)
        if same:
            others.remove(same)
        yield same, replayed
    yield from ((replayed, None) for others in waiting.values() for replayed in others)


def _gist(replayed: Replayed | None) -> str:
    if replayed is None:
        return "no repair"
    row = _repair(replayed)
    counts = "".join(f", {key}: {row[key]}" for key in ("approvals", "evictions") if row[key])
    done = row["actions"] or f"planned {row['firstPlan']}"
    return f"{done} ({row['consent']}){counts}; {row['phase']}"


def _actions(replayed: Replayed) -> list[str]:
    return [attempt.action for attempt in replayed.repair.status.attempts if attempt.outcome is not Outcome.WITHDRAWN]


def _repair(replayed: Replayed) -> Row:
    return {column.key: cell(replayed) for column, cell in _REPAIR.items()}


def _faults(status: RepairStatus) -> str:
    return " ".join(sorted({item.fault for item in status.evidence if item.confirmed_at}))


def _outcome(status: RepairStatus) -> str:
    return status.phase + (f" ({status.held_by})" if status.held_by else "")


def _trips(trips: Sequence[Trip]) -> list[Row]:
    return [{"at": trip.opened_at, "reason": trip.reason} for trip in trips]


def _by_fault(found: Sequence[Episode]) -> Table:
    counts = Counter(episode.remedy.fault for episode in found)
    nodes = Counter(fault for fault, node in {(episode.remedy.fault, episode.node) for episode in found} if node)
    rows: list[Row] = [{"fault": fault, "findings": n, "nodes": nodes[fault]} for fault, n in counts.most_common()]
    columns = [text("fault", "Fault"), Column("findings", "Findings", chart=True), Column("nodes", "Nodes", chart=True)]
    return Table("byFault", "Findings by fault", columns, rows)


def _findings(found: Sequence[Episode], end: datetime) -> Table:
    cells: Cells[Episode] = {
        text("at", "When"): lambda episode: moment(episode.alert),
        text("node", "Node"): lambda episode: episode.node,
        text("fault", "Fault"): lambda episode: episode.remedy.fault,
        text("about", "About"): lambda episode: episode.about,
        text("severity", "Severity"): lambda episode: episode.remedy.severity,
        Column("hours", "Lasted", Unit.HOURS): lambda episode: (episode.end - episode.start) / 3600,
        text("ended", "Ended"): lambda episode: moment(episode.end) if moment(episode.end) < end else None,
    }
    return tabulate("findings", "Findings", found, cells)
