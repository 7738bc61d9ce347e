"""Tuning three pools from one values file, against a real Prometheus."""

import asyncio
import json
from datetime import datetime

import pytest
import pytest_asyncio
from ruamel.yaml import YAML

from remediator.analysis.backtest.rules import rule_set
from remediator.analysis.inputs import config_from
from remediator.catalog import Catalog
from remediator.lab.configuration import merged
from tests.analysis.backfill import BLOCK
from tests.analysis.pools import FAN, START, VALUES, three_pools
from tests.analysis.support import picked, refusal_of, result_of, run

pytestmark = pytest.mark.asyncio(loop_scope="module")

CONFIG = YAML(typ="safe").load(VALUES)["config"]
LIMITS = CONFIG["faults"]["gpu-hot"]["overrides"]
RACK = "rack-hot rack=r3"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def arguments(tmp_path_factory):
    """Of a backtest of the values file, with other `faults` laid over it."""
    async with three_pools(hours=6).prometheus(tmp_path_factory.mktemp("pools")) as prometheus:

        def words(faults=None, minutes=(60, 360), **more):
            path = tmp_path_factory.mktemp("values") / "values.yaml"
            path.write_text(json.dumps({"config": merged(CONFIG, {"faults": faults or {}, **more})}))
            period = ("--from", START + minutes[0] * 60, "--to", START + minutes[1] * 60)
            return ("backtest", "--prometheus", prometheus.url, *period, "--config", path)

        yield words


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def tuned(arguments):
    return await result(*arguments())


async def result(*words):
    return await asyncio.to_thread(result_of, *words)


def timed(rows, *keys):
    minutes = [(datetime.fromisoformat(row["at"]).timestamp() - START) % BLOCK / 60 for row in rows]
    return [(minute, *rest) for minute, rest in zip(minutes, picked(rows, *keys), strict=True)]


def assert_the_incidents(found):
    assert found["mistakes"] == []
    assert timed(found["findings"], "node", "fault") == [
        (90, "n1", "gpu-hot"),
        (130, "n2", "fan-stopped"),
        (202, "", "rack-hot"),
        (216, "n13", "gpu-thermal-trip"),  # it stands out from its rack
        (225, "n13", "gpu-hot"),
        (262, "", "rack-hot"),
        (303, "", "rack-hot"),
    ]
    assert picked(found["repairs"], "node", "firstPlan") == [("n2", "quarantine"), ("n13", "quarantine")]
    held = [(*row[:-1], round(row[-1] * 60)) for row in timed(found["heldBack"], "node", "fault", "by", "hours")]
    assert held == [
        (200, "n12", "gpu-hot", RACK, 30),
        (200, "n13", "gpu-hot", RACK, 15),
        (200, "n14", "gpu-hot", RACK, 30),
        (200, "n15", "gpu-hot", RACK, 30),
        (301, "n12", "gpu-hot", RACK, 3),
    ]


async def test_each_pool_has_its_limit_and_what_a_hot_rack_held_back_is_listed(tuned):
    assert_the_incidents(tuned)


async def test_a_hold_is_listed_wherever_the_period_is_cut_into_windows(arguments):
    found = await result(*arguments(minutes=(300, 310)))  # the failure began in the warm-up, which is a window
    assert timed(found["heldBack"], "node", "hours") == [(301, "n12", 0.05)]


async def test_against_names_the_nodes_whose_warnings_differ(arguments):
    off = {"gpu-hot": {"overrides": [{"pool": "liquid", "enabled": False}, *LIMITS[1:]]}}
    # Without a hot rack, its nodes' own faults show.
    off["rack-hot"] = {"overrides": [{"pool": "mig", "enabled": False}]}
    off |= {"fan-stopped": {"enabled": False}, "ib-flapping": {"enabled": False}}
    found = await result(*arguments(off, minutes=(60, 240)), "--against", arguments()[-1])
    assert picked(found["byNode"], "node", "fault", "severity", "old", "new") == [
        ("", "rack-hot", "warning", 1, 0),
        ("n1", "gpu-hot", "warning", 1, 0),
        ("n12", "gpu-hot", "warning", 0, 1),
        ("n13", "gpu-hot", "warning", 1, 1),
        ("n14", "gpu-hot", "warning", 0, 1),
        ("n15", "gpu-hot", "warning", 0, 1),
        ("n2", "fan-stopped", "critical", 1, 0),
    ]
    blind = next(note for note in found["notes"] if "saw nothing" in note)
    assert ("ib-flapping" in blind, "ib-downtime" in blind) == (False, True)


