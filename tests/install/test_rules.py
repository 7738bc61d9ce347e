"""The rules that Helm makes from its values are those that `remediator rules` makes from the rendered config."""

import json
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from remediator.catalog import library
from remediator.catalog.fault import Scope, parameter_type
from remediator.catalog.promql import STRING
from remediator.catalog.ranges import out_of_range
from remediator.cli import app
from remediator.core.faults import FaultKind
from tests.install.chart import Refused, config_text, one, parsed, render


def remediator(*arguments):
    ran = CliRunner().invoke(app, list(map(str, arguments)))
    assert ran.exit_code == 0, ran.output
    return ran.stdout


def without_layout(groups):
    """Where a query's lines break depends on the length of its values."""
    for rule in (rule for group in groups for rule in group["rules"]):
        rule["expr"] = re.sub(rf"({STRING})|\s+", lambda match: match[1] or "", rule["expr"])
    return [(group["name"], rule) for group in groups for rule in group["rules"]]


def agreed(directory, manifests):
    (config := directory / "config.yaml").write_text(config_text(manifests))
    remediator("check-config", config)
    from_helm = without_layout(one(manifests, "PrometheusRule")["spec"]["groups"])
    from_python = without_layout(parsed(remediator("rules", "--config", config))[0]["groups"])
    for ours, theirs in zip(from_helm, from_python, strict=True):
        assert ours == theirs
    return [rule for _, rule in from_helm]


def check_of(rules, name):
    return next(rule["expr"] for rule in rules if rule.get("labels", {}).get("check") == name)


def test_untuned_they_are_the_shipped_rules(tmp_path):
    rules = agreed(tmp_path, render({"monitoring": {"alertmanagerConfig": False}}))
    assert not any("namespace" in rule.get("labels", ()) for rule in rules)


def test_a_threshold_reaches_both_the_rule_and_the_controller(tmp_path):
    manifests = render(None, "--set", "config.faults.gpu-hot.parameters.limit=83,config.faults.gpu-hot.for=90m")
    rules = agreed(tmp_path, manifests)
    assert re.search(r"DCGM_FI_DEV_GPU_TEMP\{[^}]*\}>=83<125", check_of(rules, "gpu-hot"))
    assert next(rule for rule in rules if rule.get("alert") == "GpuHot")["for"] == "1h30m"
    assert parsed(config_text(manifests))[0]["faults"] == {"gpu-hot": {"for": "90m", "parameters": {"limit": 83}}}


def test_alerts_carry_the_namespace_that_the_operator_matches_on_but_keep_a_jobs_own(tmp_path):
    alerts = {rule["alert"]: rule for rule in agreed(tmp_path, render(namespace="ops")) if "alert" in rule}
    assert alerts["GpuXid"]["labels"]["namespace"] == "ops"
    assert alerts["GpuRemediatorHeartbeat"]["labels"]["namespace"] == "ops"
    unstamped = {rule["labels"]["fault"] for rule in alerts.values() if "namespace" not in rule["labels"]}
    assert "straggler" in unstamped
    assert not any(action.disrupts for name in unstamped for action in library.shipped_faults()[name].ladder)


@pytest.mark.parametrize(
    "telemetry",
    [
        {
            "selector": '{cluster = "prod", region=\'eu 1\', job=~"a|b\\\\.c",}',
            "jobs": {"dcgm": ["a.b", "c"], "bmc": "d"},
        },
        {"selector": {"cluster": "prod", "namespace": "gpu"}, "clusterIsExternal": "yes", "jobs": {"agent": "x"}},
        {
            "rackLabel": "example.com/rackName",
            "nvlinkDomainLabel": "a-b",
            "stepTimeMetric": "step",
            "ncclTimeoutMetric": "late",
        },
    ],
)
def test_site_labels(tmp_path, telemetry):
    alerts = {"runbookUrl": "https://wiki/a?b=<c>&d", "eventHold": "90s", "labels": {"team": "gpu", "cluster": "other"}}
    assert agreed(tmp_path, render({"config": {"telemetry": telemetry, "alerts": alerts}}))


_DURATIONS = st.sampled_from(["1s", "90s", "1.5h", "1h 30m", "2w", "1500ms", "36h"])
_PARAMETERS = {
    "duration": _DURATIONS,
    "text": st.sampled_from(["/|/data", 'a"b\\.c', "é<&>"]),
}


def values_like(default):
    if parameter_type(default) != "number":
        return _PARAMETERS[parameter_type(default)]
    return st.sampled_from([default + 1, default + 0.5, default / 2, default * 100_000, default])


def tunings(name, fault):
    parameters = st.fixed_dictionaries({key: values_like(default) for key, default in fault.parameters.items()})

    def in_range(drawn):
        kept = dict(fault.parameters)
        for key, value in drawn.items():
            kept |= {} if any(out_of_range(name, kept | {key: value})) else {key: value}
        return {
            key: int(value) if isinstance(value, float) and value % 1 == 0 else value for key, value in kept.items()
        }

    keys = {"parameters": parameters.map(in_range), "runbookUrl": st.sampled_from([None, "https://wiki/x"])}
    if name != "xid":
        heavier = [] if fault.scope is Scope.FLEET else [["restart-workload"], ["notify", "reboot"], ["quarantine"]]
        keys |= {"ladder": st.sampled_from([None, ["none"], ["notify"], *heavier]), "avoid": st.booleans()}
    if fault.kind is FaultKind.STATE:
        keys["for"] = st.sampled_from([None, 0, "0s"]) | _DURATIONS
    return st.fixed_dictionaries(keys)


