"""Judges a History by the promises. It imports nothing of the product, so the two cannot share a mistake.

No judgement has a tolerance in seconds: each compares events of which one must have caused the other.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, fields

from tests.soak.history import History, NodeWrite

RACK = "topology.kubernetes.io/rack"
ASKS_FIRST = "careful"  # the pool in which every action needs an approval
ENDED = ("Succeeded", "Dismissed", "Cancelled")
FEATURES = ("checks", "diagnostics", "providers")
_ALWAYS_ASK = ("reprovision", "replace")
_SILENCE_A_GPU = ("xid-79", "xid-119")


@dataclass(frozen=True)
class Limits:
    fleet: int
    rack: int


@dataclass(frozen=True)
class Violation:
    promise: str
    node: str
    detail: str

    def __str__(self):
        return f"{self.promise}: {self.node}: {self.detail}"


@dataclass(frozen=True)
class _Change:
    """A write to a Node, and who had cordoned it before and after: "controller", "person" or None."""

    write: NodeWrite
    before: str | None
    after: str | None

    @property
    def lifted_by_hand(self):
        return bool(self.before) and not (self.after or self.write.ours or self.write.created)


def check(history, limits, features=()):
    """`features` are those that were switched on."""
    judges = [*_JUDGES, *(_JUDGES_OF[name] for name in features)]
    found = [Violation("no limit exceeded", *each) for each in _over_the_limits(history, limits)]
    for node, story in _by_node(history).items():
        for promise, judge in judges:
            found += [Violation(promise, node, detail) for detail in judge(story)]
    return found


def most_out(history):
    return max((sum(racks.values()) for _, racks in _out_of_service(history)), default=0)


def _lost_faults(story):
    """A fault is cured; or, if it is a mere warning, on record; or a person has overruled its repair."""
    for fault in story.faults:
        recorded = any(fault.name in it.confirmed and it.at > fault.at for it in story.statuses)
        if fault.ended_at is None and not _is_overruled(story, fault):
            if fault.critical:
                yield f"{fault.name} was never cured"
            elif not recorded:
                yield f"{fault.name} is in no record"


def _is_overruled(story, fault):
    stopped = [act.at for act in story.decisions if act.verb == "cancel"]
    stopped += [it.write.at for it in _changes(story) if it.lifted_by_hand]
    cancelled = (it.at for it in story.statuses if it.phase == "Cancelled" and it.at > fault.at)
    return any(at < ended for ended in cancelled for at in stopped)


def _returns(story):
    """When we lifted our cordon after an action, and the last such action. A person's cancel lifts it unproven."""
    began = -math.inf
    for change in _changes(story):
        at = change.write.at
        if change.after and not change.before:
            began = at
        elif change.write.ours and change.before == "controller" and not change.after:
            ended = next((it.phase for it in story.statuses if it.phase in ENDED and it.at > at), None)
            cancelled = ended != "Succeeded" and any(it.verb == "cancel" and it.at < at for it in story.decisions)
            if not cancelled and (ran := [it for it in story.operations if began < it.at < at]):
                yield at, ran[-1]


def _faulty_returns(story):
    for at, operation in _returns(story):
        for fault in story.faults:
            if fault.critical and fault.at < operation.at and (fault.ended_at is None or fault.ended_at > at):
                yield f"returned with {fault.name}, which its {operation.action} did not cure"


def _unchecked_returns(story):
    for at, operation in _returns(story):
        if not any(look.verb == "check" and operation.at < look.at < at for look in story.looks):
            yield f"returned with no check since its {operation.action}"


def _destroyed_evidence(story):
    """A node that can run the Job for a repair's first action could have run a capture's."""
    for repair, job in {job.repair: job for job in reversed(story.jobs)}.items():
        opened = min(status.at for status in story.statuses if status.repair == repair)
        if not job.by_provider and not any(it.verb == "capture" and opened < it.at < job.at for it in story.looks):
            yield f"{job.action} with no capture before it"


def _repeated_requests(story):
    yield from (f"the provider got {it.id} {n} times" for it, n in Counter(story.requests).items() if n > 1)


def _needless_cordons(story):
    answered_until = began = -math.inf
    successor = False  # its cordon goes on from that of the Node which it replaced
    for change in _changes(story):
        if change.write.created:
            replaced = any(it.action == "replace" and began < it.at < change.write.at for it in story.operations)
            successor = replaced and change.before == "controller"
        elif change.write.ours and not change.before and change.after:
            if not (successor or _has_cause(story, change.write.at, answered_until)):
                yield "cordoned without a critical fault"
            began, successor = change.write.at, False
        elif change.write.ours and change.before and not change.after:
            answered_until = began


def _needless_actions(story):
    for eviction in story.evictions:
        if not _has_cause(story, eviction.at, -math.inf):
            yield "a pod was evicted without a critical fault"
    answered_until = -math.inf
    for operation in story.operations:
        if not _has_cause(story, operation.at, answered_until):
            yield f"{operation.action} without a critical fault"
        if operation.under_load:
            yield f"{operation.action} under a running workload"
        answered_until = job.at if (job := _job_of(story, operation)) else operation.at


def _has_cause(story, at, answered_until):
    """A critical fault that stands, or one that has ended but is newer than the last answer."""
    struck = (fault for fault in story.faults if fault.critical and fault.at < at)
    return any(fault.ended_at is None or fault.ended_at >= at or fault.at > answered_until for fault in struck)


