"""What counts as work that would be lost, how long it is waited for, and when disruption is allowed."""

from datetime import timedelta

import pytest

from remediator.core.drain.workloads import CHECKPOINT_ANNOTATION, DEADLINE_ANNOTATION, SAFE_ANNOTATION
from remediator.core.model.record import HeldBy, Permission, Phase
from remediator.core.model.values import format_time
from tests.core.monitoring import Monitoring
from tests.core.world import AUTO, World

SLINKY = {"nodeset.slinky.slurm.net/name": "workers"}


def busy(gpus=(3,), facts=None, fault="xid-79", **config):
    """A pod runs, on GPU 3 unless told otherwise, when GPU 0 fails."""
    world = World(**{"consent": AUTO, **config})
    machine = world.fleet[0]
    work = machine.start_pod("train", world.now, gpus=gpus, **(facts or {}))
    world.run("5m", step="1m")
    world.inject(machine, fault)
    world.run("3m")
    return world, machine, work


def annotated(key, value):
    return {"pod": {"annotations": {key: value}}}


def test_a_healthy_neighbour_is_waited_for_and_the_repair_goes_on_when_it_ends():
    world, machine, work = busy()
    world.run("1h", step="1m")
    assert (world.status(machine).phase, machine.cordoned) == (Phase.WAITING_FOR_IDLE, True)
    machine.finish(work)
    world.reach(machine, Phase.SUCCEEDED)
    assert (machine.evicted, machine.actions) == ([], ["reboot"])


@pytest.mark.parametrize(
    ("gpus", "facts", "fault", "waited_for"),
    [
        ((0,), {}, "xid-79", False),
        ((0, 1, 2, 3), {}, "xid-79", False),
        ((0,), {}, "driver-asks-reboot", True),
        ((), {}, "xid-79", False),
        ((3,), {"replicas": 3}, "xid-79", False),
        ((3,), {"replicas": 1}, "xid-79", True),
    ],
    ids=["dead", "dead-on-all", "fault-kills-nothing", "no-gpu", "replicated", "only-replica"],
)
def test_only_work_that_would_be_lost_is_waited_for(gpus, facts, fault, waited_for):
    _, machine, _ = busy(gpus, facts, fault)
    assert machine.evicted == ([] if waited_for else ["train"])


def test_a_dead_pod_stays_while_its_healthy_neighbour_is_waited_for_and_only_the_neighbour_is_named():
    world = World(consent=AUTO)
    machine = world.fleet[0]
    machine.start_pod("dead", world.now, gpus=(0,))
    machine.start_pod("alive", world.now, gpus=(1,))
    world.inject(machine, "xid-79")
    status = world.reach(machine, Phase.WAITING_FOR_IDLE)
    assert {workload.pod: workload.standing for workload in status.workloads} == {
        "team/dead": "dead",
        "team/alive": "working",
    }
    assert "team/dead" not in status.reason


def test_a_pod_that_restarted_after_the_fault_is_alive_again():
    world = World(consent=AUTO)
    machine = world.fleet[0]
    work = machine.start_pod("train", world.now, gpus=(0,))
    world.inject(machine, "xid-48")
    world.tick()
    work.change(started=world.now + timedelta(seconds=1), restarts=1)
    world.run("5m")
    assert (world.status(machine).phase, machine.evicted) == (Phase.WAITING_FOR_IDLE, [])


def test_without_the_wait_running_work_is_evicted():
    assert busy(idle={"wait": False})[1].evicted == ["train"]


@pytest.mark.parametrize(
    ("idle", "activity", "silent", "evicted"),
    [
        ({"inactiveFor": "10m"}, 0, 0, ["train"]),
        ({"inactiveFor": "10m"}, 0.5, 0, []),
        ({"inactiveFor": "10m"}, 0, 1, []),
        ({"inactiveFor": "10m"}, 0, 4, []),
        ({}, 0, 0, []),
    ],
    ids=["inactive", "active", "one-gpu-silent", "no-data", "not-chosen"],
)
def test_inactive_gpus_are_idle_only_where_chosen_and_proven(idle, activity, silent, evicted):
    world, machine, work = busy(idle=idle)
    work.activity, machine.silent_gpus = activity, silent
    world.run("2m")
    assert machine.evicted == evicted


@pytest.mark.parametrize(
    ("states", "free"),
    [(["Idle"], True), (["Drain", "Idle"], True), (["Drain", "Allocated"], False), (["Mixed"], False), ([], False)],
)
def test_a_slurm_worker_is_idle_when_slurm_says_so_even_if_it_has_lost_a_gpu(states, free):
    conditions = frozenset({"Ready", *(f"SlurmNodeState{state}" for state in states)})
    _, machine, _ = busy((0, 1, 2, 3), {"pod": {"labels": SLINKY, "conditions": conditions}})
    assert machine.evicted == (["train"] if free else [])


