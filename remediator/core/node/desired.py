"""Which cordon, labels, annotations and taints a repair wants on its Node just now."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from remediator.core.drain.eviction import POWERED_OFF_TAINT
from remediator.core.evidence.causes import avoided
from remediator.core.lifecycle.context import Blocked, Context
from remediator.core.model.cluster import DOMAIN, HOLD_LABEL, REQUEST_LABEL
from remediator.core.model.effects import ChangeNode
from remediator.core.model.record import Phase
from remediator.core.node import cordon, probation
from remediator.core.node.patch import WantedChanges
from remediator.core.policy.detectors import LABEL_PREFIX

AVOID_TAINT = {"key": f"{DOMAIN}/degraded", "effect": "PreferNoSchedule"}
OUT_OF_SERVICE_TAINT = {"key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoExecute"}

_JOB_ENDS_WITHIN = timedelta(minutes=2)
_AT_WORK = (Phase.DRAINING, Phase.REPAIRING, Phase.VALIDATING)


def changes(ctx: Context, blocked: Blocked, recordon_in: int) -> tuple[ChangeNode, ...]:
    node, holder, closing = ctx.node, ctx.repair.name, ctx.closing
    if ctx.record.phase.ended or (closing and not ctx.record.running_attempt):
        after = cordon.released(node, holder, keep_cordon=closing is not None and closing.keep_cordon)
        after = probation.begun(ctx, after)
    else:
        after = cordon.held(node, holder, _wanted(ctx, blocked, recordon_in), hands_off=_hands_off(ctx))
    if request_is_served(ctx):
        after = replace(after, labels={key: value for key, value in after.labels.items() if key != REQUEST_LABEL})
    return (ChangeNode(node, after),) if after != node else ()


def _wanted(ctx: Context, blocked: Blocked, recordon_in: int) -> WantedChanges:
    node, phase = ctx.node, ctx.record.phase
    taints = [AVOID_TAINT] if avoided(ctx) else []
    fenced = blocked.fence or (node.our_changes is not None and OUT_OF_SERVICE_TAINT["key"] in node.our_changes.taints)
    if fenced and node.has_taint(POWERED_OFF_TAINT) and not node.ready:
        taints.append(OUT_OF_SERVICE_TAINT)
    if not (blocked.cordon or node.cordoned_by_us):
        return WantedChanges(taints=tuple(taints))
    waiting = "parked" if ctx.record.parked_at else "needs-attention" if phase is Phase.NEEDS_ATTENTION else "cordoned"
    at_work = phase in _AT_WORK
    wanted = cordon.wanted_changes(
        "repairing" if at_work else waiting, recordon_in, keep_node=at_work or ctx.settings.drain.keep_waiting_nodes
    )
    return replace(wanted, labels={**wanted.labels, **_of_the_action(ctx)}, taints=tuple(taints))


def unpause_at(ctx: Context) -> datetime | None:
    """Operands do not stay paused for a Job that we cannot see, once its own deadline has ended it."""
    running = ctx.record.running_attempt
    if running is None or running.call or not (ctx.observed.jobs is None or ctx.observed.pods is None):
        return None
    return running.start_by + ctx.settings.jobs.reset_deadline + _JOB_ENDS_WITHIN


def request_is_served(ctx: Context) -> bool:
    """The label comes off in the patch that ends the repair, so that whoever sets it next asks anew."""
    asked = f"{LABEL_PREFIX}{ctx.node.labels.get(REQUEST_LABEL)}"
    known = any(subject.fault == asked for subject in (*ctx.record.evidence, *ctx.repair.spec.findings))
    return known and ctx.policy.enforcing and ctx.closing is not None and not ctx.record.running_attempt


def _of_the_action(ctx: Context) -> Mapping[str, str]:
    if (running := ctx.record.running_attempt) is None or ((until := unpause_at(ctx)) and ctx.now >= until):
        return {}
    return ctx.policy.actions[running.action].labels(ctx.node, running, ctx.observed.pods)


def _hands_off(ctx: Context) -> bool:
    running, fleet = ctx.record.running_attempt, ctx.observed.fleet
    return (
        not ctx.policy.enforcing
        or HOLD_LABEL in ctx.node.labels
        or ctx.node.other_operation is not None
        or (fleet is not None and fleet.spec.paused is not None)
        or (running is not None and (running.withdrawing is not None or ctx.record.held_by is not None))
    )
