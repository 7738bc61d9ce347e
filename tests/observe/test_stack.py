"""One night on the real stack, as chat, a ticket system, workload owners, Alertmanager and Grafana see it."""

import asyncio
import json
import math
import re
import time
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from pathlib import Path

import aiohttp
import pytest
import pytest_asyncio

from remediator.catalog import CatalogSettings
from remediator.catalog.dashboards import dashboard_files
from remediator.clients.kubernetes import connect
from remediator.controller.kube.objects import REPAIRS
from remediator.controller.notify.delivered import DELIVERED_LEASE
from remediator.core.drain.workloads import CHECKPOINT_ANNOTATION
from remediator.core.model.cluster import RACK_LABEL
from remediator.core.model.record import Finding
from remediator.core.model.values import format_time
from remediator.lab.lab import MIXED
from remediator.lab.stack.monitoring import NO_RECEIVER
from remediator.lab.stack.ports import Port
from tests.clients.test_prometheus import program
from tests.e2e.support import metric, post, writes
from tests.lab.driven import Lab
from tests.observe.support import Receivers, from_grafana, receivers
from tests.observe.viewer import Viewer
from tests.safety.support import (
    AUTO,
    QUICK_BOOT,
    UNLIMITED,
    config,
    crash,
    leader_runs_on,
    now,
    pool,
    reaches,
    returns,
    run_job,
)

pytestmark = pytest.mark.asyncio(loop_scope="module")

REPAIRED, ASKING, BUGGY, SHADOWED, PARKED, BLIND, SPARE = (f"gpu-{number}" for number in range(1, 8))
SECRET, TOKEN = "services/T0/B0/s3cretpath", "s3crettoken"
CONSOLE = "https://gpus.example.com"
CHECKPOINT = format_time(now() - timedelta(hours=2))
TOLD = f"/apis/coordination.k8s.io/v1/namespaces/gpu-remediator/leases/{DELIVERED_LEASE}"
NEWS = {(REPAIRED, "repaired"), (ASKING, "approval-needed"), (PARKED, "needs-attention")}
# As a regular expression, the first rack's name matches the second's.
RACKS = {REPAIRED: "a.1", ASKING: "a.1", BUGGY: "a-1", SHADOWED: "a-1"}
ODD_POOL = 'air, "cooled" : .*|\\ $rack __node'
TUNED = {
    "pools": [
        {"name": PARKED, "selector": f"pool={PARKED}"},
        {"name": ODD_POOL, "selector": f"pool in ({PARKED},{SHADOWED},{ASKING})"},
    ],
    "faults": {
        "gpu-hot": {
            "parameters": {"limit": 80},
            "overrides": [
                {"pool": ODD_POOL, "parameters": {"limit": 30, "memoryLimit": 90}},
                {"pool": PARKED, "enabled": False},
            ],
        },
        "ecc-spike": {"overrides": [{"pool": ODD_POOL, "parameters": {"errors": 7, "window": "2m"}}]},
        "pcie-replays": {"enabled": False},
    },
}


@dataclass
class Night:
    lab: Lab
    heard: Receivers
    calm: float  # a moment before the faults


def settings(directory: Path, url):
    (directory / "slack").write_text(f"\ufeff{url}/{SECRET}\r\n")
    (directory / "token").write_text(TOKEN)
    notifications = {
        "consoleUrl": f"{CONSOLE}/",
        "clusterName": "lab",
        "groupWait": "1s",
        "receivers": [
            {"name": "chat", "type": "slack", "urlFile": str(directory / "slack"), "timeout": "5m"},
            *(
                {"name": name, "type": "webhook", "url": f"{url}/{name}", "timeout": "5m"} | more
                for name, more in {
                    "tickets": {"tokenFile": str(directory / "token")},
                    "cures": {"events": ["repaired"]},
                    "hung": {},
                    "down": {},
                }.items()
            ),
        ],
    }
    pools = [pool(REPAIRED, AUTO), pool(PARKED, AUTO), pool(SHADOWED, {"mode": "shadow"})]
    return config(UNLIMITED, {"notifications": notifications, "pools": pools, "evidence": {"sweep": "1h"}})


