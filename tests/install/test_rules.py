"""The rules that the chart's hook writes are those that `remediator rules` makes from the rendered config."""

import json
import re
from collections import defaultdict
from pathlib import Path

import pytest
from typer.testing import CliRunner

from remediator.catalog import library
from remediator.catalog.promql import STRING
from remediator.cli import app
from remediator.config import ConfigError, load_config
from remediator.config.written import CHART_ONLY
from tests.install.chart import NAME, chart, config_text, hook_job, one, parsed, render, written_by_hook


def remediator(*arguments):
    ran = CliRunner().invoke(app, list(map(str, arguments)))
    assert ran.exit_code == 0, ran.output
    return ran.stdout


def without_layout(groups):
    for rule in (rule for group in groups for rule in group["rules"]):
        rule["expr"] = re.sub(rf"({STRING})|\s+", lambda match: match[1] or "", rule["expr"])
    return [(group["name"], rule) for group in groups for rule in group["rules"]]


def agreed(directory, manifests):
    from_helm = without_layout(written_by_hook(directory, manifests)[NAME]["spec"]["groups"])
    config = directory / "config.yaml"
    from_python = without_layout(parsed(remediator("rules", "--config", config))[0]["groups"])
    for ours, theirs in zip(from_helm, from_python, strict=True):
        assert ours == theirs
    return [rule for _, rule in from_helm]


def check_of(rules, name):
    return next(rule["expr"] for rule in rules if rule.get("labels", {}).get("check") == name)


def test_untuned_they_are_the_shipped_rules(tmp_path):
    rules = agreed(tmp_path, render({"monitoring": {"alertmanagerConfig": False}}))
    assert not any("namespace" in rule.get("labels", ()) for rule in rules)


@pytest.mark.parametrize(
    ("more", "namespace"),
    [
        ({}, NAME),
        ({"monitoring": {"namespace": "obs"}, "dcgmExporter": {"namespace": "gpu"}}, "ops"),
        ({"monitoring": {"namespace": "obs", "alertmanagerConfig": False}}, NAME),
    ],
)
def test_the_commands_read_a_values_file_as_the_chart_does(tmp_path, more, namespace):
    values = parsed((Path(__file__).parents[2] / "examples" / "values.yaml").read_text())[0] | more
    values["config"]["telemetry"]["namespaces"] = {"bmc": "out-of-band"}
    (path := tmp_path / "values.yaml").write_text(json.dumps(values))
    from_helm = written_by_hook(tmp_path, render(values, namespace=namespace))[NAME]["spec"]["groups"]
    from_values = parsed(remediator("rules", "--config", path, "--namespace", namespace))[0]["groups"]
    assert without_layout(from_values) == without_layout(from_helm)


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
    "selector",
    [
        '{cluster = "prod", region=\'eu 1\', job=~"a|b\\\\.c",}',
        r"""a="x\"y\\z", b='it\'s "so"', c=`\n$1`, d="\u00e9", e="no", namespace="gpu" """,
        {"cluster": "prod", "namespace": "gpu", "zone": 1_000_000},
    ],
)
def test_the_monitors_stamp_the_labels_that_the_rules_ask_for(tmp_path, selector):
    manifests = render({"config": {"telemetry": {"selector": selector}}})
    assert agreed(tmp_path, manifests)
    stamps = one(manifests, "ServiceMonitor")["spec"]["endpoints"][0]["relabelings"]
    stamped = {it["targetLabel"]: it["replacement"].replace("$$", "$") for it in stamps}
    assert stamped == load_config(tmp_path / "config.yaml").telemetry.cluster


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"faults": {"gpu-hott": {"avoid": True}}}, "faults.gpu-hott.*gpu-hot"),
        ({"faults": {"gpu-hot": {"parameters": {"limt": 80}}}}, "limt: .*limit"),
        ({"faults": {"gpu-hot": {"parameters": {"limit": "80) or vector(1"}}}}, "limit: must be a number"),
        ({"faults": {"gpu-hot": {"parameters": {"limit": 185}}}}, "limit: must be .* at most 124, not 185"),
        ({"faults": {"ecc-spike": {"parameters": {"window": 600}}}}, "window: must be a duration"),
        ({"consent": {"faults": {"gpu-lsot": "auto"}}}, "consent.faults.gpu-lsot: unknown fault"),
        ({"maintenance": {"freezes": [{"from": "2027-02-01", "to": "2027-01-01"}]}}, "maintenance.freezes.0"),
        ({"telemetry": {"selector": "cluster=prod"}}, "write label matchers"),
        ({"telemetry": {"selector": 'cluster=~"a|b"'}}, "one value"),
    ],
)
def test_the_hook_refuses_what_the_controller_would(tmp_path, config, cause):
    with pytest.raises(ConfigError, match=cause):
        written_by_hook(tmp_path, render({"config": config}))


