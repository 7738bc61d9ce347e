"""The alerts about the remediator itself, under `promtool test rules`."""

import json

import pytest
from aiohttp import web

from remediator.catalog import Catalog
from remediator.catalog.service import HEARTBEAT_ALERT, service_alerts
from remediator.lab.stack.monitoring import Prometheus, scrape_job
from tests.api.cluster import wait_until
from tests.catalog.promtool import catalog_of, expect, gpu, rising, run, series, steps
from tests.clients.support import serving
from tests.install.chart import one, render

OVERDUE = {"repair_node": "a", "phase": "AwaitingApproval", "urgent": "false"}
FIRING = 'group by (alertname) (ALERTS{alertstate="firing", alertname=~"GpuRemediator.*"})'
DOWN = "GpuRemediatorDown"
IGNORED, FAILING = "GpuRemediatorExporterIgnored", "GpuRemediatorRulesFailing"
BLOCKED = "GpuRemediatorQueueBlocked"
WHILE_UP = service_alerts().keys() - {DOWN, IGNORED, FAILING, BLOCKED}
STALLED = {"repair_node": "a", "workload": "ml/llm", "cause": "its node is on hold", "command": "remediator release a"}


def own(name, values, /, **labels):
    return series(f"gpu_remediator_{name}", values, **labels)


def trouble(**labels):
    return [
        own("breaker_open", 1, scope="fleet", cause="faults", **labels),
        own("repair_overdue_seconds", 0, repair_node="b", phase="NeedsAttention", urgent="true", **labels),
        own("repair_overdue_seconds", 3600, **OVERDUE, **labels),
        own("repair_overdue_seconds", 3600, **OVERDUE | {"phase": "Queued"}, **labels),
        own("repair_overdue_seconds", 0, repair_node="p", phase="NeedsAttention", urgent="ticket", **labels),
        own("stalled_gpus", 512, **STALLED, urgent="true", **labels),
        own("parked_nodes", 2, **labels),
        own("parked_limit", 2, **labels),
        own("check_stuck", 1, repair_node="d", cause="upgrade", **labels),
        own("check_stuck", 1, repair_node="e", cause="cannot-run", **labels),
        own("checks_all_slow_total", steps(0, m10=1), **labels),
        own("blind_nodes", 1, **labels),
        own("node_blind_seconds", rising(60), repair_node="c", **labels),
        own("notifications_total", rising(1), receiver="chat", result="failed", **labels),
        own("notifications_total", 3, receiver="chat", result="sent", **labels),
        own("heartbeat_timestamp_seconds", 60, **labels),
        own("leader", 1, **labels),
        own("repair_info", 1, repair_node="q", held_by="limit", **labels),
        own("slots_waiting_on_people", 1, **labels),
        own("evidence_available", 0, **labels),
        own("config_valid", 0, **labels),
        own("unmatched_settings", 1, **labels),
        own("cannot_act", 1, cause="cannot list noderepairs", **labels),
        own("unreadable", 1, kind="NodeRepair", name="f-1", **labels),
        own("left_cordoned", 1, repair_node="g", **labels),
    ]


def firing(at, *names):
    return expect(FIRING, at, [({"alertname": name}, 1) for name in {*names, HEARTBEAT_ALERT}])


def test_each_fires():
    assert run(trouble(), [firing("31m", *WHILE_UP)]) == ""
    assert run([own("leader", steps(1, m20=0))], [firing("22m"), firing("31m", DOWN)]) == ""


def test_a_full_queue_pages_once_and_not_for_a_node_whose_job_pages():
    queued = [own("leader", 1), own("repair_info", 1, repair_node="a", held_by="limit")]
    assert run([*queued, own("slots_waiting_on_people", 0)], [firing("31m", BLOCKED)]) == ""
    stalled = own("stalled_gpus", 8, **STALLED, urgent="true")
    assert run([*queued, stalled], [firing("31m", "GpuRemediatorWorkStalled")]) == ""


def test_none_fires_on_a_near_miss():
    calm = [
        own("breaker_open", steps(1, m5=None), scope="fleet", cause="not-ready"),
        own("repair_overdue_seconds", 3600, **OVERDUE | {"phase": "WaitingForIdle"}),
        own("repair_info", steps(None, m5=1), repair_node="q", held_by="limit"),
        own("repair_info", 1, repair_node="r", held_by="consent"),
        own("parked_nodes", 1),
        own("parked_limit", 2),
        own("slots_waiting_on_people", 0),
        own("evidence_available", steps(1, m28=0)),
        own("config_valid", 1),
        own("unmatched_settings", 0),
        own("cannot_act", steps(None, m30=1), cause="cannot patch nodes"),
        own("leader", steps(1, m28=0), instance="old"),
        own("leader", steps(0, m30=1), instance="new"),
        own("heartbeat_timestamp_seconds", 0, instance="old"),
        own("heartbeat_timestamp_seconds", rising(60, -300), instance="new"),
        own("stalled_gpus", 8, **STALLED, urgent="false"),
        own("checks_all_slow_total", 2),
        own("blind_nodes", 1),
        own("node_blind_seconds", 600, repair_node="c"),
        own("notifications_total", rising(1), receiver="chat", result="failed"),
        own("notifications_total", rising(1), receiver="chat", result="sent"),
    ]
    assert run(calm, [firing("31m")]) == ""


