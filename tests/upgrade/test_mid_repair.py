"""An upgrade in the middle of repairs, on the real stack. Each story pauses at its `yield` for the upgrade."""

import asyncio
from contextlib import contextmanager

import pytest
import pytest_asyncio

from remediator.lab import workloads
from remediator.lab.configuration import merged
from tests.checks.test_stack import check_pods, check_reaches
from tests.e2e.support import JOBS, cli, cordoned, label, operations
from tests.safety.support import (
    AUTO,
    FLEET,
    MILD_FAULT,
    QUICK_BOOT,
    UNLIMITED,
    config,
    leader_runs_on,
    marks,
    name_of,
    pool,
    reaches,
    removals,
    returns,
    run_job,
)
from tests.upgrade.previous import OLD_IMAGE, PreviousLab

pytestmark = pytest.mark.asyncio(loop_scope="module")

SETTINGS = config(
    AUTO,
    UNLIMITED,
    {
        "mode": "enforce",
        "evidence": {"interval": "1s"},
        "limits": {"cooldown": "0s"},
        "jobs": {"startDeadline": "15m"},
        "diagnostics": {"enabled": False},
        "checks": {"enabled": False},
    },
)
ASK = {"consent": {"default": "approve"}}
CHECKED = {"checks": {"enabled": True, "afterRepair": ["gpu-count"]}}
STORIES = {}


def story(settings=None, *, until_the_upgrade=None):
    return lambda told: STORIES.setdefault(told, (settings or {}, until_the_upgrade or {})) and told


async def finishes(lab, node, *actions):
    """In the one record that the previous version opened."""
    await returns(lab, node, *actions, timeout=300)
    assert len(await lab.repairs(node)) == 1


@contextmanager
def kept_off(machine):
    """Once it has gone down, it does not come up."""
    advance = machine.advance_power
    machine.advance_power = lambda: advance() if machine.powered else None
    yield
    del machine.advance_power
    machine.on_change()


def let_pods_start(machine):
    machine.cannot_pull = machine.holds_checks = False
    machine.on_change()


async def job_pods(lab, node):
    return [pod for pod in await lab.pods(JOBS) if pod["spec"].get("nodeName") == node]


@story()
async def held(lab, node):
    await label(lab, node, {"gpu-remediator.io/hold": "mine"})
    lab.inject(node, "xid-79")
    await reaches(lab, node, held_by="hold")
    yield
    assert not await cordoned(lab, node)
    await label(lab, node, {"gpu-remediator.io/hold": None})
    await finishes(lab, node, "reboot")


@story(ASK)
async def awaiting_approval(lab, node):
    lab.inject(node, "xid-48")
    plan = (await reaches(lab, node, "AwaitingApproval"))["plan"]["id"]
    yield
    await reaches(lab, node, "AwaitingApproval", saying="then reboot if that fails")
    assert "the plan is now" in (await cli(lab, "approve", node, "--plan", plan, expect=1)).err  # it showed one step
    assert operations(lab, node) == []
    await cli(lab, "approve", node)
    await finishes(lab, node, "reset-gpu")


@story(ASK)
async def approved_and_waiting_for_idle(lab, node):
    await run_job(lab, "long", node)
    lab.inject(node, MILD_FAULT)
    await reaches(lab, node, "AwaitingApproval")
    await lab.previous_cli("approve", node)
    await reaches(lab, node, "WaitingForIdle")
    yield
    assert (removals(lab, "long"), operations(lab, node)) == ([], [])
    for pod in await lab.pods(selector="app=long"):
        ends = {"metadata": {"annotations": {workloads.RUNS_FOR: "0"}}}
        await lab.kube.patch(f"/api/v1/namespaces/default/pods/{name_of(pod)}", ends)
    await finishes(lab, node, "reboot")


@story({"idle": {"wait": False}})
async def draining(lab, node):
    pod = workloads.pod("guarded", node=node)
    await lab.run(workloads.deployment(pod, 1))
    await lab.create(workloads.budget(pod, 0))
    lab.inject(node, MILD_FAULT)
    await reaches(lab, node, "Draining")
    await lab.wait_until(lambda: removals(lab, "guarded"), "an eviction is refused")
    yield
    assert operations(lab, node) == []
    await lab.kube.delete("/apis/policy/v1/namespaces/default/poddisruptionbudgets/guarded")
    await finishes(lab, node, "reboot")


@story()
async def about_to_reset_with_its_operands_paused(lab, node):
    lab.machine(node).cannot_pull = True
    lab.inject(node, "xid-48")
    (pod,) = await lab.wait_until(lambda: job_pods(lab, node), "the reset's Job has a pod")
    assert (lab.machine(node).operands, pod["spec"]["containers"][0]["image"]) == ({}, OLD_IMAGE)
    yield
    assert lab.machine(node).operands == {}
    let_pods_start(lab.machine(node))
    await finishes(lab, node, "reset-gpu")


@story()
async def reset_while_no_controller_runs(lab, node):
    lab.machine(node).cannot_pull = True
    lab.inject(node, "xid-48")
    await lab.wait_until(lambda: job_pods(lab, node), "the reset's Job has a pod")

    async def meanwhile():
        let_pods_start(lab.machine(node))
        await lab.wait_until(lambda: operations(lab, node), "the reset has run")

    yield meanwhile
    await finishes(lab, node, "reset-gpu")


@story()
async def cancelled_before_its_old_job_starts(lab, node):
    lab.machine(node).cannot_pull = True
    lab.inject(node, "xid-48")
    await lab.wait_until(lambda: job_pods(lab, node), "the reset's Job has a pod")
    yield
    await cli(lab, "cancel", node)
    await reaches(lab, node, "Cancelled")
    assert (await job_pods(lab, node), await marks(lab, node), operations(lab, node)) == ([], [], [])


