"""Every page for every record that the core makes, and the parts that pages are built from."""

import html
import math
import re
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request
from hypothesis import given, settings
from hypothesis import strategies as st

from remediator.clients.prometheus import Series
from remediator.core.limits.breaker import Member
from remediator.core.model.record import Phase
from remediator.oncall.details import node_detail, repair_detail
from remediator.oncall.picture import Picture
from remediator.web.auth import Identity
from remediator.web.console import forms, pages, sessions
from remediator.web.console.charts import HEIGHT, chart
from remediator.web.console.fleet_map import MOST_TILES, MapFilter, fleet_map
from remediator.web.console.rendering import prose, render
from remediator.web.console.visit import Console, Visit
from remediator.web.problems import Problem
from tests.core.test_idle import busy
from tests.core.world import AUTO, World

quick = settings(derandomize=True, deadline=None, max_examples=60)


def picture_of(world):
    nodes = {name: machine.node for name, machine in world.machines.items()}
    members = {name: Member(node, world.policies.pool_of(node)) for name, node in nodes.items()}
    return Picture(world.policies, nodes, members, {one.name: one for one in world.open_repairs()}, world.control)


class WorldService:
    """The part of the service that pages read, over the in-memory world."""

    def __init__(self, world):
        self._world, self.changes = world, SimpleNamespace(generation=0)
        checks = SimpleNamespace(open={}, on=lambda _: [])
        self.state = SimpleNamespace(policies=world.policies, checks=checks, members={})

    async def picture(self, _):
        return picture_of(self._world)

    async def repair(self, _, node):
        return repair_detail(picture_of(self._world), self._world.history(node)[-1])

    async def node(self, _, name):
        picture = picture_of(self._world)
        return node_detail(picture, name, picture.nodes.get(name), None, self._world.history(name))

    async def decide(self, _, node, verb, order):
        self._world.decide(self._world.machines[node], verb, **order.choice())


async def shown(world, view, name="n0", **instead):
    request, who = make_mocked_request("GET", "/", match_info={"name": name}), Identity("dana")
    page = await view(Visit(Console(WorldService(world), None), request, who, {}))
    may = dict.fromkeys(("decide", "request", "control", "hold"), True)
    shell = {"who": who, "role": "admin", "may": may, "summary": picture_of(world).summary(), "path": "/"}
    return render(page.template, **(shell | instead), csrf="", typed={}, refused=None, done=None, **page.values)


@pytest.mark.parametrize(
    ("fault", "cured_by", "config", "goal"),
    [
        ("xid-79", "reboot", {"consent": AUTO}, Phase.SUCCEEDED),
        ("xid-48", None, {"consent": AUTO}, Phase.NEEDS_ATTENTION),
        ("xid-48", "reboot", {}, Phase.AWAITING_APPROVAL),
        ("xid-79", "reboot", {"mode": "shadow"}, Phase.WATCHING),
    ],
)
async def test_the_pages_show_a_repair_at_every_step_and_after_its_node_is_gone(fault, cured_by, config, goal):
    world = World(**config)
    machine, last = world.fleet[0], None
    machine.start_pod("web", world.now)
    world.inject(machine, fault, cured_by=cured_by)
    while last is None or last.phase is not goal:
        world.until(lambda before=last: world.repairs and world.status(machine) != before, within="2h")
        last = world.status(machine)
        for view in (pages.fleet, pages.inbox, pages.node):
            assert "None" not in (await shown(world, view)).replace(">None</a>", "")
        assert fault in await shown(world, pages.repair)
    assert ("Approve reset GPU" in await shown(world, pages.inbox)) == (goal is Phase.AWAITING_APPROVAL)
    world.delete(machine)
    world.run("20s")
    assert "Deleted" in await shown(world, pages.node)


async def press(world, verb, **entered):
    """Sends the button's form as a browser would: its hidden fields, and those of its others that were filled in."""
    [form] = re.findall(rf'id="choice-{verb}".*?</form>', await shown(world, pages.repair), re.DOTALL)
    assert all(f'name="{name}"' in form for name in entered)
    hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form))
    request = make_mocked_request("POST", "/", match_info={"name": "n0"})
    visit = Visit(Console(WorldService(world), None), request, Identity("dana"), hidden | entered)
    assert await forms.decide(visit) == f"/repairs/n0?done={verb}"


@pytest.mark.parametrize("verb", ["reject", "cancel"])
@pytest.mark.parametrize("ticked", [{}, {"lift_cordon": "true"}])
async def test_rejecting_or_cancelling_ends_the_repair_and_lifts_the_cordon_only_if_ticked(verb, ticked):
    world = World()
    world.inject(machine := world.fleet[0], "xid-79")
    world.reach(machine, Phase.AWAITING_APPROVAL)
    await press(world, verb, reason="the vendor is coming", **ticked)
    assert "the vendor is coming" in world.reach(machine, Phase.CANCELLED).reason
    assert (machine.cordoned, machine.deeds) == (not ticked, [])


