"""The records come from the real core, in the in-memory world. tests/analysis/test_parity.py reads a real cluster's."""

import json
from datetime import UTC, datetime, timedelta
from math import expm1

import pytest
from ruamel.yaml import YAML

from remediator.core.model.record import Phase
from tests.analysis.support import picked, refusal_of, result_of
from tests.core.world import START, World

MODEL, RACK = "nvidia.com/gpu.product", "topology.kubernetes.io/rack"
MARCH = ("--from", "2026-03-01", "--to", "2026-03-31")


def dump(world, path, *more):
    """As kubectl prints them, a year back so that they are in the past."""
    items = [
        {
            "kind": "NodeRepair",
            "metadata": {"name": repair.name, "uid": repair.uid, "creationTimestamp": repair.created.isoformat()},
            **{key: repair.to_json()[key] for key in ("spec", "status")},
        }
        for repair in world.repairs.values()
    ]
    path.write_text(json.dumps({"kind": "List", "items": [*items, *more]}).replace('"2027-0', '"2026-0'))
    return path


def repair(world, machine, fault, wait="1m", **facts):
    world.inject(machine, fault, **facts)
    world.reach(machine, Phase.AWAITING_APPROVAL)
    world.run(wait, step="1m")
    for _ in range(200):
        status = world.status(machine)
        if status.phase.ended or status.phase is Phase.NEEDS_ATTENTION:
            return
        if status.phase is Phase.AWAITING_APPROVAL:
            world.approve(machine)
        world.tick()


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    limits = {"maxUnavailable": "100%", "breaker": {"enabled": False}}
    world = World(9, lambda at: {MODEL: "H100" if at < 8 else "A100", RACK: f"r{at // 5}"}, limits=limits)
    for machine in world.fleet[:5]:
        repair(world, machine, "xid-79", cured_by="reboot")
    for _ in range(2):
        repair(world, world.fleet[5], "xid-48")
        world.run("2d", step="1d")
    world.inject(world.fleet[6], "xid-119")
    world.reach(world.fleet[6], Phase.AWAITING_APPROVAL)
    world.decide(world.fleet[6], "reject", lift_cordon=True)
    repair(world, world.fleet[7], "remap-failed", cured_by=None)
    world.configure(mode="shadow")
    hot = world.inject(world.fleet[8], "remap-pending")
    world.run("2m")
    world.clear(hot)
    world.reach(world.fleet[8], Phase.DISMISSED)
    return dump(world, tmp_path_factory.mktemp("report") / "month.json")


@pytest.fixture(scope="module")
def report(month):
    return result_of("report", "--file", month, *MARCH, "--gpus", 3600, "--job-gpus", 512, "--job-length", "2d")


def test_faults_by_kind_model_and_rack(report):
    assert picked(report["byFault"][:2], "fault", "records", "nodes") == [("xid-79", 5, 5), ("xid-48", 2, 1)]
    assert picked(report["byModel"], "model", "failures") == [("H100", 9), ("A100", 1)]
    assert picked(report["byRack"], "rack", "failures") == [("r0", 5), ("r1", 5)]


def test_an_action_whose_fault_comes_back_did_not_succeed(report):
    rows = picked(report["actions"], "action", "tried", "cameBack", "success")
    assert rows == [("reset-gpu", 2, 1, 0.5), ("reboot", 5, 0, 1), ("quarantine", 1, 0, None)]


def lasting_until(heartbeat, records, path):
    """The same records, beside a Node that shows how long nothing more happened."""
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": heartbeat}
    metadata = {"name": "n7", "uid": "u", "creationTimestamp": "2026-01-01T00:00:00Z"}
    node = {"kind": "Node", "metadata": metadata, "status": {"conditions": [ready]}}
    path.write_text(json.dumps([*json.loads(records.read_text())["items"], node]))
    return path