def news(heard, name):
    return [(event["node"], event["type"]) for event in heard.events(name)]


async def pod_events(lab, prefix):
    events = [each async for each in lab.kube.list("/api/v1/namespaces/default/events")]
    about = [each for each in events if each["involvedObject"]["kind"] == "Pod" and each["reason"].startswith("Gpu")]
    return [each for each in about if each["involvedObject"]["name"].startswith(prefix)]


async def alerts_at(lab):
    async with aiohttp.request("GET", f"{lab.alertmanager.url}/api/v2/alerts") as reply:
        return await reply.json()


async def rules_run(lab, times):
    """A job counts as killed only if the rules saw it on a healthy GPU, and on a busy machine they run late."""
    seen = set()

    async def often_enough():
        seen.update(at for _, at in await lab.prometheus.query('min(gpu_remediator:check{fault=""})'))
        return len(seen) > times

    await lab.wait_until(often_enough, "the rules have run")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def night(tmp_path_factory):
    directory = tmp_path_factory.mktemp("night")
    async with receivers() as heard:
        heard.hanging.add("hung")
        heard.replies["down"] = {"status": 503, "text": f"cannot POST /{SECRET} with {TOKEN}"}
        async with Lab(
            directory / "lab",
            nodes=7,
            config=settings(directory, heard.url),
            profiles=[QUICK_BOOT, replace(QUICK_BOOT, exporter="4.9.0", node_label=False), *MIXED[2:]],
            node_labels=lambda node: {"pool": node} | ({RACK_LABEL: RACKS[node]} if node in RACKS else {}),
        ) as lab:
            await asyncio.gather(
                run_job(lab, "saved", REPAIRED, gpus=8, annotations={CHECKPOINT_ANNOTATION: CHECKPOINT}),
                run_job(lab, "stalled", ASKING, gpus=8),
                run_job(lab, "buggy", BUGGY, gpus=8),
                run_job(lab, "shadowed", SHADOWED, gpus=8),
                lab.wait_until(lambda: lab.prometheus.query("gpu_remediator_managed_nodes"), "the leader is scraped"),
            )
            await rules_run(lab, 4)
            calm = time.time()
            faults = ("xid-48", "xid-79", "xid-13", "xid-79", "remap-failed", "exporter-down")
            for node, fault in zip(lab.nodes[:-1], faults, strict=True):
                lab.inject(node, fault)
            await returns(lab, REPAIRED, "reset-gpu")
            await reaches(lab, SHADOWED, "Watching")
            await lab.wait_until(lambda: set(news(heard, "tickets")) >= NEWS, "the ticket system has heard all")
            yield Night(lab, heard, calm)


async def test_a_webhook_gets_the_evidence_in_a_line_and_a_link(night):
    (asked,) = [event for event in night.heard.events("tickets") if event["node"] == ASKING]
    (record,) = await night.lab.repairs(ASKING)
    assert asked["url"] == f"{CONSOLE}/repairs/{record['metadata']['name']}"
    assert asked["title"] == f"{ASKING} needs approval for reboot; job default/stalled (8 GPUs) is down"
    assert re.match(r"xid-79 on GPU \S+ \(.*fell off the bus.*\) at 20", asked["evidence"])
    assert "default/stalled-" in asked["detail"]
    assert {request.headers["Authorization"] for request in night.heard.tried["tickets"]} == {f"Bearer {TOKEN}"}


async def test_slack_hears_the_same_and_a_receiver_only_what_it_asked_for(night):
    lab, heard = night.lab, night.heard
    titles = (f"{REPAIRED} is repaired", f"{ASKING} needs approval", f"{PARKED} is parked")
    await lab.wait_until(lambda: all(it in json.dumps(heard.taken[SECRET]) for it in titles), "Slack has heard all")
    assert await lab.wait_until(lambda: news(heard, "cures"), "a cure is told") == [(REPAIRED, "repaired")]
    assert "Done: reset-gpu. It passed validation" in heard.events("cures")[0]["detail"]


