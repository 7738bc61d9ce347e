"""Exporters' own text, served to the real Prometheus, with the controller enforcing under automatic consent."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import TestServer

from remediator.lab.configuration import merged
from remediator.lab.lab import Lab
from remediator.lab.monitoring import scrape_job
from tests.e2e.support import NO_LIMITS, alert, cordoned, logs, payload, post, wait_status, writes

pytestmark = pytest.mark.asyncio(loop_scope="module")

ROOTS = [Path(__file__).parents[1] / "catalog", *map(Path, filter(None, [os.environ.get("REMEDIATOR_CORPUS")]))]
SCRAPES = {path.stem: path.read_text() for root in ROOTS for path in sorted(root.glob("scrapes/*.prom"))}
# Every other scrape is of a healthy node. The value is whether the fault takes the node out of service.
FAULTY = {"synthetic-4.9-remap-failed": True, "07-xid45-hides-xid62": False, "08-xid-count-window": False}
HEALTHY = [name for name in SCRAPES if name not in FAULTY]
CONFIG = {"consent": {"default": "auto"}, "limits": NO_LIMITS}
GPU_OPERATOR = {"job": "nvidia-dcgm-exporter", "namespace": "gpu-operator", "pod": "nvidia-dcgm-exporter-b7xkq"}
NODE_EXPORTER = {"job": "node-exporter", "namespace": "monitoring"}
UUID = "GPU-00000000-0000-4000-8000-0000000000aa"


def gpu(host, xid=0, slices=("",), uuid=UUID):
    """As an exporter without the err_code label writes it, once for each MIG instance."""
    return "".join(
        f'{metric}{{gpu="0",UUID="{uuid}",Hostname="{host}",GPU_I_ID="{instance}"}} {value}\n'
        for instance in slices
        for metric, value in (("DCGM_FI_DEV_GPU_TEMP", 50), ("DCGM_FI_DEV_XID_ERRORS", xid))
    )


def with_xid_79(text):
    """On the first GPU, in the exporter's own labels. A healthy GPU may have no Xid series to set."""
    first = re.search(r"^DCGM_\w+(\{.*\}) ", text, re.MULTILINE)[1]
    kept = [line for line in text.splitlines() if not line.startswith(f"DCGM_FI_DEV_XID_ERRORS{first}")]
    return "\n".join([*kept, f"DCGM_FI_DEV_XID_ERRORS{first} 79", ""])


class Exporters:
    """Each serves its list of texts in turn, and then stays on the last."""

    def __init__(self, texts):
        self.texts = {name: [text] for name, text in texts.items()}
        self.scrapes = Counter()

    async def serve(self, request):
        name = request.match_info["name"]
        self.scrapes[name] += 1
        texts = self.texts[name]
        return web.Response(text=texts.pop(0) if len(texts) > 1 else texts[0])

    async def wait(self, lab, name, times):
        goal = self.scrapes[name] + times
        await lab.wait_until(lambda: self.scrapes[name] >= goal, f"{name} is scraped")


