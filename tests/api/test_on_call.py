"""People with the shipped roles move real repairs, through the API and the command line."""

import json
from functools import partial

from tests.api.support import call, events, person
from tests.e2e.support import actions, assert_untouched, cordoned, operations, wait_status
from tests.safety.support import AUTO, Stories, reaches, returns, timeline

stories = Stories()


async def hire(lab, node, role):
    return await person(lab.control_plane, lab.kube, lab.wait_until, f"{role}-of-{node}", role)


@stories()
async def an_approver_hears_of_a_fault_reads_it_and_approves(lab, node):
    viewer, approver = await hire(lab, node, "viewer"), await hire(lab, node, "approver")
    api = partial(call, lab.controller.url)
    async with events(lab.controller.url, viewer) as until:
        lab.inject(node, "xid-79")
        row = await until("repair", node=node, phase="AwaitingApproval", action="reboot")
        path = f"/repairs/{row['name']}"
        shown = (await api(viewer, "GET", path, expect=200)).body
        assert "Confirmed" in [item["verdict"] for item in shown["status"]["evidence"]]

        await wait_status(lab, node, lambda status: "xid-79" in status["summary"], "names the Xid")
        table = (await viewer.kubectl("get", "noderepairs", "--field-selector", f"spec.nodeName={node}")).out
        assert all(word in table for word in (node, "xid-79", "reboot", "REASON")), table

        await api(viewer, "POST", f"{path}/approve", {"plan": shown["plan"]}, expect=403)
        await api(approver, "POST", f"{path}/approve", {"plan": "1-reset-gpu-00000000"}, expect=409)
        assert operations(lab, node) == []
        await api(approver, "POST", f"{path}/approve", {"plan": shown["plan"], "reason": "BMC agrees"}, expect=200)
        assert await until("repair", node=node, phase="Succeeded", action="reboot")
    assert f"{approver.user} approved reboot: BMC agrees." in timeline(await returns(lab, node, "reboot"))
    ended = (await api(viewer, "GET", path, expect=200)).body
    assert [decision["by"] for decision in ended["spec"]["decisions"]] == [approver.user]

    async def told():
        found = lab.kube.list("/api/v1/namespaces/default/events", field_selector=f"involvedObject.name={node}")
        return [event async for event in found if event["reason"].startswith("GpuRepair") and event["message"]]

    await lab.wait_until(told, "the Node's Events tell the story")


@stories()
async def a_healthy_node_is_rebooted_on_request(lab, node):
    approver = await hire(lab, node, "approver")
    ran = await approver.cli("repair", node, "--action", "reboot", "--reason", "new firmware")
    assert f"request by {approver.user}" in ran.out
    await returns(lab, node, "reboot")
    told = (await approver.cli("explain", node)).out
    assert f"a request by {approver.user}: new firmware" in told
    assert f"{node} has no open repair" in told


@stories()
async def a_node_quarantined_on_request_is_returned(lab, node):
    approver = await hire(lab, node, "approver")
    await call(lab.controller.url, approver, "POST", f"/nodes/{node}/repair", {"action": "quarantine"}, expect=200)
    await reaches(lab, node, "NeedsAttention")
    assert await cordoned(lab, node)
    await approver.cli("return", node, "--reason", "new riser")
    await returns(lab, node)


@stories(AUTO, {"limits": {"maxAttempts": 1}})
async def a_spent_ladder_is_tried_again(lab, node):
    approver = await hire(lab, node, "approver")
    lab.inject(node, "xid-79", fixed_by="never")
    await reaches(lab, node, "NeedsAttention")
    await approver.cli("retry", node)
    status = await wait_status(lab, node, lambda status: len(actions(status)) > 1, "makes another attempt")
    assert actions(status) == ["reboot", "reboot"]


@stories(AUTO)
async def a_hold_by_the_api_is_released_by_the_command_line(lab, node):
    admin = await hire(lab, node, "admin")
    await call(lab.controller.url, admin, "PUT", f"/nodes/{node}/hold", {"reason": "vendor on site"}, expect=200)
    lab.inject(node, "xid-79")
    await reaches(lab, node, "Queued", held_by="hold")
    told = (await admin.cli("explain", node)).out
    assert all(part in told for part in (f"Held by {admin.user}", "vendor on site", f"remediator release {node}"))
    assert not await cordoned(lab, node)
    await admin.cli("release", node)
    await returns(lab, node, "reboot")


@stories({"mode": "shadow"})
async def shadow_mode_says_what_enforcing_would_cordon(lab, node):
    admin = await hire(lab, node, "admin")
    lab.inject(node, "xid-79")
    await reaches(lab, node, "Watching", held_by="shadow")
    would = json.loads((await admin.cli("status", "--if-enforced", "-o", "json")).out)
    assert [(item["node"], item["cordon"], item["action"]) for item in would["items"]] == [(node, True, "reboot")]
    assert f"mode: shadow (pool {node})" in " ".join((await admin.cli("explain", node)).out.split())
    refused = await call(lab.controller.url, admin, "PUT", f"/nodes/{node}/hold", expect=409)
    assert f"`remediator hold {node}`" in refused.body["detail"]
    assert_untouched(lab, node)


running, test_story = stories.as_test()
