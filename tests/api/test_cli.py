"""The commands, under each role's own credentials, with no replica to talk to."""

import asyncio
import json
import os
import pty
import re
import sys
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest
from ruamel.yaml import YAML

from remediator.clients.kubernetes import Kube
from remediator.controller.kube import objects, records
from remediator.core.model.cluster import HOLD_LABEL
from remediator.core.model.record import Attempt, Call, Phase, RepairStatus, Successor
from remediator.lab.replica import REMEDIATOR
from remediator.lab.stack.credentials import write_kubeconfig
from remediator.lab.stack.ports import Port
from tests.api.cluster import FLEET, PLAN, wait_until
from tests.e2e.support import run

POOLS = [{"name": "train", "selector": "pool=train", "mode": "shadow"}]


def words(result):
    return " ".join(result.output.split())


async def test_status_shows_the_fleet_with_what_waits_for_a_person_first(cli, cluster):
    await cluster.lead(pools=POOLS)
    await cluster.node("gpu-3", {"pool": "train"})
    await cluster.repair("gpu-1", Phase.QUEUED)
    await cli("viewer", "status", "--check")
    await cluster.repair("gpu-2", reason="Evil \x1b[2J\npod")
    await cli("admin", "pause", "--reason", "storm")
    result = await cli("viewer", "status", "--check", expect=4)
    for part in ("Mode enforce (train: shadow)", "Leader replica-1", ": storm.", "Nodes 3, with 24 GPUs", "1 waiting"):
        assert part in words(result)
    assert [line.split()[0] for line in result.stdout.splitlines()[-3:]] == ["NODE", "gpu-2", "gpu-1"]
    assert "\x1b" not in result.output


@pytest.mark.parametrize(
    "command", [("status",), ("repairs",), ("explain", "gpu-1"), ("breaker", "status"), ("policy",)]
)
async def test_json_and_yaml_say_the_same(cli, cluster, command):
    await cluster.lead(tripped=True)
    await cluster.repair("gpu-1", reason="no:\x1b[2J\n  - yes \u202e")
    as_json, as_yaml = [(await cli("viewer", *command, "-o", form)).stdout for form in ("json", "yaml")]
    assert json.loads(as_json) == YAML(typ="safe").load(as_yaml) != {}
    assert not {"\x1b", "\u202e"} & {*as_json, *as_yaml}


async def test_the_command_line_and_the_api_show_the_same(cli, cluster, replica):
    await cluster.lead()
    await cluster.repair("gpu-1")
    await replica.sees(nodes=1, repairs=1)
    for command, path in ((("explain", "gpu-1"), "/nodes/gpu-1"), (("repairs",), "/repairs"), (("policy",), "/policy")):
        shown = json.loads((await cli("viewer", *command, "-o", "json")).stdout)
        assert (shown.pop("faults", None) is not None, shown) == (command[0] == "explain", await replica.get(path))


async def test_repairs_are_filtered(cli, cluster):
    await cluster.lead(pools=POOLS)
    assert "No open repairs" in (await cli("viewer", "repairs")).stderr
    await cluster.node("gpu-1", {"pool": "train"})
    old = await cluster.repair("gpu-1", Phase.SUCCEEDED, fault="xid-48")
    asking, queued = await cluster.repair("gpu-1", number=2), await cluster.repair("gpu-2", Phase.QUEUED)
    for flags, expected in {
        "": {asking, queued},
        "-A": {old, asking, queued},
        "node/gpu-1": {old, asking},
        "--waiting": {asking},
        "--phase queued --phase Succeeded": {old, queued},
        "--pool train": {asking},
        "--all --fault xid-48": {old},
    }.items():
        rows = (await cli("viewer", "repairs", "-o", "wide", *flags.split())).stdout.splitlines()[1:]
        assert {row.split()[5] for row in rows} == expected, flags
    assert "it has train" in (await cli("viewer", "repairs", "--pool", "trian", expect=2)).stderr


@pytest.mark.parametrize(
    ("store", "cause"),
    [
        ({"url": "http://127.0.0.1:9090", "tokenFile": "token"}, "Prometheus cannot be asked from here: only the"),
        ({"url": "http://prometheus-operated.monitoring.svc:9090"}, 'cannot create resource "services/proxy"'),
    ],
)
async def test_explain_tells_the_rest_without_prometheus(cli, cluster, store, cause):
    await cluster.node("gpu-1")
    await cluster.lead(prometheus=store, alertmanager=store)
    await cli("viewer", "explain", "gpu-1", "--fault", "gpu-hot", expect=1)
    told = words(await cli("viewer", "explain", "gpu-1"))
    assert cause in told
    assert "exec deploy/gpu-remediator -- remediator explain gpu-1" in told
    assert "mode: " in told


