"""The dashboards against Grafana's own models. test_stack.py runs their queries."""

import json
import re
from itertools import combinations
from pathlib import Path

import pytest
from typer.testing import CliRunner

from remediator.catalog import CatalogSettings, promql
from remediator.catalog.dashboards import dashboard_files
from remediator.catalog.service import service_alerts
from remediator.cli import app
from remediator.controller.metrics import PREFIX
from remediator.core.nodecheck.burn_in import PAUSE_UPGRADE
from tests.catalog import promtool
from tests.observe.grafana_schema import complaints, leaves
from tests.observe.reference import definitions
from tests.observe.viewer import nothing

DASHBOARDS = {name: json.loads(text) for name, text in dashboard_files().items()}
each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)


def queries(dashboard):
    variables = [it["query"] for it in dashboard["templating"]["list"] if it["type"] == "query"]
    lists = [re.fullmatch(r"\w+\((.*?)(, instance)?\)", query)[1] for query in variables]
    return lists + [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]


def panel_of(name, title):
    return next(panel for panel in DASHBOARDS[f"{name}.json"]["panels"] if panel["title"] == title)


@each_dashboard
def test_grafanas_models_take_every_key_and_value(dashboard):
    assert complaints(dashboard) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('"graphTooltip": 1', '"graphTooltip": 7'),
        ('"editable": true', '"editable": "yes"'),
        ('"allValue"', '"everyValue"'),
        ('"type": "custom"', '"type": "fixed"'),
        ('"type": "bargauge"', '"type": "bars"'),
        ('"maxDataPoints": 200', '"maxDataPoints": "200"'),
        ('"legendFormat"', '"legend"'),
        ('"instant": true', '"instant": 1'),
        ('"id": "organize"', '"name": "organize"'),
        ('"graphMode"', '"sparkline"'),
        ('"horizontal"', '"sideways"'),
        ('["lastNotNull"]', '"lastNotNull"'),
        ('"showHeader": true', '"showHeader": "true"'),
        ('"placement": "bottom"', '"placement": "under"'),
        ('"showPoints"', '"points"'),
        ('"showPoints": "auto"', '"showPoints": true'),
        ('"fillOpacity": 40', '"fillOpacity": "40"'),
        ('"mode": "absolute"', '"mode": "exact"'),
        ('"type": "special"', '"type": "missing"'),
        ('"null+nan"', '"nothing"'),
        ('"color": "orange"', '"colour": "orange"'),
        ('"text": "closed"', '"words": "closed"'),
        ('"custom.lineStyle"', '"custom.line"'),
        ('"fill": "dash"', '"fill": "dashed"'),
        ('"fixedColor"', '"fixedColour"'),
    ],
)
def test_that_check_notices_mistakes(right, wrong):
    text = json.dumps(DASHBOARDS["fleet.json"])
    assert complaints(json.loads(text.replace(right, wrong))) != complaints(json.loads(text))


@each_dashboard
def test_a_panel_without_data_is_not_green_and_claims_nothing(dashboard):
    for panel in dashboard["panels"]:
        assert nothing(panel).colour != "green", panel["title"]
        assert nothing(panel).text in ("No data", "No rows, or no data", "Not heard"), panel["title"]


def test_a_heartbeat_that_never_came_is_not_heard_and_a_restart_forgets_none():
    panel = panel_of("remediation", "Last heartbeat")
    beats = promtool.series("gpu_remediator_heartbeat_timestamp_seconds", promtool.steps(0, m2=120, m3=0))
    query = panel["targets"][0]["expr"]
    expected = [promtool.expect(query, "1m", []), promtool.expect(query, "4m", [({}, 120)])]
    assert promtool.run([beats, promtool.series("gpu_remediator_leader", 1)], expected) == ""
    assert (nothing(panel).text, nothing(panel).colour) == ("Not heard", "orange")