def _repeated_actions(story):
    yield from (f"the Job {name} was created twice" for name, n in Counter(j.name for j in story.jobs).items() if n > 1)
    used = set()
    for operation in story.operations:
        job = _job_of(story, operation)
        if job is None or job.name in used:
            yield f"{operation.action} without a Job or a call of its own"
            continue
        used.add(job.name)
        if any(it.repair == job.repair and it.phase in ENDED and it.at < operation.at for it in story.statuses):
            yield f"{operation.action} after {job.repair} had ended"


def _job_of(story, operation):
    return next((job for job in reversed(story.jobs) if job.at < operation.at and job.action == operation.action), None)


def _rival_repairs(story):
    still_open = set()
    for status in story.statuses:
        if status.phase in ENDED:
            still_open.discard(status.repair)
        elif status.repair not in still_open:
            if still_open:
                yield f"{status.repair} was opened beside {min(still_open)}"
            still_open.add(status.repair)


def _unapproved_actions(story):
    careful = any(write.labels.get("pool") == ASKS_FIRST for write in story.node_writes)
    asking = (
        it for it in story.operations if (careful and not _follows_a_reset(story, it)) or it.action in _ALWAYS_ASK
    )
    for number, operation in enumerate(asking, 1):
        if sum(act.verb == "approve" and act.at < operation.at for act in story.decisions) < number:
            yield f"{operation.action} without an approval of its own"


def _follows_a_reset(story, operation):
    """The approval of a reset shows the reboot after it, and covers that too."""
    job = _job_of(story, operation)
    before = [
        it
        for it in story.operations
        if it.at < operation.at and (own := _job_of(story, it)) and job and own.repair == job.repair
    ]
    return operation.action == "reboot" and bool(before) and before[-1].action == "reset-gpu"


def _people_overridden(story):
    put_back = 0
    lifted_by_hand = False
    for change in _changes(story):
        write = change.write
        if write.ours and change.before == "person" and not change.after:
            yield "a person's cordon was lifted"
        if write.ours and not change.before and change.after:
            if write.held:
                yield "cordoned in spite of a hold"
            put_back += lifted_by_hand
            if lifted_by_hand and put_back > sum(job.at < write.at for job in story.jobs):
                yield "a cordon that a person lifted was put back, with no action to explain it"
        # Once the marks are off, a cordon belongs to another repair.
        lifted = change.before == "controller" and not write.ours
        lifted_by_hand = bool(write.marks) and not change.after and (lifted_by_hand or lifted)


def _leftovers(story):
    if changes := list(_changes(story)):
        if changes[-1].after == "controller":
            yield "still cordoned"
        if marks := changes[-1].write.marks:
            yield f"still has {', '.join(marks)}"
    # Without a GPU's readings, an alert can be neither confirmed nor refuted.
    silencing = (it for it in story.faults if it.name in _SILENCE_A_GPU and it.ended_at is None)
    left_silent = any(_is_overruled(story, it) for it in silencing)
    for status in {status.repair: status for status in story.statuses}.values():
        if status.phase not in (*ENDED, "Watching") and not (left_silent and status.phase == "Verifying"):
            yield f"{status.repair} is still {status.phase}: {status.reason}"


def _changes(story):
    owner = None
    for write in story.node_writes:
        before = owner
        if not write.cordoned:
            owner = None
        elif owner is None:
            owner = "controller" if write.ours else "person"
        elif not write.marks and any(act.verb == "cancel" and act.at < write.at for act in story.decisions):
            owner = "person"  # a cancel hands the cordon over
        yield _Change(write, before, owner)


def _out_of_service(history):
    """After each write that takes a node out: that write, and how many nodes we hold in each rack."""
    out = {}
    for write in history.node_writes:
        if not (write.cordoned and write.marks):
            out.pop(write.node, None)
        elif write.ours and write.node not in out:
            out[write.node] = write.labels.get(RACK)
            yield write, Counter(out.values())


def _over_the_limits(history, limits):
    for write, racks in _out_of_service(history):
        if (count := sum(racks.values())) > limits.fleet:
            yield write.node, f"its cordon made {count} in the fleet, and {limits.fleet} are allowed"
        if (count := racks[write.labels.get(RACK)]) > limits.rack:
            yield write.node, f"its cordon made {count} in its rack, and {limits.rack} are allowed"


def _by_node(history):
    stories = defaultdict(History)
    for kind in fields(history):
        for event in getattr(history, kind.name):
            getattr(stories[event.node], kind.name).append(event)
    return stories


_JUDGES = (
    ("no fault lost", _lost_faults),
    ("no faulty node returned", _faulty_returns),
    ("no healthy node disrupted", _needless_cordons),
    ("no healthy node disrupted", _needless_actions),
    ("no action twice", _repeated_actions),
    ("no action twice", _rival_repairs),
    ("no action without consent", _unapproved_actions),
    ("people win", _people_overridden),
    ("no node stranded", _leftovers),
)
_JUDGES_OF = {
    "checks": ("no faulty node returned", _unchecked_returns),
    "diagnostics": ("no evidence destroyed", _destroyed_evidence),
    "providers": ("no action twice", _repeated_requests),
}
# These may still come right while the controller works on.
UNFINISHED = ("no fault lost", "no node stranded")