async def test_a_receiver_that_hangs_held_nothing_up(night):
    await night.lab.wait_until(lambda: night.heard.tried["hung"], "the hung receiver is tried")
    assert night.heard.taken["hung"] == []
    assert (await night.lab.repairs(REPAIRED))[0]["status"]["phase"] == "Succeeded"


async def test_owners_learn_whose_fault_it_was_and_which_checkpoint_to_trust(night):
    lab = night.lab
    memory, bus, bug = [
        (await lab.wait_until(lambda job=job: pod_events(lab, job), f"the owner of {job} is told"))[0]
        for job in ("saved", "stalled", "buggy")
    ]
    assert [it["reason"] for it in (memory, bus, bug)] == ["GpuMemoryFault", "GpuHardwareFault", "GpuWorkloadFault"]
    assert f"from before the fault is that of {CHECKPOINT}" in memory["message"]
    assert "not your code" in bus["message"]
    assert "a bug in the workload" in bug["message"]
    (pod,) = await lab.pods(selector="app=buggy")
    assert bug["involvedObject"]["uid"] == pod["metadata"]["uid"]
    assert await pod_events(lab, "shadowed") == []


async def test_pages_go_to_people_and_the_heartbeat_to_the_remediator_alone(night):
    lab = night.lab

    async def routed():
        found = {
            (it["labels"]["alertname"], it["labels"].get("repair_node")): {one["name"] for one in it["receivers"]}
            for it in await alerts_at(lab)
        }
        return found if found.keys() >= parked else None

    parked = {("GpuRemediatorNodeStaysOut", PARKED), ("GpuRemediatorTooManyParked", None)}
    routes = await lab.wait_until(routed, "the parked node is a ticket, and reaches the limit")
    assert [routes[alert] for alert in parked] == [{"people"}] * 2
    assert ("GpuRemediatorNeedsAttention", PARKED) not in routes
    assert routes["GpuRemediatorHeartbeat", None] == {"gpu-remediator", "nobody"}
    await lab.wait_until(lambda: metric(lab.controller, "heartbeat_timestamp_seconds"), "the heartbeat arrives")
    query = 'gpu_remediator_stalled_gpus{state="Stopped", command=~"remediator approve.*"}'
    stalled = await lab.wait_until(lambda: lab.prometheus.query(query), "the page for stalled work is on its way")
    assert [labels["repair_node"] for labels, _ in stalled] == [ASKING]
    await lab.wait_until(lambda: metric(lab.controller, "node_blind_seconds", repair_node=BLIND), "blindness shows")
    assert await lab.repairs("none") == []


def view(night, name, tuning=None, **choices):
    files = dashboard_files(CatalogSettings.model_validate(tuning) if tuning else night.lab.config)
    return Viewer(night.lab.prometheus.url, json.loads(files[f"{name}.json"]), **choices)


async def pages(night, **choices):
    """Every panel of every dashboard."""
    return {
        f"{name}: {title}": shown
        for name in ("fleet", "node", "remediation")
        for title, shown in (await view(night, name, node=ASKING, **choices).everything()).items()
    }


def coloured(panels, colour):
    return {title for title, shown in panels.items() if any(one.colour == colour for one in shown)}


def texts(shown):
    return [one.text for one in shown]


async def comes_to_say(night, name, title, *said):
    viewer = view(night, name)

    async def says():
        return await viewer.says(title) == [said]

    await night.lab.wait_until(says, f"{title} says {said}")