def test_the_node_page_reads_the_forms_that_the_lab_does_not_export():
    def drawn(title, legend, *samples):
        (query,) = [it["expr"] for it in panel_of("node", title)["targets"] if it["legendFormat"].endswith(legend)]
        query = query.replace("${node}", "a").replace("$__rate_interval", "20m").replace("${host}", "[cd]:9100")
        return promtool.expect(f"max by (gpu) ({query})", "30m", samples)

    gpu, first, second = promtool.gpu, ({"gpu": "0"}, 1), ({"gpu": "1"}, 1)
    series = [
        # Each form alone, and two events that are over and whose bits a maximum of the mask would lose.
        gpu("CLOCK_THROTTLE_REASONS", promtool.steps(1, m15=32, m16=128, m17=1)),
        gpu("DCGM_EXP_CLOCK_EVENTS_COUNT", 6, 1, clock_event="sw_thermal"),
        gpu("DCGM_EXP_CLOCK_EVENTS_COUNT", 0, 1, clock_event="hw_power_brake"),
        gpu("CLOCK_THROTTLE_REASONS", 64, node="b"),
        gpu("NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", 0),
        gpu("NVLINK_ERROR_DL_CRC", promtool.rising(10)),
        gpu("NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS", 1),
        gpu("POWER_MGMT_LIMIT", 400),
        promtool.series("node_infiniband_port_errors_received_total", promtool.rising(3), instance="c:9100"),
        promtool.series("node_infiniband_port_errors_received_total", promtool.rising(9), instance="d:9100"),
        promtool.series("node_uname_info", 1, instance="c:9100", nodename="a"),
        # The node had this address earlier.
        promtool.series("node_uname_info", promtool.steps(1, m5=None), instance="d:9100", nodename="a"),
    ]
    expected = [
        drawn("Clock events", "heat, by the driver", first, second),
        drawn("Clock events", "power brake", first),
        drawn("Clock events", "heat, by the hardware"),
        drawn("NVLink CRC errors", "{{gpu}}", ({"gpu": "0"}, 50)),
        drawn("NVLink recoveries", "failed", first),
        drawn("Power", "over the GPU's limit", ({}, 400 * 1.15)),
        drawn("RDMA link errors", "packets", ({}, 30)),
    ]
    assert promtool.run(promtool.world(promtool.Scenario("links", series, nodes="ab")), expected) == ""


@each_dashboard
def test_graphs_leave_no_gap_between_steps_and_mark_lone_samples(dashboard):
    """A median, a mean and a rise over a fault's window are no states."""
    graphs = [panel for panel in dashboard["panels"] if panel["type"] == "timeseries"]
    assert {(it["interval"], it["fieldConfig"]["defaults"]["custom"]["showPoints"]) for it in graphs} == {
        ("1m", "auto")
    }
    sampled = {
        panel["title"]
        for panel in graphs
        for target in panel["targets"]
        if "$__rate_interval" not in target["expr"] and not target["refId"].startswith("Red")
    }
    assert sampled <= {"GPU temperature", "GPU utilisation", "Utilisation", "RDMA link drops", "RDMA link errors"}


def test_a_fleet_panel_follows_the_pool_and_the_rack_or_says_that_it_cannot():
    for panel in DASHBOARDS["fleet.json"]["panels"]:
        for name in ("pool", "rack"):
            follows = all(f"${{{name}}}" in target["expr"] for target in panel["targets"])
            assert follows or re.search(rf"whichever [a-z ]*{name}", panel["description"]), panel["title"]


def test_several_racks_can_be_chosen_although_a_node_that_left_was_in_both():
    query = panel_of("fleet", "GPUs reporting")["targets"][0]["expr"]
    query = query.replace("${rack}", "(rack|old)").replace("${pool}", ".*").replace("$__range", "6h")
    stays = {"rack": promtool.steps(1, m5=None), "old": promtool.steps(None, m5=1, m10=None)}
    gone = [promtool.kube("labels", it, "gone", label_topology_kubernetes_io_rack=rack) for rack, it in stays.items()]
    assert promtool.run(promtool.world(promtool.Scenario("", gone)), [promtool.expect(query, "30m", [({}, 2)])]) == ""


def test_a_hundred_pools_that_overlap_fit_into_a_config_map():
    pools = [{"name": f"pool-{n}", "selector": f"example.com/team-{n}=yes"} for n in range(100)]
    assert max(map(len, dashboard_files(CatalogSettings.model_validate({"pools": pools})).values())) < 2**20


@pytest.mark.parametrize(("flags", "source"), [([], "default"), (["--datasource", "Mimir EU"], "Mimir EU")])
def test_they_open_on_the_default_data_source_or_the_one_named(tmp_path, flags, source):
    assert CliRunner().invoke(app, ["dashboards", "--dir", str(tmp_path), *flags]).exit_code == 0
    for name in DASHBOARDS:
        variable = json.loads((tmp_path / name).read_text())["templating"]["list"][0]
        assert (variable["type"], variable["current"]) == ("datasource", {"text": source, "value": source})


