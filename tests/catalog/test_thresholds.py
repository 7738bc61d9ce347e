"""The readings and thresholds that are found in a check's text."""

import pytest

from remediator.catalog.thresholds import thresholds
from tests.catalog.promtool import catalog_of

OWN = {
    'label_replace(rpm{id="1"}, "node", "$1", "instance", "(.*)") < 500': [("rpm", "<", 500)],
    "$floor > rpm > 0": [("rpm", "<", 300)],
    "time() - last_seen > 60 or rate(errors[5m]) >= $floor": [
        ("time() - last_seen", ">", 60),
        ("rate(errors[5m])", ">=", 300),
    ],
    "sum by (node) (a_rather_long_name_of_a_metric + another_rather_long_name_of_a_metric) > 1": [
        ("a figure from a_rather_long_name_of_a_metric", ">", 1)
    ],
    "rpm > 0 < 500": [],
    "state == 2": [],
}


def found(catalog, name):
    return [(it.metric, it.operator, it.limit) for it in thresholds(name, catalog.faults[name], catalog.compiler)]


@pytest.mark.parametrize("check", OWN)
def test_of_an_own_check(check):
    assert found(catalog_of(faults={"own": {"check": check, "parameters": {"floor": 300}}}), "own") == OWN[check]


def test_a_shipped_checks_bounds_on_placeholders_are_no_thresholds():
    catalog = catalog_of(faults={"gpu-hot": {"parameters": {"limit": 95}}})
    assert found(catalog, "gpu-hot") == [("DCGM_FI_DEV_GPU_TEMP", ">=", 95), ("DCGM_FI_DEV_MEMORY_TEMP", ">=", 95)]
    assert found(catalog, "pcie-replays") == [("rate(DCGM_FI_DEV_PCIE_REPLAY_COUNTER[5m]) * 60", ">", 31)]
