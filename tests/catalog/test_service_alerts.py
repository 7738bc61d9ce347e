"""The alerts about the remediator itself, under `promtool test rules`."""

from remediator.catalog.service import service_alerts
from tests.catalog.promtool import catalog_of, expect, run, series, steps

OVERDUE = {"repair_node": "a", "phase": "AwaitingApproval", "urgent": "false"}
FIRING = 'group by (alertname) (ALERTS{alertstate="firing", alertname=~"GpuRemediator.*"})'


def own(name, values, **labels):
    return series(f"gpu_remediator_{name}", values, **labels)


def trouble(**labels):
    return [
        own("breaker_open", 1, scope="fleet", cause="faults", **labels),
        own("repair_overdue_seconds", 0, repair_node="b", phase="NeedsAttention", urgent="true", **labels),
        own("repair_overdue_seconds", 3600, **OVERDUE, **labels),
        own("repairs_held", 2, by="limit", **labels),
        own("slots_waiting_on_people", 1, **labels),
        own("evidence_available", 0, **labels),
        own("config_valid", 0, **labels),
    ]


def firing(at, *names):
    return expect(FIRING, at, [({"alertname": name}, 1) for name in names])


def test_each_fires():
    assert run(trouble(), [firing("31m", *service_alerts())]) == ""


def test_none_fires_on_a_near_miss():
    calm = [
        own("breaker_open", steps(1, m5=None), scope="fleet", cause="not-ready"),
        own("repair_overdue_seconds", 3600, **OVERDUE | {"phase": "WaitingForIdle"}),
        own("repairs_held", steps(0, m5=2), by="limit"),
        own("repairs_held", 2, by="consent"),
        own("slots_waiting_on_people", 0),
        own("evidence_available", steps(1, m28=0)),
        own("config_valid", 1),
    ]
    assert run(calm, [firing("31m")]) == ""


def test_another_clusters_remediator_is_not_ours():
    catalog = catalog_of(telemetry={"selector": 'cluster="here"'})
    assert run(trouble(cluster="there"), [firing("31m")], catalog=catalog) == ""
    assert run(trouble(cluster="here"), [firing("31m", *service_alerts())], catalog=catalog) == ""
