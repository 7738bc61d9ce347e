"""Overrides by pool, faults that are switched off, and what a hot rack holds back."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remediator.catalog.fault import Override
from remediator.catalog.overrides import Overrides, PoolName
from remediator.config import Config, ConfigError, load_config
from remediator.config.written import read_written
from tests.catalog.promtool import Scenario, catalog_of, expect, gpu, kube, misjudged, run, world

POOLS = [
    {"name": "lab", "selector": "lab"},
    {"name": "liquid", "selector": "pool=liquid"},
    {"name": "air", "selector": "pool=air"},
]
LIMITS = [{"pool": "liquid", "parameters": {"limit": 70}}, {"pool": "air", "parameters": {"limit": 92}}]
THERMAL, BRAKE = 8 + 64, 8 + 128
RACK = "abcde"


def room(name, alerts, pool=None, more=(), **temperatures):
    labels = {"label_pool": pool} if pool else {}
    series = [gpu("GPU_TEMP", value, 0, node) for nodes, value in temperatures.items() for node in nodes]
    return Scenario(name, [*series, *more], alerts, nodes=RACK, gpus=1, node_labels=labels, at=14)


def test_a_gpu_that_stands_out_from_a_hot_rack_is_its_own_fault():
    own = ["rack-hot@", "gpu-hot", "gpu-thermal-trip"]
    braked = [gpu("CLOCK_THROTTLE_REASONS", BRAKE, 0, node) for node in RACK]
    counted = [gpu("DCGM_EXP_CLOCK_EVENTS_COUNT", 9, 0, node, clock_event="hw_power_brake") for node in RACK]
    slowed = [gpu("CLOCK_THROTTLE_REASONS", THERMAL, 0, node) for node in "ab"]
    many = [chr(0x4E00 + number) for number in range(40)]
    fleet = [gpu("GPU_TEMP", 99), *(gpu("GPU_TEMP", 86, 0, node) for node in many[:25])]
    scenarios = [
        Scenario("25 of 40 others are warm", fleet, own, nodes=["a", *many], gpus=1, at=14),
        room("far above the others", own, a=99, bcd=86),
        room("and slowed, like a neighbour", [*own, "gpu-thermal-slowdown"], more=slowed, a=99, bcd=86),
        room("by its memory", ["rack-hot@", "gpu-hot"], more=[gpu("MEMORY_TEMP", 110)], abcd=86),
        room("alone in a braked rack", own, more=braked, a=99),
        room("alone among counted brakes", own, more=counted, a=99),
        room("the first to suffer from the room", ["rack-hot@"], a=97, b=96, c=88, d=87, e=86),
        room("a little above the others", ["rack-hot@"], a=97, bcd=90),
        room("all as hot, beside idle nodes", ["rack-hot@"], abc=99, de=35),
        room("the busiest of a braked rack", ["rack-hot@"], more=braked, a=80),
    ]
    assert misjudged(scenarios) == {}


def test_a_hot_rack_follows_each_pools_limit():
    scenarios = [
        room("hot by design", [], "air", abcde=88),
        room("one past its limit there", ["gpu-hot"], "air", a=93, bcde=88),
        room("the coolant is warm", ["rack-hot@"], "liquid", abcde=72),
        room("and one has none", ["rack-hot@", "gpu-hot"], "liquid", a=84, bcde=72),
        room("in no pool", ["rack-hot@"], abcde=88),
        room("rack-hot's own override comes first", [f"gpu-hot@{node}" for node in RACK], "own", abcde=88),
        room("switched off for the pool", [f"gpu-hot@{node}" for node in RACK], "off", abcde=88),
    ]
    own = [{"selector": "pool=own", "parameters": {"limit": 95}}, {"selector": "pool=off", "enabled": False}]
    catalog = catalog_of(pools=POOLS, faults={"gpu-hot": {"overrides": LIMITS}, "rack-hot": {"overrides": own}})
    assert misjudged(scenarios, catalog) == {}


@pytest.mark.parametrize(("rack", "alerts"), [({}, []), ({"parameters": {"limit": 85}}, ["rack-hot@"])])
def test_a_rack_is_not_hot_below_the_fleets_limit_unless_it_has_its_own(rack, alerts):
    catalog = catalog_of(faults={"gpu-hot": {"parameters": {"limit": 92}}, "rack-hot": rack})
    assert misjudged([room("warm", alerts, abcde=88)], catalog) == {}


def test_overrides_that_make_the_rules_too_large_are_refused_by_name():
    pools = [{"name": f"p{at}", "selector": f"example.com/key{at % 4}=v{at}"} for at in range(100)]
    overrides = [{"pool": f"p{99 - at}", "parameters": {"limit": 60 + at}} for at in range(20)]
    with pytest.raises(ValueError, match=r"faults.gpu-hot.overrides\s.*expands to more than"):
        catalog_of(pools=pools, faults={"gpu-hot": {"overrides": overrides}})


@pytest.mark.parametrize("off", [{"ladder": ["none"]}, {"enabled": False}], ids=str)
def test_a_fault_that_tells_nobody_holds_nothing_back(off):
    down = [gpu("FABRIC_MANAGER_STATUS", 4, 0, node) for node in "ab"]
    clique = {"label_nvidia_com_gpu_clique": "@domain"}
    scenarios = [
        room("a hot rack", [f"gpu-hot@{node}" for node in "abc"], abc=88),
        Scenario("a domain", down, ["fabric-down", "fabric-down@b"], nodes="ab", node_labels=clique),
    ]
    assert misjudged(scenarios, catalog_of(faults={"rack-hot": off, "fabric-domain-down": off})) == {}


def test_a_node_has_the_override_of_its_first_pool_alone():
    catalog = catalog_of(pools=POOLS, faults={"gpu-hot": {"overrides": [LIMITS[0] | {"ladder": ["quarantine"]}]}})
    in_lab = kube("labels", 1, label_pool="liquid", label_lab="yes")
    scenarios = [room("liquid", ["gpu-hot"], "liquid", a=75), room("the lab's", [], "liquid", [in_lab], a=75)]
    assert misjudged(scenarios, catalog) == {}
    assert catalog.remedy("gpu-hot", {"pool": "liquid"}).critical
    assert not catalog.remedy("gpu-hot", {"pool": "liquid", "lab": "yes"}).critical


def test_a_fault_is_switched_off_for_the_fleet_or_a_pool():
    faults = {
        "gpu-hot": {"overrides": [{"pool": "air", "enabled": False}]},
        "remap-failed": {"enabled": False, "overrides": [{"pool": "air", "enabled": True}]},
        "remap-pending": {"enabled": False},
        79: {"enabled": False},
        "gpu-thermal-slowdown": {"enabled": False},
    }
    catalog = catalog_of(pools=POOLS, faults=faults)
    ill = [gpu("ROW_REMAP_FAILURE", 1), gpu("ROW_REMAP_PENDING", 1), gpu("XID_ERRORS", 79)]
    scenarios = [
        room("air", ["remap-failed"], "air", ill, a=90),
        room("others", ["gpu-hot"], "liquid", ill, a=90),
        room("no other fault takes the blame", [], more=[gpu("CLOCK_THROTTLE_REASONS", THERMAL)]),
    ]
    assert misjudged(scenarios, catalog) == {}
    recorded = 'group by (fault) (gpu_remediator:check{fault=~"gpu-hot|remap-.*"})'
    assert run(world(scenarios[0]), [expect(recorded, "5m", [({"fault": "remap-failed"}, 1)])], catalog=catalog) == ""
    assert [catalog.remedy("remap-failed", {"pool": pool}).critical for pool in ("air", "liquid")] == [True, False]
    assert not catalog.remedy("xid-79").critical


HIDDEN = {
    "[{pool: air}, {pool: air, for: 1m}]": "overrides.1: never applies",
    "[{model: H100}, {model: H100 PCIe}]": "match overrides.0 (model: H100)",
    "[{selector: pool}, {pool: air, model: T4}]": "match overrides.0 (selector: pool)",
    "[{pool: air}, {selector: pool=b}, {selector: 'pool in (air,b)'}]": "overrides.0 (pool: air) and overrides.1",
    "[{pool: air, selector: pool=liquid}]": "overrides.0: can match no node",
    "[{pool: never}]": "overrides.0: can match no node",
}
CONFIG = """prometheus: {url: "http://prometheus"}
webhook: {tokenFile: token}
pools: [{name: air, selector: pool=air}, {name: never, selector: "pool=air,zone=a"}]
faults:
  %s
