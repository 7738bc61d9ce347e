"""One real stack, miswired in one way after another. The last few leave it broken."""

import asyncio
import json
import re
import time
from datetime import timedelta

import aiohttp
import pytest
import pytest_asyncio
from aiohttp import web
from ruamel.yaml import YAML

from remediator.core.model.cluster import MODEL_LABEL
from remediator.doctor import reach, run
from remediator.install import manifests
from remediator.lab import workloads
from remediator.lab.hardware.machine import Profile
from remediator.lab.lab import CONTROLLER_USER
from remediator.lab.stack.monitoring import NO_RECEIVER, scrape_job
from remediator.lab.stack.ports import Port
from tests.clients.support import serving
from tests.clients.test_prometheus import program
from tests.doctor.support import Clinic, with_service_proxy
from tests.e2e.support import writes
from tests.lab.driven import Lab
from tests.safety.support import LEASE, now, pool, silence

pytestmark = pytest.mark.asyncio(loop_scope="module")

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
CONFIG_MAPS = "/api/v1/namespaces/gpu-remediator/configmaps"
# gpu-3 has the exporter's default fields and no agent; gpu-4's exporter is down. The sound config leaves both out.
PROFILES = (Profile("4.8.2"), Profile("4.9.0"), Profile("4.8.2", extra_fields=False, agent=False))
EXTRA_TARGETS = {
    "exporter": {"job": "nvidia-dcgm-exporter", "namespace": "gpu-operator"},
    "host": {"job": "node-exporter", "namespace": "monitoring"},
    "tenant": {"job": "nvidia-dcgm-exporter", "namespace": "team-b"},
    "bmc": {"job": "ipmi-exporter", "namespace": "monitoring", "instance": "gpu-1-bmc:623"},
}
# On a loaded machine this lab gets a few percent of a core, and a query of 0.1 s takes longer than the default timeout.
SOUND = {"nodes": {"selector": "pool in (gpu-1, gpu-2)"}, "prometheus": {"timeout": "2m"}}


def managing(*nodes):
    return {"nodes": {"selector": f"pool in ({','.join(nodes)})"}}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def clinic(tmp_path_factory):
    extra = {}

    async def serve_extra(request):
        return web.Response(text=extra.get(request.path, ""))

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        async with (
            serving(serve_extra) as url,
            Lab(
                tmp_path_factory.mktemp("lab"),
                nodes=len(PROFILES),
                config=SOUND,
                profiles=PROFILES,
                node_labels=lambda node: {"pool": node},
                scrape_jobs=[
                    scrape_job(name, url.removeprefix("http://"), path=f"/{name}", **{"instance": name} | labels)
                    for name, labels in EXTRA_TARGETS.items()
                ],
            ) as lab,
        ):
            lab.fleet.plan({"gpu-4": Profile()})
            lab.inject("gpu-4", "exporter-down")
            await lab.fleet.register({"gpu-4": {"pool": "gpu-4"}})
            clinic = Clinic(lab, YAML(typ="safe").load(lab.config_file), extra)
            for metric in (
                "gpu_remediator_leader == 1",
                "kube_node_created",
                'gpu_remediator:check{check="node-gone"}',
            ):
                await clinic.once_stored(metric)
            await clinic.once_shown(f"{lab.alertmanager.url}/api/v2/alerts", "GpuRemediatorHeartbeat")
            yield clinic


async def store_config(clinic, text):
    metadata = {"name": "release-config", "labels": {"app.kubernetes.io/name": "gpu-remediator"}}
    async for old in clinic.lab.kube.list(CONFIG_MAPS, "app.kubernetes.io/name"):
        await clinic.lab.kube.delete(f"{CONFIG_MAPS}/{old['metadata']['name']}")
    await clinic.lab.kube.create(CONFIG_MAPS, {"metadata": metadata, "data": {"config.yaml": text}})


