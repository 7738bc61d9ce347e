"""What leaving shadow mode would cordon, by the controller's own gates and its own `admit`."""

from datetime import datetime

from remediator.config.policies import Policies
from remediator.core.lifecycle.context import Context
from remediator.core.limits.admit import Claim, admit
from remediator.core.limits.breaker import Fleet
from remediator.core.model.faults import FaultKind
from remediator.core.model.observed import Observed
from remediator.core.model.record import Consent, HeldBy, Plan, Repair
from remediator.core.repair import gates
from remediator.oncall.models import Preview, WouldDo
from remediator.oncall.picture import Picture

# Silences and fresh evidence are not in the cluster, so their gates are left out: either can only mean fewer cordons.
_GATES = (gates.forbidden, gates.hold_label, gates.other_controller, gates.pause)


def preview(picture: Picture, policies: Policies, now: datetime) -> Preview:
    claims: list[Claim] = []
    shadowed: list[tuple[Repair, Plan, str | None, bool]] = []
    for repair in picture.open.values():
        status, member = repair.status, picture.members.get(repair.spec.node_name)
        if member is None or member.node.uid != repair.spec.node_uid:
            continue
        request = status.request
        if status.held_by is HeldBy.SHADOW and status.plan:
            seen = Observed(member.node, fleet=picture.control)
            ctx = Context.of(repair, member.node, seen, None, policies.for_node(member.node), now)
            blocked = gates.first_blocked(ctx, status.plan, _GATES)
            asks_first = gates.asks_before_cordon(status, member.node, status.plan)
            shadowed.append((repair, status.plan, blocked.reason if blocked else None, asks_first))
            request = request if blocked or asks_first else gates.request_for(ctx, status.plan)
        if request:
            claims.append(Claim(repair.name, member, request))
    grants = admit(claims, Fleet(picture.control, picture.members, {}), policies.fleet, now).grants

    items = []
    for repair, plan, held, asks_first in shadowed:
        grant = grants.get(repair.name)
        held = held or (grant.no_cordon.reason if grant and grant.no_cordon else None)
        items.append(_would_do(picture, repair, plan, held, cordons=plan.action.takes_node_out and not asks_first))
    items.sort(key=lambda item: (not item.cordon, item.node))
    return Preview(cordons=sum(item.cordon for item in items), items=tuple(items))


def _would_do(picture: Picture, repair: Repair, plan: Plan, held: str | None, *, cordons: bool) -> WouldDo:
    consent, because = plan.consent, plan.because
    if consent is Consent.AUTO and any(item.kind is FaultKind.EVENT for item in repair.status.confirmed):
        consent, because = Consent.APPROVE, "it happened in shadow mode"
    then = f"{plan.action} unattended" if consent is Consent.AUTO else f"ask before {plan.steps}"
    first = "Cordon at once, then" if cordons else "No cordon;"
    return WouldDo(
        node=repair.spec.node_name,
        repair=repair.name,
        pool=picture.pool_of(repair.spec.node_name),
        faults=repair.status.summary,
        action=plan.action,
        then=plan.then,
        consent=consent,
        cordon=held is None and cordons,
        why=held or f"{first} {then} ({because}).",
    )