async def test_explain_says_when_no_controller_runs(cli, cluster):
    await cluster.node("gpu-1")
    assert "No controller has run in this cluster yet" in words(await cli("viewer", "explain", "gpu-1"))
    assert "policy is not known" in (await cli("viewer", "status", "--if-enforced", expect=1)).stderr
    await cluster.lead(renewed=objects.now() - timedelta(hours=1))
    assert "No controller is running" in words(await cli("viewer", "explain", "gpu-1"))
    await cli("viewer", "status", "--check", expect=4)


@pytest.mark.parametrize("selectable", [True, False])
async def test_explain_fetches_only_that_nodes_repairs_where_the_server_can_select(
    cli, cluster, monkeypatch, selectable
):
    own, other = await cluster.repair("gpu-1"), await cluster.repair("gpu-2")
    read, parse, pages = [], records.repair_from, Kube.pages
    monkeypatch.setattr(records, "repair_from", lambda raw: read.append(raw["metadata"]["name"]) or parse(raw))
    if not selectable:
        # The server refuses an undeclared field just as one before 1.31 refuses them all.
        monkeypatch.setattr(
            Kube, "pages", lambda kube, path, labels, fields: pages(kube, path, labels, fields and "spec.nodeUID=0")
        )
    assert own in words(await cli("viewer", "explain", "gpu-1"))
    assert (other not in read) == selectable


async def test_a_replaced_node_is_found_under_both_names(cli, cluster, replica):
    successor = (await cluster.node("gpu-2"))["metadata"]["uid"]
    call = Call(provider="cloud", kind="karpenter", time_limit_seconds=1, node_name="gpu-1", node_uid="0")
    attempt = Attempt(number=1, id="a", action="replace", started_at=objects.now(), start_by=objects.now(), call=call)
    moved = {"attempts": (attempt,), "successor": Successor(name="gpu-2", uid=successor, cordon=True)}
    name = await cluster.repair("gpu-1", Phase.NEEDS_ATTENTION, **moved)
    await cluster.root.delete(f"{objects.NODES}/gpu-1")
    assert "remediator cancel gpu-1" in words(await cli("viewer", "explain", "gpu-1"))

    await cluster.controller.patch(f"{objects.REPAIRS}/{name}", {"spec": {"nodeName": "gpu-2", "nodeUID": successor}})
    assert "was replaced by gpu-2" in words(await cli("viewer", "explain", "gpu-1"))
    await wait_until(lambda: replica.state.history("gpu-2"), "the replica has seen the move")
    assert (await replica.get("/nodes/gpu-1"))["repair"]["name"] == name
    assert "goes on with gpu-2" in words(await cli("approver", "cancel", "gpu-1", expect=1))
    assert f"Recorded on {name}" in words(await cli("approver", "repair", "gpu-2", "--action", "reboot"))


async def test_each_role_gives_its_own_orders_and_no_others(cli, cluster):
    await cluster.lead(tripped=True)
    name = await cluster.repair("gpu-1", Phase.NEEDS_ATTENTION)
    await cluster.node("gpu-2")
    decisions = [(verb, "gpu-1") for verb in ("approve", "retry", "return", "reject", "cancel")]
    for order in (*decisions, ("repair", "gpu-2", "--action", "reboot")):
        assert "forbidden" in (await cli("viewer", *order, expect=3)).stderr
        assert "has not taken it in yet" in (await cli("approver", *order)).stdout
    approver = cluster.people["approver"].user
    assert [(it["verb"], it["by"]) for it in await cluster.decisions(name)] == [
        (verb, approver) for verb, _ in decisions
    ]
    for order in (("pause",), ("resume",), ("breaker", "reset"), ("hold", "gpu-1"), ("release", "gpu-1")):
        await cli("approver", *order, expect=3)
        await cli("admin", *order)
    assert [*(await cluster.root.get(FLEET))["spec"]] == ["breakerReset"]
    await cli("stranger", "status", "--watch", expect=3)


