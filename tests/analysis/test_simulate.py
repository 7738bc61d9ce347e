import os
from datetime import UTC, datetime, timedelta
from functools import partial
from math import expm1, sqrt
from pathlib import Path

import pytest

from remediator.analysis.inputs import config_from
from remediator.analysis.simulate.assumptions import Assumptions, read_assumptions
from remediator.analysis.simulate.failures import Failure, Fate
from remediator.analysis.simulate.presets import presets
from remediator.analysis.simulate.run import Simulation
from remediator.analysis.simulate.trace import Trace
from remediator.catalog import Catalog
from remediator.core.model.faults import ActionName
from tests.analysis.support import picked, refusal_of, result_of

MONDAY = datetime(2027, 3, 1, tzinfo=UTC)
NOON = MONDAY + timedelta(hours=12)
HOUR, MINUTE = timedelta(hours=1), timedelta(minutes=1)
POLICIES = presets(["xid-48", "xid-79", "remap-pending", "psu-failed", "driver-asks-reboot"])
# One gang on four of five nodes, and people who take exactly their median.
SMALL = ("jobs.sizes=32", "fleet.spares=20%", "people.spread=0", "jobs.length=3650d")
BUSY = ("failures.rate=20", "failures.handsOn=3h", "jobs.sizes=64,8", "jobs.length=8h", "storms.perYear=180")


def simulation(policy, *settings, nodes=5, days=3, **options):
    trace, assumed = Trace((), MONDAY, MONDAY + timedelta(days=days), nodes), read_assumptions(None, settings)
    config = POLICIES[policy] if isinstance(policy, str) else config_from(policy)
    return Simulation(config, assumed, trace, 1, **options), Fate(assumed, trace, Catalog(), 1).failures()


def after(policy, fault, *settings, at=NOON, cure=ActionName.REBOOT, **facts):
    """One failure, on a node of the gang."""
    simulated, _ = simulation(policy, *SMALL, *settings)
    return simulated.run([Failure(4, at, fault, facts.pop("gpu", 0), cure, **facts)])


@pytest.mark.parametrize(("gpus", "chance", "seeds"), [(256, 0.19, 1), (1024, 0.57, 1)])
def test_one_percent_a_year_hits_a_month_long_job_as_often_as_it_should(gpus, chance, seeds):
    settings = (f"jobs.sizes={gpus}", "jobs.length=30d", "failures.mix=undetected")
    flags = [word for setting in settings for word in ("--set", setting)]
    (row,) = result_of("simulate", "--rate", "1%", "--nodes", 6000, "--days", 1800, "--seeds", seeds, *flags)["jobs"]
    assert -expm1(-0.01 * gpus * 30 / 365) == pytest.approx(chance, abs=0.002)
    assert row["jobs"] > 2500
    assert row["hit"]["value"] == pytest.approx(chance, abs=3 * sqrt(chance * (1 - chance) / row["jobs"]))


def test_without_faults_nothing_is_lost():
    outcome = simulation("default", *SMALL)[0].run([])
    assert outcome.useful_gpu_hours == outcome.planned_gpu_hours == 32 * 72
    assert (outcome.pages, outcome.gpu_hours_out, outcome.job_stops) == (0, 0, 0)


@pytest.mark.parametrize(
    ("policy", "hung", "back", "pages", "actions"),
    [
        # The alert takes 30 s, the answer 15 min and a boot 8. A gang hangs for 10 min on a cordoned node.
        # A stalled job pages after 2 min, by when the settle time is over.
        ("by-hand", 16.5, 54.5, 1, {}),
        ("default", 10, 26.8, 1, {"reboot": 1}),
        ("default-auto", 2, 11.7, 0, {"reboot": 1}),
        ("unattended", 2, 11.7, 0, {"reboot": 1}),
        ("always-reboot", 0.5, 10.2, 0, {"reboot": 1}),
    ],
)
def test_a_fatal_xid_costs_what_its_parts_add_up_to(policy, hung, back, pages, actions):
    outcome = after(policy, "xid-79", "jobs.checkpoint=1m", stops_work=True)
    minutes_lost = (outcome.planned_gpu_hours - outcome.useful_gpu_hours) / 32 * 60
    assert hung + 15 <= minutes_lost < hung + 15 + 1
    assert [hours * 60 for hours in outcome.hours_to_return] == [pytest.approx(back, abs=0.3)]
    assert (outcome.pages, outcome.job_stops, dict(outcome.actions)) == (pages, 1, actions)


