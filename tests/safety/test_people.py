"""People, and other controllers, win."""

from datetime import datetime

import aiohttp

from tests.e2e.support import JOBS, assert_untouched, cli, cordoned, label, operations, payload, post
from tests.safety.support import (
    AUTO,
    DOMAIN,
    MILD_FAULT,
    QUICK_BOOT,
    Stories,
    edit_node,
    firing,
    leader_runs_on,
    marks,
    name_of,
    now,
    reaches,
    removals,
    returns,
    run_job,
    silence,
    status_of,
    timeline,
    uncordon,
)

HOLD = f"{DOMAIN}/hold"
story = Stories()


async def decide(lab, node, verb, *flags):
    """Gives the order, checks that the record says who, when and why, and returns the stored decision."""
    before = now()
    await cli(lab, verb, node, "--reason", "ticket 4711", *flags)
    decision = (await lab.repairs(node))[-1]["spec"]["decisions"][-1]
    assert (decision["verb"], decision["by"], decision["reason"]) == (verb, "lab-admin", "ticket 4711")
    assert before <= datetime.fromisoformat(decision["at"]) <= now()
    return decision


async def has_weighed(lab, node, *faults):
    """One failure shows in several checks, an evaluation or two apart. A sign that comes late gets its own record."""

    async def weighed():
        return set(faults) <= {each["fault"] for each in (await status_of(lab, node)).get("evidence", ())}

    await lab.wait_until(weighed, f"the repair knows of {faults}")


async def stays_closed(lab, node):
    """Neither the alert's repeat nor the sweep brings the fault back.

    One failed scrape makes the alert begin anew, and that gets a record, which must find the fault answered.
    """

    async def later_records():
        later = [each.get("status", {}) for each in (await lab.repairs(node))[1:]]
        return all(each.get("phase", "Verifying") != "Verifying" for each in later) and {"all": later}

    assert (await post(lab, payload(*await firing(lab, node))))[0] == 200
    await leader_runs_on(lab)
    later = (await lab.wait_until(later_records, "every later record has its verdict"))["all"]
    assert [each["reason"] for each in later if "plan" in each or "cordonedAt" in each] == []


@story({"consent": {"remindAfter": "2s"}})
async def approval_is_reminded_of_and_recorded(lab, node):
    async def reminders():
        selector = f"involvedObject.name={node},reason=GpuRepairReminder"
        events = lab.kube.list("/api/v1/namespaces/default/events", field_selector=selector)
        return [event async for event in events if "AwaitingApproval" in event["message"]]

    lab.inject(node, "xid-79")
    await lab.wait_until(reminders, "a reminder is sent")
    assert await cordoned(lab, node)
    assert operations(lab, node) == []
    await decide(lab, node, "approve")
    status = await returns(lab, node, "reboot")
    assert status["attempts"][0]["consent"] == "approved by lab-admin"


@story()
async def approve_now_skips_the_wait(lab, node):
    await run_job(lab, "busy", node)
    lab.inject(node, MILD_FAULT)
    await reaches(lab, node, "AwaitingApproval")
    await decide(lab, node, "approve")
    await reaches(lab, node, "WaitingForIdle")
    assert removals(lab, "busy") == []
    assert (await decide(lab, node, "approve", "--now"))["allows"] == ["interrupt"]
    await returns(lab, node, "reboot")


@story()
async def another_action_can_be_approved(lab, node):
    lab.inject(node, "xid-48")
    assert (await reaches(lab, node, "AwaitingApproval"))["plan"]["action"] == "reset-gpu"
    assert (await decide(lab, node, "approve", "--action", "reboot"))["action"] == "reboot"
    await returns(lab, node, "reboot")


@story()
async def heavier_plan_asks_again_after_an_approval_of_one_step(lab, node):
    lab.inject(node, "xid-48", fixed_by="reboot")
    first = (await reaches(lab, node, "AwaitingApproval"))["plan"]["id"]
    lab.machine(node).reset_unsupported = True
    await cli(lab, "approve", node, "--action", "reset-gpu")
    await reaches(lab, node, "AwaitingApproval", saying="reboot for")
    assert "the plan is now" in (await cli(lab, "approve", node, "--plan", first, expect=1)).err
    assert operations(lab, node) == []


