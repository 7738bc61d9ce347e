"""What the admission policy lets the account do with a probation's taint, on a real API server."""

import pytest

from remediator.config.policies import Policies
from remediator.controller.housekeeping import Housekeeping
from remediator.controller.kube.state import State
from remediator.controller.kube.writer import Writer
from remediator.core.node import probation
from tests.install.test_confinement import NOT_MANAGED, PRESENT, STATE, THEIR_TAINT, cluster, started, with_taints

__all__ = ["cluster", "started"]
pytestmark = pytest.mark.asyncio(loop_scope="module")

OVER = {"key": probation.KEY, "value": "20200101T000000Z", "effect": probation.EFFECT}
LATER = OVER | {"value": "20990101T000000Z"}


async def test_on_a_managed_node_it_may_be_set_and_moved_but_not_made_harder(cluster):
    for taints in ([], [OVER]):
        node = await cluster.node(PRESENT, taints=taints)
        theirs = [it for it in (await cluster.admin.get(node))["spec"]["taints"] if it != OVER]
        assert await cluster.tries(node, with_taints(*theirs, LATER)) is None
        for effect in ("NoSchedule", "NoExecute"):
            assert "only its own taints" in await cluster.tries(node, with_taints(*theirs, LATER | {"effect": effect}))


async def test_on_any_other_node_it_may_only_come_off_and_nothing_goes_along(cluster):
    node = await cluster.node({}, taints=[OVER])
    theirs = [it for it in (await cluster.admin.get(node))["spec"]["taints"] if it != OVER]
    off = with_taints(*theirs)
    assert await cluster.tries(node, off) is None
    for patch in (
        with_taints(*theirs, LATER),
        with_taints(*(it for it in theirs if it != THEIR_TAINT)),
        {"spec": off["spec"] | {"unschedulable": True}},
        off | {"metadata": {"labels": {STATE: "cordoned"}}},
        off | {"metadata": {"annotations": {"gpu-remediator.io/changes": "{}"}}},
    ):
        assert NOT_MANAGED in (await cluster.tries(node, patch) or "admitted"), patch


async def test_the_leader_lifts_it_from_any_node_without_undoing_a_change_that_it_has_not_seen(cluster):
    paths = [await cluster.node(labels, taints=[OVER]) for labels in (PRESENT, {})]
    state, newer = State(cluster.account, Policies(cluster.config)), {"key": "newer", "effect": "NoSchedule"}
    for path in paths:
        state.nodes.absorb(raw := await cluster.admin.get(path))
        await cluster.admin.patch(path, with_taints(*raw["spec"]["taints"], newer))
    chores = Housekeeping(state, Writer(cluster.account, lambda: True), None, None)
    for _ in range(2):
        await chores._review_probations()
    for path in paths:
        taints = (await cluster.admin.get(path))["spec"]["taints"]
        assert (OVER in taints, THEIR_TAINT in taints, newer in taints) == (False, True, True)
