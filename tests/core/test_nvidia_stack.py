"""Repairs on nodes that behave as DCGM, the device plugin, the DRA driver and the GPU Operator do."""

from datetime import timedelta

import pytest

from remediator.controller.slices import Slices, slice_from
from remediator.core.checks.turn import gpu_work
from remediator.core.cluster import Node
from remediator.core.plan import covers
from remediator.core.record import Approval, HeldBy, Phase
from tests.core.kubernetes import one_machine, run_pod
from tests.core.world import START

DEPLOY = "nvidia.com/gpu.deploy."
DRA = "gpu.nvidia.com"


def attempts(world, machine):
    return [str(attempt.action) for repair in world.history(machine.name) for attempt in repair.status.attempts]


def operand(world, machine, name, **spec):
    spec = {"nodeSelector": {DEPLOY + name: "true"}, **spec}
    return run_pod(machine, name, world.now, spec=spec, owner=("DaemonSet", None))


@pytest.mark.parametrize("signal", ["gauge", "count"])
@pytest.mark.parametrize("xid", ["xid-79", "xid-119", "xid-120"])
def test_an_xid_that_dcgm_reads_again_from_the_kernel_log_starts_at_a_reboot(xid, signal):
    world, machine = one_machine()
    world.inject(machine, xid, signal=signal)
    world.reach(machine, Phase.SUCCEEDED)
    assert machine.actions == ["reboot"]


def test_no_fault_gets_a_reset_until_the_boot_that_logged_xid_119_is_over():
    world, machine = one_machine(consent={"default": "auto", "xids": {"119": "notify"}})
    world.inject(machine, "xid-119", gpu=1)
    world.inject(machine, "xid-48")
    world.until(lambda: machine.actions)
    assert "has logged Xid 119" in world.status(machine).plan.skipped[0]
    world.reach(machine, Phase.SUCCEEDED)
    world.inject(machine, "xid-62", gpu=2)
    world.until(lambda: len(machine.actions) == 2)
    assert machine.actions == ["reboot", "reset-gpu"]


def test_a_gpu_that_a_harmless_xid_has_withdrawn_is_offered_again_and_its_neighbours_work_on():
    world, machine = one_machine()
    machine.start_pod("neighbour", world.now, gpus=(1, 2, 3))
    world.inject(machine, "xid-63")
    world.run("9m")
    assert (machine.cordoned, machine.node.allocatable) == (False, {"nvidia.com/gpu": 3})
    world.reach(machine, Phase.SUCCEEDED)
    assert (attempts(world, machine), machine.evicted, machine.cordoned) == (["restart-plugin"], [], False)
    assert machine.node.allocatable == {"nvidia.com/gpu": 4}
    ((_, check),) = world.checks[machine.name].items()
    assert (check.spec.checks, world.status(machine).captures) == (("gpu-count", "ecc"), ())


def test_it_needs_consent_like_any_repair():
    world, machine = one_machine(consent={})
    world.inject(machine, "xid-63")
    assert "restart-plugin for gpu-withdrawn" in world.reach(machine, Phase.AWAITING_APPROVAL).reason
    assert machine.node.labels[DEPLOY + "device-plugin"] == "true"


@pytest.mark.parametrize(("cured_by", "ran"), [("reset-gpu", ["reset-gpu"]), ("reboot", ["reset-gpu", "reboot"])])
def test_a_gpu_that_the_plugin_withdraws_again_is_reset_with_the_others(cured_by, ran):
    world, machine = one_machine()
    world.inject(machine, "gpu-withdrawn", gpu=None, cured_by=cured_by)
    world.reach(machine, Phase.SUCCEEDED, "90m")
    assert attempts(world, machine) == ["restart-plugin", *ran]
    assert machine.treatments[0].gpus == machine.uuids


def test_a_relapse_that_withdraws_the_gpu_again_is_not_waited_out_as_a_slow_start():
    world, machine = one_machine()
    world.inject(machine, "xid-48", signal="count", cured_by="reboot", recurs_after=0)
    world.until(lambda: machine.actions)
    world.inject(machine, "gpu-withdrawn", gpu=None, cured_by="reboot")
    world.until(lambda: machine.actions == ["reset-gpu", "reboot"], "4m")