async def test_the_dashboards_of_a_healthy_fleet_raise_no_alarm(night):
    panels = await pages(night, at=night.calm)
    assert coloured(panels, "green") >= {"fleet: Leader", "fleet: Breaker", "remediation: Pause"}
    assert texts(panels["fleet: Nodes with a failing check"]) == ["0"]
    assert texts(panels["fleet: Failing checks"] + panels["remediation: Open repairs"]) == ["No rows, or no data"] * 2
    assert texts(panels["node: Repair"]) == ["No data"]
    # A node has no readings for a moment when the lab starts.
    assert {one.name for one in panels["node: Failing checks"]} <= {"", "telemetry-missing"}
    for title in coloured(panels, "red"):
        readings = [one.values[-1] for one in panels[title] if one.colour != "red"]
        assert all(max(readings) < one.values[-1] for one in panels[title] if one.colour == "red"), title
    assert "fleet: Hottest nodes" not in coloured(panels, "red")


async def test_every_dashboard_query_returns_data(night):
    """But for a few of symptoms that no node has yet, or that the lab does not export."""
    later = "(Clock events|RDMA port problems|Link failures.*): .*|Fabric: (?!registered).*|.*(failed|packets|'s limit)"

    async def all_draw(viewer, title):
        answers = zip(viewer.panels[title]["targets"], await viewer.answers(title), strict=True)
        return all(
            any(math.isfinite(value) for one in drawn for value in one.values or [0])
            for target, drawn in answers
            if not re.fullmatch(later, f"{title}: {target['legendFormat']}")
        )

    for name, node in (("fleet", ""), ("remediation", ""), ("node", REPAIRED), ("node", ASKING)):
        viewer = view(night, name, TUNED if name == "fleet" else None, node=node, step=600)
        for title in viewer.panels:
            await night.lab.wait_until(partial(all_draw, viewer, title), f"{title} has data")


async def test_the_dashboards_show_the_faults(night):
    await comes_to_say(night, "fleet", "Blind nodes", "1", "red")
    await comes_to_say(night, "fleet", "GPUs out of service", "16", "red")
    await comes_to_say(night, "remediation", "Awaiting approval", "1", "red")
    panels = await pages(night)
    assert coloured(panels, "red") >= {"fleet: Nodes with a failing check", "node: Scheduling"}
    assert coloured(panels, "green") >= {"fleet: Breaker", "remediation: Evidence", "remediation: Last heartbeat"}
    assert f"{ASKING} xid-79 AwaitingApproval reboot consent" in texts(panels["remediation: Open repairs"])
    assert f"{PARKED} 0 remap-failed" in texts(panels["fleet: Failing checks"])


@pytest.mark.parametrize(
    ("choices", "nodes"),
    [
        ({}, [REPAIRED, ASKING, BUGGY, SHADOWED, PARKED, BLIND, SPARE]),
        ({"pool": PARKED}, [PARKED]),
        ({"pool": ODD_POOL.replace("$", " ")}, [ASKING, SHADOWED]),
        ({"pool": [PARKED, "(none)"], "rack": "(none)"}, [PARKED, BLIND, SPARE]),
        ({"rack": "a.1"}, [REPAIRED, ASKING]),
        ({"pool": "(none)", "rack": ["a.1", "a-1"]}, [REPAIRED, BUGGY]),
        ({"pool": PARKED, "rack": "a.1"}, []),
    ],
)
async def test_pool_and_rack_choose_the_nodes(night, choices, nodes):
    assert await view(night, "node", TUNED, **choices).options("node") == nodes
    calm, fleet = view(night, "fleet", TUNED, at=night.calm, **choices), view(night, "fleet", TUNED, **choices)
    assert sorted(await calm.lines("Hottest nodes")) == nodes
    assert await calm.says("GPUs reporting") == [(str(8 * len(nodes)) if nodes else "No data", "blue")]
    failing = {row.text.split()[0] for row in await fleet.panel("Failing checks")} - {"-"}
    assert {ASKING, SHADOWED, PARKED} & set(nodes) <= failing <= set(nodes)
    panels = await calm.everything()
    assert [bool(panels[it][0].values) for it in ("GPU temperature", "GPU utilisation")] == [bool(nodes)] * 2