def test_an_approval_takes_longer_at_night():
    day, night = (after("default", "xid-79", at=at, stops_work=True) for at in (NOON, NOON + 12 * HOUR))
    assert night.hours_to_return[0] - day.hours_to_return[0] == pytest.approx(0.75)
    assert (day.night_pages, night.night_pages) == (0, 1)


def test_broken_hardware_climbs_the_ladder_and_comes_back_after_work_by_hand():
    outcome = after("default-auto", "xid-48", cure=ActionName.REPLACE, takes=10 * HOUR, stops_work=True)
    assert (dict(outcome.actions), outcome.by_hand, outcome.pages) == ({"reset-gpu": 1, "reboot": 1}, 1, 1)
    assert 10 < outcome.hours_to_return[0] < 11


def test_a_fault_that_hides_from_validation_hits_again_and_gets_the_next_rung():
    outcome = after("default-auto", "xid-48", "fleet.spares=0", "jobs.sizes=40", hides_for=2 * HOUR, stops_work=True)
    assert (dict(outcome.actions), outcome.repairs, outcome.job_stops) == ({"reset-gpu": 1, "reboot": 1}, 2, 2)
    assert outcome.hours_to_return[0] > 2


def test_people_end_the_reboot_loop_of_a_policy_without_a_memory():
    outcome = after("always-reboot", "xid-79", cure=ActionName.REPLACE, takes=10 * HOUR, hides_for=HOUR)
    assert (dict(outcome.actions), outcome.by_hand, outcome.still_out) == ({"reboot": 4}, 1, 0)


@pytest.mark.parametrize(("reports", "least", "most", "tickets"), [("false", 21, 23, 1), ("true", 0, 1.3, 0)])
def test_a_job_that_lives_is_waited_for_until_its_checkpoint_or_the_deadline(reports, least, most, tickets):
    outcome = after("default-auto", "remap-pending", f"jobs.reportsCheckpoints={reports}", cure=ActionName.RESET_GPU)
    assert least < outcome.hours_to_return[0] < most
    assert (outcome.pages, outcome.tickets) == (0, tickets)


@pytest.mark.parametrize(("fault", "pages"), [("undetected", 1), ("psu-failed", 0)])
def test_what_no_policy_acts_on_is_left_to_people(fault, pages):
    outcome = after("default-auto", fault, gpu=None)
    assert (outcome.by_hand, outcome.pages, outcome.actions, outcome.still_out) == (1, pages, {}, 0)


@pytest.mark.parametrize(
    ("limit", "spares", "pages"),
    [(2, ("fleet.spares=20%",), 0), (1, ("fleet.spares=20%",), 1), (2, ("fleet.spares=0", "jobs.sizes=40"), 1)],
)
def test_a_parked_node_pages_only_at_the_limit_or_if_a_job_waits_for_it(limit, spares, pages):
    policy = {"unattended": True, "limits": {"maxParked": limit}}
    outcome = after(policy, "xid-79", *spares, cure=ActionName.REPLACE, takes=10 * HOUR, stops_work=True)
    assert (outcome.pages, outcome.by_hand, outcome.still_out) == (pages, 1, 0)


def test_the_breaker_spares_the_jobs_that_rebooting_at_once_stops_in_a_storm():
    outcomes = {}
    for policy in ("always-reboot", "default-auto"):
        simulated, storm = simulation(policy, "failures.rate=0", "storms.perYear=122", "jobs.sizes=8", nodes=60)
        outcomes[policy] = simulated.run(storm)
        assert not any(machine.cordoned for machine in simulated.world.machines.values())
    rash, careful = outcomes.values()
    assert (rash.actions["reboot"], rash.breaker_trips, rash.faults) == (15, 0, 0)
    assert (careful.actions["reboot"], careful.breaker_trips, careful.job_stops) == (0, 1, 0)


@pytest.mark.parametrize(
    "limits", [{}, {"maxUnavailable": 2, "maxDisrupting": "3%", "actionsPerHour": 1, "breaker": {"threshold": "5%"}}]
)
def test_showing_admit_fewer_nodes_changes_nothing(limits):
    policy = {"consent": {"default": "auto"}, "limits": limits}
    narrow, whole = (simulation(policy, *BUSY, nodes=40, days=2, narrow=narrow) for narrow in (True, False))
    outcome = narrow[0].run(narrow[1])
    assert outcome == whole[0].run(whole[1])
    assert outcome.faults > 20
    assert outcome.breaker_trips


