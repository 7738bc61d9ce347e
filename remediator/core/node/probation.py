"""Probation: for a while after a repair of its hardware, a node is the scheduler's last choice.

The whole state is one taint, whose value is the end. So it needs no record, and whoever removes it leaves nothing from
which it could be put back.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from remediator.core.evidence.blame import blames_hardware
from remediator.core.lifecycle.context import Context
from remediator.core.model.cluster import DOMAIN, HOLD_LABEL, Node
from remediator.core.model.faults import ActionName, FaultKind
from remediator.core.model.fleet import FleetControl
from remediator.core.model.record import Outcome, Repair, Verdict
from remediator.core.model.values import format_time
from remediator.core.policy.resolved import Policy

KEY, EFFECT = f"{DOMAIN}/probation", "PreferNoSchedule"
_TIME = "%Y%m%dT%H%M%SZ"  # a taint's value cannot have a colon


def ends_at(node: Node) -> datetime | None:
    return next(filter(None, map(_end_in, node.taints)), None)


def note(node: Node) -> str | None:
    if (end := ends_at(node)) is None:
        return None
    return (
        f"The node is on probation until {format_time(end)}: the scheduler prefers other nodes, and a hardware fault "
        f"extends that. `kubectl taint node {node.name} {KEY}-` ends it."
    )


def begun(ctx: Context, released: Node) -> Node:
    """For the patch that lifts our cordon. It is lighter than the cordon, so a pause does not keep it off."""
    period = ctx.settings.validation.probation
    due = period and ctx.policy.enforcing and ctx.node.cordoned_by_us and HOLD_LABEL not in ctx.node.labels
    return _until(released, ctx.now + period) if due and _was_repaired(ctx) else released


def reviewed(node: Node, repairs: Sequence[Repair], fleet: FleetControl | None, policy: Policy, now: datetime) -> Node:
    """The Node with its probation ended, moved or as it was. Like any mark, it may always come off."""
    if (end := ends_at(node)) is None:
        return node
    period = policy.settings.validation.probation
    if policy.enforcing:
        faults = _hardware_faults([it for it in repairs if it.spec.node_uid == node.uid], now, overdue=end <= now)
        end = max([end, *(at + period for at in faults)])
    end = min(end, now + period)
    if end <= now:
        return lifted(node)
    may_touch = policy.enforcing and HOLD_LABEL not in node.labels and fleet and not fleet.spec.paused
    return _until(node, end) if may_touch else node


def lifted(node: Node) -> Node:
    return replace(node, taints=tuple(taint for taint in node.taints if _end_in(taint) is None))


def _was_repaired(ctx: Context) -> bool:
    if (passed := ctx.validation) is None:
        return False
    record = ctx.record
    treated = [it.action for it in record.attempts if it.action.treats_hardware and it.outcome is not Outcome.WITHDRAWN]
    if record.successor and treated[-1:] == [ActionName.REPLACE]:
        return passed.thorough  # another machine, which has not failed
    return bool(treated) or passed.thorough or (passed.rebooted and any(map(blames_hardware, record.evidence)))


def _hardware_faults(repairs: Sequence[Repair], now: datetime, *, overdue: bool) -> Iterator[datetime]:
    """A state that lasts counts anew only when the time is up, and when it clears, since each time is a write."""
    for repair in repairs:
        for item in filter(blames_hardware, repair.status.evidence):
            lasts = item.verdict is Verdict.CONFIRMED and not repair.status.phase.ended
            if item.kind is FaultKind.STATE and item.verdict is Verdict.CLEARED:
                yield item.observed_at
            elif item.kind is FaultKind.STATE and lasts and overdue:
                yield now
            else:
                yield item.occurred_at or item.observed_at


def _end_in(taint: Mapping[str, str]) -> datetime | None:
    """A taint with our key in any other form is a person's."""
    if (taint["key"], taint["effect"]) == (KEY, EFFECT):
        with suppress(ValueError):
            return datetime.strptime(taint.get("value", ""), _TIME).replace(tzinfo=UTC)
    return None


def _until(node: Node, end: datetime) -> Node:
    taint, others = {"key": KEY, "value": end.astimezone(UTC).strftime(_TIME), "effect": EFFECT}, lifted(node)
    if ends_at(node) == _end_in(taint) or others.has_taint(KEY):
        return node
    return replace(node, taints=(*others.taints, taint))
