"""Every rule under `promtool test rules`, in every exporter's dialect."""

from dataclasses import replace
from functools import cache

import pytest

from remediator.catalog.library import shipped_faults
from tests.catalog.promtool import JOBS, catalog_of, misjudged
from tests.catalog.scenarios import SCENARIOS

# Exporter 4.9.0's names and units, stated apart from the catalog's own table.
RENAMED = {
    "DEV_XID_ERRORS": ("DEV_XID_ERROR", 1),
    "DEV_GPU_TEMP": ("DEV_GPU_TEMP_CELSIUS", 1),
    "DEV_MEMORY_TEMP": ("DEV_MEMORY_TEMP_CELSIUS", 1),
    "DEV_SHUTDOWN_TEMP": ("DEV_GPU_TEMP_SHUTDOWN_CELSIUS", 1),
    "DEV_POWER_USAGE": ("DEV_BOARD_POWER_WATTS", 1),
    "DEV_TOTAL_ENERGY_CONSUMPTION": ("DEV_GPU_ENERGY_JOULES_TOTAL", 1e-3),
    "DEV_SM_CLOCK": ("DEV_SM_CLOCK_HERTZ", 1e6),
    "DEV_GPU_UTIL": ("DEV_GPU_UTIL_RATIO", 0.01),
    "DEV_FB_USED": ("DEV_FB_USED_BYTES", 2**20),
    "DEV_CLOCK_THROTTLE_REASONS": ("DEV_CLOCKS_EVENT_REASONS", 1),
    "DEV_ROW_REMAP_FAILURE": ("DEV_ROW_REMAP_FAILED", 1),
    "DEV_UNCORRECTABLE_REMAPPED_ROWS": ("DEV_ROW_REMAP_UNCORRECTABLE_TOTAL", 1),
    "DEV_RETIRED_SBE": ("DEV_PAGE_RETIRED_SBE_TOTAL", 1),
    "DEV_RETIRED_DBE": ("DEV_PAGE_RETIRED_DBE_TOTAL", 1),
    "DEV_RETIRED_PENDING": ("DEV_PAGE_RETIRED_PENDING", 1),
    "DEV_THRESHOLD_SRM": ("DEV_SRAM_EXCEEDED", 1),
    "DEV_GET_GPU_RECOVERY_ACTION": ("DEV_GPU_RECOVERY_ACTION", 1),
    "DEV_PCIE_REPLAY_COUNTER": ("DEV_PCIE_REPLAY_TOTAL", 1),
    "DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL": ("DEV_NVLINK_CRC_FLIT_ERROR_TOTAL", 1),
    "DEV_NVLINK_ERROR_DL_CRC": ("DEV_NVLINK_CRC_ERROR_TOTAL", 1),
    "DEV_NVLINK_ERROR_DL_RECOVERY": ("DEV_NVLINK_RECOVERY_TOTAL", 1),
    "DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS": ("DEV_NVLINK_RECOVERY_FAILED_TOTAL", 1),
    "PROF_SM_ACTIVE": ("PROF_SM_UTIL_RATIO", 1),
    "PROF_PIPE_TENSOR_ACTIVE": ("PROF_TENSOR_UTIL_RATIO", 1),
    "PROF_DRAM_ACTIVE": ("PROF_DRAM_UTIL_RATIO", 1),
}


def newest_exporter(all_series):
    """New names and units, `hostname`, and the workload in exported_pod."""
    for one in all_series:
        if not one.metric.startswith("DCGM_"):
            yield one
            continue
        moved = {"Hostname": "hostname", "pod": "exported_pod", "namespace": "exported_namespace"}
        labels = {moved.get(key, key): value for key, value in one.labels.items()}
        name, scale = RENAMED.get(one.metric.removeprefix("DCGM_FI_"), (None, 1))
        yield replace(
            one,
            metric=f"DCGM_FI_{name}" if name else one.metric,
            values=[value and value * scale for value in one.values],
            labels=labels | {"namespace": "gpu-operator", "pod": "nvidia-dcgm-exporter-b7xkq"},
        )


def repeated(all_series):
    """Two MIG instances on one Prometheus replica, and a second exporter, of the other generation, on another."""
    for one in all_series:
        if one.metric.startswith("DCGM_"):
            yield from (replace(one, labels=one.labels | {"replica": "0", "GPU_I_ID": part}) for part in "12")
        else:
            yield replace(one, labels=one.labels | {"replica": "0"})
    for one in newest_exporter(all_series):
        moved = {"instance": one.labels["instance"] + "1"} if "gpu" in one.labels else {}
        yield replace(one, labels=one.labels | moved | {"replica": "1"})


@cache
def catalog():
    """A scenario whose alert names only a job has a job of its own."""
    own = [
        f"s{at}-dcgm" for at, one in enumerate(SCENARIOS) if any(it.labels.get("job") == "@dcgm" for it in one.series)
    ]
    return catalog_of(telemetry={"jobs": {"dcgm": [JOBS["DCGM_"], *own]}})


@cache
def complaints():
    return misjudged(SCENARIOS, catalog())


@pytest.mark.parametrize("name", [scenario.name for scenario in SCENARIOS])
def test_verdict(name):
    assert complaints().get(name) is None


@pytest.mark.parametrize("dialect", [newest_exporter, repeated])
@pytest.mark.long
def test_every_verdict_is_the_same_with(dialect):
    assert misjudged(SCENARIOS, catalog(), dialect=dialect) == {}


def test_every_check_has_a_scenario_that_fires_and_a_near_miss():
    fired = {alert.partition("@")[0] for scenario in SCENARIOS for alert in scenario.alerts}
    assert {"xid-79", "xid-13", "xid-185"} <= fired  # the critical, the warning and the unknown Xid's alerts
    assert shipped_faults().keys() - fired == {"xid"}
    assert shipped_faults().keys() == {scenario.near for scenario in SCENARIOS if scenario.near}
    assert not [one.name for one in SCENARIOS if one.near in {alert.partition("@")[0] for alert in one.alerts}]


def test_a_wrong_verdict_is_noticed():
    fatal = SCENARIOS[0]
    assert list(misjudged([replace(fatal, alerts=[], name="wrong"), fatal])) == ["wrong"]