async def test_a_sound_setup_passes_from_a_laptop_and_its_test_alert_changes_nothing(clinic, tmp_path):
    lab = clinic.lab
    service = {"metadata": {"name": "alerts"}, "spec": {"ports": [{"port": 9093}]}}
    await lab.kube.create("/api/v1/namespaces/gpu-remediator/services", service)
    addresses = {
        "prometheus": {"url": "http://main.monitoring.svc:9090"},
        "alertmanager": {"url": "http://alerts:9093"},
    }
    await store_config(clinic, json.dumps(clinic.settings(addresses)))
    services = {
        "monitoring/services/http:main:9090": lab.prometheus.url,
        "gpu-remediator/services/http:alerts:9093": lab.alertmanager.url,
    }
    lines = (
        r"ok +alerts +A test alert reached the webhook through Alertmanager",
        r"ok +rules +All \d+ checks are evaluated, as configured",
        r"ok +exporter +dcgm-exporter 4.8.2 or earlier on 1 node",
        r"ok +exporter +dcgm-exporter 4.8.3 or later with the new metric names on 1 node",
        r"ok +pools +The fleet \(2 nodes, enforce\) can .*reset-gpu, reboot.*\n +reprovision is skipped",
        r", 0 not checked\.$",
    )
    async with with_service_proxy(lab, tmp_path, services) as (laptop, proxied):
        await clinic.says(lines, cluster=laptop)
    assert set(proxied) == set(services)
    assert await lab.repairs() == []
    assert writes(lab, "pods", "jobs") == []


