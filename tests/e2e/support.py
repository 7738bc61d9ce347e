"""What the tests of the whole product share. They look at it from outside: the cluster, HTTP and the command line."""

import asyncio
import json
from dataclasses import dataclass
from datetime import UTC, datetime

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from remediator.lab.replica import REMEDIATOR

ENDED = ("Succeeded", "Dismissed", "Cancelled")
JOBS = "gpu-remediator-jobs"
# For independent stories on the nodes of one lab, which would otherwise hold each other up.
NO_LIMITS = {"maxUnavailable": "100%", "breaker": {"enabled": False}}


@dataclass(frozen=True)
class Ran:
    code: int
    out: str
    err: str


async def run(*command, **options):
    """Runs a program without blocking the loop, on which the simulated fleet lives."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *map(str, command), stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe, **options
    )
    try:
        out, err = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    return Ran(process.returncode, out.decode(), err.decode())


async def cli(lab, *arguments, expect=0):
    """`remediator ...` as the cluster's administrator. `expect=None` takes any exit status."""
    ran = await run(*REMEDIATOR, *arguments, "--kubeconfig", lab.kubeconfig)
    assert expect in (None, ran.code), ran
    return ran


async def wait_status(lab, node, accept, what, *, number=None, timeout=120):
    """The status of the node's newest repair, or of its `number`th, once `accept` likes it."""

    async def accepted():
        repairs = await lab.repairs(node)
        chosen = repairs[-1:] if number is None else repairs[number - 1 : number]
        return next((each["status"] for each in chosen if "status" in each and accept(each["status"])), None)

    return await lab.wait_until(accepted, f"the repair of {node} {what}", timeout)


async def wait_phase(lab, node, *phases, held_by=None, number=None, timeout=120):
    """Fails at once if the `number`th repair ends in another phase."""

    def accept(status):
        if number and status["phase"] in ENDED:
            assert status["phase"] in phases, status
        return status["phase"] in phases and held_by in (None, status.get("heldBy"))

    what = f"is {' or '.join(phases)}" + (f", held by {held_by}" if held_by else "")
    return await wait_status(lab, node, accept, what, number=number, timeout=timeout)


async def cordoned(lab, node):
    return (await lab.node(node))["spec"].get("unschedulable", False)


async def label(lab, node, labels):
    """None removes a label."""
    await lab.kube.patch(f"/api/v1/nodes/{node}", {"metadata": {"labels": labels}})


def actions(status):
    return [attempt["action"] for attempt in status.get("attempts", [])]


def operations(lab, node):
    """The resets and reboots that the machine really went through."""
    return [str(each.action) for each in lab.machine(node).record]


def writes(lab, *resources, name=None):
    """The controller's writes, from the audit log. `pods` also covers `pods/eviction`."""
    return [
        each
        for each in lab.controller_writes()
        if {each.resource, each.resource.partition("/")[0]} & set(resources) and name in (None, each.name)
    ]


def assert_untouched(lab, node):
    assert writes(lab, "nodes", name=node) == []
    assert operations(lab, node) == []


def alert(node, fault, *, status="firing", starts_at=None, **labels):
    return {
        "status": status,
        "labels": {"alertname": "Test", "fault": fault, "node": node, "severity": "critical", **labels},
        "annotations": {},
        "startsAt": (starts_at or datetime.now(UTC)).isoformat(),
        "endsAt": "0001-01-01T00:00:00Z",
    }


def payload(*alerts):
    return json.dumps({"version": "4", "status": "firing", "receiver": "gpu-remediator", "alerts": alerts}).encode()


async def post(lab, body, *, headers=None, replica=None):
    """The webhook's status and JSON reply. `headers` replace the default, which is the right token."""
    url = f"{(replica or lab.controller).url}/webhook"
    headers = {"Authorization": f"Bearer {lab.token}"} if headers is None else headers
    async with aiohttp.request("POST", url, data=body, headers=headers) as reply:
        return reply.status, await reply.json()


async def get(replica, path):
    async with aiohttp.request("GET", replica.url + path) as reply:
        return reply.status, await reply.text()


async def metric(replica, name, **labels):
    """The sum of the samples of `gpu_remediator_<name>` that have these labels."""
    families = text_string_to_metric_families((await get(replica, "/metrics"))[1])
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"gpu_remediator_{name}" and labels.items() <= sample.labels.items()
    )


async def wait_metric(lab, value, name, **labels):
    """The API server can show a write before the controller has heard the reply and counted it."""

    async def reached():
        return await metric(lab.controller, name, **labels) == value

    await lab.wait_until(reached, f"{name}{labels or ''} is {value}")


def logs(replica):
    """Fails on a line that is not JSON."""
    return [json.loads(line) for line in replica.log.read_text().split("\n")[:-1]]