@pytest.mark.parametrize(
    ("key", "value", "spared"),
    [
        ("gpu-remediator.io/do-not-disrupt", "true", True),
        ("karpenter.sh/do-not-disrupt", "true", True),
        ("karpenter.sh/do-not-disrupt", "false", False),
        ("karpenter.sh/do-not-disrupt", "1h", True),
        ("karpenter.sh/do-not-disrupt", "2m", False),
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false", True),
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "true", False),
    ],
)
def test_do_not_disrupt_is_honoured_even_without_the_wait(key, value, spared):
    _, machine, _ = busy((), annotated(key, value), idle={"wait": False})
    assert machine.evicted == ([] if spared else ["train"])


def test_proceed_does_not_overrule_do_not_disrupt_but_a_person_does():
    idle = {"deadline": "1m", "onDeadline": "proceed"}
    world, machine, _ = busy(facts=annotated("karpenter.sh/do-not-disrupt", "true"), idle=idle)
    assert (world.status(machine).asks, machine.evicted) == ((Permission.INTERRUPT,), [])
    world.approve(machine)
    world.reach(machine, Phase.SUCCEEDED)


def test_a_dead_pod_that_asks_not_to_be_disrupted_is_put_to_a_person_at_once():
    world, machine, _ = busy((0,), annotated("karpenter.sh/do-not-disrupt", "true"))
    assert (world.status(machine).phase, machine.evicted) == (Phase.AWAITING_APPROVAL, [])


def test_the_deadline_is_in_the_record_and_on_the_pod_and_survives_a_restart():
    world, machine, work = busy()
    wait = world.status(machine).idle
    assert wait.deadline == wait.since + timedelta(hours=12)
    world.run("1h", step="2m")
    world.restart()
    world.run("1m")
    assert work.pod.annotations[DEADLINE_ANNOTATION] == format_time(wait.deadline)
    assert format_time(wait.deadline) in world.status(machine).reason


@pytest.mark.parametrize(("fault", "gpu", "renewed"), [("xid-79", 1, True), ("xid-48", 1, True), ("xid-95", 0, False)])
def test_a_plan_that_reaches_further_gpus_gives_their_pods_a_wait_of_their_own(fault, gpu, renewed):
    hopper = {"nvidia.com/gpu.compute.major": "9", "nvidia.com/gpu.compute.minor": "0"}
    world = World(3, lambda index: hopper, consent=AUTO)
    machine = world.fleet[0]
    machine.start_pod("told", world.now, gpus=(0,))
    other = machine.start_pod("other", world.now, gpus=(3,))
    world.run("3m")
    world.inject(machine, "remap-pending")
    first = world.reach(machine, Phase.WAITING_FOR_IDLE).idle
    world.run("1h", step="1m")
    other.checkpoint = world.now
    world.run("1h", step="1m")
    world.inject(machine, fault, gpu=gpu)
    world.run("5m")
    assert (world.status(machine).idle.deadline >= first.deadline + timedelta(hours=2)) == renewed
    assert "other" not in machine.evicted


def test_the_deadline_comes_off_the_pod_when_the_repair_ends():
    world, machine, work = busy()
    world.decide(machine, "cancel")
    world.reach(machine, Phase.CANCELLED)
    assert work.pod.annotations == {}


@pytest.mark.parametrize(("then", "phase"), [("ask", Phase.AWAITING_APPROVAL), ("proceed", Phase.SUCCEEDED)])
def test_at_the_deadline_it_asks_or_proceeds(then, phase):
    world, machine, _ = busy(idle={"deadline": "20m", "onDeadline": then})
    world.run("16m")
    assert world.status(machine).phase is Phase.WAITING_FOR_IDLE
    world.run("10m")
    assert (world.status(machine).phase, machine.evicted) == (phase, ["train"] * (then == "proceed"))


@pytest.mark.parametrize(("allows", "evicted"), [([Permission.INTERRUPT], ["train"]), ([], [])])
def test_approve_now_skips_the_wait_and_a_plain_approval_does_not(allows, evicted):
    world, machine, _ = busy(consent={})
    world.approve(machine, *allows)
    world.run("5m")
    assert machine.evicted == evicted


@pytest.mark.parametrize(
    ("answer", "released"),
    [
        (lambda work, now: work.annotate({SAFE_ANNOTATION: "true"}), True),
        (lambda work, now: work.annotate({SAFE_ANNOTATION: "false"}), False),
        (lambda work, now: work.annotate({CHECKPOINT_ANNOTATION: format_time(now)}), True),
        (lambda work, now: work.annotate({CHECKPOINT_ANNOTATION: format_time(now - timedelta(hours=1))}), False),
        (lambda work, now: work.annotate({CHECKPOINT_ANNOTATION: format_time(now + timedelta(days=1))}), False),
        (lambda work, now: work.annotate({CHECKPOINT_ANNOTATION: "9999-12-31T23:59:59-10:00"}), False),
        (lambda work, now: work.annotate({CHECKPOINT_ANNOTATION: "soon"}), False),
        (lambda work, now: setattr(work, "checkpoint", now), True),
        (lambda work, now: setattr(work, "checkpoint", now - timedelta(hours=1)), False),
    ],
    ids=["safe", "unsafe", "saved", "saved-before", "future", "overflow", "nonsense", "metric", "old-metric"],
)
def test_a_job_ends_the_wait_by_answering_after_it_was_asked(answer, released):
    world, machine, work = busy()
    answer(work, world.now)
    world.run("1m")
    assert machine.evicted == (["train"] if released else [])


