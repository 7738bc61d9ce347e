"""The example's values in the lab: a fault of one's own takes a node and gives it back, and `explain` says why not."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp
import pytest
import pytest_asyncio

from remediator.lab.configuration import merged, read_overlay
from remediator.lab.hardware.machine import Profile
from remediator.lab.hardware.symptoms import Symptoms
from tests.console.support import Visitor
from tests.e2e.stories import Stories
from tests.e2e.support import NO_LIMITS, cli, cordoned, label, wait_phase

pytestmark = pytest.mark.asyncio(loop_scope="module")

VALUES = read_overlay(Path(__file__).parents[2] / "examples" / "values.yaml")
FAN = VALUES["faults"]["fan-stopped"] | {"for": "3s"}
HOT = [{"selector": "unexported=yes", "parameters": {"limit": 40}}, *VALUES["faults"]["gpu-hot"]["overrides"]]
CONFIG = merged(
    VALUES,
    {
        "limits": NO_LIMITS,
        "evidence": {"quiet": "3s"},
        "faults": {
            "fan-stopped": FAN,
            "xid-63": {"parameters": {"times": 3, "window": "1d"}},
            "pump-stopped": {"check": "pump_rpm < 9"},
            "gpu-hot": {"overrides": HOT},
        },
    },
)
SMALL = Profile(gpus=2)
stories = Stories()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running(request, tmp_path_factory):
    async with stories.running(request, tmp_path_factory.mktemp("lab"), CONFIG) as running:
        yield running


def warm(lab, node, celsius, gpu=0):
    lab.inject(node, "gpu-hot", gpu=gpu).symptoms = Symptoms(gpu={"GPU_TEMP": celsius})


async def standing(lab, node, fault, state):
    async def found():
        told = json.loads((await cli(lab, "explain", node, "-o", "json", "--fault", fault)).out)
        return next((one for one in told["faults"]["items"] if one["state"] == state), None)

    await lab.wait_scraped(node, times=3)
    return await lab.wait_until(found, f"{fault} is {state} on {node}")


@stories.add(pool="air", profile=SMALL)
async def a_fan_that_turns_again_releases_the_node(lab, node):
    lab.inject(node, "fan-failed")
    await wait_phase(lab, node, "AwaitingApproval")
    assert await cordoned(lab, node)
    lab.clear(node)
    await wait_phase(lab, node, "Dismissed", number=1)
    assert not await cordoned(lab, node)


@stories.add(pool="mig", profile=SMALL)
async def a_quarantined_node_is_returned_once_its_fan_turns(lab, node):
    lab.inject(node, "fan-failed")
    await wait_phase(lab, node, "AwaitingApproval")
    await cli(lab, "approve", node)
    await wait_phase(lab, node, "NeedsAttention")
    lab.clear(node)
    await lab.wait_scraped(node, times=3)
    await cli(lab, "return", node)
    await wait_phase(lab, node, "Succeeded", number=1)
    assert not await cordoned(lab, node)


@stories.add(pool="liquid", profile=SMALL)
async def a_pending_fault_is_explained_with_its_pools_limit(lab, node):
    warm(lab, node, 89, gpu=1)
    lab.inject(node, "fan-failed")
    pending = await standing(lab, node, "GpuHot", "pending")
    assert (
        timedelta(minutes=7) < datetime.fromisoformat(pending["firesAt"]) - datetime.now(UTC) <= timedelta(minutes=10)
    )
    lab.tokens = {"admin": lab.control_plane.token}
    async with Visitor(lab, "admin") as reader:

        async def read():
            return text if "gpu-hot" in (text := (await reader.get(f"/nodes/{node}"))[1]) else None

        html = await lab.wait_until(read, "the node's page shows gpu-hot")
    page = " ".join(re.sub("<[^>]*>", "", html).split())
    for text in ((await cli(lab, "explain", node)).out, page.replace("&gt;", ">")):
        assert re.search(
            r"GPU 1: DCGM_FI_DEV_GPU_TEMP reads [89]\d; the threshold is >= 70 \(limit, from faults.gpu-hot.", text
        )
        assert "overrides.1 (pool: liquid)" in text
        assert re.search(r"GpuHot fires if that lasts: \dm\w* left of `?for: 10m", text)
        assert "no usable alert" not in text
        assert "fan-stopped" not in text
    assert "`enabled: false`" in (await standing(lab, node, "fan-stopped", "off"))["because"]
    assert "fan-stopped" not in [
        alert["fault"] for alert in await lab.alertmanager.alerts() if alert.get("node") == node
    ]

    now = datetime.now(UTC)
    silence = {"startsAt": now.isoformat(), "endsAt": (now + timedelta(hours=1)).isoformat()}
    silence |= {
        "matchers": [{"name": "node", "value": node, "isRegex": False}],
        "createdBy": "ops",
        "comment": "<b>CDU",
    }
    async with aiohttp.request("POST", f"{lab.alertmanager.url}/api/v2/silences", json=silence) as reply:
        assert reply.ok
    assert re.search(
        r"silenced by ops until .* \(<b>CDU\)", (await standing(lab, node, "gpu-hot", "silenced"))["because"]
    )


@stories.add(pool="air", profile=SMALL)
async def a_near_fault_and_an_override_that_the_rules_cannot_see_are_explained(lab, node):
    warm(lab, node, 88)
    [reading] = (await standing(lab, node, "gpu-hot", "near"))["readings"]
    assert (reading["threshold"], reading["setBy"]) == (91, "faults.gpu-hot.overrides.2 (pool: air)")
    await label(lab, node, {"unexported": "yes"})
    assert "overrides.0 (selector: unexported=yes), but" in (await standing(lab, node, "gpu-hot", "near"))["because"]
    refused = await cli(lab, "explain", node, "--fault", "gpu-hit", expect=2)
    assert "did you mean 'gpu-hot'" in refused.err


@stories.add(nodes=3, profile=SMALL)
async def a_hold_and_a_blind_spot_are_explained(lab, *nodes):
    for node in nodes:
        await label(lab, node, {"topology.kubernetes.io/rack": "warm"})
        warm(lab, node, 86)
    assert "(rack-hot)" in (await standing(lab, nodes[0], "gpu-hot", "held-back"))["because"]
    assert "rack=warm" in (await standing(lab, nodes[0], "rack-hot", "failing"))["because"]
    assert "no pump_rpm" in (await standing(lab, nodes[0], "pump-stopped", "blind"))["because"]
    text = (await cli(lab, "explain", nodes[0])).out
    assert "gpu-hot: A GPU runs hot [held-back]" in text
    assert re.search(r"blind: [^.]*pump-stopped", text)


@stories.add(profile=SMALL)
async def an_xid_that_is_counted_and_one_that_fires_are_explained(lab, node):
    for _ in range(2):
        lab.inject(node, "xid-63")
    lab.inject(node, "xid-13", gpu=1)
    assert "GPU 1" in (await standing(lab, node, "13", "firing"))["because"]
    await standing(lab, node, "xid-63", "near")
    assert (
        "Xid 63 in 1d reads 2; the threshold is >= 3 (times, from faults.xid-63)"
        in (await cli(lab, "explain", node)).out
    )
    assert (await standing(lab, node, "xid-79", "passing"))["readings"] == []


@stories.each()
async def test_story(running, story):
    _, tasks = running
    await tasks[story]
