"""The soak at a small size. `make soak` is the full one."""

from dataclasses import replace

import pytest

from tests.soak.checker import FEATURES, most_out
from tests.soak.sabotage import GATES
from tests.soak.storm import Options, soak

# Whether a fault that strikes in mid-repair deserves an action of its own can hang on a moment, so there are none.
SMALL = Options(nodes=12, faults=16, seconds=15, rounds=1, interval=2, aftershocks=0)


@pytest.mark.timeout(900)
async def test_the_promises_hold_through_one_of_each_mishap(tmp_path):
    outcome = await soak(tmp_path, SMALL)
    assert [str(violation) for violation in outcome.violations] == []
    assert outcome.history.operations
    assert most_out(outcome.history)


@pytest.mark.long
@pytest.mark.timeout(1500)
async def test_the_promises_hold_with_checks_diagnostics_and_providers(tmp_path):
    outcome = await soak(tmp_path, replace(SMALL, features=FEATURES, meddling=False))
    assert [str(violation) for violation in outcome.violations] == []
    assert {look.verb for look in outcome.history.looks} == {"capture", "check"}
    assert {job.action for job in outcome.history.jobs if job.by_provider} >= {"reboot", "replace"}


@pytest.mark.timeout(900)
async def test_the_checker_notices_each_gate_that_is_removed(tmp_path):
    outcome = await soak(tmp_path, replace(SMALL, faults=1, rounds=0, meddling=False, without=tuple(GATES)))
    signs = {
        "limit": "in its rack, and 4 are allowed",
        "consent": "without an approval of its own",
        "hold": "cordoned in spite of a hold",
        "drain": "under a running workload",
        "ownership": "a person's cordon was lifted",
    }
    assert [gate for gate in GATES if not any(signs[gate] in each.detail for each in outcome.violations)] == []
