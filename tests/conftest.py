import os

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
# Hypothesis also draws on the constants of whichever modules have been imported, so the tests' order would be its seed.
providers._get_local_constants = lambda: providers._local_constants

# Labs with many busy nodes. Side by side on two cores, their scrapes time out, so one worker runs them in turn.
CROWDED = (
    "e2e/test_faults.py",
    "safety/test_workloads.py",
    "safety/test_people.py",
    "providers/test_ladder.py",
    "checks/test_stack.py",
    "e2e/test_repair.py",
    "e2e/test_jobs.py",
    "soak/test_soak.py",
)
# The doctor is judged on single runs, by its real timeouts. It starts a worker of its own, before that gives way.
UNHINDERED = (*CROWDED, "doctor/test_miswirings.py")
NICENESS = 6
# These mostly wait. Started early, they leave quick files for the end, when one worker would otherwise wait alone.
SLOW = ("safety/", "e2e/", "doctor/", "observe/", "console/", "install/", "lab/", "upgrade/")


def file_of(item):
    return item.nodeid.partition("::")[0].removeprefix("tests/")


def pytest_runtest_setup(item):
    """The crowded labs and the doctor come first, and get the cores whenever they need them."""
    if file_of(item) not in UNHINDERED and "PYTEST_XDIST_WORKER" in os.environ:
        os.nice(max(0, NICENESS - os.nice(0)))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps each file on one worker and in its order, since its tests share a lab."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("crowded" if file_of(item) in CROWDED else file_of(item)))
    items.sort(
        key=lambda item: (
            file_of(item) not in CROWDED,
            file_of(item) not in UNHINDERED,
            not file_of(item).startswith(SLOW),
        )
    )