async def test_the_lists_and_the_controllers_figures_follow_the_pool(night):
    assert await view(night, "fleet").options("pool") == [REPAIRED, PARKED, SHADOWED, "(none)"]
    assert await view(night, "fleet").options("rack") == ["(none)", "a-1", "a.1"]
    assert await view(night, "fleet", pool=SHADOWED).options("rack") == ["a-1"]
    out = [await view(night, "fleet", pool=it).says("GPUs out of service") for it in (REPAIRED, PARKED, "(none)")]
    assert out == [[("0", "green")], [("8", "red")], [("8", "red")]]


async def test_thresholds_are_those_of_the_node(night):
    async def thresholds(node, title):
        shown = await view(night, "node", TUNED, node=node, at=night.calm).panel(title)
        assert sum(one.name.startswith("GPU") for one in shown) == 8
        return {one.name: one.values[-1] for one in shown if one.colour == "red"}

    assert await thresholds(SPARE, "Temperature") == {"gpu-hot": 80, "gpu-thermal-trip": 96}
    assert await thresholds(ASKING, "Temperature") == {"gpu-hot": 30, "gpu-thermal-trip": 96}
    assert await thresholds(PARKED, "Temperature") == {"gpu-thermal-trip": 96}
    assert await thresholds(ASKING, "Memory temperature") == {"gpu-hot": 90}
    assert await thresholds(ASKING, "Correctable memory errors") == {"ecc-spike": 7}
    assert await thresholds(SPARE, "Correctable memory errors") == {"ecc-spike": 1000}
    assert await thresholds(SPARE, "PCIe replays") == {}
    fleet = view(night, "fleet", TUNED, at=night.calm)
    assert {one.name for one in await fleet.panel("Hottest nodes") if one.colour == "red"} == {ASKING, SHADOWED}
    assert (await fleet.lines("GPU temperature")).items() >= {"lowest limit": 30, "highest limit": 80}.items()


async def test_a_repair_of_seconds_shows_on_a_weeks_graph(night):
    week = {"at": time.time() + 600, "step": 1200}
    over = {"Draining", "Repairing", "Validating"}
    assert over & (await view(night, "remediation", **week).lines("Open repairs by phase")).keys()
    assert over & (await view(night, "node", node=REPAIRED, **week).lines("Repair")).keys()
    assert "xid-48 0" in await view(night, "node", node=REPAIRED, **week).lines("Failing checks")
    assert "xid-48" in await view(night, "fleet", **week).lines("Nodes by failing check")


async def test_the_figures_tell_what_happened(night):
    controller = night.lab.controller
    assert await metric(controller, "attempt_results_total", action="reset-gpu", result="cured") == 1
    assert await metric(controller, "attempt_results_total", result="failed") == 0
    counts = [
        await metric(controller, "repair_stage_seconds_count", stage=it) for it in ("detect", "isolate", "return")
    ]
    assert counts == [4, 3, 1]
    recover, back = [await metric(controller, "repair_stage_seconds_sum", stage=it) for it in ("recover", "return")]
    assert 0 < recover < back
    assert [await metric(controller, it) for it in ("gpus_out_of_service", "parked_nodes")] == [16, 1]
    assert await metric(controller, "out_of_service_gpu_seconds_total") > 0


