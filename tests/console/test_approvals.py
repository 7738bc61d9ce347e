"""What an approval shows and allows, and the stopped jobs beside it. The records are laid out by hand."""

import re

import pytest

from remediator.core.model.faults import ActionName
from remediator.core.model.record import Approval, HeldBy, Permission, Phase, StoppedJob, Workload
from remediator.oncall.details import node_detail
from remediator.oncall.text import explanation, repair_cells
from remediator.web.console import pages
from tests.console.test_pages import picture_of, shown
from tests.core.world import World

STEPS = "reset GPU, then reboot if that fails"
DEAD_PODS = (Permission.DELETE_DEAD_PODS,)


@pytest.fixture
def world():
    world = World()
    world.inject(world.fleet[0], "xid-48")
    plan = world.reach(world.fleet[0], Phase.AWAITING_APPROVAL).plan
    later = Workload(pod="ml/<b>neighbour", gpus=4, standing="live")
    amend(world, plan=plan.replace(then=(ActionName.REBOOT,)), later_workloads=(later,))
    return world


def amend(world, **facts):
    repair = world.repair(world.fleet[0])
    world.store(repair.replace(status=repair.status.replace(**facts)))


def detail(world):
    return node_detail(picture_of(world), "n0", world.fleet[0].node, None, list(world.repairs.values()))


async def approvals(world, view):
    """Each button's label, and the action and permissions that it sends."""
    found = []
    for form in re.findall(r'<form class="approval".*?</form>', await shown(world, view), re.DOTALL):
        sent = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form))
        assert (STEPS[1:] in form and "ml/&lt;b&gt;neighbour" in form) == ("action" not in sent)
        found.append((re.search(r"<button.*>(.*)</button>", form)[1], sent.get("action"), sent["allows"]))
    return found


async def test_every_step_and_its_pods_are_shown_wherever_they_can_be_approved(world):
    both, only = (f"Approve {STEPS}", None, ""), ("Approve only reset GPU", "reset-gpu", "")
    assert (await approvals(world, pages.repair), await approvals(world, pages.inbox)) == ([both, only], [both])
    told = " ".join(explanation(detail(world), world.now).split())
    for part in (
        ", then reboot if that fails; consent approve",
        "Only if a later step runs ml/<b>neighbour: 4 GPUs",
        "If reset-gpu fails: reboot, under the same approval.",
        "# allows reset-gpu, then reboot if that fails",
        "--action reset-gpu # allows only reset-gpu",
    ):
        assert part in told
    assert "reset-gpu, then reboot" in list(repair_cells([detail(world).repair], world.now, wide=False))[1]
    assert "reset-gpu, then reboot" in await shown(world, pages.fleet)


async def test_one_button_does_everything_and_no_other_breaks_a_budget(world):
    amend(world, asks=DEAD_PODS)
    everything = (f"Approve {STEPS}, and delete the dead pods", None, "delete-dead-pods")
    assert await approvals(world, pages.inbox) == [everything]
    assert [allows for _, _, allows in await approvals(world, pages.repair)] == ["delete-dead-pods", "", ""]
    first = detail(world).guidance.moves[0]
    assert first.command.endswith("--delete-dead-pods")
    assert re.search("then reboot.*budget refuses otherwise", first.does)


@pytest.mark.parametrize("only", [None, "reset-gpu"])
async def test_a_second_answer_covers_the_steps_that_the_first_did(world, only):
    plan = detail(world).repair.status.plan
    approval = Approval(by="dana", at=world.now, shown=plan.replace(then=()) if only else plan)
    amend(world, phase=Phase.WAITING_FOR_IDLE, held_by=HeldBy.BUSY, asks=DEAD_PODS, approval=approval)
    expected = [("Delete the dead pods", only, "delete-dead-pods"), ("Go ahead now", only, "interrupt")]
    assert await approvals(world, pages.repair) == expected
    assert ("reboot" in detail(world).guidance.next) == (only is None)


@pytest.mark.parametrize("view", [pages.fleet, pages.inbox, pages.repair, pages.node])
async def test_a_stopped_job_is_on_the_page_as_text(world, view):
    times = {"stopped_at": world.now, "noticed_at": world.now}
    amend(world, stopped_jobs=(StoppedJob(namespace="ml", name="<i>", gpus=64, cause="<i>", command="x <i>", **times),))
    page = await shown(world, view)
    assert "Job ml/&lt;i&gt; (64 GPUs) has been down since" in page
    assert ("<code>x &lt;i&gt;</code>" in page, "<i>" in page) == (True, False)
