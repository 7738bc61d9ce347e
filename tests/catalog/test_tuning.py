"""A config changes the rules and the remedies together."""

from datetime import timedelta
from pathlib import Path

from remediator.catalog import Catalog, CatalogSettings
from remediator.config.yamlfile import read_model
from tests.catalog.promtool import Scenario, catalog_of, expect, gpu, host, logged, misjudged, run, series, steps, world

ALERTS = 'group by (node, fault, severity, cluster) (ALERTS{alertstate="firing", alertname!~"GpuRemediator.*"})'


def firing(at, *alerts, **labels):
    keys = ("node", "fault", "severity")
    return expect(ALERTS, at, [(dict(zip(keys, alert.split(), strict=True)) | labels, 1) for alert in alerts])


def test_severity_follows_the_ladder_of_each_pool_and_model():
    overrides = [
        {"selector": "example.com/pool in (lab)", "ladder": ["notify"]},
        {"model": "L4", "ladder": ["quarantine"], "parameters": {"limit": 70}, "for": "1m"},
    ]
    xids = {"Xid 13": {"ladder": ["reset-gpu"]}, 79: {"overrides": overrides[:1]}, "185": {"ladder": ["reboot"]}}
    catalog = catalog_of(faults={"gpu-hot": {"overrides": overrides, "avoid": True}, **xids})
    fleet = [
        *(gpu("GPU_TEMP", 75, 0, node, modelName=model) for node, model in (("a", "NVIDIA L4"), ("b", "NVIDIA L40S"))),
        *(gpu("XID_ERRORS", code, 0, node) for node, code in zip("abcd", (13, 79, 79, 185), strict=True)),
        series("kube_node_labels", 1, node="c", label_example_com_pool="lab"),
    ]
    critical = [f"{alert} critical" for alert in ("a gpu-hot", "a xid-13", "b xid-79", "d xid-185")]
    assert (
        run(world(Scenario("", fleet, nodes="")), [firing("2m", *critical, "c xid-79 warning")], catalog=catalog) == ""
    )

    hot = catalog.remedy("gpu-hot", {"nvidia.com/gpu.product": "NVIDIA-L4"})
    assert (hot.critical, hot.sustained, hot.avoid) == (True, timedelta(minutes=1), True)
    assert not catalog.remedy("gpu-hot", {"nvidia.com/gpu.product": "NVIDIA-L40S"}).critical
    assert not catalog.remedy("xid-79", {"example.com/pool": "lab"}).critical
    assert all(catalog.remedy(name).critical for name in ("xid-13", "xid-79", "xid-185"))


def test_an_xid_can_wait_for_n_times_in_t():
    def total(values):
        return [gpu("DCGM_EXP_XID_ERRORS_TOTAL", values, xid="63")]

    counted = series("gpu_remediator_agent_xid_total", steps(None, m29=3), node="@a", uuid="GPU-@a0", xid="63")
    scenarios = [
        Scenario("three times", total(steps(None, m24=1, m26=2, m28=3)), ["xid-63"]),
        Scenario("three times by the agent", [counted, logged(63, 29)], ["xid-63"]),
        Scenario("twice", total(steps(None, m26=1, m28=2))),
        Scenario("three times, spread out", total(steps(None, m1=1, m15=2, m28=3))),
        Scenario("another code", [gpu("XID_ERRORS", 79)], ["xid-79"]),
    ]
    assert misjudged(scenarios, catalog_of(faults={63: {"parameters": {"times": 3, "window": "10m"}}})) == {}


def test_only_this_clusters_pinned_exporters_are_believed():
    catalog = catalog_of(telemetry={"selector": 'cluster="prod"', "jobs": {"dcgm": "dcgm"}})
    fleet = [
        gpu("XID_ERRORS", 79, 0, "a", cluster="prod", job="dcgm"),
        gpu("XID_ERRORS", 48, 0, "a", cluster="test", job="dcgm"),
        gpu("XID_ERRORS", 95, 0, "a", cluster="prod", job="a-tenants-pod"),
    ]
    assert run(world(Scenario("", fleet)), [firing("1m", "a xid-79 critical", cluster="prod")], catalog=catalog) == ""
    assert [catalog.owns(labels) for labels in ({"cluster": "prod"}, {"cluster": "test"}, {})] == [True, False, False]
    assert catalog.queries.checks() == 'gpu_remediator:check{fault!="job-stalled", instance="", cluster="prod"}'