async def test_a_sweep_that_overrides_hide_says_so_and_shows_what_each_pool_reads(arguments):
    found = await result(*arguments(minutes=(60, 240)), "--sweep", "gpu-hot.limit=70,99")
    ((kind, fix),) = picked(found["mistakes"], "kind", "fix")
    assert (kind, fix) == ("idle-sweep", "Sweep one pool: --sweep liquid:gpu-hot.limit=70,99")
    assert picked(found["readings"], "pool", "limit", "healthy", "median", "p99", "maximum", "worst") == [
        ("air", 92, 8, 86, 88, 88, ""),
        ("liquid", 75, 15, 60, 62, 62, "n1 GPU 0 (79)"),
        ("mig", 80, 7, 69, 82, 82, "n13 GPU 0 (99)"),
    ]
    assert [note for note in found["notes"] if note.startswith("Healthy is")]


async def test_a_sweep_of_one_pool_counts_its_nodes_and_shows_the_racks_that_a_low_value_holds_back(arguments):
    found = await result(*arguments(minutes=(60, 240)), "--sweep", "liquid:gpu-hot.limit=55,70,80")
    assert picked(found["sweep"], "value", "nodes", "nodesHeldBack", "heldBackBy") == [
        ("55", "n1", 8, "rack-hot rack=r0, rack-hot rack=r1"),
        ("70", "n1", 0, ""),
        ("80", "", 0, ""),
    ]
    assert (picked(found["readings"], "pool"), found["mistakes"]) == ([("liquid",)], [])


async def test_a_swept_pool_keeps_the_tuning_of_overrides_that_split_it(arguments):
    rack = {"selector": "topology.kubernetes.io/rack in (r0, r2)", "for": "45m", "parameters": {"limit": 90}}
    faults = {"gpu-hot": {"overrides": [rack, {"model": "H100", "for": "15m"}]}, "rack-hot": {"enabled": False}}
    found = await result(*arguments(faults, minutes=(60, 180)), "--sweep", "liquid:gpu-hot.limit=55,70")
    assert picked(found["sweep"], "value", "nodesFlagged") == [("55", 8), ("70", 0)]
    assert picked(found["readings"], "override", "limit") == [
        (f"selector: {rack['selector']}", 90),
        ("model: H100", 85),
    ]


async def test_a_floor_is_shown_with_the_low_side_and_a_sweep_says_how_far_it_reaches(arguments):
    faults = {"fan-stopped": {"overrides": [{"pool": "air", "parameters": {"floor": 1}}]}}
    found = await result(*arguments(faults, minutes=(120, 180)), "--sweep", "fan-stopped.floor=500")
    liquid = next(row for row in found["readings"] if row["pool"] == "liquid")
    assert (liquid["healthy"], liquid["worst"], "maximum" in liquid) == (7, "n2 (0)", False)
    assert 6000 == liquid["minimum"] <= liquid["p1"] < liquid["median"] < 6100
    assert [note for note in found["notes"] if "take effect on 12 of 16 nodes" in note]


