"""What the rules record and send: the values and labels that the controller relies on."""

import pytest

from remediator.catalog import Catalog
from tests.catalog.promtool import Scenario, expect, gpu, logged, run, series, steps, world

GPU = {"node": "a", "gpu": "0", "uuid": "GPU-a0"}


def recorded(at, *samples, fault="xid-79"):
    query = f'max without (check, fault, xid) (gpu_remediator:check{{fault="{fault}"}})'
    return expect(query, at, [(GPU | {"source": source}, value) for source, value in samples])


def on_node(*all_series):
    return world(Scenario("", all_series))


def test_every_check_proves_that_it_was_evaluated_and_a_healthy_node_adds_three_series():
    catalog = Catalog()
    checks = {catalog.remedy(name).check for name in catalog.names()}
    healthy = [gpu("FABRIC_HEALTH_MASK", 426), gpu("CLOCK_THROTTLE_REASONS", 4), gpu("FABRIC_MANAGER_STATUS", 3)]
    expressions = [
        expect("gpu_remediator:check + 0", "5m", [({"check": check}, 300) for check in checks]),
        expect('count({__name__=~"gpu_remediator:.*", node="a"})', "5m", [({}, 3)]),
        expect("gpu_remediator:gpus_reporting + 0", "5m", [({"node": "a"}, 2)]),
    ]
    assert run(on_node(*healthy), expressions) == ""


def test_each_signal_of_an_event_has_its_own_series_and_an_exact_value():
    signals = [
        gpu("XID_ERRORS", steps(0, m2=79, m6=None)),
        gpu("DCGM_EXP_XID_ERRORS_COUNT", steps(None, m2=1, m4=2, m6=None), xid="79"),
        gpu("DCGM_EXP_XID_ERRORS_TOTAL", steps(None, m2=1, m4=2, m6=None), xid="79"),
        gpu("ECC_DBE_VOL_TOTAL", steps(3, m2=4)),
        logged(48, 2),
    ]
    agent = [({"node": "a", "uuid": "GPU-a0", "source": "agent"}, 120)]
    expressions = [
        recorded("1m"),
        recorded("2m", ("gauge", 1), ("recent", 0), ("window", 1), ("total", 1)),
        recorded("5m", ("gauge", 1), ("recent", 0), ("window", 2), ("total", 2)),
        recorded("6m", ("recent", 0)),
        recorded("9m"),
        recorded("3m", ("counter", 4), fault="ecc-double-bit"),
        expect('max without (check, fault, xid) (gpu_remediator:check{fault="xid-48"})', "9m", agent),
    ]
    assert run(on_node(*signals), expressions) == ""


def test_an_event_keeps_its_series_when_pods_and_exporters_change():
    gauges = [
        gpu("XID_ERRORS", steps(79, m3=None), pod="one"),
        gpu("XID_ERRORS", steps(None, m3=79, m6=None), pod="two"),
        gpu("XID_ERROR", steps(None, m6=79), instance="new", err_code="79"),
    ]
    assert run(on_node(*gauges), [recorded(f"{at}m", ("gauge", 1), ("recent", 0)) for at in range(10)]) == ""


@pytest.mark.parametrize(("fatal", "later"), [(62, 45), (48, 63)])
def test_a_code_shown_for_one_scrape_between_two_evaluations_is_remembered(fatal, later):
    gauge = gpu("XID_ERRORS", [0] * 5 + [fatal] + [later] * 10)
    expressions = [recorded("2m", ("recent", 0), fault=f"xid-{fatal}")]
    assert run(on_node(gauge), expressions, interval="15s") == ""


def test_a_fatal_xid_is_one_alert_with_its_labels_and_runbook_on_seven_mig_slices():
    slices = [gpu("XID_ERRORS", 79, GPU_I_ID=str(part), pod=f"pod-{part}") for part in range(7)]
    alert = {
        "exp_labels": GPU | {"fault": "xid-79", "xid": "79", "severity": "critical"},
        "exp_annotations": {
            "summary": "Xid 79 on a, GPU 0",
            "description": "`remediator faults xid-79` prints the runbook.",
            "runbook_url": "docs/faults.md#xid-79",
        },
    }
    alerts = [{"eval_time": "0s", "alertname": "GpuXid", "exp_alerts": [alert]}]
    assert run(on_node(*slices), alerts=alerts, interval="1s", evaluation="1s") == ""


def test_no_critical_check_fails_around_a_reboot_or_a_paused_exporter():
    def through(value, after=None):
        return steps(value, m10=None, m16=value if after is None else after)

    readings = {"GPU_TEMP": 60, "FB_USED": 1, "ECC_DBE_VOL_TOTAL": 2, "FABRIC_MANAGER_STATUS": 3}
    node = [gpu(name, through(value), index) for name, value in readings.items() for index in range(2)]
    node += [
        series("kube_node_status_allocatable", steps(2, m10=0, m18=2), node="a", resource="nvidia_com_gpu"),
        series("kube_node_status_capacity", 2, node="a", resource="nvidia_com_gpu"),
        series("kube_node_status_condition", steps(1, m11=0, m15=1), node="a", condition="Ready", status="true"),
        series("node_boot_time_seconds", through(-1e6, 14 * 60), node="a"),
        series("node_infiniband_state_id", steps(4, m10=None, m16=1, m19=4), node="a"),
        series("node_infiniband_link_downed_total", steps(0, m10=None, m16=1, m17=4), node="a"),
    ]
    catalog = Catalog()
    critical = "|".join(name for name in catalog.names() if catalog.remedy(name).critical)
    assert (
        run(on_node(*node), [expect(f'last_over_time(gpu_remediator:check{{fault=~"{critical}"}}[1h])', "45m", [])])
        == ""
    )
