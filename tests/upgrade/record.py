"""`python -m tests.upgrade.record` saves the fixtures anew: what the previous version stores, and its manual's configs.

Run it only when `previous.COMMIT` moves. A fixture that today's code cannot open is a fault of today's code.
"""

import asyncio
import json
import re
import shutil
import tempfile
from pathlib import Path

from remediator.lab import workloads
from remediator.lab.configuration import merged
from tests.checks.test_stack import check_pods, check_reaches
from tests.e2e.support import label
from tests.safety.support import DOMAIN, FLEET, MILD_FAULT, QUICK_BOOT, config, pool, reaches, run_job
from tests.upgrade import previous
from tests.upgrade.test_mid_repair import ASK, CHECKED, SETTINGS, STORIES

KINDS = {"NodeRepair": "noderepairs", "NodeCheck": "nodechecks", "FleetControl": "fleetcontrols"}
LEDGER = f"{DOMAIN}/changes"
CHANGED = (DOMAIN, "cluster-autoscaler", "nvidia.com/gpu.deploy.")
AUDIT = [
    {
        "level": "RequestResponse",
        "verbs": ["create", "update", "patch"],
        "omitManagedFields": True,
        "resources": [
            {"group": DOMAIN, "resources": [name + part for name in KINDS.values() for part in ("", "/status")]},
            {"group": "", "resources": ["nodes"]},
        ],
    }
]


async def up_the_whole_ladder(lab, node):
    await run_job(lab, "hit", node, annotations={f"{DOMAIN}/last-checkpoint": "2020-01-01T00:00:00Z"})
    await run_job(lab, "spared", node, gpus=2)
    await lab.wait_scraped(node, times=3)
    lab.inject(node, "remap-pending", fixed_by="replace")
    await reaches(lab, node, "Succeeded", timeout=600)


async def a_fault_that_returns(lab, node):
    for number in (1, 2):
        lab.inject(node, "xid-48", gpu=1)

        async def ended(number=number):
            return sum(each.get("status", {}).get("phase") == "Succeeded" for each in await lab.repairs(node)) >= number

        await lab.wait_until(ended, "the repair ends", 300)
        await lab.wait_scraped(node, times=5)


async def another_action_approved_and_retried(lab, node):
    await lab.run(workloads.pod("bare", node=node, gpus=0))
    lab.inject(node, "xid-48", fixed_by="never")
    await reaches(lab, node, "AwaitingApproval")
    await lab.previous_cli("approve", node, "--action", "reboot", "--now", "--reason", "the vendor asks for it")
    await reaches(lab, node, saying="bare")
    await lab.previous_cli("approve", node)
    await reaches(lab, node, "NeedsAttention", timeout=300)
    await lab.previous_cli("retry", node)
    await reaches(lab, node, "AwaitingApproval")
    await lab.previous_cli("reject", node, "--lift-cordon")
    await reaches(lab, node, "Cancelled")


async def parked_by_a_check(lab, node):
    lab.inject(node, "wrong-answers", gpu=3)
    await lab.previous_cli("check", node, "--no-wait")
    await check_reaches(lab, node, "rma", "Passed")
    lab.clear(node)
    await lab.previous_cli("return", node, "--reason", "the GPU was swapped")
    await reaches(lab, node, "Succeeded", timeout=300)


async def a_fault_that_passes(lab, node):
    lab.inject(node, "driver-asks-reset")
    await reaches(lab, node, "AwaitingApproval")
    await label(lab, node, {f"{DOMAIN}/hold": "mine"})
    lab.clear(node)
    await lab.wait_scraped(node, times=5)
    await label(lab, node, {f"{DOMAIN}/hold": None})


async def a_warning(lab, node):
    lab.inject(node, "xid-13")
    await reaches(lab, node, "Watching")


async def a_request_that_is_withdrawn(lab, node):
    await label(lab, node, {f"{DOMAIN}/hold": "mine", f"{DOMAIN}/request": "reboot"})
    await reaches(lab, node, held_by="hold")
    await label(lab, node, {f"{DOMAIN}/hold": None, f"{DOMAIN}/request": None})
    await reaches(lab, node, "Dismissed")


