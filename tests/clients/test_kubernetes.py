import asyncio

import pytest
from aiohttp import web

from remediator.clients import kubernetes
from remediator.clients.kubernetes import BudgetRefused, Conflict, Forbidden, Invalid, NotFound, Unavailable, connect
from remediator.lab.stack.ports import Port
from tests.clients.support import config_map, kubeconfig, running, serving, until
from tests.lab.audit import audited


async def test_a_list_crosses_pages_and_honours_selectors(kube, maps, monkeypatch):
    monkeypatch.setattr(kubernetes, "PAGE_SIZE", 3)
    for number in range(8):
        await kube.create(maps, config_map(f"m{number}", odd=str(number % 2)))

    async def names(**selectors):
        return [item["metadata"]["name"] async for item in kube.list(maps, **selectors)]

    assert [len(page["items"]) async for page in kube.pages(maps)] == [3, 3, 2]
    assert await names(label_selector="odd in (1)") == ["m1", "m3", "m5", "m7"]
    assert await names(field_selector="metadata.name=m4") == ["m4"]


async def test_writes_are_conditional_and_carry_our_name(kube, maps):
    first = await kube.create(maps, config_map("a"))
    assert first["metadata"]["managedFields"][0]["manager"] == "gpu-remediator"
    assert (await kube.patch(f"{maps}/a", {"data": {"value": None, "other": "2"}}))["data"] == {"other": "2"}
    with pytest.raises(Conflict, match="already exists"):
        await kube.create(maps, config_map("a"))
    with pytest.raises(Conflict):
        await kube.replace(f"{maps}/a", first)
    with pytest.raises(Conflict):
        await kube.patch(f"{maps}/a", {"metadata": {"resourceVersion": first["metadata"]["resourceVersion"]}})
    with pytest.raises(Conflict, match=r"(?i)precondition"):
        await kube.delete(f"{maps}/a", uid="another")
    await kube.delete(f"{maps}/a", uid=first["metadata"]["uid"])
    with pytest.raises(NotFound, match='"a" not found'):
        await kube.get(f"{maps}/a")
    with pytest.raises(Invalid, match=r"metadata\.name"):
        await kube.create(maps, config_map("Not Valid"))


async def test_rbac_refusals_name_the_user(plane, namespace, maps, tmp_path):
    user = {"token": await plane.service_account_token(namespace, "default")}
    config = kubeconfig(tmp_path / "config", plane.url, user, **{"certificate-authority": str(plane.ca_file)})
    async with connect(config) as kube:
        assert await kube.whoami() == f"system:serviceaccount:{namespace}:default"
        with pytest.raises(Forbidden, match=f"{namespace}:default.* cannot list"):
            await kube.get(maps)


@pytest.fixture
async def pod(kube, namespace):
    path = f"/api/v1/namespaces/{namespace}/pods"
    spec = {"nodeName": "n1", "containers": [{"name": "main", "image": "trainer"}]}
    await kube.create(path, {"metadata": {"name": "rank-0", "labels": {"job": "train"}}, "spec": spec})
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    return await kube.patch(f"{path}/rank-0/status", {"status": ready})