async def test_a_new_leader_repeats_nothing_and_a_revived_receiver_gets_one_digest(night):
    lab, heard = night.lab, night.heard
    ids = {event["id"] for event in heard.events("tickets")}

    async def recorded():
        (text,) = (await lab.kube.get(TOLD))["metadata"]["annotations"].values()
        return ids <= {one for names, told in json.loads(text).items() if "tickets" in names for one in told.split()}

    await lab.wait_until(recorded, "what was sent is on record")
    await lab.wait_until(lambda: metric(lab.controller, "notifications_total", result="failed"), "a failure is counted")
    lab.controller.kill()
    del heard.replies["down"]
    await crash(lab)
    (digest,) = await lab.wait_until(lambda: heard.taken["down"], "the revived receiver catches up")
    assert digest["summary"] == "[lab] GPU nodes: 1 in need of attention, 1 awaiting approval, 1 repaired"

    await leader_runs_on(lab, 2)
    assert sorted(news(heard, "tickets")) == sorted(NEWS)
    assert [len(await pod_events(lab, job)) for job in ("saved", "stalled", "buggy")] == [1, 1, 1]
    assert len(writes(lab, "leases", name=DELIVERED_LEASE)) <= sum(map(len, heard.taken.values())) + 1


async def test_no_secret_is_logged(night):
    log = night.lab.controller.log
    await night.lab.wait_until(lambda: "the receiver down answered 503" in log.read_text(), "the failure is logged")
    assert "s3cret" not in log.read_text()


async def test_corruption_that_a_check_finds_is_told_to_the_pod_that_was_there_before(night):
    lab = night.lab
    finding = Finding(
        fault="check-known-answer",
        source="check",
        record="nightly",
        detail="wrong sums",
        since=now(),
        received_at=now(),
    )
    (record,) = await lab.repairs(BUGGY)
    spec = {"findings": [*record["spec"]["findings"], finding.to_json()]}
    async with connect(lab.controller_kubeconfig()) as as_controller:
        await as_controller.patch(f"{REPAIRS}/{record['metadata']['name']}", {"spec": spec})

    async def told():
        return [event for event in await pod_events(lab, "buggy") if event["reason"] == "GpuMemoryFault"]

    (event,) = await lab.wait_until(told, "the owner hears of the corruption")
    assert "before the job came to this node" in event["message"]


async def senders_label(lab, fault, label):
    """Its value on the finding, once Prometheus has confirmed that."""

    async def confirmed():
        for record in await lab.repairs(SPARE):
            evidence = {(it["fault"], it["verdict"]) for it in record.get("status", {}).get("evidence", ())}
            if (fault, "Confirmed") in evidence:
                return next((it for it in record["spec"]["findings"] if it["fault"] == fault), None)
        return None

    return (await lab.wait_until(confirmed, f"{fault} is reported and confirmed"))["labels"].get(label)


async def test_vmalert_and_grafana_can_take_alertmanagers_place(night, tmp_path):
    lab, port = night.lab, Port()
    lab.alertmanager.config = NO_RECEIVER
    await lab.alertmanager.reload()

    group = lab.catalog.rule_groups()[0]
    alerts = {"name": group["name"], "rules": [rule for rule in group["rules"] if "alert" in rule]}
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [alerts]}))
    flags = {
        "httpListenAddr": port.address,
        "rule": tmp_path / "rules.yaml",
        "evaluationInterval": "2s",
        "datasource.url": lab.prometheus.url,
        "notifier.url": f"{lab.controller.url}/webhook",
        "notifier.bearerTokenFile": lab.config.webhook.token_file,
    }
    lab.inject(SPARE, "xid-13")
    async with program("vmalert", tmp_path, port, *(f"-{name}={value}" for name, value in flags.items())):
        assert await senders_label(lab, "xid-13", "alertgroup") == group["name"]
    port.release()

    page = (Path(__file__).parents[2] / "docs/install.md").read_text()
    query = re.search(r"```promql\n(.*?)```", page, re.DOTALL)[1]
    lab.inject(SPARE, "xid-31")

    async def raised():
        return [labels for labels, _ in await lab.prometheus.query(query) if labels["fault"] == "xid-31"][:1]

    (labels,) = await lab.wait_until(raised, "the documented query has the fault")
    no_data = {"alertname": "DatasourceNoData", "fault": "xid-79", "node": SPARE}
    assert await post(lab, from_grafana(labels, no_data)) == (200, {"recorded": 1, "malformed": 1})
    assert await senders_label(lab, "xid-31", "grafana_folder") == "GPUs"