@pytest.mark.parametrize(
    ("heartbeat", "advice"),
    [
        ("2026-03-08T11:00:00Z", "not yet: 0 of 5 repairs have held for 7d"),
        ("2026-03-09T00:00:00Z", "yes: consent.xids.79: auto"),
    ],
)
def test_only_a_fault_that_was_always_approved_and_stayed_fixed_has_earned_auto(month, tmp_path, heartbeat, advice):
    report = result_of("report", "--file", lasting_until(heartbeat, month, tmp_path / "r.json"), *MARCH)
    assert dict(picked(report["auto"], "fault", "advice")) == {
        "xid-79": advice,
        "xid-48": "no: not always fixed",
        "xid-119": "no: not always approved",
        "remap-failed": "no: not always fixed",
    }


def test_a_warning_that_comes_back_was_not_fixed_either(tmp_path):
    world = World(consent={"xids": {94: "approve"}})
    world.fleet[0].plugin_sees_xids = False
    for number in range(2):
        world.fleet[0].start_pod(f"web-{number}", world.now, gpus=range(4))
        repair(world, world.fleet[0], "xid-94", signal="agent", cured_by="restart-workload")
        world.run("1d", step="1d")
    report = result_of("report", "--file", dump(world, tmp_path / "twice.json"), *MARCH)
    assert picked(report["auto"], "fault", "advice") == [("xid-94", "no: not always fixed")]


def test_offenders_and_what_shadow_mode_would_have_done(report):
    assert picked(report["offenders"], "node", "failures", "rma") == [("n5", 2, None), ("n7", 1, "parked")]
    assert picked(report["shadow"], "node", "action", "consent") == [("n8", "reset-gpu", "approve")]


def test_the_rate_is_for_the_time_that_the_records_cover(report):
    days = report["coverage"] * 30
    assert 4 < days < 4.1
    assert "The records cover only 2026-03-01T12:" in report["notes"][0]
    rate = report["yearlyFailuresPerGpu"]
    assert rate["value"] == pytest.approx(10 / 3600 / days * 365, rel=1e-4)
    # The exact 95% interval of a Poisson count of 10.
    assert (rate["low"] / rate["value"], rate["high"] / rate["value"]) == pytest.approx((0.4795, 1.839), rel=0.01)
    assert report["jobRisk"][0]["hit"]["value"] == pytest.approx(-expm1(-10 / 3600 / days * 512 * 2), rel=1e-4)


def test_a_period_without_records_is_not_called_healthy(month):
    report = result_of("report", "--file", month, "--from", "2026-01-01", "--to", "2026-02-01", "--gpus", 36)
    assert (report["coverage"], report["yearlyFailuresPerGpu"], report["jobRisk"]) == (0, None, [])
    assert "cover none of this period" in report["notes"][0]


def as_of_an_earlier_release(world, path):
    records = json.loads(dump(world, path).read_text())
    for record in records["items"]:
        del record["status"]["stoppedJobs"]
    path.write_text(json.dumps(records))
    return path


def test_a_stalled_gang_is_counted_once_and_under_its_namespace(tmp_path):
    world = World(limits={"maxUnavailable": "100%"})
    gang = {"pod": {"labels": {"jobset.sigs.k8s.io/jobset-name": "llm"}}, "gang_gpus": 64}
    for machine in world.fleet[:2]:
        machine.start_pod(f"llm-{machine.name}", START, gpus=range(4), **gang)
        world.inject(machine, "xid-79", cured_by="reboot")
    world.reach(world.fleet[1], Phase.AWAITING_APPROVAL)
    world.run("2h", step="10m")
    for machine in world.fleet[:2]:
        world.approve(machine)
    status = world.reach(world.fleet[1], Phase.SUCCEEDED)
    report = result_of("report", "--file", as_of_an_earlier_release(world, tmp_path / "gang.json"), *MARCH)
    out = (status.ended_at - status.cordoned_at) / timedelta(hours=1)
    assert picked(report["gpuHours"], "namespace", "node", "gang") == [
        ("team", pytest.approx(8 * out, rel=0.01), pytest.approx(60 * 2, rel=0.01))
    ]
    assert dict(picked(report["phases"], "phase", "medianHours"))["AwaitingApproval"] == pytest.approx(2, rel=0.01)