def test_an_external_cluster_label_is_asked_for_but_not_required_by_the_rules():
    catalog = catalog_of(telemetry={"selector": {"cluster": "prod"}, "clusterIsExternal": True})
    expected = [firing("1m", "a xid-79 critical", cluster="prod")]
    assert run(world(Scenario("", [gpu("XID_ERRORS", 79)])), expected, catalog=catalog) == ""
    assert 'cluster="prod"' in catalog.queries.gpus(["a"])


def test_the_node_label_is_configurable():
    scenario = Scenario("", [gpu("XID_ERRORS", 79, Hostname="localhost", kubernetes_node="@a")], ["xid-79"], at=1)
    assert misjudged([scenario], catalog_of(telemetry={"nodeLabels": "kubernetes_node"})) == {}


def test_a_hypervisors_signals_land_on_its_guests():
    def guest(node):
        return series("guest_info", 1, node=f"@{node}", hypervisor="@h", uuid=f"GPU-@{node}0")

    memory = host("node_edac_uncorrectable_errors_total", steps(0, m4=1), "h")
    xid = series("gpu_remediator_agent_xid_last_timestamp_seconds", 60, node="@h", uuid="GPU-@b0", xid="79")
    scenarios = [
        Scenario(
            "memory", [guest("a"), guest("b"), memory], ["host-memory-failed@a", "host-memory-failed@b"], "", 5, "abc"
        ),
        Scenario("a GPU", [guest("a"), guest("b"), xid], ["xid-79@b"], at=5, nodes="ab"),
    ]
    assert misjudged(scenarios, catalog_of(telemetry={"guests": "guest_info"})) == {}


def test_the_amd_example():
    def amd(name, values):
        return series(f"amd_gpu_{name}", values, hostname="@a", gpu_id="0", gpu_uuid="@uuid")

    catalog = Catalog(read_model(Path(__file__).parents[2] / "examples/amd.yaml", CatalogSettings))
    scenarios = [
        Scenario("unhealthy", [amd("health", 0)], ["amd-gpu-unhealthy"], nodes=""),
        Scenario(
            "healthy", [amd("health", 1), amd("ecc_uncorrect_total", 2), amd("junction_temperature", 95)], nodes=""
        ),
        Scenario("memory", [amd("ecc_uncorrect_total", steps(2, m29=3))], ["amd-memory-failed"], nodes=""),
        Scenario("hot", [amd("junction_temperature", 105)], ["amd-gpu-hot"], nodes=""),
        Scenario(
            "hot for its pool",
            [amd("junction_temperature", 95)],
            ["amd-gpu-hot"],
            node_labels={"label_cooling": "liquid"},
        ),
    ]
    assert misjudged(scenarios, catalog) == {}
    remedy = catalog.remedy("amd-memory-failed")
    assert (remedy.alert, remedy.lookback, remedy.critical) == ("AmdMemoryFailed", timedelta(minutes=5), True)
    assert "timestamp(amd_gpu_junction_temperature" in catalog.queries.gpus(["a"])


def test_a_gpu_without_peers_is_compared_with_its_own_baseline():
    def busy_at(megahertz):
        return [gpu("SM_CLOCK", steps(1900, m25=megahertz)), gpu("GPU_UTIL", 99)]

    scenarios = [Scenario("halved", busy_at(950), ["gpu-slow"]), Scenario("power capped", busy_at(1400))]
    catalog = catalog_of(faults={"gpu-slow": {"parameters": {"baseline": "20m"}, "for": "2m"}})
    assert misjudged(scenarios, catalog) == {}


def test_a_few_warm_nodes_without_a_rack_do_not_excuse_a_gpu_that_is_about_to_trip():
    fleet = [gpu("GPU_TEMP", 99 if number == 0 else 86 if number < 9 else 60, 0, f"n{number}") for number in range(20)]
    assert run(world(Scenario("", fleet, nodes="")), [firing("5m", "n0 gpu-thermal-trip critical")]) == ""