async def a_reset_that_is_cancelled(lab, node):
    lab.machine(node).cannot_pull = True
    await lab.previous_cli("repair", node, "--action", "reset-gpu", "--gpu", lab.machine(node).gpus[0].uuid, "--yes")
    await reaches(lab, node, "Repairing", saying="ImagePullBackOff")
    await lab.previous_cli("cancel", node)
    await reaches(lab, node, "Cancelled")


async def a_reboot_by_the_bmc(lab, node):
    lab.inject(node, "kubelet-not-ready", fixed_by="reboot")
    await lab.wait_scraped(node, times=3)
    lab.inject(node, MILD_FAULT)
    await reaches(lab, node, "Succeeded", timeout=300)


async def checks_that_do_not_pass(lab, node):
    lab.inject(node, "tools-missing")
    await lab.previous_cli("check", node, "--run", "dcgm-diag-1", "--no-wait")
    await check_reaches(lab, node, "request", "Inconclusive")
    lab.machine(node).holds_checks = True
    await lab.previous_cli("check", node, "--no-wait")
    await check_reaches(lab, node, "request", "Running")
    await lab.previous_cli("check", node, "--cancel")
    await check_reaches(lab, node, "request", "Cancelled")


async def a_check_that_gives_way(lab, node):
    lab.machine(node).holds_checks = True
    await lab.wait_until(lambda: check_pods(lab, node), "the check runs", 240)
    await lab.run(workloads.pod("trainer", node=node, gpus=8))
    await check_reaches(lab, node, "periodic", "Skipped")


async def a_bad_driver(lab, node):
    await check_reaches(lab, node, "inventory", "Passed")
    lab.inject(node, "diag-fails")
    await label(lab, node, {"nvidia.com/cuda.driver-version.full": "590.1.1"})
    await check_reaches(lab, node, "upgrade", "NeedsAttention")
    await lab.previous_cli("check", node, "--again", "--no-wait")


async def an_open_breaker_and_a_pause(lab, nodes):
    await lab.previous_cli("check", *nodes[:2], "--run", "nccl-group")
    for node in nodes:
        lab.inject(node, "xid-119")

    async def breaker_is(state):
        return (await lab.kube.get(FLEET))["status"]["breaker"] == state

    await lab.wait_until(lambda: breaker_is("open"), "the breaker opens")
    await lab.previous_cli("pause", "--reason", "looking into it")
    await lab.previous_cli("breaker", "reset", "--yes")
    await lab.wait_until(lambda: breaker_is("closed"), "the breaker closes")


ALL_THE_WAY = {"consent": {"actions": {"reprovision": "auto", "replace": "auto"}}, "idle": {"wait": False}}
MORE = {
    up_the_whole_ladder: ALL_THE_WAY | {"diagnostics": {"enabled": True, "directory": "/mnt/shared"}},
    a_fault_that_returns: CHECKED,
    another_action_approved_and_retried: ASK | {"limits": {"maxAttempts": 1}},
    parked_by_a_check: {"checks": {"enabled": True}},
    a_fault_that_passes: ASK,
    a_warning: {},
    a_request_that_is_withdrawn: {},
    a_reset_that_is_cancelled: {},
    a_reboot_by_the_bmc: {},
    checks_that_do_not_pass: {"checks": {"enabled": True, "tries": 1}},
    a_check_that_gives_way: {"checks": {"enabled": True, "periodic": {"every": "5s"}}},
    a_bad_driver: {"checks": {"enabled": True, "burnIn": {"enabled": True, "run": ["dcgm-diag-3"]}}},
}