def test_an_earlier_checkpoint_is_no_answer_although_its_nodes_clock_dates_it_later():
    world = World(consent=AUTO)
    machine, ahead = world.fleet[0], timedelta(minutes=5)
    work = machine.start_pod("train", world.now, gpus=(3,))
    work.annotate({CHECKPOINT_ANNOTATION: format_time(world.now + ahead)})
    world.inject(machine, "xid-79")
    world.run("10m")
    assert machine.evicted == []
    work.annotate({CHECKPOINT_ANNOTATION: format_time(world.now + ahead)})
    world.until(lambda: machine.evicted, within="6m")


def test_a_request_for_approval_shows_the_whole_gang_and_its_checkpoint():
    gang = {"pod": {"labels": {"training.kubeflow.org/job-name": "llm"}}, "gang_gpus": 512}
    world, machine, work = busy(facts=gang, consent={})
    work.checkpoint = world.now - timedelta(minutes=40)
    world.think()
    assert f"job llm has 512 GPUs; last checkpoint {format_time(work.checkpoint)}" in world.status(machine).reason


@pytest.mark.parametrize(("namespace", "protected"), [("team", True), ("slurm", False)])
def test_never_evict_outlasts_any_approval_and_pages_at_the_deadline(namespace, protected):
    idle = {"deadline": "5m", "onDeadline": "proceed", "neverEvict": [{"namespace": namespace}]}
    world, machine, _ = busy(idle=idle)
    world.approve(machine, Permission.INTERRUPT)
    world.run("10m")
    expected = (Phase.NEEDS_ATTENTION, []) if protected else (Phase.SUCCEEDED, ["train"])
    assert (world.status(machine).phase, machine.evicted) == expected


# The world starts at 12:00 UTC, which is 13:00 in Berlin.
LATER = {
    "window": {"windows": [{"from": "14:00", "to": "15:00", "timeZone": "Europe/Berlin"}]},
    "freeze": {"freezes": [{"from": "2027-03-01", "to": "2027-03-01T14:00", "timeZone": "Europe/Berlin"}]},
}


@pytest.mark.parametrize("maintenance", LATER.values(), ids=LATER)
def test_outside_a_window_the_node_is_cordoned_and_disruption_waits(maintenance):
    world, machine, _ = busy(maintenance=maintenance, idle={"wait": False})
    assert (world.status(machine).held_by, machine.cordoned) == (HeldBy.WINDOW, True)
    world.until(lambda: machine.evicted, within="1h", step="30s")
    assert format_time(world.now) == "2027-03-01T13:00:00Z"


@pytest.mark.parametrize(("allows", "evicted"), [(Permission.OUTSIDE_WINDOW, ["train"]), (Permission.INTERRUPT, [])])
def test_only_its_own_permission_overrides_a_window(allows, evicted):
    world, machine, _ = busy(maintenance=LATER["freeze"], idle={"wait": False})
    world.approve(machine, allows)
    world.run("1m")
    assert machine.evicted == evicted


@pytest.mark.parametrize(("conditions", "evicted"), [({"Ready"}, []), (set(), ["train"])])
def test_a_gauge_of_unknown_age_makes_a_pod_dead_only_if_it_is_not_ready(conditions, evicted):
    world = World(consent=AUTO)
    machine = world.fleet[0]
    machine.start_pod("train", world.now - timedelta(days=3), gpus=(0,), pod={"conditions": frozenset(conditions)})
    world.monitoring = Monitoring(world.policies.catalog, world.now)
    world.inject(machine, "xid-48")
    world.reach(machine, Phase.AWAITING_APPROVAL)
    world.approve(machine)
    world.run("5m")
    assert (machine.cordoned, machine.evicted) == (not evicted, evicted)


@pytest.mark.parametrize(("seconds_after", "evicted"), [(2, ["train"]), (30, [])])
def test_a_replacement_that_started_before_the_fault_was_evaluated_is_alive(seconds_after, evicted):
    world = World(consent=AUTO)
    machine = world.fleet[0]
    machine.start_pod("train", world.now + timedelta(seconds=seconds_after), gpus=(0,))
    world.inject(machine, "xid-48")
    world.run("5m", step="1m")
    assert machine.evicted == evicted
