"""What people have said about one repair."""

from dataclasses import dataclass, field, replace

from tests.core.judge.manual import QUARANTINE, REBOOT, takes_node_out, weight


@dataclass(frozen=True)
class Approval:
    actions: tuple[str, ...]
    allows: tuple[str, ...]
    pods: frozenset[str]  # those that were on the node
    actions_before: int
    then: tuple[str, ...] = ()  # the later steps that were shown

    def includes(self, action):
        """Quarantine only drains, so it is no leave for the rungs below it."""
        lighter = any(weight(action) < weight(it) for it in self.actions if it != QUARANTINE)
        return action in self.actions or lighter or not takes_node_out(action)

    def goes_on_to(self, machine, action):
        done = machine.deeds[self.actions_before :]
        shown = any(weight(action) <= weight(step) for step in self.then)
        return shown and all(weight(deed.action) < weight(self.then[-1]) for deed in done)


@dataclass
class Wishes:
    approvals: list[Approval] = field(default_factory=list)
    chosen: bool = False  # a person has named the action themselves
    stopped: bool = False
    lift_cordon: bool = False

    def hear(self, decision, status, machine):
        """`status` is what the person had in front of them."""
        shown = status.plan
        if decision.verb in ("cancel", "reject"):
            self.stopped, self.lift_cordon = True, self.lift_cordon or decision.lift_cordon
            return
        if decision.verb in ("request", "return"):
            actions = (decision.action or "none",)
        elif decision.verb == "approve" and shown and decision.plan == shown.id:
            offered = (
                REBOOT if "leave-pods" in decision.allows and "reboots the node instead" in status.reason else None
            )
            actions = tuple(filter(None, (shown.action, decision.action or offered)))
            # Someone who chooses another action takes over what has been allowed so far.
            self.approvals = [replace(it, actions=(*it.actions, *actions[1:])) for it in self.approvals]
        else:
            return
        self.chosen |= decision.action is not None or len(actions) > 1
        then = shown.then if decision.verb == "approve" and not decision.action else ()
        self.approvals.append(Approval(actions, decision.allows, frozenset(machine.work), len(machine.deeds), then))

    def allow(self, machine, action, permission=None, pod=None):
        """An approval is used up by the action that follows it, but for the later steps that it showed."""
        return any(
            approval.includes(action) and approval.actions_before == len(machine.deeds)
            for approval in self.approvals
            if permission is None or permission in approval.allows
            if pod is None or pod.uid in approval.pods
        ) or any(
            approval.goes_on_to(machine, action)
            for approval in self.approvals
            if permission is None or permission in {"outside-window", "delete-dead-pods"} & {*approval.allows}
        )