async def play(directory):
    """Every version of every record and Node, in the order in which they were stored."""
    stories = {f"gpu-{n}": told for n, told in enumerate([*STORIES, *MORE], 1)}
    pools = [pool(node, MORE[told] if told in MORE else merged(*STORIES[told])) for node, told in stories.items()]
    spare = [f"gpu-{len(stories) + n}" for n in (1, 2, 3)]
    settings = config(SETTINGS, {"pools": [*pools, pool("spare", CHECKED)]})
    async with previous.PreviousLab(
        directory,
        nodes=len(stories) + len(spare),
        config=settings,
        profiles=[QUICK_BOOT],
        node_labels=lambda node: {"pool": "spare" if node in spare else node, "topology.kubernetes.io/rack": "r1"},
        audit=AUDIT,
    ) as lab:
        await lab.start_previous()
        played = {told: told(lab, node) for node, told in stories.items()}
        await asyncio.gather(*(played[told] for told in MORE))
        await asyncio.gather(*(anext(played[told]) for told in STORIES))
        breaker = {"enabled": True, "window": "10s", "minNodes": 3, "sameFault": 3}
        lab._write_config(config(settings, {"limits": {"breaker": breaker}, "jobs": {"image": previous.OLD_IMAGE}}))
        await an_open_breaker_and_a_pause(lab, spare)
        lines = (lab.control_plane.directory / "audit.log").read_text().split("\n")[:-1]
    stored = (json.loads(line).get("responseObject", {}) for line in lines)
    versions = [each for each in stored if each.get("kind") in (*KINDS, "Node")]
    return sorted(versions, key=lambda each: int(each["metadata"]["resourceVersion"]))


def _traits(value, path=""):
    """The fields that are set, and the values of those that are one of a few."""
    if isinstance(value, dict):
        is_map = path.endswith(("labels", "slots", "serials", "versions", "Since", "accepted", "baseline", "latest"))
        return {trait for key, each in value.items() for trait in _traits(each, path if is_map else f"{path}.{key}")}
    if isinstance(value, list):
        return {trait for each in value for trait in _traits(each, path)}
    named = path in (".status.phase", ".status.heldBy", ".spec.purpose", ".spec.decisions.verb", ".status.breaker")
    return {f"{path}={value}" if named else f"{path}={bool(value)}"}


def _few_that_show_all(records):
    traits = [_traits({key: each.get(key, {}) for key in ("spec", "status")}) for each in records]
    unseen = set().union(*traits)
    while unseen:
        best = max(range(len(records)), key=lambda n: len(traits[n] & unseen))
        unseen -= traits[best]
        yield records[best]


def _node_at(versions, record):
    """What our marks were on the record's Node as it was stored."""
    name = record["spec"].get("nodeName") or record["spec"]["nodes"][0]["name"]
    earlier = versions[: versions.index(record)]
    node = next(each for each in reversed(earlier) if (each["kind"], each["metadata"]["name"]) == ("Node", name))
    metadata = {key: node["metadata"][key] for key in ("name", "uid", "creationTimestamp")}
    for part in ("labels", "annotations"):
        metadata[part] = {key: value for key, value in node["metadata"][part].items() if key.startswith(CHANGED)}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": node["spec"]}


def save_records(versions):
    for kind, plural in KINDS.items():
        (previous.FIXTURES / plural).mkdir(parents=True)
        for number, record in enumerate(_few_that_show_all([it for it in versions if it["kind"] == kind]), 1):
            status = record.get("status", {})
            name = f"{status.get('phase') or status.get('breaker') or 'new'}-{number}.json"
            (previous.FIXTURES / plural / name).write_text(json.dumps(record) + "\n")
            if kind != "FleetControl" and LEDGER in (node := _node_at(versions, record))["metadata"]["annotations"]:
                (previous.FIXTURES / "nodes").mkdir(exist_ok=True)
                (previous.FIXTURES / "nodes" / f"{plural}-{name}").write_text(json.dumps(node) + "\n")


def save_configs():
    source, files = previous.checkout(), {}
    for page in sorted((source / "docs").glob("*.md")):
        folder = {"running": "values", "rollout": "values", "analysis": "assumptions"}.get(page.stem, "configs")
        for number, block in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL), 1):
            if not block.startswith("- receiver"):  # Alertmanager's own
                files[f"{folder}/{page.stem}-{number}.yaml"] = block
    for name in ("examples/amd.yaml", "examples/preflight-fault.yaml"):
        files[f"configs/{Path(name).name}"] = (source / name).read_text()
    files["values/defaults.yaml"] = (source / "deploy/values.yaml").read_text()
    for name, text in files.items():
        (previous.FIXTURES / name).parent.mkdir(exist_ok=True)
        (previous.FIXTURES / name).write_text(text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="lab-") as scratch:
        played = asyncio.run(play(Path(scratch)))
    shutil.rmtree(previous.FIXTURES, ignore_errors=True)
    save_records(played)
    save_configs()
