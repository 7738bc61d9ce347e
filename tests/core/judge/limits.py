"""Promise 5, by counting machines."""

from datetime import timedelta

from tests.core.judge.manual import OURS, RESET, Rules, pool_of, share
from tests.core.judge.verdict import keep

STATE = f"{OURS}state"
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


class Limits:
    """A place that was granted under one config may be used under the next, so the loosest so far is the bound."""

    def __init__(self, world):
        self._world, self._configs = world, []
        self._returning = {}  # the parked nodes that a person has sent back, and what had been done to each by then

    def configured(self):
        self._configs.append(dict(self._world.config))

    def sent_back(self, machine):
        if self._state(machine) == "parked":
            self._returning[machine.node.our_changes.repair] = len(machine.deeds)

    def _state(self, machine):
        """A parked node keeps its place beside the limits while its return is validated."""
        state, changes = machine.node.labels.get(STATE), machine.node.our_changes
        untouched = changes and self._returning.get(changes.repair) == len(machine.deeds)
        return "parked" if state == "repairing" and untouched else state

    def taken_out(self, machine):
        complaints = [self._excess(config, machine) for config in self._configs]
        keep(5, not all(complaints), f"more nodes are out of service than {complaints[-1]} allows")

    def started(self, machine, action):
        world = self._world
        if action != RESET and machine.node.ready and _CONTROL_PLANE in machine.node.labels:
            peers = [it for it in world.machines.values() if _CONTROL_PLANE in it.node.labels]
            keep(5, all(it.node.ready for it in peers), "a second control-plane node was taken down")
        if (limit := self._unchanged("limits.maxDisrupting")) is not None:
            busy = {job.machine.name for job in world.jobs.values() if job.could_start(world.now)}
            others = busy & world.machines.keys() - {machine.name}
            keep(5, len(others) < share(limit, len(world.fleet)), "too many at once")

    def acting(self):
        world = self._world
        if (limit := self._unchanged("limits.actionsPerHour")) is not None:
            recent = [
                performed
                for it in world.fleet
                for performed in it.deeds
                if performed.at > world.now - timedelta(hours=1)
            ]
            keep(5, len(recent) < limit, "more actions within an hour than allowed")

    def _unchanged(self, key):
        values = {Rules(config)[key] for config in self._configs}
        return values.pop() if len(values) == 1 else None

    def _excess(self, config, machine):
        """The limit that leaves no room for this machine, if any."""
        fleet, rules = self._world.fleet, Rules(config)
        present = self._world.machines.values()
        out = [it for it in present if STATE in it.node.labels and it is not machine]
        room_to_park = share(rules["limits.maxParked"], len(fleet))
        for name, belongs, limit in _groups(config, rules, machine.node.labels):
            states = [self._state(it) for it in out if belongs(it.node.labels)]
            size = sum(belongs(it.node.labels) for it in fleet)
            if len(states) - min(states.count("parked"), room_to_park) >= share(limit, size):
                return name
        return None


def _groups(config, rules, labels):
    yield "limits.maxUnavailable", lambda _: True, rules["limits.maxUnavailable"]
    for domain in rules["limits.domains"] or ():
        key = domain["label"]  # the nodes that lack it are a domain too
        yield f"the limit for {key}", lambda other, key=key: other.get(key) == labels.get(key), domain["maxUnavailable"]
    pool = pool_of(config, labels)
    if (limit := pool.get("limits", {}).get("maxUnavailable")) is not None:
        yield f"the pool {pool['name']}", lambda other: pool_of(config, other) is pool, limit
