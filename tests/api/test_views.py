"""What people are told, checked against what the core then does in the in-memory world."""

import json
import re
import shlex
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML
from typer.main import get_command

from generate.values_schema import values_schema
from remediator.cli import app
from remediator.config import load_config
from remediator.config.policies import Policies
from remediator.config.published import LARGEST_POLICY, policies_from, policy_keys, publish, redacted
from remediator.core.limits.breaker import Member
from remediator.core.model.cluster import HOLD_LABEL
from remediator.core.model.record import Permission, Phase
from remediator.core.repair.decisions import NOT_APPLIED
from remediator.oncall.commands import timeline_order
from remediator.oncall.details import node_detail
from remediator.oncall.picture import Picture
from remediator.oncall.policy import policy_view
from remediator.oncall.preview import preview
from remediator.oncall.requests import Because, RepairFilter
from remediator.oncall.text import explanation
from tests.api.cluster import config
from tests.core.test_idle import busy
from tests.core.world import AUTO, World

NO_BREAKER = {"breaker": {"enabled": False}}


def picture(world):
    """With the policy as the command line gets it."""
    policies = policies_from(publish(world.policies.config, "gpu-remediator"))
    nodes = {name: machine.node for name, machine in world.machines.items()}
    members = {name: Member(node, policies.pool_of(node)) for name, node in nodes.items() if policies.manages(node)}
    return Picture(policies, nodes, members, {it.name: it for it in world.open_repairs()}, world.control)


def detail(world, machine):
    return node_detail(
        picture(world), machine.name, machine.node, None, sorted(world.history(machine.name), key=timeline_order)
    )


def told(world, machine):
    return " ".join(explanation(detail(world, machine), world.now).split())


def run_suggested(world, machine, verb):
    """Makes the decision that the first suggested command for this verb would."""
    words = shlex.split(next(move.command for move in detail(world, machine).guidance.moves if move.verb == verb))
    given = get_command(app).commands[words[1]].make_context(verb, words[2:]).params
    flags = {"now": Permission.INTERRUPT, "outside_window": Permission.OUTSIDE_WINDOW}
    assert given["node"] == machine.name
    if verb == "approve":
        world.approve(machine, *(allowed for flag, allowed in flags.items() if given[flag]), plan=given["plan"])
    else:
        world.decide(machine, verb)


@pytest.mark.parametrize(
    ("keys", "prepare", "answer"),
    [
        ({}, None, "has no repair on record"),
        (
            {"nodes": {"selector": "pool=train"}},
            None,
            "not managed, because it does not match nodes.selector (pool=train)",
        ),
        ({"mode": "shadow"}, None, "is in shadow mode"),
        ({"consent": {"xids": {"79": "ignore"}}}, None, "their consent is ignore: xid-79"),
        ({"consent": {"default": "ignore", "xids": {"48": "auto"}}}, None, "no fault gets a record but xid-48"),
        ({}, lambda world, it: it.change(ready=False), "NotReady. That alone starts no repair"),
        ({}, lambda world, it: it.change(unschedulable=True), "cordon is not ours"),
        ({}, lambda world, it: it.label(HOLD_LABEL, ""), "remediator release n0"),
        ({}, lambda world, it: it.label("gpu-remediator.io/request", "reboto"), "asks for nothing that we do"),
        (
            {},
            lambda world, it: it.label("nvidia.com/gpu-driver-upgrade-state", "drain-required"),
            "upgrading its driver",
        ),
        ({}, lambda world, it: world.pause(), "Paused by ana"),
    ],
)
def test_it_says_why_nothing_happened_to_a_node(keys, prepare, answer):
    world = World()
    world.configure(**keys)
    if prepare:
        prepare(world, world.fleet[0])
    assert answer in told(world, world.fleet[0])