def test_another_clusters_remediator_is_not_ours():
    catalog = catalog_of(telemetry={"selector": 'cluster="here"'})
    assert run(trouble(cluster="there"), [firing("31m", DOWN)], catalog=catalog) == ""
    assert run(trouble(cluster="here"), [firing("31m", *WHILE_UP)], catalog=catalog) == ""


def test_a_tenant_can_neither_page_nor_keep_a_page_from_going_out():
    assert run(trouble(namespace="team-b"), [firing("31m", DOWN, IGNORED)]) == ""
    assert run([own("leader", 1), *trouble(namespace="team-b")], [firing("31m")]) == ""


def test_an_exporter_under_another_name_is_reported_at_once_and_a_copy_of_a_real_one_is_not():
    def ignored(*pairs):
        query = f'group by (exporter, job) (ALERTS{{alertstate="firing", alertname="{IGNORED}"}})'
        return [expect(query, "1m", [({"exporter": exporter, "job": job}, 1) for exporter, job in pairs])]

    signs = {
        "agent": "gpu_remediator_agent_up",
        "nodeExporter": "node_boot_time_seconds",
        "kubeStateMetrics": "kube_node_created",
        "bmc": "ipmi_chassis_power_state",
        "controller": "gpu_remediator_leader",
    }
    renamed = [gpu("FB_USED", 1, job="theirs"), *(series(metric, 1, job="theirs") for metric in signs.values())]
    real = [gpu("FB_USED", 1), *(series(metric, 1) for metric in signs.values())]
    assert run(renamed, ignored(*((exporter, "theirs") for exporter in ("dcgm", *signs)))) == ""
    assert run([*renamed, *real], ignored()) == ""
    another_pool = gpu("GPU_TEMP_CELSIUS", 50, node="b", namespace="gpu")
    assert run([*real, another_pool], ignored(("dcgm", "nvidia-dcgm-exporter"))) == ""


async def test_a_check_that_fails_to_evaluate_raises_an_alert(tmp_path):
    """On the real Prometheus, since promtool gives up at the first error."""
    fans = ["a"]

    async def exporter(request):
        return web.Response(text="".join(f'fan_rpm{{fan="{name}"}} 1\n' for name in fans))

    groups = catalog_of(faults={"fan": {"scope": "fleet", "check": "fan_rpm < on () fan_rpm"}}).rule_groups()
    alert = next(rule for rule in groups[1]["rules"] if rule["alert"] == FAILING)
    (rules := tmp_path / "rules.json").write_text(json.dumps({"groups": groups}))
    raised = f'ALERTS{{alertname="{FAILING}"}}'
    async with serving(exporter) as url:
        jobs = [scrape_job("fans", url.removeprefix("http://"))]
        async with Prometheus(tmp_path, rule_files=[rules], jobs=jobs, flags=["--query.lookback-delta=5s"]) as store:
            quiet = (
                f'fan_rpm and on () ALERTS{{alertname="{HEARTBEAT_ALERT}"}} unless on () ({raised} or {alert["expr"]})'
            )
            await wait_until(lambda: store.query(quiet), "every rule runs")
            fans.append("b")
            await wait_until(lambda: store.query(raised), "the alert is raised")


@pytest.mark.parametrize("broken", ["gpus_reporting", "gpus_expected", "node_info"])
def test_so_does_a_rule_that_records_no_proof(broken):
    class Without(Catalog):
        def rule_groups(self):
            finding, service = super().rule_groups()
            kept = [rule for rule in finding["rules"] if rule.get("record") != f"gpu_remediator:{broken}"]
            return [finding | {"rules": kept}, service]

    capacity = series("kube_node_status_capacity", 1, node="@a", resource="nvidia_com_gpu")
    fleet = [own("leader", 1), gpu("FB_USED", 1), capacity]
    assert run(fleet, [firing("4m", FAILING)], catalog=Without()) == ""


def test_and_so_does_a_failure_that_only_prometheus_counts():
    def failures(group, namespace="monitoring"):
        return series(
            "prometheus_rule_evaluation_failures_total",
            rising(1),
            rule_group=f"/etc/rules.yaml;{group}",
            namespace=namespace,
        )

    fleet = [own("leader", 1), gpu("FB_USED", 1)]
    assert run([*fleet, failures("gpu-remediator-prod")], [firing("6m", FAILING)]) == ""
    assert run([*fleet, failures("theirs"), failures("gpu-remediator", "team-b")], [firing("6m")]) == ""


@pytest.mark.parametrize("external", [False, True])
def test_with_a_cluster_selector_the_charts_monitors_give_our_series_what_the_rules_ask_for(external):
    telemetry = {"selector": 'cluster="prod", region="eu"', "clusterIsExternal": external}
    manifests = render({"config": {"telemetry": telemetry}})

    def stamped(endpoints):
        return {
            it["targetLabel"]: it["replacement"] for it in endpoints[0].get("relabelings", ()) if "replacement" in it
        }

    labels = stamped(one(manifests, "ServiceMonitor")["spec"]["endpoints"])
    assert labels == stamped(one(manifests, "PodMonitor", "gpu-remediator-agent")["spec"]["podMetricsEndpoints"])
    assert labels == ({} if external else {"cluster": "prod", "region": "eu"})
    assert run(trouble(**labels), [firing("31m", *WHILE_UP)], catalog=catalog_of(telemetry=telemetry)) == ""