@story()
async def one_approval_covers_the_reboot_that_it_shows(lab, node):
    lab.inject(node, "xid-48", fixed_by="reboot")
    await reaches(lab, node, "AwaitingApproval", saying="then reboot if that fails")
    lab.machine(node).reset_unsupported = True
    await decide(lab, node, "approve")
    await returns(lab, node, "reboot")


@story()
async def rejection_leaves_the_cordon_and_only_a_new_fault_comes_back(lab, node):
    lab.inject(node, "xid-48", gpu=0)
    await reaches(lab, node, "AwaitingApproval")
    await decide(lab, node, "reject")
    status = await reaches(lab, node, "Cancelled")
    assert "Rejected by lab-admin: ticket 4711" in status["reason"]
    assert await cordoned(lab, node)
    assert await marks(lab, node) == []
    lab.inject(node, "xid-48", gpu=0)  # a broken GPU goes on logging
    await stays_closed(lab, node)

    lab.inject(node, "xid-79", gpu=5)
    status = await reaches(lab, node, "AwaitingApproval")
    assert [each["fault"] for each in status["evidence"] if each["verdict"] == "Confirmed"][:1] == ["xid-79"]
    await decide(lab, node, "approve")
    await reaches(lab, node, "Succeeded", saying="Someone else's cordon stays")
    assert await cordoned(lab, node)


@story()
async def rejection_can_lift_the_cordon(lab, node):
    lab.inject(node, "driver-asks-reboot")
    await reaches(lab, node, "AwaitingApproval")
    await decide(lab, node, "reject", "--lift-cordon")
    await reaches(lab, node, "Cancelled")
    await stays_closed(lab, node)
    assert not await cordoned(lab, node)


@story(AUTO)
async def uncordon_by_hand_stops_the_repair(lab, node):
    await run_job(lab, "spared", node)
    lab.inject(node, MILD_FAULT)
    await reaches(lab, node, "WaitingForIdle")
    await has_weighed(lab, node, MILD_FAULT, "xid-154")
    await uncordon(lab, node)
    await reaches(lab, node, "Cancelled", saying="by hand")
    await stays_closed(lab, node)
    assert not await cordoned(lab, node)
    assert await marks(lab, node) == removals(lab, "spared") == operations(lab, node) == []
    [pod] = await lab.pods(selector="app=spared")
    assert f"{DOMAIN}/drain-deadline" not in pod["metadata"].get("annotations", {})


@story(AUTO, {"validation": {"observe": "1h"}})
async def cordon_lost_after_the_reboot_is_put_back_once(lab, node):
    lab.inject(node, "xid-79")
    await reaches(lab, node, "Validating")
    await uncordon(lab, node)
    await lab.wait_until(lambda: cordoned(lab, node), "the cordon is back")
    await uncordon(lab, node)
    status = await reaches(lab, node, "Cancelled", saying="by hand")
    assert "it is put back, once" in timeline(status)
    assert not await cordoned(lab, node)
    assert operations(lab, node) == ["reboot"]


@story(AUTO)
async def earlier_cordon_outlasts_the_repair(lab, node):
    await edit_node(lab, node, {"spec": {"unschedulable": True}})
    lab.inject(node, "xid-79")
    await reaches(lab, node, "Succeeded")
    assert operations(lab, node) == ["reboot"]
    assert await cordoned(lab, node)
    assert await marks(lab, node) == []


@story(AUTO)
async def hold_label_keeps_hands_off(lab, node):
    await label(lab, node, {HOLD: ""})
    lab.inject(node, "xid-79")
    await reaches(lab, node, "Queued", held_by="hold")
    await leader_runs_on(lab)
    assert_untouched(lab, node)
    await label(lab, node, {HOLD: None})
    await returns(lab, node, "reboot")


@story(AUTO, {"maintenance": {"freezes": [{"from": "2020-01-01", "to": "2999-01-01", "reason": "launch"}]}})
async def freeze_allows_the_cordon_and_nothing_more(lab, node):
    lab.inject(node, "xid-79")
    await reaches(lab, node, "Queued", held_by="window", saying="launch")
    await lab.wait_until(lambda: cordoned(lab, node), "the node is cordoned")
    assert operations(lab, node) == []
    await decide(lab, node, "approve", "--outside-window")
    await returns(lab, node, "reboot")