@pytest.mark.parametrize(
    ("fleet", "own", "line"),
    [
        ({}, {}, "consent.default: approve (default)"),
        ({"xids": {"Xid 79": "notify"}}, {}, "consent.xids.79: notify (config)"),
        ({"xids": {"79": "auto"}}, {"xids": {"79": "approve"}}, "consent.xids.79: approve (pool train)"),
        ({"xids": {"79": "auto"}}, {"default": "approve"}, "consent.default: approve (pool train)"),
        (AUTO, {"actions": {"reboot": "approve"}}, "consent.actions.reboot: approve (pool train)"),
    ],
)
def test_it_names_the_policy_line_that_applied_and_who_wrote_it(fleet, own, line):
    pools = [{"name": "train", "selector": "pool=train", "consent": own}]
    world = World(labels=lambda _: {"pool": "train"}, consent=fleet, pools=pools)
    world.inject(world.fleet[0], "xid-79", cured_by="reboot")
    world.run("1m")
    assert line in told(world, world.fleet[0])


def test_it_shows_the_whole_gang_and_its_checkpoints_age():
    gang = {"pod": {"labels": {"training.kubeflow.org/job-name": "llm"}}, "gang_gpus": 512}
    world, machine, work = busy(facts=gang, consent={})
    work.checkpoint = world.now - timedelta(minutes=40)
    world.think()
    assert "part of llm, which has 512 GPUs; last checkpoint 40m ago" in told(world, machine)
    assert detail(world, machine).repair.displaced_gpus == 512


def test_the_suggested_commands_move_the_repair_at_each_wait():
    night = {"windows": [{"from": "22:00", "to": "23:00"}]}
    world, machine, _ = busy(consent={}, maintenance=night)
    for held_by, line in (("consent", "consent.default"), ("window", "maintenance.windows"), ("busy", "idle.deadline")):
        world.run("3m")
        assert world.status(machine).held_by == held_by
        assert f"{line}: " in told(world, machine)
        run_suggested(world, machine, "approve")
    world.reach(machine, Phase.SUCCEEDED)
    assert NOT_APPLIED not in world.story(machine)


@pytest.mark.parametrize("verb", ["retry", "return"])
def test_the_suggested_commands_move_a_node_that_needs_attention(verb):
    world = World(consent=AUTO, limits={"maxAttempts": 1})
    machine = world.fleet[0]
    world.inject(machine, "xid-79", cured_by=None)
    world.reach(machine, Phase.NEEDS_ATTENTION, "2h")
    assert "Nothing, until a person acts" in told(world, machine)
    run_suggested(world, machine, verb)
    world.think()
    assert world.status(machine).phase is not Phase.NEEDS_ATTENTION


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    faults=st.dictionaries(st.integers(0, 7), st.sampled_from(["xid-79", "xid-48", "xid-94", "xid-13"]), min_size=1),
    held=st.sets(st.integers(0, 7), max_size=2),
    limit=st.integers(0, 4),
    per_rack=st.integers(1, 2),
    breaker=st.booleans(),
    consent=st.sampled_from([{}, AUTO, {"xids": {"48": "notify"}}]),
)
def test_the_preview_names_the_nodes_that_enforcing_then_cordons(faults, held, limit, per_rack, breaker, consent):
    limits = {"maxUnavailable": limit, "domains": [{"label": "rack", "maxUnavailable": per_rack}]}
    world = World(
        8,
        lambda at: {"rack": f"r{at % 2}"},
        mode="shadow",
        consent=consent,
        limits=limits | ({} if breaker else NO_BREAKER),
    )
    for at in held:
        world.fleet[at].label(HOLD_LABEL, "")
    for at, fault in faults.items():
        world.inject(world.fleet[at], fault, cured_by="reboot")
        world.tick()
    world.run("30s")
    seen = picture(world)
    foreseen = {item.node for item in preview(seen, seen.policies, world.now).items if item.cordon}
    world.configure(mode="enforce")
    world.think()
    assert foreseen == {machine.name for machine in world.fleet if machine.node.unschedulable}


@pytest.mark.parametrize(("consent", "cordons"), [({}, False), (AUTO, True)])
def test_a_withdrawn_gpu_is_foreseen_to_be_cordoned_only_with_consent(consent, cordons):
    world = World(mode="shadow", consent=consent)
    machine = world.fleet[0]
    world.inject(machine, "gpu-withdrawn", gpu=None)
    world.run("11m")
    seen = picture(world)
    (foreseen,) = preview(seen, seen.policies, world.now).items
    world.configure(mode="enforce")
    world.think()
    assert foreseen.cordon == machine.cordoned == cordons