def test_waking_every_node_all_the_time_changes_no_decision():
    outcomes = []
    for ticks in (0, 24 * 60):
        simulated, failures = simulation("default", *BUSY, "failures.rate=100", "storms.perYear=0", nodes=6, days=1)
        for tick in range(ticks):
            for name in simulated.world.machines:
                simulated.engine.at(MONDAY + tick * MINUTE, partial(simulated.engine.touch, name))
        outcomes.append(simulated.run(failures))
    lazy, eager = outcomes
    assert lazy.actions
    assert (lazy.actions, lazy.repairs, lazy.approvals) == (eager.actions, eager.repairs, eager.approvals)
    assert lazy.hours_to_return == pytest.approx(eager.hours_to_return, abs=0.1)


def test_a_comparison_has_every_policy_its_spread_and_every_assumption(tmp_path):
    (tmp_path / "mine.yaml").write_text("consent: {xids: {79: auto}}")
    arguments = ("simulate", "--nodes", 40, "--days", 40, "--compare", "--seeds", 2, "--config", tmp_path / "mine.yaml")
    result = result_of(*arguments, "--set", "jobs.checkpoint=30m")
    names = [row["policy"] for row in result["policies"]]
    assert names == ["by-hand", "always-reboot", "default", "default-auto", "unattended", f"{tmp_path}/mine.yaml"]
    assert all(row["goodput"]["low"] < row["goodput"]["value"] < row["goodput"]["high"] for row in result["policies"])
    assert len(result["assumptions"]) == sum(len(type(part).model_fields) for _, part in Assumptions())
    # What is printed can be given back, and the same seeds give the same result.
    again = [
        word for name, value in picked(result["assumptions"], "name", "value") for word in ("--set", f"{name}={value}")
    ]
    assert result_of(*arguments, *again) == result


def test_a_trace_is_replayed(tmp_path):
    (tmp_path / "own.csv").write_text("node,start,fault,fixed_by\na,2027-03-01 10:00,xid-79,reboot\nb,2027-03-02,,\n")
    result = result_of("simulate", "--trace", tmp_path / "own.csv", "--nodes", 10)
    assert (result["faults"], result["days"], result["policies"][0]["reboots"]["value"]) == (2, 2, 1)
    if corpus := os.environ.get("REMEDIATOR_CORPUS"):
        result = result_of("simulate", "--trace", Path(corpus, "traces/infinitehbd-fault-trace.json"))
        assert (result["faults"], result["nodes"], result["days"]) == (584, 400, 349)
        assert result["policies"][0]["stillOut"]["value"] < 10


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--set jobs.lenght=1d", "did you mean 'jobs.length'"),
        ("--set jobs.length=3", "jobs.length: '3' is not a duration"),
        ("--set jobs.length", "is not NAME=VALUE"),
        ("--rate nan", "failures.rate"),
        ("--rate 100 --nodes 50000", "a run takes at most 200,000"),
        ("--nodes 0", "fleet.nodes"),
        ("--nodes 2 --set jobs.sizes=1024", "no job in jobs.sizes fits"),
        ("--set failures.mix=xid-79,gpu-hott", "did you mean 'gpu-hot'"),
        ("--set storms.fault=rack-hot", "no single node"),
        ("--trace absent.csv", "cannot be read"),
        ("--trace a.csv --rate 1%", "not both"),
        ("--days 1 --table nope", "there are: policies, jobs, assumptions"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    assert cause in refusal_of("simulate", *arguments.split())


@pytest.mark.parametrize(
    ("config", "note"),
    [
        ("nodes: {selector: pool=train}", "manages none of the simulated nodes"),
        ("pools: [{name: train, selector: pool=train}]", "No pool of"),
    ],
)
def test_a_config_that_does_not_reach_the_simulated_nodes_is_named(tmp_path, config, note):
    (tmp_path / "mine.yaml").write_text(config)
    arguments = ("simulate", "--config", tmp_path / "mine.yaml", "--nodes", 2, "--days", 1)
    assert note in result_of(*arguments)["notes"][0]
    assert note not in str(result_of(*arguments, "--set", "fleet.labels=pool:train")["notes"])