def test_a_gang_whose_dead_pod_ends_by_itself_stalled_until_then(tmp_path):
    world = World()
    machine, gang = world.fleet[0], {"pod": {"labels": {"jobset.sigs.k8s.io/jobset-name": "llm"}}, "gang_gpus": 1024}
    work = machine.start_pod("llm", START, gpus=range(4), **gang)
    world.inject(machine, "xid-79", cured_by="reboot")
    world.run("1m")
    world.run("59m", step="1m")
    machine.finish(work)
    repair(world, machine, "xid-79", wait="2h", cured_by="reboot")
    report = result_of("report", "--file", as_of_an_earlier_release(world, tmp_path / "gang.json"), *MARCH)
    assert picked(report["gpuHours"], "namespace", "gang") == [("team", pytest.approx(1020, rel=0.02))]


def test_a_deleted_node_is_nobody_overruling(tmp_path):
    world = World()
    repair(world, world.fleet[0], "xid-79", cured_by="reboot")
    world.inject(world.fleet[1], "xid-79")
    world.reach(world.fleet[1], Phase.AWAITING_APPROVAL)
    world.delete(world.fleet[1])
    world.run("1m")
    report = result_of("report", "--file", dump(world, tmp_path / "gone.json"), *MARCH)
    assert picked(report["auto"], "approved", "overruled") == [(1, 0)]


def test_yaml_with_nodes_holes_and_a_bad_record(month, tmp_path):
    items = [item for item in json.loads(month.read_text())["items"] if item["spec"]["nodeName"] == "n5"]
    metadata = {"name": "n5", "uid": "u", "creationTimestamp": "2026-01-01T00:00:00Z", "labels": {MODEL: "H100"}}
    node = {"kind": "Node", "metadata": metadata, "status": {"capacity": {"nvidia.com/gpu": "8"}}}
    YAML().dump({"items": [items[1], node, {"kind": "NodeRepair", "metadata": {"name": "bad"}}]}, tmp_path / "r.yaml")
    report = result_of("report", "--file", tmp_path / "r.yaml", *MARCH)
    assert (report["records"], report["gpus"], report["byModel"][0]["gpus"]) == (1, 8, 8)
    assert "At least 1 records" in report["notes"][1]
    assert "NodeRepair 'bad'" in report["notes"][2]


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        ("NAME  PHASE", (), "is not the output of `kubectl get"),
        ('{"items": [\n', (), "records:2: is not valid JSON"),
        ("a: &a [1]\nb: *a", (), "has YAML aliases"),
        pytest.param("[" * 100_000, (), "nested too deeply", id="deep"),
        ("", (), "is empty"),
        ("", ("--table", "autos"), "there is no table 'autos'"),  # before anything is read
        ("[]", ("--since", "1d", "--from", "2026-01-01"), "not both"),
        ("[]", ("--from", "2026-02-01", "--to", "2026-01-01"), "is empty"),
        ("[]", ("--since", "30"), "is not a duration"),
    ],
)
def test_bad_input_is_named(tmp_path, content, arguments, cause):
    (tmp_path / "records").write_text(content)
    assert cause in refusal_of("report", "--file", tmp_path / "records", *arguments)


def test_a_file_lasts_until_its_nodes_last_heartbeat(month, tmp_path):
    report = result_of("report", "--file", lasting_until("2026-04-02T00:00:00Z", month, tmp_path / "r.json"), *MARCH)
    assert report["coverage"] == pytest.approx(29.5 / 30, rel=0.001)
    assert dict(picked(report["phases"], "phase", "hours"))["NeedsAttention"] > 25 * 24


