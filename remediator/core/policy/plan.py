"""The next action for a node, and the consent that it needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from remediator.core.model.cluster import Node
from remediator.core.model.faults import ActionName, Remedy, Source
from remediator.core.model.record import (
    MAX_ATTEMPTS,
    Approval,
    Attempt,
    Consent,
    Evidence,
    Permission,
    Plan,
    Record,
    Recurrence,
)
from remediator.core.model.text import short_hash
from remediator.core.policy import restarts
from remediator.core.policy.action import Scope
from remediator.core.policy.companions import restates
from remediator.core.policy.detectors import LABEL_PREFIX, REQUEST_PREFIX
from remediator.core.policy.resolved import Policy

_ONE_ACTION = (REQUEST_PREFIX, LABEL_PREFIX)
_LOSES_THE_MACHINE = (ActionName.REPROVISION, ActionName.REPLACE)


@dataclass(frozen=True, slots=True)
class _Wish:
    """What one piece of evidence asks for. No action means that its ladder is exhausted."""

    evidence: Evidence
    remedy: Remedy
    action: ActionName | None
    skipped: tuple[str, ...]


def plan(findings: Sequence[Evidence], history: Sequence[Attempt], node: Node, policy: Policy) -> Plan | None:
    """The lightest action that answers every confirmed finding; None if none of them asks for anything.

    A plan whose action is `none` means that there is nothing left to try.
    """
    wishes = [wish for item in findings if (wish := _wish(item, history, node, policy))]
    wishes = [wish for wish in wishes if wish.action is None or wish.action.disrupts]
    if not wishes:
        return None
    # A request that has been carried out does not end the ladders of the faults beside it.
    wishes = [it for it in wishes if it.action or not it.remedy.fault.startswith(_ONE_ACTION)] or wishes
    ran = [attempt for attempt in history if attempt.counts and attempt.action.takes_node_out]
    skipped = tuple(dict.fromkeys(reason for wish in wishes for reason in wish.skipped))
    actions = [wish.action for wish in wishes if wish.action]
    evidence = [wish.evidence for wish in wishes]

    if len(actions) < len(wishes):
        action, consent, because = ActionName.NONE, Consent.APPROVE, "the ladder is spent"
    elif len(ran) >= policy.settings.limits.max_attempts:
        action, consent, because = ActionName.NONE, Consent.APPROVE, "limits.maxAttempts is reached"
    elif len(history) >= MAX_ATTEMPTS:
        action, consent, because = ActionName.NONE, Consent.APPROVE, "too many attempts had to be withdrawn"
    else:
        action = max(actions, key=lambda name: name.weight)
        consent, because = _consent(wishes, action, policy)
        if consent is Consent.AUTO and action in _LOSES_THE_MACHINE and ran and ran[-1].inconclusive:
            consent, because = Consent.APPROVE, f"the failed {ran[-1].action} says nothing about the machine"
        if consent is Consent.AUTO and (lighter := _might_be_enough(wishes, action, node, policy)):
            consent, because = Consent.APPROVE, lighter
    then = _then(wishes, action, node, policy)[: max(0, policy.settings.limits.max_attempts - len(ran) - 1)]
    proposed = _plan(_next(history), action, evidence, policy, then)
    return proposed.replace(consent=consent, because=because, skipped=skipped)


def dead_end(findings: Sequence[Evidence], history: Sequence[Attempt], because: str, policy: Policy) -> Plan:
    """The plan of a repair that only a person can move."""
    evidence = [item for item in findings if wants_node(item, policy)]
    return _plan(_next(history), ActionName.NONE, evidence, policy).replace(because=because)


def wants_node(item: Evidence, policy: Policy) -> bool:
    """Whether this finding is one for which we may take the node out of service."""
    remedy = policy.actionable(item.fault)
    return remedy is not None and remedy.critical


def covers(approval: Approval | None, proposed: Plan) -> bool:
    """An approval covers the plan that was shown, or a lighter one, and after that the later steps that were shown."""
    if approval is None or approval.shown.attempt != proposed.attempt:
        return False
    shown = approval.shown
    if approval.carried:
        return proposed.action in shown.then and not {*shown.answers}.isdisjoint(proposed.answers)
    including = {action for action in (shown.action, approval.instead) if action and _includes(action, proposed.action)}
    if including == {proposed.action} and shown.gpus:
        resets_all = proposed.action is ActionName.RESET_GPU and not proposed.gpus
        return not resets_all and set(proposed.gpus) <= set(shown.gpus)
    return bool(including)


def carried_past(approval: Approval | None, attempt: Attempt) -> Approval | None:
    """What is left of an approval once this attempt has run. Leave to interrupt or to lose a pod is not."""
    if approval is None or approval.shown.attempt != attempt.number or not attempt.action.takes_node_out:
        return None
    if not (then := tuple(step for step in approval.shown.then if step.weight > attempt.action.weight)):
        return None
    shown = approval.shown.replace(attempt=attempt.number + 1, then=then)
    allows = tuple(it for it in approval.allows if it in (Permission.OUTSIDE_WINDOW, Permission.DELETE_DEAD_PODS))
    return approval.replace(shown=shown, instead=None, allows=allows, carried=True)


def _includes(approved: ActionName, action: ActionName) -> bool:
    # Quarantine is the last rung, yet all it does is drain: it is no leave to touch the machine.
    if approved is ActionName.QUARANTINE and action is not approved:
        return not action.takes_node_out
    return action.weight <= approved.weight


def in_force(status: Record, history: Sequence[Attempt], node: Node, policy: Policy) -> Plan | None:
    """The plan, with the action that its approver chose instead, if they chose one."""
    proposed, approval = plan(status.confirmed, history, node, policy), status.approval
    if proposed is None and approval and approval.shown.action is ActionName.NONE:
        proposed = approval.shown
    if proposed is None or approval is None or approval.instead is None or not covers(approval, proposed):
        return proposed
    evidence = [item for item in status.confirmed if item.key in proposed.answers]
    return _plan(proposed.attempt, approval.instead, evidence, policy).replace(
        because=f"{approval.by} chose it instead of {approval.shown.action}", skipped=proposed.skipped
    )


def unsupported(action: ActionName, node: Node, evidence: Sequence[Evidence], policy: Policy) -> str | None:
    if action not in policy.actions:
        return "it has no provider"
    return policy.futile.get(action) or policy.actions[action].unsupported(node, evidence)


def _next(history: Sequence[Attempt]) -> int:
    return history[-1].number + 1 if history else 1


def _plan(
    attempt: int, action: ActionName, evidence: Sequence[Evidence], policy: Policy, then: tuple[ActionName, ...] = ()
) -> Plan:
    narrow = action in policy.actions and policy.actions[action].SCOPE is not Scope.NODE
    if narrow and action.takes_node_out:
        # A GPU whose fault only asks for a pod to restart is not reset along with the others.
        targets = [item for item in evidence if wants_node(item, policy)] or list(evidence)
    else:
        targets = list(evidence) if narrow else []
    gpus = tuple(sorted({item.uuid for item in targets if item.uuid}))
    return Plan(
        id=f"{attempt}-{action}-{short_hash(' '.join((*gpus, *then)))}",
        attempt=attempt,
        action=action,
        consent=Consent.APPROVE,
        because="",
        answers=tuple(item.key for item in evidence),
        gpus=gpus,
        then=then,
    )


def _then(wishes: Sequence[_Wish], action: ActionName, node: Node, policy: Policy) -> tuple[ActionName, ...]:
    """The later rungs up to a reboot. One that `consent.actions` restricts is asked for by itself."""
    if not action.takes_node_out:
        return ()
    rungs = (
        rung
        for rung in (ActionName.RESET_GPU, ActionName.REBOOT)
        if rung.weight > action.weight
        if any(rung in it.remedy.ladder and not _skipped(rung, it.evidence, node, policy) for it in wishes)
    )
    return tuple(takewhile(lambda rung: policy.settings.consent.for_action(rung)[0] is Consent.AUTO, rungs))


def _wish(item: Evidence, history: Sequence[Attempt], node: Node, policy: Policy) -> _Wish | None:
    if (remedy := policy.actionable(item.fault)) is None:
        return None
    answering = (attempt for attempt in history if {item.key, item.fault} & {*attempt.answers} and attempt.counts)
    # A rung that a provider can still try is as good as one step short of tried.
    tried = [attempt.action.weight - attempt.has_other_way for attempt in answering]
    if not remedy.critical and restarts.is_capped(item, history, policy):
        return None
    skipped: list[str] = []
    for rung in remedy.ladder:
        # A fault that only restarts a pod has nowhere to climb: each new occurrence gets the same answer.
        if not rung.disrupts or (remedy.critical and rung.weight <= max(tried, default=-1)):
            continue
        if (why := _skipped(rung, item, node, policy)) is None:
            return _Wish(item, remedy, rung, tuple(skipped))
        skipped.append(f"{rung} was skipped: {why}")
    if not remedy.critical:
        return _Wish(item, remedy, ActionName.NOTIFY, tuple(skipped))
    # With no rung to try, the work still has to leave the broken node.
    to_park = _is_unattended(item, policy) and max(tried, default=0) < ActionName.REBOOT.weight
    return _Wish(item, remedy, ActionName.QUARANTINE if to_park or not tried else None, tuple(skipped))


def _skipped(rung: ActionName, item: Evidence, node: Node, policy: Policy) -> str | None:
    if why := _futile(rung, item.recurrence) or unsupported(rung, node, [item], policy):
        return why
    if rung in _LOSES_THE_MACHINE and rung not in policy.settings.consent.actions and _is_unattended(item, policy):
        return f"an unattended repair goes no further than a reboot, unless consent.actions names {rung}"
    return None


def _is_unattended(item: Evidence, policy: Policy) -> bool:
    ours = item.source in (Source.PROMETHEUS, Source.CHECK)
    return policy.settings.unattended and ours and policy.settings.consent.for_fault(item.fault)[0] is Consent.AUTO


def _might_be_enough(wishes: Sequence[_Wish], action: ActionName, node: Node, policy: Policy) -> str | None:
    """A far lighter rung that we cannot carry out on this node, and a person can."""

    def lacks(rung: ActionName, asking: Sequence[_Wish]) -> bool:
        return all(rung in it.remedy.ladder for it in asking) and unsupported(rung, node, (), policy) is not None

    if action in _LOSES_THE_MACHINE and lacks(ActionName.REBOOT, [w for w in wishes if w.action in _LOSES_THE_MACHINE]):
        return "a reboot might be enough, but this node cannot be rebooted"
    if action.treats_hardware and lacks(ActionName.RESTART_PLUGIN, [it for it in wishes if it.remedy.critical]):
        return "a restart of the device plugin might be enough, but no label of this node's can stop it"
    return None


def _futile(rung: ActionName, recurrence: Recurrence | None) -> str | None:
    if recurrence is None or rung is ActionName.QUARANTINE:
        return None
    if recurrence.offender:
        return f"this hardware has been repaired {recurrence.repairs} times lately (escalation.offenderAfter)"
    if recurrence.after and rung.weight <= recurrence.after.weight:
        return f"the fault has come back after a {recurrence.after} (escalation.window)"
    return None


def _consent(wishes: Sequence[_Wish], action: ActionName, policy: Policy) -> tuple[Consent, str]:
    consent = policy.settings.consent
    heard = [wish for wish in wishes if not any(_speaks_for(other, wish, policy) for other in wishes)]
    voices = [
        consent.for_detector(wish.evidence.fault, wish.action or action)
        if wish.remedy.source is Source.DETECTOR
        else consent.for_fault(wish.evidence.fault)
        for wish in heard
    ]
    voices.append(consent.for_action(action))
    for wish in wishes:
        if wish.remedy.always_ask:
            voices.append((Consent.APPROVE, f"{wish.evidence.fault} always needs a person"))
        if wish.evidence.old:
            voices.append((Consent.APPROVE, f"{wish.evidence.fault} is an old finding, or may be one"))
    return min(voices, key=lambda voice: voice[0].leeway)


def _speaks_for(xid: _Wish, companion: _Wish, policy: Policy) -> bool:
    heavy_enough = _includes(xid.action or ActionName.NONE, companion.action or ActionName.NONE)
    return heavy_enough and restates(companion.evidence, xid.evidence, policy)