"""


@pytest.mark.parametrize("overrides", HIDDEN)
def test_an_override_that_cannot_apply_is_refused_but_stops_no_controller(overrides, tmp_path):
    (path := tmp_path / "config.yaml").write_text(CONFIG % f"gpu-hot: {{overrides: {overrides}}}")
    with pytest.raises(ConfigError, match=r"config\.yaml:5: faults\.gpu-hot\.") as refusal:
        read_written(path, Config)
    assert HIDDEN[overrides] in str(refusal.value)
    assert load_config(path).faults["gpu-hot"].overrides
    assert read_written(path, Config, in_force=True).faults["gpu-hot"].overrides


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("gpu-hot: {overrides: [{pool: ari}]}", "did you mean 'air'"),
        ("rack-hot: {overrides: [{pool: air, parameters: {nodes: 2}}]}", "only the parameter `limit` and `enabled`"),
        ("job-xids: {overrides: [{pool: air, enabled: false}]}", "about no single node"),
        ("mine: {check: 'ALERTS{alertname=\"Fan\"}', ladder: [reboot]}", "no node could be seen to recover"),
        ("mine: {check: '{__name__=~\"fan_.*\"} < 5', ladder: [reboot]}", "name one in `inputs`"),
        ("mine: {check: 'vector(1)', overrides: [{pool: air, ladder: [quarantine]}]}", "seen to recover"),
    ],
)
def test_refused(fault, cause, tmp_path):
    (path := tmp_path / "config.yaml").write_text(CONFIG % fault)
    with pytest.raises(ConfigError, match=cause):
        read_written(path, Config)


TERMS = {
    "a=1": lambda a, b: a == "1",
    "a!=1": lambda a, b: a != "1",
    "a in (1,2)": lambda a, b: a in ("1", "2"),
    "a notin (2)": lambda a, b: a != "2",
    "a": lambda a, b: a is not None,
    "!b": lambda a, b: b is None,
    "b=1": lambda a, b: b == "1",
}
SELECTORS = st.lists(st.sampled_from(list(TERMS)), min_size=1, max_size=2)


@given(st.lists(SELECTORS, min_size=2, max_size=2), st.lists(SELECTORS | st.integers(0, 1), min_size=1, max_size=4))
def test_an_override_is_hidden_exactly_if_no_node_gets_it(pools, written):
    def takes(one, *node):
        if isinstance(one, int):
            return takes(pools[one], *node) and not (one and takes(pools[0], *node))
        return all(TERMS[term](*node) for term in one)

    nodes = [(a, b) for a in (None, "1", "2", "3") for b in (None, "1", "2")]
    gets = [node for node in nodes if takes(written[-1], *node) and not any(takes(it, *node) for it in written[:-1])]
    named = Overrides([PoolName(name=str(at), selector=",".join(terms)) for at, terms in enumerate(pools)])
    overrides = [Override(pool=str(it)) if isinstance(it, int) else Override(selector=",".join(it)) for it in written]
    assert (named.never_first(overrides) is None) == bool(gets)
