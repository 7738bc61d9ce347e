"""A check of one's own that can take a node out can also see it recover, and only then."""

import shutil
import subprocess
from contextlib import aclosing
from pathlib import Path

import pytest
from aiohttp import web
from typer.testing import CliRunner

from remediator.cli import app
from remediator.clients.endpoint import Endpoint
from remediator.clients.prometheus import Prometheus, PrometheusError
from remediator.controller.prometheus.answers import Answerer
from remediator.core.model.snapshot import Question, Topic
from remediator.lab.stack.programs import find_programs
from tests.catalog.promtool import Scenario, Series, catalog_of, expect, run, series, steps, world
from tests.clients.support import serving

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMED = '"node", "$1", "instance", "(.*)-bmc:.*"'
FAN = f"label_replace(ipmi_fan_speed_rpm, {NAMED})"
CHECKS = {
    "node": {"scope": "node", "check": f"{FAN} < 500"},
    "host": {"scope": "host", "check": f"{FAN} < 500"},
    "gpu": {"check": f"{FAN} < 500"},
    "labelled": {"scope": "node", "labelled": True, "check": f"{FAN} < 500"},
    "outside": {"scope": "host", "check": f"label_replace(min by (instance) (500 > ipmi_fan_speed_rpm), {NAMED})"},
    "range": {"scope": "host", "check": f"label_replace(min_over_time(ipmi_fan_speed_rpm[1m]), {NAMED}) < 500"},
    "joined": {"scope": "host", "check": "(ipmi_fan_speed_rpm < 500) * on (instance) group_left (node) bmc_of"},
    "mirrored": {"scope": "node", "check": "bmc_of * on (instance) group_right (node) ipmi_fan_speed_rpm < 500"},
    "guarded": {"scope": "node", "check": f"{FAN} < 500 and on (node) kube_node_created"},
    "inputs": {"scope": "node", "check": f"{FAN} < 500", "inputs": ["ipmi_fan_speed_rpm"]},
    "state": {"scope": "node", "check": f'label_replace(fan_info{{state="stopped"}}, {NAMED})'},
    "guard-first": {"scope": "node", "check": f"kube_node_created and on (node) {FAN} < 500"},
    "info-first": {"scope": "node", "check": f"(bmc_of * on (node) {FAN}) < 500"},
    "ratio": {"scope": "node", "check": f"bmc_of / on (node) group_right () ({FAN} + 1) > 0.5"},
    "scalar": {"scope": "node", "check": f"scalar(max(bmc_of)) > {FAN}"},
    "ignoring": {
        "scope": "node",
        "check": "min by (instance) (ipmi_fan_speed_rpm) * ignoring (node) group_left (node) bmc_of < 500",
    },
    "twice-listed": {"scope": "node", "check": "(ipmi_fan_speed_rpm < 500) * on (instance) group_left (node) named"},
    "one-of-many": {"scope": "node", "check": 'carrier{device="ib0"} == 0'},
    "counted": {"scope": "node", "check": f'count by (node) (label_replace(fan_info{{state="stopped"}}, {NAMED})) > 0'},
    "built-unless": {"scope": "node", "check": "$failing(fan-host) unless on (node) kube_node_created > 0"},
    "built-and": {"scope": "node", "check": "$failing(fan-host) and on (node) kube_node_created"},
    "not-in-a-window": {"scope": "node", "check": f"{FAN} < 500 and on () absent(maintenance_window)"},
    "tainted": {"scope": "node", "check": 'sum by (node) (kube_node_spec_taint{key="bad"}) > 0'},
    "built-on": {"scope": "node", "check": "$failing(fan-host)"},
}


def bmc(metric, values, **labels):
    return series(metric, values, instance="a-bmc:623", name='a "fan"', **labels)