@pytest.mark.parametrize(("verb", "acts_again"), [("retry", True), ("return", False)])
async def test_retrying_or_returning_brings_back_a_node_that_needs_attention(verb, acts_again):
    world = World(consent=AUTO)
    fault = world.inject(machine := world.fleet[0], "xid-79", cured_by=None)
    world.reach(machine, Phase.NEEDS_ATTENTION, within="6h")
    before = len(machine.deeds)
    if verb == "return":
        world.clear(fault)
    await press(world, verb, reason="reseated")
    world.until(lambda: len(machine.deeds) > before or not machine.cordoned, within="6h")
    assert (len(machine.deeds) > before, machine.cordoned) == (acts_again, acts_again)


async def test_going_ahead_without_waiting_says_so_and_allows_just_that():
    world, _, _ = busy()
    text = await shown(world, pages.repair)
    assert 'name="allows" value="interrupt"' in text
    assert "This also allows interrupting work" in text


async def test_an_open_breaker_is_on_every_page_and_can_be_reset():
    world = World(nodes=6)
    for machine in world.fleet:
        world.inject(machine, "xid-79")
    world.until(lambda: world.control.status.trips)
    assert "The breaker is open." in await shown(world, pages.request)
    assert "Reset the breaker" in await shown(world, pages.controls)


async def test_the_pause_is_within_reach_while_the_fleet_cannot_be_read():
    text = await shown(World(), pages.controls, summary=None)
    assert ("Breaker and pause unknown" in text, "Pause all repairs" in text) == (True, True)


def test_the_map_groups_by_pool_and_rack_and_a_search_brings_back_the_names():
    pools = [{"name": "even", "selector": "pool=0"}]
    labels = lambda at: {"pool": str(at % 2), "topology.kubernetes.io/rack": f"r{at // 12}"}  # noqa: E731
    picture = picture_of(World(nodes=MOST_TILES + 1, labels=labels, pools=pools))
    whole = fleet_map(picture, MapFilter())
    assert re.findall(r"<h3>([\w ]+) <", whole) == ["even", "Outside any pool"]
    assert re.findall(r"<h4[^>]*>(\w+)", whole)[:11] == [f"r{rack}" for rack in range(11)]
    assert (whole.count("<a "), "<strong>" in whole) == (MOST_TILES + 1, False)
    assert re.findall(r"<strong>(\w+)", fleet_map(picture, MapFilter(search=" R10 "))) == ["n120"]


@quick
@given(st.text(st.sampled_from("<>&\"'`b/ code")))
def test_text_stays_text_and_only_backticks_become_code(text):
    bare = re.sub("</?code>", "`", str(prose(text)))
    assert ("<" in bare, html.unescape(bare)) == (False, text)


@quick
@given(st.lists(st.floats(), min_size=1, max_size=8))
def test_a_chart_keeps_any_values_within_its_frame(values):
    drawn = chart("t", [Series({}, list(enumerate(values)))], set(), 0, 8, 1)
    assert (drawn is None) == (not any(math.isfinite(value) and abs(value) < 1e30 for value in values))
    for line in drawn.lines if drawn else ():
        assert all(-0.1 <= float(y) <= HEIGHT + 0.1 for y in re.findall(r"[V ](-?[\d.]+)", line.path))


def test_a_line_is_broken_where_a_gpu_was_silent_and_the_faulty_one_is_never_left_out():
    peers = [Series({"uuid": f"peer-{at}"}, [(0, 1)]) for at in range(40)]
    faulty = Series({"uuid": "bad", "gpu": "3"}, [(0, 1), (1, 1), (5, 1)])
    front = chart("t", [faulty, *peers], {"bad"}, 0, 8, 1).lines[-1]
    assert (front.label, front.blamed, front.path.count("M"), front.last) == ("GPU 3", True, 2, None)


def test_a_session_holds_a_long_token_until_it_expires_or_the_secret_changes(tmp_path, monkeypatch):
    (secret := tmp_path / "token").write_text("one")
    config = SimpleNamespace(webhook=SimpleNamespace(token_file=secret))
    store, token = sessions.Sessions(SimpleNamespace(policies=SimpleNamespace(config=config))), "t" * 5000
    behind_tls = make_mocked_request("POST", "/", {"X-Forwarded-Proto": "https"})
    store.begin(behind_tls, response := web.Response(), token)
    cookies = response.cookies.values()
    assert all(cookie["secure"] and len(cookie.OutputString()) < 4096 for cookie in cookies)
    request = make_mocked_request("GET", "/", {"Cookie": "; ".join(f"{one.key}={one.value}" for one in cookies)})
    assert store.token(request) == token
    with pytest.raises(Problem, match="does not fit"):
        store.begin(behind_tls, web.Response(), token + "t")
    with monkeypatch.context() as later:
        later.setattr(sessions, "LIFETIME_SECONDS", -1)
        assert store.token(request) is None
    secret.write_text("two")
    assert store.token(request) is None