async def test_it_passes_in_the_pod_with_only_the_controllers_own_account(clinic, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    for module in (reach, run):
        monkeypatch.setattr(module, "MOUNTED_CONFIG", clinic.config())
    monkeypatch.setattr(reach, "_NAMESPACE_FILE", clinic.lab.config_file.with_name("namespace"))
    lines = r"ok +permissions .* may do all that enforce mode needs", r"ok +alerts +A test alert reached"
    await clinic.says(lines, cluster=clinic.lab.controller_kubeconfig())


async def test_it_passes_in_one_run_although_the_latest_scrapes_were_lost(clinic):
    prometheus = clinic.lab.prometheus
    ours = scrape_job("ours", *prometheus.controllers, job="gpu-remediator", namespace="gpu-remediator")
    failing = [job | {"body_size_limit": "1B"} for job in (*prometheus.jobs, ours)]
    async with clinic.changed(prometheus, jobs=failing, controllers=[]):
        await clinic.once_stored('up{job="gpu-remediator"} == 0')
        await clinic.once_stored('absent(gpu_remediator_leader or {__name__=~"DCGM_.+", node="gpu-1"})')
        lines = "ok +series +GPU series cover 2 of 2", "ok +controller"
        await clinic.says(lines, "--config", clinic.config(), "--only", "controller,targets,series,fields")
    await clinic.once_stored("count(gpu_remediator:gpus_reporting) == 3 and on () gpu_remediator_leader")


async def test_exporters_under_other_names_and_a_pod_that_poses_as_one(clinic):
    for check, exporter, key, cause in (
        ("series", "dcgm", "namespaces", "job 'nvidia-dcgm-exporter' in the namespace 'gpu-operator'"),
        ("targets", "dcgm", "jobs", "job 'nvidia-dcgm-exporter' in the namespace 'gpu-operator'"),
        ("targets", "agent", "jobs", "job 'gpu-remediator-agent' are not"),
        ("targets", "nodeExporter", "namespaces", "job 'node-exporter' in the namespace 'monitoring'"),
        ("targets", "kubeStateMetrics", "jobs", "job 'kube-state-metrics'"),
        ("targets", "bmc", "jobs", "job 'ipmi-exporter'"),
        ("controller", "controller", "namespaces", "not believed. So an open breaker"),
    ):
        await clinic.finds(
            check, cause, f"telemetry.{key}.{exporter}", overlay={"telemetry": {key: {exporter: "ours"}}}
        )
    async with clinic.serving("tenant", 'DCGM_FI_DEV_GPU_TEMP{Hostname="gpu-4",gpu="0"}', 40):
        await clinic.finds("targets", "namespace 'team-b' are not believed", "posing", "--strict", status="warning")
        await clinic.finds("targets", "'team-b'", "namespaces.dcgm", overlay=managing("gpu-4"), nodes=["gpu-4"])


async def test_ways_in_which_a_pod_could_still_be_believed(clinic):
    async def warns(cause, fix, overlay=None):
        await clinic.finds("targets", cause, fix, "--strict", status="warning", overlay=overlay)

    await warns("targets name no node", "__meta_kubernetes_pod_node_name")
    async with clinic.serving("host", "push_time_seconds", 1):
        await warns("Pushgateway", "drop")
    faults = {"fan": {"check": "fan_rpm < 1", "ladder": ["reboot"]}, "straggler": {"ladder": ["quarantine"]}}
    await warns("what straggler, fan reads", "namespaces.other", {"faults": faults})
    await warns("what straggler reads", "only notify", {"faults": faults, "telemetry": {"namespaces": {"other": "a"}}})


async def test_a_config_that_is_wrong_or_is_not_there(clinic):
    await store_config(clinic, "prometheus: {url: 'http://127.0.0.1:1'}\nwebhook: {tokenFile: a}\nmdoe: enforce\n")
    wrong, absent = await clinic.run(), await clinic.run("--namespace", "default")
    assert (wrong.exit_code, absent.exit_code) == (1, 1)
    assert re.search(r"PROBLEM +config +The ConfigMap gpu-remediator/release-config, line 3: .*mode", wrong.stdout)
    assert "The namespace default has no ConfigMap of ours" in absent.stdout
    assert (await clinic.run("--only", "rulez")).exit_code == 2


async def test_a_wrong_address(clinic):
    closed, url = Port(), clinic.lab.prometheus.url
    for name, check, address, cause in (
        ("prometheus", "prometheus", f"http://{closed.address}", "connection refused"),
        ("prometheus", "prometheus", f"{url}/prometheus", "404 .* path prefix"),
        ("prometheus", "prometheus", "http://typo.default.svc:9090", 'services "typo" not found'),
        ("alertmanager", "alerts", url, "Alertmanager at .* 404"),
    ):
        await clinic.finds(check, cause, f"Correct `{name}`", overlay={name: {"url": address}})
    closed.release()


async def test_a_store_that_refuses_long_queries(clinic, tmp_path):
    port = Port()
    async with program(
        "victoria-metrics", tmp_path, port, f"-httpListenAddr={port.address}", f"-storageDataPath={tmp_path}/vm"
    ):
        store = {"prometheus": {"url": f"http://{port.address}"}}
        await clinic.finds("prometheus", "Evidence cannot be read.*too long", "maxQueryLen", overlay=store)
    port.release()


async def test_what_cannot_be_checked_from_here_is_said_and_not_guessed(clinic):
    secured = {"prometheus": {"url": "http://main.monitoring.svc", "tokenFile": "/var/run/token"}}
    await clinic.finds(
        "prometheus", "needs credentials", "kubectl .* exec", "--strict", status="skipped", overlay=secured
    )


async def test_selectors_that_match_nothing(clinic):
    await clinic.finds("series", "covers none of the cluster's 4 nodes", "nodes.selector", overlay=managing("typo"))
    elsewhere = {"telemetry": {"selector": 'cluster="prod"'}}
    await clinic.finds(
        "series", "lack the label cluster of `telemetry.selector`", "clusterIsExternal", overlay=elsewhere
    )
    narrowed = {"telemetry": {"selector": 'service="typo"'}}
    await clinic.finds("series", "`telemetry.selector` excludes all", "Correct it", overlay=narrowed)
    await clinic.finds("controller", "controller series lack the label cluster", "clusterIsExternal", overlay=elsewhere)
    empty = {"pools": [pool("typo", {})]}
    await clinic.finds("pools", "typo has no managed node", "selector", "--strict", status="warning", overlay=empty)


async def test_an_exporter_that_is_down_or_names_its_pod_and_not_its_node(clinic):
    await clinic.finds(
        "series", "name of 1 managed node", "dcgm-exporter runs", overlay=managing("gpu-4"), nodes=["gpu-4"]
    )
    async with clinic.serving("exporter", 'DCGM_FI_DEV_GPU_TEMP{Hostname="dcgm-exporter-x7k2p",gpu="0"}', 40):
        await clinic.finds("series", "match no Node.*'dcgm-exporter-x7k2p'", "Relabel", overlay=managing("gpu-4"))


async def test_the_exporters_default_counters(clinic):
    exporter = workloads.pod("exporter", node="gpu-3", gpus=0)
    exporter["spec"]["containers"][0]["image"] = "images.invalid/dcgm-exporter:4.5.3-4.8.2-distroless"
    await clinic.lab.run(exporter)
    cause, both = (
        r"ecc-double-bit, .*gpu-thermal-slowdown.* for want of DCGM_FI_DEV_ECC_DBE",
        managing("gpu-1", "gpu-3"),
    )
    await clinic.finds("fields", cause, "counters-4.8.0.csv", overlay=both, nodes=["gpu-3"])
    lines = (
        r"Blind to log-asks-reset, .*agent_up.\n +on: gpu-3\n +fix: Run the agent",
        r"Nothing shows that Xids are exported.*\n +on: gpu-3\n",
    )
    await clinic.says(lines, "--config", clinic.config(both), "--only", "fields", exit_code=1)


async def test_mistakes_in_faults_of_ones_own_come_first_and_are_not_called_blind(clinic):
    fan = 'label_replace(ipmi_fan_rpm, "node", "$1", "instance", "(.*)-bmc:.*") < 500'
    faults = {
        "typo": {"check": "DCGM_FI_DEV_GPU_TMEP > 90"},
        "summed": {"scope": "node", "check": "sum(DCGM_FI_DEV_GPU_TEMP) > 1e6"},
        "always": {"check": "DCGM_FI_DEV_GPU_TEMP > 1", "ladder": ["quarantine"]},
        "stranger": {"scope": "node", "check": "ipmi_volts < 11"},
        "suffixed": {"scope": "node", "check": fan.replace("-bmc", "")},
        "fan": {"scope": "node", "check": fan, "ladder": ["quarantine"]},
        "host-fan": {"scope": "host", "check": fan, "ladder": ["quarantine"]},
        "switched-off": {"check": "no_such_metric > 1", "enabled": False},
    }
    clinic.extra["/tenant"] = "ipmi_volts 12\n"
    async with clinic.serving("bmc", "ipmi_fan_rpm", 0):
        await clinic.once_stored("ipmi_volts")
        ran = await clinic.run(
            "--config", clinic.config({"faults": faults}), "--only", "crds,fields,faults", "-o", "json"
        )
    _, *findings = json.loads(ran.stdout)["findings"]
    assert [(it["check"], it["status"], it["summary"]) for it in findings[:5]] == [
        ("faults", "problem", summary)
        for summary in (
            "typo: the metric DCGM_FI_DEV_GPU_TMEP does not exist. The nearest name is 'DCGM_FI_DEV_GPU_TEMP'.",
            "summed: its check gives results with no node, which the rules drop.",
            "always: its check matches most of the fleet: 2 of 2 nodes at once.",
            "stranger: ipmi_volts exists, but only from the job 'nvidia-dcgm-exporter' in the namespace 'team-b', "
            "which is not believed.",
            "suffixed: its series name 'gpu-1-bmc', and no managed node is so called.",
        )
    ]
    assert findings[5]["check"] == "crds"
    # Only gpu-1 has a BMC, and its fan stands still.
    blind = [(it["summary"], it["nodes"]) for it in findings if re.search("Blind.*(ipmi|TMEP|such)", it["summary"])]
    assert blind == [("Blind to fan, host-fan, for want of ipmi_fan_rpm.", ["gpu-2"])]


async def test_a_fault_is_not_blind_where_it_is_not_enabled(clinic):
    for off, on in (("gpu-1", "gpu-2"), ("gpu-2", "gpu-1")):
        faults = {"rare": {"check": f'kube_node_created{{node="{on}"}} < 1'}}
        flags = {"status": "warning", "overlay": {"faults": faults}, "nodes": [off]}
        await clinic.finds("fields", "Blind to rare", "`enabled: false`", "--strict", **flags)
        faults["rare"]["overrides"] = [{"selector": f"pool={off}", "enabled": False}]
        await clinic.says(["Every fault"], "--config", clinic.config({"faults": faults}), "--only", "fields")


async def test_overrides_that_govern_no_node_or_other_nodes_in_prometheus(clinic):
    overrides = [
        {"selector": "pool=gup-1"},
        {"pool": "empty"},
        {"selector": "kubernetes.io/hostname=gpu-2"},  # kube-state-metrics does not export this label
        {"model": "H100"},
        {"model": "H100", "selector": "pool=gpu-1"},  # only check-config refuses this
    ]
    pools = [pool("empty", {}) | {"selector": "pool=gpu-22"}]
    config = clinic.config({"pools": pools, "faults": {"gpu-hot": {"overrides": overrides}}})
    lines = (
        r"warning +overrides +gpu-hot: overrides.0 .* matches no node. The nearest value of pool is 'gpu-1'",
        r"overrides.1 \(pool: empty\) matches no node. The pool is empty. The nearest value of pool is 'gpu-2'",
        r"PROBLEM +overrides .*overrides.2 .* 1 node in Kubernetes, but 0 .*\n +on: gpu-2\n.*hostname in .*allowlist",
        r"overrides.3 .* 1 node in Kubernetes, but 2 .*\n +on: gpu-2\n.*modelName",
        r"overrides.4 .* never applies: .*overrides.3",
        r"2 problems, 3 warnings",
    )
    kube, path = clinic.lab.kube, "/api/v1/nodes/gpu-2"
    model = (await kube.get(path))["metadata"]["labels"][MODEL_LABEL]
    await kube.patch(path, {"metadata": {"labels": {MODEL_LABEL: "another"}}})
    await clinic.says(lines, "--config", config, "--only", "overrides", exit_code=1)
    await kube.patch(path, {"metadata": {"labels": {MODEL_LABEL: model}}})


async def test_a_threshold_that_was_changed_only_in_the_config(clinic):
    tuned = {"faults": {"gpu-hot": {"parameters": {"limit": 70}}, "ecc-spike": {"for": "7m"}}}
    cause = r"drifted from the config; different: EccSpike, gpu-hot\.$"
    await clinic.finds("rules", cause, "remediator rules", overlay=tuned)


async def test_a_rule_that_fails(clinic, tmp_path):
    clash = 'label_replace(DCGM_FI_DEV_FB_USED, "gpu", "", "", "") * on () DCGM_FI_DEV_FB_USED'
    groups = [{"name": "gpu-remediator", "rules": [{"record": "gpu_remediator:mine", "expr": clash}]}]
    (tmp_path / "more.yaml").write_text(json.dumps({"groups": groups}))
    prometheus = clinic.lab.prometheus
    async with clinic.changed(prometheus, rule_files=[*prometheus.rule_files, tmp_path / "more.yaml"]):
        await clinic.once_shown(f"{prometheus.url}/api/v1/rules", "duplicate series")
        await clinic.finds("rules", "Rules fail: gpu_remediator:mine. .*duplicate series", "Mend")


async def test_a_route_that_is_missing_leads_astray_or_has_the_wrong_token(clinic, tmp_path):
    manager, closed = clinic.lab.alertmanager, Port()
    async with clinic.changed(manager, config=NO_RECEIVER):
        await clinic.finds("alerts", "routes the test alert to nobody, and to no webhook", "AlertmanagerConfig")
    async with clinic.changed(manager, config=re.sub(r"url: .*", f"url: http://{closed.address}", manager.config)):
        await clinic.finds("alerts", "went to gpu-remediator.* had not arrived", "receiver's url", "--wait", 1)
    (tmp_path / "stale").write_text("an-old-token")
    stale = re.sub(r"credentials_file: .*", f"credentials_file: {tmp_path / 'stale'}", manager.config)
    async with clinic.changed(manager, config=stale):
        await clinic.finds("alerts", "not arrive", "", "--wait", 1)
        await clinic.once_stored('gpu_remediator_webhook_requests_total{code="401"} > 0')
        await clinic.finds("alerts", "wrong token with 401", "webhook.tokenFile", "--wait", 1)
    closed.release()


async def test_routes_that_keep_a_fault_from_the_root_receiver(clinic):
    manager = clinic.lab.alertmanager
    paging = manager.config.replace(
        "name: people", f"name: people\n    webhook_configs: [{{url: '{manager.url}/pager'}}]"
    )
    async with clinic.changed(manager, config=paging):
        await clinic.says(["ok +alerts"], "--config", clinic.config(), "--only", "alerts")
    async with clinic.changed(manager, config=paging.replace("""    - matchers: ['fault=~".+"']\n""", "")):
        await clinic.finds("alerts", "goes to the remediator alone", "End your routes", "--no-test-alert")


async def test_a_silence_on_every_node_and_a_heartbeat_that_would_page(clinic):
    manager = clinic.lab.alertmanager
    pager = f"name: nobody\n    webhook_configs: [{{url: '{manager.url}/nowhere'}}]"
    async with clinic.changed(manager, config=manager.config.replace("name: nobody", pager)):
        flags = "--strict", "--no-test-alert"
        await clinic.finds("alerts", "more than the remediator", "without integrations", *flags, status="warning")
    url = await silence(clinic.lab, "none")
    await clinic.finds("alerts", "heartbeat is silenced", "Expire", "--no-test-alert")
    async with aiohttp.request("DELETE", url, raise_for_status=True):
        pass


async def test_a_node_whose_clock_is_wrong(clinic):
    async with clinic.serving("host", 'node_time_seconds{node="gpu-2",source="wrong"}', time.time() - 7200):
        await clinic.finds("clocks", "Nodes' clocks differ from Prometheus' by up to 2h", "chrony", nodes=["gpu-2"])


async def test_a_training_job_without_a_budget(clinic):
    guarded, exposed = (workloads.pod(name, node="gpu-1") for name in ("guarded", "exposed"))
    await clinic.lab.create(workloads.budget(guarded, 0))
    await asyncio.gather(*(clinic.lab.run(workloads.job(pod, 2)) for pod in (guarded, exposed)))
    await clinic.finds("budgets", r"1 training job: default/exposed\.", "maxUnavailable", "--strict", status="warning")


async def test_a_config_that_the_controller_refused(clinic):
    path = clinic.lab.config_file
    good = path.read_text()
    path.write_text(f"{good}mdoe: shadow\n")
    await clinic.once_stored("gpu_remediator_config_valid == 0")
    await clinic.finds("controller", "refused its config file", "check-config")
    path.write_text(good)


async def test_it_says_how_checks_reach_the_gpus(clinic):
    arguments = ("--config", clinic.config({"checks": {"enabled": True}}), "--only", "pools")
    await clinic.says([r"Checks reach GPUs .* a CDI annotation, since there is no RuntimeClass nvidia"], *arguments)
    classes = "/apis/node.k8s.io/v1/runtimeclasses"
    await clinic.lab.kube.create(classes, {"metadata": {"name": "nvidia"}, "handler": "nvidia"})
    await clinic.says([r"Checks reach GPUs .* through the RuntimeClass nvidia"], *arguments)
    await clinic.lab.kube.delete(f"{classes}/nvidia")


async def test_an_image_that_was_changed_only_in_the_config(clinic):
    newer = {"jobs": {"image": "images.invalid/remediator:next"}}
    await clinic.finds("permissions", "would refuse Jobs with the image .*:next", "remediator rbac", overlay=newer)
    tuned = {"checks": {"ncclEnv": {"NCCL_BUFFSIZE": 8388608}}}
    await clinic.finds("permissions", "would refuse the checks that use `checks.ncclEnv`", "rbac", overlay=tuned)
    narrower = {"nodes": {"selector": "kubernetes.io/hostname"}}
    await clinic.finds("permissions", "was made for another `nodes.selector`", "rbac", overlay=narrower)
    paused = {"reset": {"pauseLabels": ["example.com/monitor"]}}
    await clinic.finds("permissions", "would refuse what is done for `reset.pauseLabels`", "rbac", overlay=paused)


async def test_roles_of_shadow_mode_and_a_namespace_that_refuses_the_jobs(clinic):
    kube = clinic.lab.kube
    await kube.delete("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/gpu-remediator-enforce")

    async def revoked():
        asked = {"user": CONTROLLER_USER, "resourceAttributes": {"verb": "patch", "resource": "nodes"}}
        review = await kube.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": asked})
        return not review["status"]["allowed"]

    await clinic.lab.wait_until(revoked, "the API server has noticed")
    await clinic.finds("permissions", "In enforce mode .* may not, patch nodes", "Upgrade the chart")
    await clinic.says(["ok +permissions"], "--config", clinic.config({"mode": "shadow"}), "--only", "permissions")
    restricted = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}
    await kube.patch("/api/v1/namespaces/gpu-remediator-jobs", restricted)
    await clinic.finds("permissions", "Pod Security is baseline", "kubectl label namespace")