async def evict(kube, pod, uid=None, **options):
    """Returns the pod's metadata afterwards."""
    metadata = pod["metadata"]
    await kube.evict(metadata["namespace"], metadata["name"], uid or metadata["uid"], **options)
    return (await kube.get(f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"))["metadata"]


async def add_budget(kube, namespace, name, allowed):
    path = f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"
    spec = {"maxUnavailable": allowed, "selector": {"matchLabels": {"job": "train"}}}
    await kube.create(path, {"metadata": {"name": name}, "spec": spec})
    status = {"currentHealthy": 1, "desiredHealthy": 1 - allowed, "expectedPods": 1, "disruptionsAllowed": allowed}
    await kube.patch(f"{path}/{name}/status", {"status": {"observedGeneration": 1, **status}})
    return f"{path}/{name}"


async def test_a_dry_run_spends_nothing_and_an_eviction_takes_the_grace_period(kube, namespace, pod):
    budget = await add_budget(kube, namespace, "lenient", allowed=1)
    assert "deletionTimestamp" not in await evict(kube, pod, dry_run=True)
    assert (await kube.get(budget))["status"]["disruptionsAllowed"] == 1
    assert (await evict(kube, pod, grace_seconds=7))["deletionGracePeriodSeconds"] == 7


async def test_a_dry_run_can_be_told_from_an_eviction_in_the_audit_log(plane, kube, namespace, pod):
    def evictions():
        return [write for write in audited(plane) if (write.namespace, write.resource) == (namespace, "pods/eviction")]

    await evict(kube, pod, dry_run=True)
    await until(evictions)
    assert [write.dry_run for write in evictions()] == [True]


async def test_an_eviction_spares_a_new_pod_of_the_same_name(kube, namespace, pod):
    with pytest.raises(Conflict):
        await evict(kube, pod, uid="the-pod-before")
    with pytest.raises(NotFound):
        await kube.evict(namespace, "gone", "uid")
    assert "deletionTimestamp" not in await evict(kube, pod, dry_run=True)


@pytest.mark.parametrize("dry_run", [False, True])
async def test_a_budget_that_refuses_is_named(kube, namespace, pod, dry_run):
    await add_budget(kube, namespace, "keep-all-ranks", allowed=0)
    with pytest.raises(BudgetRefused, match="keep-all-ranks"):
        await evict(kube, pod, dry_run=dry_run)


async def test_a_budget_without_a_status_says_what_it_may_lack(kube, namespace, pod):
    budget = {"metadata": {"name": "unsynced"}, "spec": {"maxUnavailable": 0, "selector": {}}}
    await kube.create(f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets", budget)
    with pytest.raises(BudgetRefused, match=r"unsynced has no status yet.*minAvailable"):
        await evict(kube, pod)


async def test_several_budgets_are_a_refusal_and_not_an_outage(kube, namespace, pod):
    await add_budget(kube, namespace, "one", allowed=1)
    await add_budget(kube, namespace, "two", allowed=1)
    with pytest.raises(BudgetRefused, match="more than one PodDisruptionBudget"):
        await evict(kube, pod)


@pytest.mark.parametrize(("refusals", "requests"), [(2, 3), (99, 4)])
async def test_throttling_is_retried_a_few_times(tmp_path, refusals, requests):
    seen = []

    async def handler(request):
        seen.append(request.path)
        if len(seen) <= refusals:
            return web.Response(status=429, text="Too many requests.\n", headers={"Retry-After": "0"})
        return web.json_response({"kind": "Node"})

    async with serving(handler) as url, connect(kubeconfig(tmp_path / "config", url, {})) as kube:
        if refusals < requests:
            assert await kube.get("/api/v1/nodes/a") == {"kind": "Node"}
        else:
            with pytest.raises(Unavailable, match="throttling requests: Too many requests"):
                await kube.get("/api/v1/nodes/a")
    assert len(seen) == requests


@pytest.mark.parametrize(("status", "cause"), [(200, "not JSON"), (502, "answered 502"), (302, "answered 302")])
async def test_a_proxys_page_is_no_answer_and_a_write_is_not_resent(tmp_path, status, cause):
    seen = []

    async def handler(request):
        seen.append(request.path)
        return web.Response(status=status, text="<html>Sign in</html>", headers={"Location": "/login"})

    async with serving(handler) as url, connect(kubeconfig(tmp_path / "config", url, {})) as kube:
        with pytest.raises(Unavailable, match=cause):
            await kube.create("/api/v1/nodes", {})
    assert seen == ["/api/v1/nodes"]


async def test_a_server_that_is_down_is_named(tmp_path):
    url = f"https://{(port := Port()).address}"
    async with connect(kubeconfig(tmp_path / "config", url, {})) as kube:
        with pytest.raises(Unavailable) as raised:
            await kube.whoami()
    port.release()
    assert str(raised.value) == f"cannot reach the Kubernetes API server at {url}: connection refused"


async def test_a_silent_server_times_out(relay, relayed, monkeypatch):
    monkeypatch.setattr(kubernetes, "REQUEST_SECONDS", 0.2)
    relay.flowing.clear()
    with pytest.raises(Unavailable, match="no reply in time"):
        await relayed.whoami()


async def test_requests_are_bounded_and_unqueued_ones_pass_them(tmp_path):
    stuck, release = [], asyncio.Event()

    async def handler(request):
        if request.path == "/slow":
            stuck.append(request)
            await release.wait()
        return web.json_response({})

    async def burst():
        return await asyncio.gather(*(kube.get("/slow") for _ in range(100)))

    async with serving(handler) as url, connect(kubeconfig(tmp_path / "c", url, {})) as kube, running(burst()) as task:
        await until(lambda: len(stuck) >= kubernetes.CONCURRENT_REQUESTS)
        assert await kube.unqueued().get("/lease") == {}
        assert len(stuck) == kubernetes.CONCURRENT_REQUESTS
        release.set()
        assert len(await task) == 100


async def test_a_rate_limit_refuses_what_would_wait_too_long_and_spares_the_lease(kube, maps, monkeypatch):
    monkeypatch.setattr(kubernetes, "_LONGEST_TURN_SECONDS", 0)
    kube.requests_per_second = 0.0001
    await kube.create(maps, config_map("first"))
    with pytest.raises(Unavailable, match="requestsPerSecond"):
        await kube.create(maps, config_map("second"))
    assert [item["metadata"]["name"] async for item in kube.unqueued().list(maps) if "value" in item["data"]] == [
        "first"
    ]