@each_dashboard
def test_it_can_be_provisioned_as_it_is(dashboard):
    panels = dashboard["panels"]
    assert len(dashboard["uid"]) <= 40
    assert len({panel["id"] for panel in panels}) == len(panels)
    assert {value for path, value in leaves(dashboard) if path.endswith("datasource/uid")} == {"${datasource}"}
    declared = {variable["name"] for variable in dashboard["templating"]["list"]}
    assert set(re.findall(r"\$\{?([a-z]\w*)", json.dumps(dashboard))) == declared
    cells = [
        {(x, y) for x in range(at["x"], at["x"] + at["w"]) for y in range(at["y"], at["y"] + at["h"])}
        for at in (panel["gridPos"] for panel in panels)
    ]
    assert not any(one & other for one, other in combinations(cells, 2))


def test_dashboards_and_alerts_read_only_metrics_that_we_export():
    process, fleet = definitions()
    texts = [*(alert.expr for alert in service_alerts().values()), json.dumps(DASHBOARDS)]
    read = {name.removesuffix("_bucket") for text in texts for name in re.findall(rf"{PREFIX}(?!agent_)(\w+)", text)}
    assert read <= process.keys() | fleet.keys()


def test_the_command_confines_every_query_to_the_configured_cluster(tmp_path):
    (tmp_path / "config.yaml").write_text("""telemetry: {selector: 'cluster="prod", job="dcgm"'}""")
    arguments = ["dashboards", "--config", str(tmp_path / "config.yaml"), "--dir", str(tmp_path / "out")]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    written = [json.loads((tmp_path / "out" / name).read_text()) for name in DASHBOARDS]
    for query in (re.sub(r"\$__\w+", "5m", query) for dashboard in written for query in queries(dashboard)):
        promql.validate(query)
        for selection in promql.selections(query):
            assert 'cluster="prod"' in selection.matchers, query
            assert ('job="dcgm"' in selection.matchers) != bool(re.match("gpu_remediator(?!_agent)", selection.metric))


def test_the_manual_lists_every_alert_with_its_severity():
    page = (Path(__file__).parents[2] / "docs/on-call.md").read_text()
    listed = dict(re.findall(r"^\| \[(GpuRemediator\w+)\]\S+ \| (\w+) \|", page, re.MULTILINE))
    assert listed == {name: alert.severity for name, alert in service_alerts().items()}
    assert PAUSE_UPGRADE in service_alerts()["GpuRemediatorUpgradeFailsChecks"].runbook


def test_a_job_that_two_nodes_stopped_counts_once_and_only_those_that_ran_again_are_timed():
    def drawn(title, *samples):
        query = re.sub(r"\$__\w+", "10m", panel_of("remediation", title)["targets"][0]["expr"])
        return promtool.expect(query, "20m", samples)

    def stalled(node, job, state, gpus):
        return promtool.series("gpu_remediator_stalled_gpus", gpus, repair_node=node, workload=job, state=state)

    def ended(outcome, le, each_minute):
        values = promtool.rising(each_minute)
        return promtool.series("gpu_remediator_job_stall_seconds_bucket", values, outcome=outcome, le=le)

    series = [
        stalled("a", "ml/llm", "Restarting", 64),
        stalled("b", "ml/llm", "Stopped", 64),
        stalled("a", "ml/eval", "Restarting", 8),
        stalled("b", "ml/eval", "Restarting", 8),
        *(ended("Running", le, count) for le, count in (("60", 0), ("120", 2), ("+Inf", 2))),
        *(ended("Lost", le, 1) for le in ("60", "120", "+Inf")),
    ]
    jobs = ({"workload": "ml/llm", "state": "Stopped"}, 64), ({"workload": "ml/eval", "state": "Restarting"}, 8)
    expected = [
        drawn("GPUs of stalled jobs", *jobs),
        drawn("Time to run again", ({}, 90)),
        drawn("How stops ended", ({"outcome": "Running"}, 20), ({"outcome": "Lost"}, 10)),
    ]
    assert promtool.run(series, expected) == ""