def test_a_critical_xid_explains_it():
    world, machine = one_machine(consent={"xids": {"48": "auto"}}, limits={"settle": "15m"})
    world.inject(machine, "xid-48", gpu=2)
    status = world.reach(machine, Phase.SUCCEEDED)
    assert {item.fault for item in status.evidence} == {"xid-48", "gpu-withdrawn"}
    assert (attempts(world, machine), machine.deeds[0].gpus) == (["reset-gpu"], machine.uuids[2:3])


def test_a_tenants_daily_bug_never_costs_the_machine_more_than_the_plugins_restart():
    world, machine = one_machine()
    for _ in range(5):
        world.inject(machine, "xid-69", signal="agent")
        world.run("3h", step="30s")
    world.inject(machine, "xid-48")
    world.until(lambda: machine.actions, "5m")
    assert attempts(world, machine) == 5 * ["restart-plugin"] + ["reset-gpu"]


@pytest.mark.parametrize(
    ("xids", "ran"),
    [
        (["xid-48", "xid-48", "xid-48"], 3 * ["reset-gpu"]),
        (["xid-119"], ["reboot"]),
    ],
)
def test_withdrawals_that_came_along_with_other_repairs_are_not_held_against_the_machine(xids, ran):
    world, machine = one_machine(limits={"settle": "15m"})
    for gpu, xid in enumerate([*xids, "xid-69"]):
        world.inject(machine, xid, gpu=gpu, signal="agent")
        world.run("3h", step="30s")
    assert (attempts(world, machine), machine.cordoned) == ([*ran, "restart-plugin"], False)


def test_where_the_plugin_cannot_be_restarted_a_tenants_xid_reboots_nothing_unasked():
    world, machine = one_machine()
    machine.change(labels={"kubernetes.azure.com/accelerator": "nvidia"})
    world.inject(machine, "xid-69", signal="agent")
    assert "device plugin might be enough" in world.reach(machine, Phase.AWAITING_APPROVAL).reason
    machine.stop_plugin(world.now)
    world.reach(machine, Phase.DISMISSED)
    assert (machine.actions, machine.cordoned) == ([], False)


def test_an_approval_to_reset_one_gpu_is_none_to_reset_them_all():
    world, machine = one_machine(consent={})
    world.inject(machine, "xid-48")
    plan = world.reach(machine, Phase.AWAITING_APPROVAL).plan
    approval = Approval(by="ana", at=world.now, shown=plan)
    assert (covers(approval, plan), covers(approval, plan.but(gpus=()))) == (True, False)


def test_the_reason_names_the_checks_that_could_not_run_beside_a_neighbour():
    world, machine = one_machine(idle={"wait": False})
    for name, value in {"compute.major": "9", "compute.minor": "0"}.items():
        machine.label(f"nvidia.com/gpu.{name}", value)
    machine.start_pod("neighbour", world.now, gpus=(1,))
    world.inject(machine, "xid-48")
    assert "dcgm-diag-2 could not run beside the work" in world.reach(machine, Phase.SUCCEEDED).reason


def test_a_plugin_that_does_not_stop_fails_the_attempt_and_gets_its_label_back():
    world, machine = one_machine(consent={"default": "auto", "actions": {"reset-gpu": "approve"}})
    operand(world, machine, "device-plugin")
    world.inject(machine, "gpu-withdrawn", gpu=None)
    status = world.reach(machine, Phase.AWAITING_APPROVAL)
    assert (status.attempts[0].outcome, status.attempts[0].inconclusive) == ("Failed", True)
    assert machine.node.labels[DEPLOY + "device-plugin"] == "true"


def test_without_the_gpu_operator_nothing_can_be_paused_so_the_reset_is_skipped():
    world, machine = one_machine()
    machine.change(labels={"cloud.google.com/gke-accelerator": "nvidia-h100-80gb"})
    world.inject(machine, "xid-48")
    world.until(lambda: machine.actions)
    assert machine.actions == ["reboot"]
    assert "can pause what holds the GPUs open" in world.status(machine).plan.skipped[0]


def test_labels_that_vanish_with_feature_discovery_change_neither_the_reset_nor_the_record():
    world, machine = one_machine()
    for name, value in {"product": "Tesla-V100-SXM2-32GB", "compute.major": "7", "compute.minor": "0"}.items():
        machine.label(f"nvidia.com/gpu.{name}", value)
    holder = operand(world, machine, "gpu-feature-discovery")
    world.inject(machine, "xid-48")
    world.until(lambda: "nvidia.com/gpu.compute.major" not in machine.node.labels)
    machine.finish(holder)
    world.until(lambda: world.jobs)
    assert "--with-all" in next(iter(world.jobs.values())).args
    assert world.reach(machine, Phase.SUCCEEDED).machine.model == machine.node.labels["nvidia.com/gpu.product"]


