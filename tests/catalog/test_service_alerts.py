"""The alerts about the remediator itself, under `promtool test rules`."""

from remediator.catalog.service import HEARTBEAT_ALERT, service_alerts
from tests.catalog.promtool import catalog_of, expect, rising, run, series, steps

OVERDUE = {"repair_node": "a", "phase": "AwaitingApproval", "urgent": "false"}
FIRING = 'group by (alertname) (ALERTS{alertstate="firing", alertname=~"GpuRemediator.*"})'
DOWN = "GpuRemediatorDown"
WHILE_UP = service_alerts().keys() - {DOWN, "GpuRemediatorExporterIgnored", "GpuRemediatorRulesFailing"}


def own(name, values, **labels):
    return series(f"gpu_remediator_{name}", values, **labels)


def trouble(**labels):
    return [
        own("breaker_open", 1, scope="fleet", cause="faults", **labels),
        own("repair_overdue_seconds", 0, repair_node="b", phase="NeedsAttention", urgent="true", **labels),
        own("repair_overdue_seconds", 3600, **OVERDUE, **labels),
        own("repair_overdue_seconds", 3600, **OVERDUE | {"phase": "Queued"}, **labels),
        own("stalled_gpus", 512, repair_node="a", **labels),
        own("check_stuck", 1, repair_node="d", cause="upgrade", **labels),
        own("check_stuck", 1, repair_node="e", cause="cannot-run", **labels),
        own("checks_all_slow_total", steps(0, m10=1), **labels),
        own("blind_nodes", 1, **labels),
        own("node_blind_seconds", rising(60), repair_node="c", **labels),
        own("notifications_total", rising(1), receiver="chat", result="failed", **labels),
        own("notifications_total", 3, receiver="chat", result="sent", **labels),
        own("heartbeat_timestamp_seconds", 60, **labels),
        own("leader", 1, **labels),
        own("repairs_held", 2, by="limit", **labels),
        own("slots_waiting_on_people", 1, **labels),
        own("evidence_available", 0, **labels),
        own("config_valid", 0, **labels),
    ]


def firing(at, *names):
    return expect(FIRING, at, [({"alertname": name}, 1) for name in {*names, HEARTBEAT_ALERT}])


def test_each_fires():
    assert run(trouble(), [firing("31m", *WHILE_UP)]) == ""
    assert run([own("leader", steps(1, m20=0))], [firing("22m"), firing("31m", DOWN)]) == ""


def test_none_fires_on_a_near_miss():
    calm = [
        own("breaker_open", steps(1, m5=None), scope="fleet", cause="not-ready"),
        own("repair_overdue_seconds", 3600, **OVERDUE | {"phase": "WaitingForIdle"}),
        own("repairs_held", steps(0, m5=2), by="limit"),
        own("repairs_held", 2, by="consent"),
        own("slots_waiting_on_people", 0),
        own("evidence_available", steps(1, m28=0)),
        own("config_valid", 1),
        own("leader", steps(1, m28=0), instance="old"),
        own("leader", steps(0, m30=1), instance="new"),
        own("heartbeat_timestamp_seconds", 0, instance="old"),
        own("heartbeat_timestamp_seconds", rising(60, -300), instance="new"),
        own("stalled_gpus", steps(None, m30=8), repair_node="a"),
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