async def test_rules_and_a_monitor_that_the_operator_did_not_select(clinic):
    lab, group = clinic.lab, "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Prometheus", "plural": "prometheuses"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    await lab.kube.create(CRDS, {"metadata": {"name": f"prometheuses.{group}"}, "spec": spec})
    selecting = {"ruleSelector": {"matchLabels": {"release": "kps"}}, "ruleNamespaceSelector": {}}
    resource = {"apiVersion": f"{group}/v1", "kind": "Prometheus", "metadata": {"name": "main"}, "spec": selecting}
    path = f"/apis/{group}/v1/namespaces/default/prometheuses"
    await lab.wait_until(lambda: lab.kube.create(path, resource), "the operator's kind is served")
    async with clinic.changed(lab.prometheus, rule_files=[], controllers=[]):
        await clinic.once_stored('absent(gpu_remediator:check or gpu_remediator_leader or up{job="gpu-remediator"})')
        await clinic.finds("rules", "not loaded", "labels release=kps, in any namespace")
        await clinic.finds("controller", "does not scrape the remediator", "no serviceMonitorSelector")


async def test_a_prometheus_that_sends_to_no_alertmanager(clinic):
    async with clinic.changed(clinic.lab.prometheus, alertmanagers=[]):
        await clinic.once_shown(f"{clinic.lab.prometheus.url}/api/v1/alertmanagers", '"activeAlertmanagers":[]')
        await clinic.finds("alerts", "to no Alertmanager", "`alerting`", "--no-test-alert")