@story({"diagnostics": {"enabled": True, "startDeadline": "15m"}})
async def capturing_diagnostics(lab, node):
    lab.machine(node).cannot_pull = True
    lab.inject(node, "xid-79")
    await reaches(lab, node, held_by="diagnostics")
    await lab.wait_until(lambda: job_pods(lab, node), "the capture's Job has a pod")
    yield
    let_pods_start(lab.machine(node))
    await finishes(lab, node, "reboot")
    (capture,) = (await lab.repairs(node))[0]["status"]["captures"]
    assert capture["report"]["saved"] == "node"


@story()
async def rebooting(lab, node):
    with kept_off(lab.machine(node)):
        lab.inject(node, "xid-79")
        await lab.wait_until(lambda: not lab.machine(node).powered, f"{node} is down")
        yield
    await finishes(lab, node, "reboot")


@story({"consent": {"actions": {"replace": "auto"}}})
async def waiting_for_a_provider(lab, node):
    lab.datacenter.cloud.on_hold.add(node)
    lab.inject(node, "remap-failed")
    await reaches(lab, node, "Repairing", saying="lab-cloud: accepted")
    yield
    lab.datacenter.cloud.on_hold.remove(node)
    await finishes(lab, node, "replace")


@story(until_the_upgrade={"validation": {"observe": "1h"}})
async def validating_a_reset(lab, node):
    lab.inject(node, "xid-48")
    await reaches(lab, node, "Validating")
    await lab.wait_scraped(node)
    yield
    await finishes(lab, node, "reset-gpu")


@story(CHECKED)
async def validating_with_a_check(lab, node):
    lab.machine(node).holds_checks = True
    lab.inject(node, MILD_FAULT)
    await lab.wait_until(lambda: check_pods(lab, node), "the check runs", 240)
    yield
    assert await cordoned(lab, node)
    let_pods_start(lab.machine(node))
    await finishes(lab, node, "reboot")
    assert len((await check_reaches(lab, node, "validation", "Passed"))["runs"]) == 1


@story({"checks": {"enabled": True, "burnIn": {"enabled": True, "run": ["gpu-count"]}}})
async def burning_in(lab, node):
    await check_reaches(lab, node, "inventory", "Passed")
    joining = asyncio.create_task(lab.add_node("newcomer", QUICK_BOOT, {"pool": node}))
    await asyncio.sleep(0)  # one turn: the machine exists, and no check can have begun
    lab.machine("newcomer").holds_checks = True
    await joining
    await lab.wait_until(lambda: check_pods(lab, "newcomer"), "the burn-in runs", 240)
    yield
    assert await cordoned(lab, "newcomer")
    let_pods_start(lab.machine("newcomer"))
    await check_reaches(lab, "newcomer", "join", "Passed")
    assert (await cordoned(lab, "newcomer"), await marks(lab, "newcomer")) == (False, [])


@story()
async def parked(lab, node):
    await lab.previous_cli("repair", node, "--action", "quarantine", "--yes")
    await reaches(lab, node, "NeedsAttention", saying="parked")
    yield
    assert await cordoned(lab, node)
    await cli(lab, "return", node)
    await finishes(lab, node)


@story()
async def repaired_earlier_and_its_gauge_is_sticky(lab, node):
    lab.machine(node).sticky_gauge = True
    lab.inject(node, "xid-79")
    await returns(lab, node, "reboot")
    yield
    await leader_runs_on(lab, 5)
    assert (operations(lab, node), await cordoned(lab, node)) == (["reboot"], False)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def upgraded(request, tmp_path_factory):
    """The lab, and the second half of each story."""
    items = (item for item in request.session.items if item.module is request.module and hasattr(item, "callspec"))
    stories = {f"gpu-{n}": item.callspec.params["told"] for n, item in enumerate(items, 1)}
    before = [pool(node, merged(*STORIES[told])) for node, told in stories.items()]
    after = [pool(node, STORIES[told][0]) for node, told in stories.items()]
    async with PreviousLab(
        tmp_path_factory.mktemp("lab"),
        nodes=len(stories),
        config=SETTINGS | {"pools": before},
        profiles=[QUICK_BOOT],
        node_labels=lambda node: {"pool": node},
    ) as lab:
        await lab.start_previous()
        running = {told: told(lab, node) for node, told in stories.items()}
        in_between = await asyncio.gather(*map(anext, running.values()))
        assert await lab.controller.terminate() == 0
        await asyncio.gather(lab.upgrade(SETTINGS | {"pools": after}), *(each() for each in in_between if each))
        await lab.controller.start()
        await leader_runs_on(lab, 2)  # time for a wrong move, before anything lets a repair go on
        tasks = {told: asyncio.ensure_future(anext(rest, None)) for told, rest in running.items()}
        yield lab, tasks
        for task in tasks.values():
            task.cancel()
        await asyncio.wait(tasks.values())


@pytest.mark.parametrize("told", STORIES)
async def test_it_finishes_with_no_action_twice(upgraded, told):
    await upgraded[1][told]


async def test_every_slot_is_given_back_and_nothing_crashed(upgraded):
    lab, tasks = upgraded
    await asyncio.wait(tasks.values())

    async def all_free():
        return not (await lab.kube.get(FLEET))["status"]["slots"]

    await lab.wait_until(all_free, "the slots are free")
    assert "Traceback" not in lab.controller.log.read_text()
