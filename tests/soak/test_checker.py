"""Each judgement of the checker, on one sound repair with one thing changed."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.soak.checker import ASKS_FIRST, FEATURES, RACK, Limits, check, most_out
from tests.soak.history import (
    CONTROLLER,
    HARDWARE_FILE,
    Act,
    Fault,
    History,
    Job,
    NodeWrite,
    Operation,
    Request,
    Status,
    read,
)

MARKS = ("gpu-remediator.io/changes",)
FAULT, UNCURED = Fault("a", "xid-79", True, 1, ended_at=6), Fault("a", "xid-79", True, 1)
WARNING = Fault("a", "xid-13", False, 1)
JOB, REBOOT = Job("a", "job-1", "a-1", "reboot", 4), Operation("a", "reboot", 5)


def we(at, cordoned, node="a", **more):
    return NodeWrite(node, at, True, cordoned, **{"marks": MARKS if cordoned else (), **more})


def person(at, cordoned, **more):
    return NodeWrite("a", at, False, cordoned, **more)


def phase(at, name, repair="a-1", confirmed=()):
    return Status("a", repair, at, name, confirmed=frozenset(confirmed))


SOUND = History(
    faults=[FAULT],
    operations=[REBOOT],
    node_writes=[we(2, True), we(8, False)],
    jobs=[JOB],
    statuses=[phase(2, "Queued"), phase(9, "Succeeded")],
    evictions=[Act("a", "evict", 3)],
)
STOPPED = {"faults": [UNCURED], "operations": [], "jobs": [], "statuses": [phase(2, "Queued"), phase(9, "Cancelled")]}
OVERRULED = STOPPED | {"node_writes": [we(2, True), person(7, False, marks=MARKS), we(8, False)]}
AGAIN = {"jobs": [JOB, replace(JOB, name="job-2", at=6.5)], "operations": [REBOOT, replace(REBOOT, at=7)]}
CAREFUL = {"node_writes": [we(2, True, labels={"pool": ASKS_FIRST}), we(8, False)]}
FOUGHT = [we(2, True), person(6, False, marks=MARKS), we(6.1, True)]
CALL = replace(JOB, action="replace", by_provider=True)
REPLACED = {
    "jobs": [CALL],
    "operations": [replace(REBOOT, action="replace")],
    "node_writes": [we(2, True), person(6, False, created=True), we(7, True), we(8, False)],
}
APPROVED = {"decisions": [Act("a", "approve", 3)]}
REPLACED_LATER = REPLACED | APPROVED | {"node_writes": [we(1.2, True), we(1.5, False), *REPLACED["node_writes"]]}
CAPTURE, CHECK = Act("a", "capture", 3), Act("a", "check", 7)
EQUIPPED = replace(SOUND, looks=[CAPTURE, CHECK], requests=[Request("a", "call-1")])

FINE = {
    "an approved replacement": REPLACED | APPROVED,
    "a successor's cordon, for a fault that an earlier repair had not seen": REPLACED_LATER,
    "a return with a fault that struck after the action": {"faults": [FAULT, Fault("a", "xid-48", True, 7.9, 20)]},
    "a cancel that lifts the cordon after an action in vain": {
        "faults": [UNCURED],
        "statuses": STOPPED["statuses"],
        "decisions": [Act("a", "cancel", 7)],
    },
    "a sound repair": {},
    "a warning on record": {"faults": [FAULT, WARNING], "statuses": [phase(2, "Watching", confirmed=["xid-13"])]},
    "a second action for a fault that stands": AGAIN | {"faults": [replace(FAULT, ended_at=7.5)]},
    "a second action for a newer fault": AGAIN | {"faults": [FAULT, replace(FAULT, at=4.5)]},
    "an approved action": CAREFUL | {"decisions": [Act("a", "approve", 3)]},
    "a cancel that keeps the cordon": STOPPED
    | {"decisions": [Act("a", "cancel", 7)], "node_writes": [we(2, True), we(8, True, marks=())]},
    "an uncordon by hand": OVERRULED,
    "an unverified alert about a GPU that was left silent": OVERRULED
    | {"statuses": [*STOPPED["statuses"], phase(10, "Verifying", "a-2")]},
    "a person's cordon that stays": {"node_writes": [person(0, True), we(2, True), we(8, True, marks=())]},
    "a cordon put back once after the action": {"node_writes": [*FOUGHT, we(8, False)]},
}
BROKEN = {
    "xid-79 was never cured": {"faults": [UNCURED], "operations": []},
    "returned with xid-79": {"faults": [replace(FAULT, ended_at=20)]},
    "replace without an approval of its own": REPLACED,
    "xid-79 was never cured, though nobody cancelled": STOPPED,
    "xid-13 is in no record": {"faults": [FAULT, WARNING]},
    "cordoned without a critical fault": {"faults": [replace(FAULT, at=2.5)]},
    "cordoned without a critical fault, again": {"node_writes": [*SOUND.node_writes, we(10, True), we(11, False)]},
    "cordoned without a critical fault, after a successor's return": REPLACED_LATER
    | {"node_writes": [*REPLACED_LATER["node_writes"], we(10, True), we(11, False)]},
    "cordoned without a critical fault, on a new Node that we did not ask for": {
        "node_writes": REPLACED_LATER["node_writes"]
    },
    "a pod was evicted without a critical fault": {"evictions": [Act("b", "evict", 3)]},
    "reboot without a critical fault": AGAIN,
    "reboot under a running workload": {"operations": [replace(REBOOT, under_load=True)]},
    "reboot without a Job or a call of its own": {"jobs": []},
    "reboot without a Job or a call of its own, again": {"operations": [REBOOT, replace(REBOOT, at=5.5)]},
    "the Job job-1 was created twice": {"jobs": [JOB, JOB]},
    "reboot after a-1 had ended": {"statuses": [phase(4.5, "Cancelled")]},
    "a-2 was opened beside a-1": {"statuses": [phase(2, "Queued"), phase(3, "Watching", "a-2"), phase(9, "Succeeded")]},
    "reboot without an approval of its own": CAREFUL | {"decisions": [Act("a", "approve", 5.5)]},
    "a person's cordon was lifted": {"node_writes": [person(0, True), *SOUND.node_writes]},
    "cordoned in spite of a hold": {"node_writes": [we(2, True, held=True), we(8, False)]},
    "a cordon that a person lifted was put back": {
        "node_writes": [*FOUGHT, person(7, False, marks=MARKS), we(7.1, True), we(8, False)]
    },
    "still cordoned": {"node_writes": [we(2, True), we(8, True, marks=())]},
    "still has gpu-remediator.io/changes": {"node_writes": [we(2, True), we(8, False, marks=MARKS)]},
    "a-1 is still Validating": {"statuses": [phase(7, "Validating")]},
    "a-2 is still Verifying": {"statuses": [*SOUND.statuses, phase(10, "Verifying", "a-2")]},
    "a-2 is still Verifying, though the GPU that was left broken reports": OVERRULED
    | {"faults": [replace(UNCURED, name="xid-48")], "statuses": [*STOPPED["statuses"], phase(10, "Verifying", "a-2")]},
    "a-2 is still Queued": OVERRULED | {"statuses": [*STOPPED["statuses"], phase(10, "Queued", "a-2")]},
}


@pytest.mark.parametrize("case", FINE)
def test_accepts(case):
    assert check(replace(SOUND, **FINE[case]), Limits(1, 1)) == []


@pytest.mark.parametrize("case", BROKEN)
def test_finds(case):
    (violation,) = check(replace(SOUND, **BROKEN[case]), Limits(1, 1))
    assert violation.detail.startswith(case.partition(",")[0])


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({}, []),
        ({"looks": [CHECK], "jobs": [replace(JOB, by_provider=True)]}, []),
        ({"looks": [CHECK]}, ["reboot with no capture before it"]),
        ({"looks": [replace(CAPTURE, at=4.5), CHECK]}, ["reboot with no capture before it"]),
        ({"looks": [replace(CAPTURE, at=1), CHECK]}, ["reboot with no capture before it"]),
        ({"looks": [CAPTURE]}, ["returned with no check since its reboot"]),
        ({"looks": [CAPTURE, replace(CHECK, at=4.5)]}, ["returned with no check since its reboot"]),
        ({"requests": EQUIPPED.requests * 2}, ["the provider got call-1 2 times"]),
    ],
)
def test_judges_checks_captures_and_calls_only_where_they_are_on(change, found):
    history = replace(EQUIPPED, **change)
    assert [each.detail for each in check(history, Limits(1, 1), FEATURES)] == found
    assert check(history, Limits(1, 1)) == []


@pytest.mark.parametrize(
    ("limits", "found"), [(Limits(3, 2), []), (Limits(2, 2), ["c"]), (Limits(3, 1), ["c"]), (Limits(1, 2), ["b", "c"])]
)
def test_limits_count_the_nodes_that_are_out_at_once(limits, found):
    racks = {"a": "1", "b": "2", "c": "1"}
    out = [we(2, True, node, labels={RACK: rack}) for node, rack in racks.items()]
    writes = [*out, *(we(3, False, node) for node in racks), we(4, True, "d"), we(5, False, "d")]
    history = History(faults=[replace(FAULT, node=node) for node in "abcd"], node_writes=writes)
    assert [(each.promise, each.node) for each in check(history, limits)] == [("no limit exceeded", n) for n in found]
    assert most_out(history) == 3


def test_the_log_is_read_in_the_order_of_storage_across_rotation_and_a_torn_line(tmp_path):
    def patch(version, second, code=200):
        node = {"metadata": {"name": "a", "resourceVersion": str(version), "labels": {}}, "spec": {}}
        entry = {
            "kind": "Event",
            "verb": "patch",
            "requestURI": "/api/v1/nodes/a",
            "user": {"username": CONTROLLER},
            "objectRef": {"resource": "nodes", "name": "a"},
            "responseStatus": {"code": code},
            "responseObject": node,
            "requestReceivedTimestamp": f"1970-01-01T00:00:0{second}Z",
        }
        return json.dumps(entry, separators=(",", ":")) + "\n"

    (tmp_path / "audit-1970.log").write_text(patch(10, 1) + patch(11, 2, code=409))
    (tmp_path / "audit.log").write_text(patch(12, 3)[:40] + patch(9, 4) + patch(13, 5)[:40])
    (tmp_path / HARDWARE_FILE).write_text('{"faults": [], "operations": [], "requests": []}')
    assert [(write.at, write.ours) for write in read(tmp_path).node_writes] == [(4, True), (1, True)]


def test_the_checker_imports_nothing_of_the_product():
    script = "import sys, tests.soak.checker; sys.exit('remediator' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=False).returncode == 0