@settings(max_examples=4, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.fixed_dictionaries({name: tunings(name, fault) for name, fault in library.shipped_faults().items()}))
def test_every_threshold_wait_and_ladder_at_once(tmp_path_factory, faults):
    assert agreed(tmp_path_factory.mktemp("rules"), render({"config": {"faults": faults}}))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"faults": {"gpu-hott": {"avoid": True}}}, "config.faults.gpu-hott: this is misspelt"),
        ({"faults": {"gpu-hot": {"parameters": {"limt": 80}}}}, "gpu-hot has: limit, memoryLimit"),
        ({"faults": {"gpu-hot": {"parameters": {"limit": "80) or vector(1"}}}}, "limit: must be a number, like 85"),
        ({"faults": {"ecc-spike": {"parameters": {"window": 600}}}}, "window: must be a duration, like 10m"),
        ({"faults": {"gpu-hot": {"overrides": [{"model": "T4"}]}}}, "gpu-hot.overrides: .* `remediator chart-rules"),
        ({"telemetry": {"nodeLabels": ["host"]}}, "telemetry.nodeLabels: .* `remediator chart-rules"),
        ({"telemetry": {"selector": "cluster=prod"}}, "write label matchers"),
        ({"telemetry": {"selector": 'cluster=~"a|b"'}}, "only one plain value"),
    ],
)
def test_what_helm_cannot_compile_is_refused_with_the_way_out(config, cause):
    with pytest.raises(Refused, match=cause):
        render({"config": config})


STRUCTURAL = """\
monitoring: {namespace: metrics}
config:
  prometheus: {timeout: 20s}
  telemetry: {nodeLabels: [host], selector: 'cluster="a"'}
  faults:
    63: {parameters: {times: 3}, ladder: [reset-gpu]}
    gpu-hot:
      avoid: true
      overrides: [{model: T4, parameters: {limit: 88}}]
    fan-stopped: {scope: host, check: node_hwmon_fan_rpm < 500, labels: [namespace]}
"""


def test_the_compiler_takes_over_for_structure_and_its_output_cannot_go_stale(tmp_path):
    (values := tmp_path / "values.yaml").write_bytes(b"\xef\xbb\xbf" + STRUCTURAL.replace("\n", "\r\n").encode())
    (compiled := tmp_path / "compiled.yaml").write_text(remediator("chart-rules", values))
    manifests = render(None, "-f", values, "-f", compiled)
    assert "node_hwmon_fan_rpm" in check_of(agreed(tmp_path, manifests), "fan-stopped")
    assert 'cluster=\\"a\\"' in one(manifests, "ConfigMap", "gpu-remediator-dashboard-fleet")["data"].popitem()[1]
    with pytest.raises(Refused, match=r"config\.faults has changed since"):
        render(STRUCTURAL.replace("88", "89"), "-f", compiled)


def test_the_compiler_names_a_mistakes_line_in_the_values_file(tmp_path):
    (values := tmp_path / "values.yaml").write_text(STRUCTURAL.replace("avoid", "avodi"))
    ran = CliRunner().invoke(app, ["chart-rules", str(values)])
    assert ran.exit_code == 2
    assert "values.yaml:8: config.faults.gpu-hot.avodi: unknown key; did you mean avoid?" in ran.stderr


def test_the_compiler_does_not_take_a_config_file_for_values_without_tuning(tmp_path):
    (values := tmp_path / "config.yaml").write_text("faults: {gpu-hot: {for: 1m}}")
    ran = CliRunner().invoke(app, ["chart-rules", str(values)])
    assert ran.exit_code == 2
    assert "belong under `config`: faults" in ran.stderr


@pytest.mark.parametrize("compiled", [False, True])
def test_the_namespaces_that_the_chart_knows_are_believed_unless_the_config_names_others(tmp_path, compiled):
    (values := tmp_path / "values.yaml").write_text("config: {telemetry: {namespaces: {bmc: [plant, hall]}}}")
    (rules := tmp_path / "compiled.yaml").write_text(remediator("chart-rules", values) if compiled else "")
    site = {"monitoring": {"namespace": "metrics"}, "dcgmExporter": {"namespace": "gpu"}}
    text = json.dumps(agreed(tmp_path, render(site, "-f", values, "-f", rules, namespace="ops")))
    believed = set(re.findall(r'namespace=~\\"(.*?)\\"', text))
    assert believed == {"gpu|", "metrics|kube-system|", "plant|hall|", "ops|", "gpu-remediator-jobs|"}


def test_the_rules_fit_the_annotation_of_a_client_side_apply():
    telemetry = {"selector": {"cluster": "prod", "region": "eu-west-1"}}
    assert len(json.dumps(one(render({"config": {"telemetry": telemetry}}), "PrometheusRule"))) < 262_144