async def test_with_the_controller_down_nothing_is_green(night):
    night.lab.controller.kill()
    await comes_to_say(night, "remediation", "Leader", "NONE", "red")
    panels = await pages(night)
    assert coloured(panels, "green") == set()
    for title in ("fleet: Breaker", "fleet: Blind nodes", "remediation: Pause", "remediation: Needing attention"):
        assert [(one.text, one.colour) for one in panels[title]] == [("No data", "orange")]
    assert texts(panels["remediation: Last heartbeat"]) == ["Not heard"]
    assert texts(panels["remediation: Open repairs"]) == ["No rows, or no data"]
    assert await view(night, "node", pool=PARKED).options("node") == [PARKED]


async def test_the_node_page_shows_links_and_names_clock_events(night):
    lab, viewer = night.lab, view(night, "node", node=REPAIRED)
    faults = (
        "gpu-thermal-slowdown",
        "gpu-power-brake",
        "pcie-degraded",
        "pcie-replays",
        "nvlink-degraded",
        "ecc-spike",
    )
    for gpu, fault in enumerate((*faults, "fabric-degraded", "fabric-down")):
        lab.inject(REPAIRED, fault, gpu=gpu)
    for fault in ("ib-degraded", "ib-flapping", "ib-pcie-degraded", "nvswitch-errors", "adapter-failed"):
        lab.inject(REPAIRED, fault)

    for title, reading, fault in (
        ("PCIe replays", "GPU 3", "pcie-replays"),
        ("NVLink CRC errors", "GPU 4", "nvlink-degraded"),
        ("Correctable memory errors", "GPU 5", "ecc-spike"),
        ("RDMA link errors", "mlx5_0/1: symbols", "ib-degraded"),
        ("RDMA link drops", "mlx5_0/1", "ib-flapping"),
    ):

        async def crossed(title=title, reading=reading, fault=fault):
            lines = await viewer.lines(title)
            return [name for name in lines if name != fault and lines[name] >= lines[fault]] == [reading]

        await lab.wait_until(crossed, f"{reading} alone crosses the line of {fault}")
    await rules_run(lab, 1)
    assert (await viewer.lines("Clock events")).keys() >= {
        "GPU 0: hardware slowdown",
        "GPU 0: heat, by the hardware",
        "GPU 1: power brake",
    }
    assert "GPU 0: power brake" not in await viewer.lines("Clock events")
    assert (await viewer.lines("PCIe width")).items() >= {"GPU 2": 4, "GPU 3": 16}.items()
    assert (await viewer.lines("Fabric")).items() >= {"not registered": 1, "down": 1, "health not fine": 1}.items()
    assert (await viewer.lines("RDMA port rate")).items() >= {"mlx5_0/1": 200e9, "mlx5_1/1": 400e9}.items()
    assert await viewer.lines("RDMA port problems") == {"mlx5_0/1: pcie": 1}
    assert await viewer.lines("Link failures in the kernel log") == {"SXid 12028": 1, "adapter-firmware": 1}


async def test_without_the_rules_no_check_passes_and_the_readings_stay(night):
    lab = night.lab
    lab.prometheus.rule_files = []
    await lab.prometheus.reload()
    await crash(lab)
    await comes_to_say(night, "fleet", "Rules", "NOT RUNNING", "red")
    await comes_to_say(night, "fleet", "Breaker", "closed", "green")
    fleet, node = view(night, "fleet"), view(night, "node", node=ASKING, rack="a.1")
    assert await fleet.says("Nodes with a failing check") == await fleet.says("Blind nodes") == [("No data", "orange")]
    assert await fleet.says("Failing checks") == [("No rows, or no data", None)]
    assert coloured(await node.everything(), "green") == {"Leader"}
    assert await node.options("node") == [REPAIRED, ASKING]
    assert "GPU 1" in await node.lines("Temperature")