def test_the_hook_refuses_more_rules_than_the_operator_loads(tmp_path):
    faults = {f"own-{n}": {"scope": "host", "check": f"node_load1 > {n}"} for n in range(400)}
    with pytest.raises(ConfigError, match="the Prometheus operator loads at most 512 KiB"):
        written_by_hook(tmp_path, render({"config": {"faults": faults}}))


def test_the_hooks_account_may_only_patch_what_the_hook_writes(tmp_path):
    manifests = render({"dashboards": {"namespace": "grafana"}})
    roles = [each for each in manifests if each["kind"] == "Role" and "helm.sh/hook" in str(each["metadata"])]
    rights = {(it["metadata"]["namespace"], name) for it in roles for name in it["rules"][0]["resourceNames"]}
    assert {(len(it["rules"]), *it["rules"][0]["verbs"]) for it in roles} == {(1, "patch")}
    assert {name for _, name in rights} == written_by_hook(tmp_path, manifests).keys()
    made = {(it["metadata"].get("namespace"), it["metadata"]["name"]) for it in manifests}
    assert rights <= made
    assert hook_job(manifests)["spec"]["template"]["spec"]["serviceAccountName"] == f"{NAME}-hook"


def test_under_argo_cd_the_hook_follows_what_it_fills_in_and_waits_for_no_pod(tmp_path):
    """Argo CD starts a wave when the last is healthy, and ends a sync at once if its last wave has no hook."""
    manifests, waves = render(), defaultdict(set)
    filled = written_by_hook(tmp_path, manifests)
    for each in manifests:
        notes = each["metadata"].get("annotations") or {}
        assert notes.get("argocd.argoproj.io/hook") == ("Sync" if "helm.sh/hook" in notes else None)
        wave = int(notes.get("argocd.argoproj.io/sync-wave", notes.get("helm.sh/hook-weight", 0)))
        is_filled = each["metadata"]["name"] in filled and not (each.get("spec") or each.get("data"))
        is_filled &= each["kind"] in ("PrometheusRule", "ConfigMap")
        waves[each["kind"] if "helm.sh/hook" in notes else "filled" if is_filled else "rest"].add(wave)
    order = [waves[it] for it in ("filled", "Role", "RoleBinding", "Job", "rest")]
    assert order == [{-4}, {-3}, {-2}, {-1}, {0}]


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


def test_every_setting_works_from_the_values_alone(tmp_path):
    (values := tmp_path / "values.yaml").write_bytes(b"\xef\xbb\xbf" + STRUCTURAL.replace("\n", "\r\n").encode())
    assert "is valid" in remediator("check-config", values)
    manifests = render(None, "-f", values)
    assert "node_hwmon_fan_rpm" in check_of(agreed(tmp_path, manifests), "fan-stopped")
    assert 'cluster=\\"a\\"' in written_by_hook(tmp_path, manifests)[f"{NAME}-dashboard-fleet"]["data"].popitem()[1]


def test_a_value_names_the_data_source_of_the_dashboards(tmp_path):
    written = written_by_hook(tmp_path, render({"dashboards": {"datasource": "Mimir: EU"}}))
    dashboard = json.loads(written[f"{NAME}-dashboard-node"]["data"][f"{NAME}-node.json"])
    assert dashboard["templating"]["list"][0]["current"] == {"text": "Mimir: EU", "value": "Mimir: EU"}


