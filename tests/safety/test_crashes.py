"""The controller is killed around every write of a repair, which still ends with one action and a returned node."""

import asyncio
import itertools
import json
import re
from collections import Counter

import pytest

from remediator.lab.lab import Lab
from tests.safety.proxy import AFTER, BEFORE, proxied_controller
from tests.safety.support import (
    AUTO,
    FLEET,
    QUICK_BOOT,
    UNLIMITED,
    config,
    name_of,
    removals,
    returns,
    run_job,
    timeline,
)

SETTINGS = config(AUTO, UNLIMITED)
EVERY_REPAIR_WRITES = {
    "POST noderepairs",
    "PUT fleetcontrols/status",
    "PATCH nodes",
    "PUT noderepairs/status Draining",
    "POST pods/eviction",
    "PUT noderepairs/status Repairing",
    "POST jobs",
    "PUT noderepairs/status Validating",
    "PUT noderepairs/status Succeeded",
}


def before_then_after_each():
    """A write is cut off; the next process makes it again, and dies without hearing the answer; then it may pass."""
    tries, phase = Counter(), None

    def choose(write, body):
        nonlocal phase
        if write.startswith("PUT noderepairs/status"):
            phase = write
        content = re.sub(r'"resourceVersion": "\d+"|\d{4}-\d\d-\d\dT[\d:.]+Z', "", json.dumps(body, sort_keys=True))
        tries[phase, write, content] += 1
        return {1: BEFORE, 2: AFTER}.get(tries[phase, write, content])

    return choose


def only_at(number, moment):
    count = itertools.count()
    return lambda *_: moment if next(count) == number else None


async def repair_under_fire(lab, proxy, node, fault, action, choose):
    """Returns the kills that happened."""
    [pod] = await run_job(lab, f"job-{node}", node, gpus=8)
    await lab.wait_until(lambda: lab.kube.get(FLEET), "the controller leads")
    proxy.kills, proxy.choose = [], choose
    lab.inject(node, fault)
    status = await returns(lab, node, action, timeout=360)

    async def slot_is_free():
        return not (await lab.kube.get(FLEET))["status"]["slots"]

    await lab.wait_until(slot_is_free, "the slot is free")
    proxy.choose = lambda *_: None
    assert [(each["action"], each["validated"]) for each in status["attempts"]] == [(action, True)], timeline(status)
    assert len(await lab.repairs(node)) == 1
    assert {each.resource for each in removals(lab, name_of(pod))} == {"pods/eviction"}
    assert lab.controller.alive
    return proxy.kills


async def test_one_action_although_killed_before_and_after_every_write(tmp_path):
    async with (
        Lab(tmp_path, nodes=2, config=SETTINGS, replicas=0, profiles=[QUICK_BOOT]) as lab,
        proxied_controller(lab) as proxy,
    ):
        for node, fault, action in (("gpu-1", "xid-79", "reboot"), ("gpu-2", "xid-48", "reset-gpu")):
            kills = await repair_under_fire(lab, proxy, node, fault, action, before_then_after_each())
            print(f"{action}: {len(kills)} kills", *kills, sep="\n")
            assert set(itertools.product((BEFORE, AFTER), EVERY_REPAIR_WRITES)) <= set(kills)
        # Nor did the restarts that the second repair cost bring the first one back.
        await returns(lab, "gpu-1", "reboot")

        # What keeps memory independent of the number of pods: they are only ever read node by node.
        lists = [url for url in proxy.reads if url.path == "/api/v1/pods"]
        assert {url.query.get("fieldSelector") for url in lists} == {"spec.nodeName=gpu-1", "spec.nodeName=gpu-2"}


@pytest.mark.long
@pytest.mark.timeout(3600)
async def test_one_reboot_whichever_write_the_kill_falls_on(tmp_path):
    """A repair of its own, on a new node, for each write and each side of it."""
    async with Lab(tmp_path, nodes=1, config=SETTINGS, replicas=0, profiles=[QUICK_BOOT]) as lab:
        node, everywhere = "gpu-1", set()
        points = ((number, moment) for number in itertools.count() for moment in (BEFORE, AFTER))
        async with proxied_controller(lab) as proxy:
            for number, moment in points:
                following = f"{moment}-{number}"
                kills, _ = await asyncio.gather(
                    repair_under_fire(lab, proxy, node, "xid-79", "reboot", only_at(number, moment)),
                    lab.add_node(following, QUICK_BOOT),
                )
                print(f"write {number}: {kills}", flush=True)
                everywhere.update(kills)
                if not kills and (AFTER, "PUT noderepairs/status Succeeded") in everywhere:
                    break
                await lab.kube.delete(f"/apis/batch/v1/namespaces/default/jobs/job-{node}")
                await lab.delete_node(node)
                node = following
        assert {write for _, write in everywhere} >= EVERY_REPAIR_WRITES