async def test_refusals_and_bad_input_have_their_own_exit_status(cli, cluster, tmp_path):
    await cluster.lead()
    await cluster.repair("gpu-1")
    await cluster.node("cpu-1", gpus=0)
    for line, status, cause in (
        ("explain gpu-9", 1, "no Node named gpu-9"),
        ("approve cpu-1", 1, "no open repair"),
        ("approve gpu-1 --plan 0-none-0", 1, f"the plan is now {PLAN.id}"),
        ("return gpu-1", 1, "needs attention"),
        ("repair cpu-1 --action reboot", 1, "not a managed node"),
        ("repair gpu-1 --action reboot --gpu GPU-12345678", 1, "only reset-gpu"),
        ("repair gpu-1 --action notify", 2, "a request names one of"),
        ("repair gpu-1 --action reset-gpu --gpu 3", 2, "gpus.0"),
        ("explain GPU_1", 2, "cannot be a Node's name"),
        ("repairs --phase done", 2, "AwaitingApproval"),
        ("status --context nowhere", 2, "nowhere"),
        ("hold gpu-9 gpu-1", 1, "no Node named gpu-9"),
    ):
        assert cause in words(await cli("admin", *line.split(), expect=status)), line
    assert HOLD_LABEL in (await cluster.root.get(f"{objects.NODES}/gpu-1"))["metadata"]["labels"]
    port = Port()
    down = write_kubeconfig(tmp_path / "down", f"http://{port.address}", cluster.plane.ca_file, "token")
    assert "cannot reach" in (await cli("admin", "status", "--kubeconfig", str(down), expect=3)).stderr
    port.release()


async def test_on_a_terminal_it_asks_first_and_no_means_no(cluster):
    await cluster.node("gpu-1")
    ours, theirs = pty.openpty()
    os.write(ours, b"n\n")
    command = (*REMEDIATOR, "repair", "gpu-1", "--action", "reboot", "--kubeconfig", cluster.people["admin"].kubeconfig)
    process = await asyncio.create_subprocess_exec(*command, stdin=theirs, stdout=theirs, stderr=theirs)
    assert await process.wait() == 1
    os.close(theirs)
    shown = b""
    while b"Go ahead?" not in shown:
        shown += os.read(ours, 4096)
    os.close(ours)
    assert b"gpu-1 will be cordoned and drained for reboot" in shown
    assert (await cluster.root.get(objects.REPAIRS))["items"] == []


@asynccontextmanager
async def watching(who, *arguments):
    command = (*REMEDIATOR, *arguments, "--watch", "--kubeconfig", str(who.kubeconfig))
    process = await asyncio.create_subprocess_exec(
        *command, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE
    )
    try:
        yield lambda text: asyncio.wait_for(process.stdout.readuntil(text.encode()), 120)
    finally:
        process.kill()
        await process.communicate()


async def test_watching_prints_each_change_and_the_end(cluster):
    await cluster.lead()
    name, viewer = await cluster.repair("gpu-1"), cluster.people["viewer"]
    async with (
        watching(viewer, "repairs") as repairs,
        watching(viewer, "status") as status,
        watching(viewer, "explain", "gpu-1") as explain,
    ):
        for printed in (repairs, status, explain):
            await printed("It is AwaitingApproval.")
        await cluster.set_status(
            f"{objects.REPAIRS}/{name}", RepairStatus(phase=Phase.SUCCEEDED, reason="Back in service.")
        )
        await repairs("Back in service.")
        await explain("Back in service.")
        await status("0, of which 0 waiting")


async def test_the_shell_completes_node_names(cli, cluster, monkeypatch):
    monkeypatch.setattr("remediator.cli.cluster._COMPLETION_SECONDS", 120)
    await cluster.repair("gpu-1")
    await cluster.repair("gpu-2", Phase.SUCCEEDED)
    await cluster.node("cpu-1")
    assert "_REMEDIATOR_COMPLETE=complete_bash" in (await cli("viewer", "completion", "bash")).stdout
    for role, typed, offered in (
        ("viewer", "explain g", ["gpu-1", "gpu-2"]),
        ("viewer", "approve g", ["gpu-1"]),
        ("stranger", "explain g", []),
    ):
        env = {"_REMEDIATOR_COMPLETE": "complete_bash", "COMP_WORDS": f"remediator {typed}", "COMP_CWORD": "2"}
        assert (await cli(role, **env)).stdout.split() == offered


HELP_FOR_ALL = """
import sys
from typer.main import get_command
from remediator.cli import app

def show(command, path):
    app([*path, "--help"], standalone_mode=False)
    for name, child in getattr(command, "commands", {}).items():
        show(child, [*path, name])

show(get_command(app), [])
print(*sys.modules, file=sys.stderr)
"""


async def test_help_imports_nothing_heavy():
    ran = await run(sys.executable, "-c", HELP_FOR_ALL)
    assert "--if-enforced" in re.sub(r"\x1b\[.*?m", "", ran.out), ran.err
    # Typer imports pydantic itself. What costs is building our models, which all start from these two modules.
    models = {"remediator.core.model.record", "remediator.core.model.values"}
    libraries = {"aiohttp", "httpx", "jinja2", "kubernetes", "prometheus_client", "ruamel", "structlog"}
    assert (models | libraries) & set(ran.err.split()) == set()