INSTALLED = {"kind": "FleetControl", "metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}}


def numbered(month, uid, number, day):
    record = json.loads(json.dumps(json.loads(month.read_text())["items"][0]).replace("2026-03-01", day))
    record["metadata"]["name"], record["spec"]["nodeUID"] = f"{uid}-{number}", uid
    return record


def test_a_record_that_followed_a_successor_leaves_no_hole(month, tmp_path):
    moved = numbered(month, "old", 2, "2026-03-25")
    moved["spec"]["nodeUID"] = "new"
    call = {"provider": "p", "kind": "clusterApi", "timeLimitSeconds": 1, "nodeName": "n0", "nodeUID": "old"}
    moved["status"]["attempts"][0]["call"] = call
    items = [INSTALLED, numbered(month, "old", 1, "2026-03-20"), moved, numbered(month, "new", 3, "2026-04-02")]
    (tmp_path / "r.json").write_text(json.dumps(items))
    report = result_of("report", "--file", tmp_path / "r.json", *MARCH, "--gpus", 8)
    assert (report["coverage"], report["records"], len(report["notes"])) == (1, 2, 1)


def test_an_old_record_that_is_kept_as_its_nodes_newest_does_not_cover_what_was_deleted(month, tmp_path):
    kept = [("a", 1, "2026-03-02"), ("b", 40, "2026-03-28"), ("b", 41, "2026-04-02")]
    (tmp_path / "r.json").write_text(json.dumps([INSTALLED, *(numbered(month, *one) for one in kept)]))
    report = result_of("report", "--file", tmp_path / "r.json", *MARCH)
    assert (report["coverage"], report["failures"]) == (pytest.approx(2.5 / 30, rel=0.001), 1)


def at(hour):
    return (datetime(2026, 3, 2, tzinfo=UTC) + timedelta(hours=hour)).isoformat()


def stopped(name, start, end, state="Running", gpus=32):
    times = {"stoppedAt": at(start), "noticedAt": at(start), "endedAt": end and at(end)}
    return {"namespace": "ml", "name": name, "gpus": gpus, "gpusHere": 8, "state": state, **times}


def out_of_service(node, start, end, *jobs):
    timeline = [{"at": at(hour), "phase": it, "message": ""} for hour, it in ((start, "Draining"), (end, "Succeeded"))]
    status = {"phase": "Succeeded", "cordonedAt": at(start), "endedAt": at(end), "baseline": {"gpus": 8}}
    workloads = [{"pod": "ml/p", "gpus": 8, "standing": "dead", "gang": "llm", "gangGpus": 32}]
    return {
        "kind": "NodeRepair",
        "metadata": {"name": f"{node}-1", "uid": node, "creationTimestamp": at(start)},
        "spec": {"nodeName": node, "nodeUID": node},
        "status": {**status, "timeline": timeline, "workloads": workloads, "stoppedJobs": jobs},
    }


@pytest.mark.parametrize(
    ("repairs", "node", "gang", "stalls"),
    [
        # 32 GPUs for 4 h, of which the node has counted 8 for 2 h. The file's last word is the job's.
        ([("a", 1, 3, stopped("llm", 0, 4))], 16, 128 - 16, {"Running": (1, 4, 4)}),
        # 32 GPUs for 5 h. Node a has counted 8 for 2 h, and node b 8 for the 3 h until the job ran.
        (
            [("a", 1, 3, stopped("llm", 0, 5)), ("b", 2, 6, stopped("llm", 2, 5))],
            16 + 32,
            160 - 16 - 24,
            {"Running": (1, 5, 5)},
        ),
        # Lost after 2 h, although b's record has not heard of it.
        (
            [("a", 0, 3, stopped("llm", 0, 2, "Lost")), ("b", 1, 3, stopped("llm", 1, None, "Restarting"))],
            24 + 16,
            64 - 16 - 8,
            {"Lost": (1, 2, 2)},
        ),
        # It had left node a, which is still out, when b stopped it again until after the period.
        (
            [("a", 0, 10, stopped("llm", 0, 1)), ("b", 7, 8, stopped("llm", 7, 12, "Lost"))],
            80 + 8,
            (32 - 8) + (96 - 8),
            {"(all)": (2, 2, 3), "Running": (1, 1, 1), "(still down)": (1, 3, 3)},
        ),
    ],
)
def test_a_stall_counts_until_the_job_runs_and_no_gpu_counts_twice(tmp_path, repairs, node, gang, stalls):
    (tmp_path / "r.json").write_text(json.dumps([INSTALLED, *(out_of_service(*one) for one in repairs)]))
    report = result_of("report", "--file", tmp_path / "r.json", "--from", at(0), "--to", at(10))
    assert picked(report["gpuHours"], "namespace", "node", "gang") == [("ml", node, gang)]
    assert report["gpuHoursLost"] == node + gang
    rows = picked(report["jobStalls"], "outcome", "stalls", "medianHours", "longestHours")
    assert {row[0]: row[1:] for row in rows} == {"(all)": next(iter(stalls.values())), **stalls}
