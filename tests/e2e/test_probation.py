"""A probation from start to end, with the real scheduler and admission policy."""

import pytest

from remediator.controller.kube import objects
from remediator.core.node import probation
from remediator.lab import workloads
from remediator.lab.hardware.machine import Profile
from tests.e2e.support import NO_LIMITS, label, wait_phase
from tests.lab.driven import Lab

CONFIG = {
    "consent": {"default": "auto"},
    "limits": NO_LIMITS,
    "nodes": {"selector": "managed=yes"},
    "validation": {"probation": "1h"},
}


@pytest.mark.long
async def test_a_returned_node_is_the_last_choice_until_its_probation_ends(tmp_path):
    options = {"profiles": [Profile(gpus=4)], "node_labels": lambda _: {"managed": "yes"}}
    async with Lab(tmp_path, nodes=2, config=CONFIG, **options) as lab:

        async def node():
            return objects.node_from(await lab.node("gpu-1"))

        async def until(accept, what):
            async def accepted():
                return accept(await node())

            await lab.wait_until(accepted, what)

        lab.inject("gpu-1", "xid-48")
        assert "on probation until" in (await wait_phase(lab, "gpu-1", "Succeeded", number=1))["reason"]
        await until(lambda it: it.conditions["GpuRepair"].status == "False", "the condition says that it is over")
        first = probation.ends_at(await node())

        pods = [(await lab.run(workloads.pod(f"work-{number}")))[0] for number in range(5)]
        assert [pod["spec"]["nodeName"] for pod in pods] == 4 * ["gpu-2"] + ["gpu-1"]

        lab.inject("gpu-1", "xid-94", gpu=3)
        await until(lambda it: probation.ends_at(it) > first, "a warning extends it")
        await until(lambda it: not it.our_changes, "no repair has marks on it")
        await label(lab, "gpu-1", {"managed": None})
        await lab.configure(CONFIG | {"validation": {"probation": "0s"}})
        await until(lambda it: not it.taints, "it comes off a node that is no longer ours")