@pytest.fixture(scope="module")
def exporters():
    by_hostname = {name: gpu(name, uuid=f"GPU-{name}") for name in ("hidden", "mig", "twin", "guest")}
    twins = {f"{name}-79": SCRAPES[name] for name in HEALTHY}
    return Exporters({**SCRAPES, **twins, **by_hostname, "stray": "", "elsewhere": "", "hypervisor": ""})


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def lab(tmp_path_factory, exporters):
    app = web.Application()
    app.router.add_get("/{name}", exporters.serve)

    def job(name, address):
        labels = {"instance": name, "cluster": "there" if name == "elsewhere" else "here"}
        labels |= NODE_EXPORTER if name == "hypervisor" else GPU_OPERATOR
        # Published scrapes share host names or have none, so Prometheus names their nodes, as it does in most clusters.
        named = name.removesuffix("-79") in SCRAPES or name == "hypervisor"
        return scrape_job(name, address, path=f"/{name}", **labels, **({"node": name} if named else {}))

    async with TestServer(app) as server:
        jobs = [job(name, f"{server.host}:{server.port}") for name in exporters.texts]
        async with Lab(tmp_path_factory.mktemp("lab"), nodes=0, config=CONFIG, scrape_jobs=jobs) as lab:
            for name in exporters.texts.keys() - {"stray", "elsewhere", "hypervisor"}:
                metadata = {"name": name, "labels": {"nvidia.com/gpu.present": "true"}}
                status = {"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"bootID": name}}
                await lab.kube.create("/api/v1/nodes", {"metadata": metadata, "status": status})
            await lab.wait_until(lambda: exporters.scrapes.keys() == exporters.texts.keys(), "all are scraped")
            await exporters.wait(lab, "twin", 3)
            yield lab


async def wait_cordoned(lab, node):
    await lab.wait_until(lambda: cordoned(lab, node), f"{node} is cordoned")
    [repair] = await lab.repairs(node)
    return repair


def confirmed(repair):
    return [(each["fault"], each.get("uuid")) for each in repair["status"]["evidence"] if "confirmedAt" in each]


async def test_each_healthy_scrape_with_xid_79_set_gets_its_node_cordoned(lab, exporters):
    for name in HEALTHY:
        exporters.texts[f"{name}-79"] = [with_xid_79(SCRAPES[name])]
    for name in HEALTHY:
        first_uuid = re.search(r'UUID="(.*?)"', SCRAPES[name])[1]
        assert confirmed(await wait_cordoned(lab, f"{name}-79")) == [("xid-79", first_uuid)]


@pytest.mark.parametrize("name", SCRAPES)
async def test_a_scrape_as_it_is_gets_its_verdict(lab, name):
    assert await lab.prometheus.query(f'max_over_time(scrape_samples_scraped{{instance="{name}"}}[1h]) > 0')
    if FAULTY.get(name):
        await wait_cordoned(lab, name)
        return
    if name in FAULTY:
        await wait_status(lab, name, lambda status: status["phase"] == "Watching", "only watches")
    else:
        # A check has no `for`, so this also covers the faults that would take minutes to alert.
        checks = f'gpu_remediator:check{{node="{name}", fault!="telemetry-missing"}}'
        assert await lab.prometheus.query(f"last_over_time({checks}[1h])") == []
        # That one is right whenever a scrape times out on a busy machine, so it only has to pass in between.
        seen = f'up{{instance="{name}"}} == 1 unless on () gpu_remediator:check{{node="{name}"}}'
        await lab.wait_until(lambda: lab.prometheus.query(seen), "no check fails")
        assert await lab.repairs(name) == []
    assert writes(lab, "nodes", name=name) == []


async def test_a_fatal_xid_shown_for_one_scrape_is_confirmed_behind_a_harmless_one(lab, exporters):
    # On a busy machine a scrape can time out, and then nobody has seen the code.
    while not await lab.prometheus.query('max_over_time(DCGM_FI_DEV_XID_ERRORS{instance="hidden"}[1h]) == 62'):
        exporters.texts["hidden"] = [gpu("hidden", xid, uuid="GPU-hidden") for xid in (62, 45)]
        await exporters.wait(lab, "hidden", 3)
    assert ("xid-62", "GPU-hidden") in confirmed(await wait_cordoned(lab, "hidden"))


async def test_a_fault_on_seven_mig_instances_is_one_incident_on_one_gpu(lab, exporters):
    exporters.texts["mig"] = [gpu("mig", 48, slices=range(7), uuid="GPU-mig")]
    repair = await wait_cordoned(lab, "mig")
    assert confirmed(repair) == [("xid-48", "GPU-mig")]
    assert len(repair["spec"]["findings"]) == 1
    status = await wait_status(lab, "mig", lambda status: "gpus" in status["baseline"], "has counted the GPUs")
    assert status["baseline"]["gpus"] == 1


async def test_a_host_label_that_names_no_node_is_reported_and_changes_nothing(lab, exporters):
    exporters.texts["stray"] = [gpu("dcgm-exporter-x7k2p", 79)]
    await lab.wait_until(
        lambda: any("no Node named dcgm-exporter-x7k2p" in line.get("detail", "") for line in logs(lab.controller)),
        "the alert is reported",
    )
    assert not any(UUID in str(repair) for repair in await lab.repairs())


async def test_a_hypervisors_signal_lands_on_its_guest_and_another_clusters_fault_nowhere(lab, exporters):
    def hypervisor(errors):
        return f'guest_info{{guest="guest"}} 1\nnode_edac_uncorrectable_errors_total{{controller="0"}} {errors}\n'

    guests = (
        'label_replace(label_replace(guest_info, "hypervisor", "$1", "node", "(.+)"), "node", "$1", "guest", "(.+)")'
    )
    exporters.texts["hypervisor"] = [hypervisor(0)]
    await lab.configure(merged(CONFIG, {"telemetry": {"selector": {"cluster": "here"}, "guests": guests}}))
    await lab.wait_until(lambda: any(line["event"] == "config reloaded" for line in logs(lab.controller)), "it reloads")

    exporters.texts["elsewhere"] = [gpu("twin", 79)]
    theirs = payload(alert("twin", "xid-79", cluster="there"), alert("twin", "xid-79"))
    assert await post(lab, theirs) == (200, {"other_cluster": 2})
    await lab.wait_until(lambda: lab.prometheus.query('DCGM_FI_DEV_XID_ERRORS{cluster="there"} == 79'), "theirs shows")
    # Even an alert that claims to be ours finds no evidence in their series.
    assert await post(lab, payload(alert("twin", "xid-79", cluster="here"))) == (200, {"recorded": 1})
    await wait_status(lab, "twin", lambda status: status["phase"] == "Dismissed", "is dismissed")

    exporters.texts["hypervisor"] = [hypervisor(1)]
    assert confirmed(await wait_cordoned(lab, "guest")) == [("host-memory-failed", None)]
    assert writes(lab, "nodes", name="twin") == []