def test_values_that_hold_compiled_rules_get_todays(tmp_path):
    stale = {"source": {}, "groups": [{"name": "old", "rules": []}], "dashboards": {"fleet.json": "{}"}}
    assert written_by_hook(tmp_path, render({"compiledRules": stale})) == written_by_hook(tmp_path, render())


@pytest.mark.parametrize(
    ("written", "groups", "detects"),
    [
        ({"nodes": {"rackLabel": "a/row"}}, "a/row", "label_a_row"),
        ({"telemetry": {"rackLabel": "a/row"}}, "a/row", "label_a_row"),
        ({"nodes": {"selector": "gpu"}, "telemetry": {"rackLabel": "a/row"}}, "a/row", "label_a_row"),
        ({"nodes": {"rackLabel": "a/row"}, "telemetry": {"rackLabel": "b"}}, "a/row", "label_b"),
    ],
)
def test_the_two_rack_labels_default_to_each_other(tmp_path, written, groups, detects):
    rules = json.dumps(agreed(tmp_path, render({"config": written})))
    assert (f'\\"{detects}\\"' in rules, "kubernetes_io_rack" in rules) == (True, False)
    assert load_config(tmp_path / "config.yaml").rack_label == groups


def test_check_config_names_a_mistakes_line_in_the_values_file(tmp_path):
    (values := tmp_path / "values.yaml").write_text(STRUCTURAL.replace("avoid", "avodi"))
    ran = CliRunner().invoke(app, ["check-config", str(values)])
    assert ran.exit_code == 2
    assert "values.yaml:8: config.faults.gpu-hot.avodi: unknown key; did you mean avoid?" in ran.stderr


@pytest.mark.parametrize(
    "text", ["image: {tag: x}", "config: {}", "config:\nrbac: {}", "webhook: {rotation: a}\nagent: {}"]
)
def test_check_config_takes_values_that_leave_the_config_alone(tmp_path, text):
    (values := tmp_path / "values.yaml").write_text(text)
    assert "is valid" in remediator("check-config", values)


def test_check_config_refuses_a_value_that_the_chart_does_not_have(tmp_path):
    (values := tmp_path / "values.yaml").write_text("image: {tag: x}\nconfg: {mode: enforce}")
    ran = CliRunner().invoke(app, ["check-config", str(values)])
    assert (ran.exit_code, "no such values: confg" in ran.stderr) == (2, True)


def test_check_config_knows_every_value_of_the_chart():
    assert json.loads((chart() / "values.schema.json").read_text())["properties"].keys() == {*CHART_ONLY, "webhook"}


def test_check_config_finds_a_key_that_belongs_under_config(tmp_path):
    (values := tmp_path / "config.yaml").write_text("config: {mode: shadow}\nfaults: {gpu-hot: {for: 1m}}")
    ran = CliRunner().invoke(app, ["check-config", str(values)])
    assert ran.exit_code == 2
    assert "belong under `config`: faults" in ran.stderr


def test_check_config_takes_a_config_with_empty_keys_for_no_values(tmp_path):
    (config := tmp_path / "config.yaml").write_text("prometheus: {url: 'http://p'}\nwebhook: {tokenFile: t}\nidle:\n")
    assert "is valid" in remediator("check-config", config)


def test_the_namespaces_that_the_chart_knows_are_believed_unless_the_config_names_others(tmp_path):
    (values := tmp_path / "values.yaml").write_text("config: {telemetry: {namespaces: {bmc: [plant, hall]}}}")
    site = {"monitoring": {"namespace": "metrics"}, "dcgmExporter": {"namespace": "gpu"}}
    text = json.dumps(agreed(tmp_path, render(site, "-f", values, namespace="ops")))
    believed = set(re.findall(r'namespace=~\\"(.*?)\\"', text))
    assert believed == {"gpu|", "metrics|kube-system|", "plant|hall|", "ops|", "gpu-remediator-jobs|"}