@story(AUTO)
async def kured_goes_first(lab, node):
    await edit_node(lab, node, {"metadata": {"annotations": {"weave.works/kured-reboot-in-progress": "now"}}})
    await edit_node(lab, node, {"spec": {"unschedulable": True}})
    lab.inject(node, "xid-79")
    await reaches(lab, node, "Queued", held_by="other-controller")
    lab.reboot(node)
    await reaches(lab, node, "Validating")
    await edit_node(lab, node, {"spec": {"unschedulable": None}})
    await edit_node(lab, node, {"metadata": {"annotations": {"weave.works/kured-reboot-in-progress": None}}})
    await reaches(lab, node, "Dismissed")
    assert [each.by_hand for each in lab.machine(node).record] == [True]


@story()
async def silence_stops_an_approved_repair(lab, node):
    lab.inject(node, "xid-79")
    await reaches(lab, node, "AwaitingApproval")
    url = await silence(lab, node)
    await reaches(lab, node, "Queued", held_by="silence", saying="by dana")
    await decide(lab, node, "approve")
    await leader_runs_on(lab)
    assert operations(lab, node) == []
    async with aiohttp.request("DELETE", url, raise_for_status=True):
        await returns(lab, node, "reboot")


@story(AUTO)
async def sweep_respects_a_silence(lab, node):
    await silence(lab, node)
    await leader_runs_on(lab, 1)
    lab.inject(node, "xid-79")
    await reaches(lab, node, "Queued", held_by="silence")
    assert {each["source"] for each in (await lab.repairs(node))[0]["spec"]["findings"]} == {"sweep"}
    assert_untouched(lab, node)


async def job_is_stuck(lab, node, fault):
    """Returns the repair, once its Job's pod is waiting for an image."""
    lab.machine(node).cannot_pull = True
    lab.inject(node, fault)
    await reaches(lab, node, "Repairing", saying="ImagePullBackOff")
    return (await lab.repairs(node))[-1]


async def job_never_runs(lab, node, repair):
    lab.machine(node).cannot_pull = False
    lab.machine(node).on_change()
    await leader_runs_on(lab)
    assert await lab.pods(JOBS, f"{DOMAIN}/repair={name_of(repair)}") == []
    assert operations(lab, node) == []


@story(AUTO)
async def cancelled_job_never_starts_late(lab, node):
    repair = await job_is_stuck(lab, node, "xid-48")
    await decide(lab, node, "cancel")
    status = await reaches(lab, node, "Cancelled")
    await job_never_runs(lab, node, repair)
    assert [each["outcome"] for each in status["attempts"]] == ["Withdrawn"]
    assert await cordoned(lab, node)
    assert await marks(lab, node) == []


@story(AUTO)
async def deleted_record_strands_nothing(lab, node):
    async def unmarked():
        # The next record has the deleted one's name. If it opens first, it takes over the cordon and its marks.
        left = await marks(lab, node)
        if [each for each in await lab.repairs(node) if each["metadata"]["uid"] != repair["metadata"]["uid"]]:
            return set(left) <= {f"{DOMAIN}/state", f"{DOMAIN}/changes"}
        return not left

    async def job_is_gone():
        return not await lab.pods(JOBS, f"{DOMAIN}/repair={name_of(repair)}")

    repair = await job_is_stuck(lab, node, "xid-48")
    await silence(lab, node)  # or the next repair of the fault, which still stands, would act
    await lab.kube.delete(f"/apis/{DOMAIN}/v1alpha1/noderepairs/{name_of(repair)}")
    await lab.wait_until(job_is_gone, "the Job goes with its record")
    await lab.wait_until(unmarked, "the operands are back and our marks are gone")
    assert await cordoned(lab, node)
    assert operations(lab, node) == []


@story(AUTO)
async def new_node_under_the_old_name_is_untouched(lab, node):
    await job_is_stuck(lab, node, "xid-79")
    old_alerts = await firing(lab, node)
    await lab.delete_node(node)
    await lab.add_node(node, QUICK_BOOT, {"pool": node})
    assert (await post(lab, payload(*old_alerts)))[0] == 200
    await leader_runs_on(lab, 4)
    first, *later = await lab.repairs(node)
    assert (first["status"]["phase"], first["status"]["reason"]) == ("Cancelled", "The Node was deleted.")
    assert not any(each.get("status", {}).get("cordonedAt") for each in later)
    assert not await cordoned(lab, node)
    assert await marks(lab, node) == operations(lab, node) == []


running, test_people = story.as_test()