@pytest.mark.parametrize("telemetry", [{}, {"nodeLabels": ["Hostname"]}], ids=str)
def test_a_check_that_names_its_node_fires_clears_and_goes_blind(telemetry):
    faults = {f"fan-{name}": {**fault, "ladder": ["quarantine"]} for name, fault in CHECKS.items()}
    catalog = catalog_of(faults=faults, telemetry=telemetry)
    fleet = [
        *world(Scenario("", [], nodes="ab")),
        bmc("ipmi_fan_speed_rpm", steps(0, m5=9000, m10=None), Hostname="the-exporters-own"),
        bmc("fan_info", steps(1, m5=None), state="stopped"),
        bmc("fan_info", steps(None, m5=1, m10=None), state="turning"),
        Series("bmc_of", steps(1), {"instance": "a-bmc:623", "node": "a"}),
        Series("named", steps(1), {"instance": "a-bmc:623", "node": "a"}),
        *(Series("named", steps(None, m6=1), {"instance": "b-bmc:623", "node": "b", "v": it}) for it in "12"),
        Series("carrier", steps(0, m5=1, m10=None), {"node": "a", "device": "ib0"}),
        series("kube_node_spec_taint", steps(1, m5=None), node="a", key="bad"),
        series("kube_node_spec_taint", steps(1, m10=None), node="a", key="unschedulable"),
        Series("carrier", steps(1), {"node": "a", "device": "lo"}),
    ]
    alerts = 'group by (fault, node) (ALERTS{alertstate="firing", fault=~"fan-.*"})'
    expected = [expect(alerts, "3m", [({"fault": name, "node": "a"}, 1) for name in faults]), expect(alerts, "8m", [])]
    for name in faults:
        for query in (catalog.queries.inputs(name, ["a", "b"]), catalog.queries.oldest_inputs(name, ["a", "b"])):
            expected += [expect(query, "8m", [({"node": "a"}, 480)]), expect(query, "12m", [])]
    assert run(fleet, expected, catalog=catalog) == ""


@pytest.mark.parametrize("check", ["host", "inputs"])
def test_a_sensor_without_a_reading_is_no_recovery(check):
    catalog = catalog_of(faults={"fan": CHECKS[check]})
    fleet = [*world(Scenario("", [])), bmc("ipmi_fan_speed_rpm", steps(0, m5=float("nan")))]
    query = catalog.queries.inputs("fan", ["a"])
    assert run(fleet, [expect(query, "3m", [({"node": "a"}, 180)]), expect(query, "8m", [])], catalog=catalog) == ""


@pytest.mark.parametrize("fault", ["fan", "gpu-hot"])
async def test_a_refused_query_of_ones_own_blinds_the_controller_to_that_fault_alone(fault):
    async def refuse(_):
        return web.json_response({"status": "error", "error": "same labelset"}, status=422)

    asked = {"a": frozenset(Question(topic, fault) for topic in (Topic.INPUTS, Topic.OLDEST_INPUTS))}
    async with serving(refuse) as url, aclosing(Prometheus(Endpoint(url=str(url)))) as prometheus:
        answering = Answerer(prometheus, catalog_of(faults={"fan": CHECKS["host"]}).queries).answer(asked, 0)
        if fault == "fan":
            answers = await answering
            assert (answers.inputs, answers.oldest_inputs) == ({("a", "fan"): {}}, {})
        else:
            with pytest.raises(PrometheusError, match="same labelset"):
                await answering


def test_the_recipe_for_promtool_passes_and_notices_a_wrong_limit(tmp_path):
    def tested(values):
        (tmp_path / "values.yaml").write_text(values)
        rendered = CliRunner().invoke(app, ["rules", "--config", str(tmp_path / "values.yaml")])
        (tmp_path / "rules.yaml").write_text(rendered.stdout)
        command = [find_programs("promtool")["promtool"], "test", "rules", "rules-test.yaml"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    shutil.copy(EXAMPLES / "rules-test.yaml", tmp_path)
    values = (EXAMPLES / "values.yaml").read_text()
    assert "SUCCESS" in (done := tested(values)).stdout, done
    assert 'fault="gpu-hot", node="gpu-2"' in tested(values.replace("limit: 91", "limit: 81")).stderr