async def test_mistakes_in_own_faults_and_overrides_are_told_apart(arguments):
    node = {"scope": "node"}
    faults = {
        "typo": node | {"check": "ipmi_fan_sped_rpm < 500"},
        "stranger": node | {"check": "ipmi_voltage_volts < 11"},
        "unlabelled": {"scope": "host", "check": "ipmi_fan_speed_rpm < 500"},
        "summed": node | {"check": 'sum by (node) (DCGM_FI_DEV_GPU_TEMP{gpu="<9"}) > 1e6'},
        "mismatched": node | {"check": f"{FAN.replace('_rpm', '_rpm{name=' + repr('FAN 1') + '}')} < 500"},
        "unjoined": node | {"check": "ipmi_fan_speed_rpm < 500 and on (node) kube_node_labels"},
        "rare": node | {"check": "only_during_the_fault == 1", "inputs": ["kube_node_labels"]},
        "suffixed": node | {"check": f"{FAN.replace('-bmc', '')} < 500"},
        "some-suffixed": node | {"check": f"{FAN.replace('(.*)-bmc', '(n1-bmc|n[0-9]+)(?:-bmc)?')} < 500"},
        "backwards": node | {"check": f"{FAN} > 500"},
        "host-fan": {"scope": "host", "check": f"{FAN} < 500"},
        "built-on": node | {"check": "$failing(gpu-hot) and on (node) gpu_remediator:gpus_reporting > 1"},
        "switched-off": {"check": "no_such_metric > 1", "enabled": False},
        "gpu-hot": {"overrides": [{"selector": "pool=lqiuid"}, {"model": "L4OS"}, {"pool": "none"}, *LIMITS]},
        "xid-79": {"overrides": [{"model": "L40S"}, {"pool": "air"}]},
    }
    pools = [*CONFIG["pools"], {"name": "none", "selector": "pool=mgi"}]
    found = await result(*arguments(faults, minutes=(130, 140), pools=pools))
    assert next(iter(found)) == "mistakes"
    told = [
        ("typo", "no-metric", "does not exist. The nearest name is 'ipmi_fan_speed_rpm'."),
        ("stranger", "not-believed", "only from the job 'ipmi', which is not believed."),
        ("unlabelled", "no-node", "which the rules drop."),
        ("summed", "no-node", "which the rules drop."),
        ("mismatched", "no-series", "so it sees no node."),
        ("unjoined", "no-series", "so it sees no node."),
        ("suffixed", "unknown-nodes", "and 13 more, and no managed node is so called."),
        ("some-suffixed", "unknown-nodes", "name 'n1-bmc', and no managed node is so called."),
        ("backwards", "most-nodes", "16 of 16 nodes at once."),
        ("gpu-hot", "unused-override", "matches no node. The nearest value of pool is 'liquid'."),
        ("gpu-hot", "unused-override", "The nearest model is 'NVIDIA L40S'."),
        ("gpu-hot", "unused-override", "The pool is empty. The nearest value of pool is 'mig'."),
        ("xid-79", "unused-override", "all its nodes match overrides.0 (model: L40S)."),
    ]
    assert picked(found["mistakes"], "fault", "kind") == [row[:2] for row in told]
    assert [
        row for row, (*_, end) in zip(found["mistakes"], told, strict=True) if not row["summary"].endswith(end)
    ] == []
    assert ("n2", "host-fan") in picked(found["findings"], "node", "fault")


async def test_every_form_shows_the_mistakes_first(arguments):
    words = (*arguments({"typo": {"check": "nope > 1"}}, minutes=(60, 70)), "--sweep", "gpu-thermal-trip.limit=96")
    told, forms = "typo: the metric nope does not exist.", ("table", "html", "csv", "csv --table mistakes")
    table, page, csv, own = [await asyncio.to_thread(run, *words, "-o", *form.split()) for form in forms]
    assert table.stdout.startswith(told)
    assert page.stdout.index(told) < page.stdout.index("<dl>")
    assert (csv.stdout[:6], told in csv.stderr) == ("value,", True)
    assert own.stdout.splitlines()[1].startswith(f"typo,no-metric,problem,{told}")


async def test_the_for_of_a_rule_file_also_holds_where_an_override_has_no_alert_of_its_own(arguments, tmp_path):
    groups = json.loads(json.dumps(Catalog(config_from(CONFIG)).rule_groups()))
    next(rule for rule in groups[0]["rules"] if rule.get("alert") == "GpuHot")["for"] = "3m"
    (tmp_path / "rules").write_text(json.dumps({"groups": groups}))
    found = await result(*arguments(minutes=(80, 100)), "--rules", tmp_path / "rules")
    assert timed(found["findings"], "node") == [(83, "n1")]


async def test_as_many_overrides_as_a_config_may_have_can_be_replayed():
    overrides = [{"model": f"M{number}", "parameters": {"limit": 60 + number}} for number in range(20)]
    book = rule_set(config_from({"faults": {"gpu-hot": {"overrides": overrides}}}))
    assert "M19" in next(rule.expr for rule in book.rules if rule.check == "rack-hot")


@pytest.mark.parametrize(
    ("sweep", "cause"),
    [("liqid:gpu-hot.limit=70", "did you mean 'liquid'"), ("air:rack-hot.nodes=2", "a rack can hold several pools")],
)
async def test_a_pool_that_cannot_be_swept_is_refused(arguments, sweep, cause):
    assert cause in await asyncio.to_thread(refusal_of, *arguments(), "--sweep", sweep)


@pytest.mark.long
async def test_a_week_of_the_three_pools(tmp_path):
    past = three_pools(hours=7 * 24)
    (tmp_path / "values.yaml").write_text(VALUES)
    async with past.prometheus(tmp_path / "week") as prometheus:
        words = ("backtest", "--prometheus", prometheus.url, "--from", past.start, "--to", past.end)
        words += ("--config", tmp_path / "values.yaml")
        found, swept = await result(*words), await result(*words, "--sweep", "air:gpu-hot.limit=80,90")
    assert_the_incidents(found)
    assert picked(swept["sweep"], "nodesFlagged", "nodesHeldBack") == [(0, 4), (0, 0)]
    assert picked(swept["readings"], "pool", "median", "maximum") == [("air", 86, 88)]
    assert swept["queries"] < 500