def test_pages_neither_skip_nor_repeat_while_records_come_and_go():
    world = World(6, mode="shadow")
    for machine in world.fleet[:5]:
        world.inject(machine, "xid-79")
        world.tick()
    first = picture(world).repair_page(world.repairs.values(), RepairFilter(limit=2))
    world.inject(world.fleet[5], "xid-79")
    world.tick()
    remaining = [repair for name, repair in world.repairs.items() if name != first.items[-1].name]
    second = picture(world).repair_page(remaining, RepairFilter(after=first.next))
    assert [row.node for row in (*first.items, *second.items)] == ["n4", "n3", "n2", "n1", "n0"]


LEAST = {"prometheus": "prometheus: {url: 'http://127.0.0.1:9090'}\n", "webhook": "webhook: {tokenFile: token}\n"}


def documented_configs():
    """Every YAML example in the manual, but the simulator's assumptions and Alertmanager's routes."""
    for page in sorted((Path(__file__).parents[2] / "docs").glob("*.md")):
        for number, block in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)):
            if page.name != "lab.md" and not re.search(r"^[ -]*receiver:", block, re.MULTILINE):
                yield pytest.param(block, id=f"{page.name}-{number}")


@pytest.mark.parametrize("example", list(documented_configs()))
def test_every_documented_policy_loads_and_reads_back_as_it_was_published(example, tmp_path):
    keys = YAML(typ="safe").load(example)
    if keys.keys() <= values_schema()["properties"].keys():  # Helm values
        keys = keys.get("config", {})
        example = f"<<: {json.dumps(keys)}\n"
    (path := tmp_path / "config.yaml").write_text(example + "".join(LEAST[key] for key in LEAST.keys() - keys.keys()))
    written = load_config(path)
    again = policies_from(publish(written, "gpu-remediator"))
    assert again, policy_keys(written)
    assert policy_view(again) == policy_view(Policies(written))


@pytest.mark.parametrize(
    ("store", "told"),
    [
        ({"url": "http://mimir.obs.svc:8080/prometheus"}, True),
        ({"url": "http://mimir.obs.svc:8080/k3y"}, False),
        ({"url": "http://mimir.obs.svc:8080", "headers": {"X-Scope-OrgID": "k3y"}}, False),
        ({"url": "http://mimir.obs.svc:8080", "tokenFile": "k3y"}, False),
    ],
)
def test_a_stores_address_is_published_only_if_it_is_all_that_is_needed(store, told):
    policy = publish(config(prometheus=store, alertmanager=store), "gpu-remediator").policy
    assert ("k3y" not in policy, policy.count(store["url"])) == (True, 2 * told)


def test_nothing_that_opens_a_door_is_published():
    prometheus = {"url": "http://127.0.0.1:9090", "headers": {"X-Key": "hunter2"}}
    assert "hunter2" not in publish(config(prometheus=prometheus), "gpu-remediator").model_dump_json()
    hook = {"pools": [{"url": "https://me:hunter2@hooks.example:8443/hunter2?key=hunter2", "env": {"A": "hunter2"}}]}
    assert redacted({"labels": {"env": "prod"}}) == {"labels": {"env": "prod"}}
    assert redacted(hook) == {"pools": [{"url": "https://hooks.example:8443"}]}


def test_a_policy_that_is_too_large_or_from_another_version_is_unknown():
    freezes = [{"from": "2027-01-01", "to": "2027-01-02", "reason": "x" * 200}] * (LARGEST_POLICY // 200)
    assert publish(config(maintenance={"freezes": freezes}), "gpu-remediator").policy is None
    newer = publish(config(), "gpu-remediator").replace(policy=json.dumps({"futureKey": 1}))
    assert policies_from(newer) is None


def test_a_reason_keeps_its_words_and_loses_what_drives_a_terminal():
    assert Because(reason=" Zoë 👩\u200d💻\r\n\x1b\u202eok\t").reason == "Zoë 👩\u200d💻 ok"
