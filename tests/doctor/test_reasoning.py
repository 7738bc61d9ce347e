"""The parts of the doctor that need no cluster."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remediator.catalog import Catalog, CatalogSettings
from remediator.catalog.fault import Scope
from remediator.catalog.needs import needs
from remediator.doctor.controller import certain_skew
from remediator.doctor.exporters import unseen_by_the_rules
from remediator.doctor.report import Report, ok, problem, skipped, warning
from remediator.doctor.run import CHECKS
from remediator.doctor.targets import honouring_any_pod
from tests.catalog.promtool import catalog_of, expect, gpu, run

DELAY = st.integers(0, 60)


@given(st.integers(-9999, 9999), st.integers(-9999, 9999), DELAY, DELAY, DELAY, DELAY)
def test_slow_replies_never_look_like_skew_and_hide_no_more_than_they_took(ours, skew, a, b, c, d):
    found = certain_skew((ours + skew - a, ours + skew + b), (ours - c, ours + d))
    assert found * skew >= 0
    assert abs(skew) - max(a + d, b + c) <= abs(found) <= abs(skew)


@pytest.mark.parametrize(
    ("fault", "groups"),
    {
        "remap-pending": [{"DCGM_FI_DEV_ROW_REMAP_PENDING", "DCGM_FI_DEV_RETIRED_PENDING"}],
        "log-asks-reboot": [{"gpu_remediator_agent_up"}],
        "driver-hung": [{"DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION"}, {"kube_node_status_allocatable"}],
        "straggler": [],
    }.items(),
)
def test_what_a_fault_needs_in_order_to_show(fault, groups):
    catalog = Catalog()
    assert [set(need.metrics) for need in needs(catalog, catalog.faults[fault])] == groups


def test_a_fault_of_ones_own_needs_what_it_reads():
    catalog = Catalog(CatalogSettings(faults={"fan-stopped": {"scope": "host", "check": "fan_rpm < 500"}}))
    (need,) = needs(catalog, catalog.faults["fan-stopped"])
    assert (need.metrics, need.scope) == (("fan_rpm",), Scope.HOST)


def test_only_a_problem_fails_unless_strict():
    mild = Report(findings=(ok("a"), warning("b", "c"), skipped("d")))
    assert (mild.passes(), mild.passes(strict=True)) == (True, False)
    report = Report(findings=(problem("Broken.", "Mend it.").on(f"n{number}" for number in range(7)),))
    assert not report.passes()
    assert "on: n0, n1, n2, n3, n4 and 2 more" in report.text()
    assert "n5, n6\n" in report.text(every_node=True)


def test_the_manual_has_every_check():
    commands = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    page = commands.partition("## remediator doctor\n")[2].partition("\n## ")[0]
    assert re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE) == ["config", *CHECKS]


def test_rules_that_miss_the_series_which_the_store_has_are_noticed_once_those_are_not_new():
    query, fleet = unseen_by_the_rules(Catalog().compiler), [gpu("FB_USED", 1)]
    blind = catalog_of(telemetry={"selector": 'service="only-in-the-remote-store"'})
    assert run(fleet, [expect(query, "1m", []), expect(query, "5m", [({}, 1)])], catalog=blind) == ""
    assert run(fleet, [expect(query, "5m", [])]) == ""


def test_a_scrape_job_is_an_open_door_if_it_honours_the_labels_of_any_namespaces_pods():
    """On configs alone: Debian's Prometheus, which the tests run, has no discovery of pods."""

    def job(name, honours=True, dropping=(), **discovery):
        found = [{"role": "pod", "namespaces": {"own_namespace": False, "names": []}} | discovery]
        keys = {"honor_labels": honours, "kubernetes_sd_configs": found, "metric_relabel_configs": dropping}
        return {"job_name": name, **keys}

    jobs = [
        job("annotated pods"),
        job("annotated services", role="endpointslice", namespaces=None, dropping=[{"action": "labeldrop"}]),
        job("overruled", honours=False),
        job("kube-state-metrics", namespaces={"names": ["monitoring"]}),
        job("kubelets", role="node"),
        job("filtered", dropping=[{"action": "drop"}]),
        {"job_name": "federate", "honor_labels": True},
    ]
    assert honouring_any_pod(jobs) == ["annotated pods", "annotated services"]