@pytest.mark.parametrize(("takes", "container", "returns"), [(20, True, True), (45, True, False), (20, False, False)])
def test_a_driver_container_gets_the_time_that_the_gpu_operator_gives_it(takes, container, returns):
    world, machine = one_machine()
    machine.driver_takes = timedelta(minutes=takes)
    if container:
        operand(world, machine, "driver")
    world.inject(machine, "xid-79")
    world.until(lambda: machine.actions and world.status(machine).attempts[0].validated is not None, "1h")
    assert world.status(machine).attempts[0].validated == returns


def dra_machine():
    world, machine = one_machine()
    machine.change(capacity={DRA: 4}, allocatable={DRA: 4})
    machine.label(DEPLOY + "dra-driver", "true")
    return world, machine


def test_the_dra_driver_is_paused_only_when_no_claim_is_left_to_release():
    world, machine = dra_machine()
    claims = {"resourceClaims": [{"name": "admin-gpus"}]}
    exporter, driver = operand(world, machine, "dcgm-exporter", **claims), operand(world, machine, "dra-driver")
    run_pod(machine, "trainer", world.now, spec=claims, gpus=(0,), grace=timedelta(minutes=1))
    world.inject(machine, "xid-48")
    world.until(lambda: machine.node.labels[DEPLOY + "dcgm-exporter"] == "false")
    world.run("1m")
    assert (machine.evicted, machine.node.labels[DEPLOY + "dra-driver"]) == (["trainer"], "true")
    machine.finish(exporter)
    world.run("1m")
    assert (machine.node.labels[DEPLOY + "dra-driver"], world.jobs) == ("false", {})
    machine.finish(driver)
    world.reach(machine, Phase.SUCCEEDED)
    assert (machine.actions, machine.node.labels[DEPLOY + "dra-driver"]) == (["reset-gpu"], "true")


def test_the_gpu_operators_own_claims_are_no_work_that_a_check_must_make_way_for():
    world, machine = dra_machine()
    claims = {"resourceClaims": [{"name": "admin-gpus"}]}
    operand(world, machine, "dcgm-exporter-dra", **claims)
    run_pod(machine, "miner", world.now, spec=claims, owner=("DaemonSet", None))
    assert [pod.name for pod in gpu_work(tuple(work.pod for work in machine.work.values()))] == ["miner"]


@pytest.mark.parametrize(("published", "fails"), [({DRA: 3}, True), ({}, False)])
def test_a_dra_node_stays_out_until_its_devices_are_back_and_unseen_slices_start_nothing(published, fails):
    world, machine = dra_machine()
    world.inject(machine, "xid-79")
    world.until(lambda: machine.actions)
    machine.change(capacity=published)
    world.run("25m")
    status = world.status(machine)
    assert (machine.cordoned, status.held_by, status.attempts[0].validated is False) == (True, HeldBy.STUCK, fails)


def resource_slice(name, devices, generation=1, node="n"):
    spec = {"driver": DRA, "nodeName": node, "pool": {"name": node, "generation": generation}, "devices": devices}
    return slice_from({"metadata": {"name": name}, "spec": spec})


def test_a_nodes_devices_are_those_of_its_newest_slices_and_tainted_ones_are_not_allocatable():
    slices, node = Slices(None, lambda _: None), Node("n", "uid", START, capacity={"nvidia.com/gpu": 0})
    lost, noted = ({"taints": [{"key": f"{DRA}/xid", "effect": effect}]} for effect in ("NoSchedule", "None"))
    every = [
        resource_slice("old", [{}] * 8),
        resource_slice("one", [{}, lost, noted], generation=2),
        resource_slice("v1beta1", [{"basic": lost}], generation=2),
        resource_slice("elsewhere", [{}], node="m"),
    ]
    for each in every:
        slices.changed(None, each)
    counted = slices.added_to(node)
    assert (counted.capacity[DRA], counted.allocatable[DRA]) == (4, 2)
    for each in every:
        slices.changed(each, None)
    assert slices.added_to(counted) == node