async def test_a_controller_that_is_down_or_whose_clock_is_wrong(clinic):
    lab = clinic.lab
    lab.controller.kill()
    await clinic.finds("controller", "No replica renews the Lease", "get pods", "--wait", 1)

    async def renew_ahead():
        while True:
            at = f"{now() + timedelta(hours=1, minutes=30):%Y-%m-%dT%H:%M:%S.%fZ}"
            await lab.kube.patch(LEASE, {"spec": {"holderIdentity": "fast", "renewTime": at}})
            await asyncio.sleep(0.2)

    renewing = asyncio.create_task(renew_ahead())
    await clinic.finds("clocks", "the controller is 1h.* ahead of the API server's", "chrony")
    renewing.cancel()


async def test_crds_that_are_old_or_missing(clinic):
    kube, name = clinic.lab.kube, f"{CRDS}/noderepairs.gpu-remediator.io"
    versions = manifests.crds()[0]["spec"]["versions"]
    del versions[0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]["parkedAt"]
    await kube.patch(name, {"spec": {"versions": versions}})
    await clinic.finds("crds", "would drop or refuse NodeRepair.status.parkedAt", "remediator crds")
    await kube.delete(name)

    async def gone():
        return "NodeRepair" not in [each["spec"]["names"]["kind"] async for each in kube.list(CRDS)]

    await clinic.lab.wait_until(gone, "the CRD is gone")
    await clinic.finds("crds", "no CRD for NodeRepair", "remediator crds")
