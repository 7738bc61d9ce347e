"""Who gets in, by the real API server's reviews and the shipped roles."""

import asyncio
import re
from dataclasses import replace

import aiohttp
import pytest

from remediator.clients.kubernetes import connect
from remediator.web import api
from remediator.web.auth import BAD_TOKENS_AT_ONCE, PROXY_SECRET_HEADER, TRUSTED_SECONDS, VIEW, Authenticator
from remediator.web.problems import Problem
from remediator.web.webhook import POSTED_PATH
from tests.api.cluster import PLAN, wait_until
from tests.api.support import RBAC, bind, call, events, person

PUBLIC = re.compile(r"/(healthz|readyz|metrics|sign-in|static(/.*)?)")
ROLES = ["stranger", "viewer", "approver", "admin"]
SECRET = {PROXY_SECRET_HEADER: "only-the-proxy-knows"}


def every_route(app):
    paths = ((route.method, route.resource.canonical) for route in app.router.routes())
    return {("GET" if method == "*" else method, re.sub(r"\{.*?\}", "gpu-1", path)) for method, path in paths}


@pytest.mark.parametrize("credentials", ["none", "the webhook's token", "a proxy's headers"])
async def test_every_route_but_probes_metrics_and_sign_in_refuses_a_caller_without_credentials(replica, credentials):
    routes = {(method, path) for method, path in every_route(replica.app) if not PUBLIC.fullmatch(path)}
    assert {("POST", "/webhook"), ("GET", "/api/v1/openapi.json"), ("GET", "/api/v1/repairs")} <= routes
    headers = {"X-Forwarded-User": "lab-admin", **SECRET} if credentials == "a proxy's headers" else {}
    if credentials == "the webhook's token":
        headers = {"Authorization": f"Bearer {replica.webhook_token_file.read_text()}"}
        routes -= {("POST", "/webhook"), ("POST", POSTED_PATH)}
    async with aiohttp.ClientSession(replica.url, headers=headers) as session:
        for method, path in sorted(routes):
            async with session.request(method, path, allow_redirects=False) as reply:
                to_sign_in = reply.status == 303 and reply.headers["Location"].startswith("/sign-in")
                assert reply.status in (401, 403) or to_sign_in, (method, path, reply.status)


async def test_the_webhooks_token_opens_nothing_even_if_the_cluster_accepts_it(replica, cluster):
    await replica.call("admin", "GET", "/summary", expect=200)
    replica.webhook_token_file.write_text(cluster.people["admin"].token + "\n")
    await replica.call("admin", "GET", "/summary", expect=401)


@pytest.mark.parametrize("role", ROLES)
async def test_each_role_reaches_its_own_routes_and_no_others(replica, cluster, role):
    for route in api.ROUTES:
        url, headers = f"{replica.url}/api/v1{route.path.format(name='absent')}", cluster.people[role].headers
        async with aiohttp.request(route.method, url, headers=headers) as reply:
            assert (reply.status == 403) == (ROLES.index(role) < ROLES.index(route.need.role)), route.id
            assert reply.status not in (401, 500), route.id
    writing = {route.id: route.need.role for route in api.ROUTES if route.method != "GET"}
    assert {name for name, needed in writing.items() if needed == "admin"} == {
        "hold",
        "release",
        "pause",
        "resume",
        "resetBreaker",
    }
    assert "viewer" not in writing.values()


async def test_a_caller_learns_their_name_and_role(replica, cluster):
    for role in ROLES[1:]:
        caller = (await replica.call(role, "GET", "/whoami", expect=200)).body
        assert (caller["user"], caller["role"]) == (cluster.people[role].user, role)
    refused = await replica.call("stranger", "GET", "/whoami", expect=403)
    assert "gpu-remediator-viewer" in refused.body["detail"]


async def test_a_long_token_reaches_the_review(replica):
    refused = await replica.call(
        None, "GET", "/summary", headers={"Authorization": "Bearer " + "e" * 16000}, expect=401
    )
    assert "does not accept this token" in refused.body["detail"]


async def test_with_audiences_a_token_for_the_api_server_is_not_enough(replica, cluster):
    replica.configure(api={"audiences": ["gpu-remediator"]})
    path = "/api/v1/namespaces/default/serviceaccounts/viewer/token"
    ours = (await cluster.root.create(path, {"spec": {"audiences": ["gpu-remediator"]}}))["status"]["token"]
    await call(replica.url, replace(cluster.people["viewer"], token=ours), "GET", "/summary", expect=200)
    for other in ("viewer", "root"):
        await replica.call(other, "GET", "/summary", expect=401)


@pytest.fixture
async def proxied(replica, tmp_path):
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbfonly-the-proxy-knows\r\n")
    replica.configure(
        api={"proxy": {"secretFile": str(tmp_path / "secret"), "userPrefix": "oidc:", "groupPrefix": "oidc:"}}
    )
    return replica


async def test_a_configured_proxy_names_the_approver(proxied, cluster):
    await bind(
        cluster.root, wait_until, "sre", "approver", {"kind": "Group", "name": "oidc:sre"}, {"groups": ["oidc:sre"]}
    )
    name, body = await cluster.repair("gpu-1"), {"plan": PLAN.id}
    path, dana = f"/repairs/{name}/approve", {"X-Forwarded-User": "dana", "X-Forwarded-Groups": "staff, sre"}
    await proxied.call(None, "POST", path, body, headers=dana, expect=401)
    await proxied.call(None, "POST", path, body, headers=dana | {PROXY_SECRET_HEADER: "a guess"}, expect=401)
    await proxied.call(None, "POST", path, body, headers=SECRET, expect=401)
    await proxied.call(None, "POST", path, body, headers=SECRET | {"X-Forwarded-User": "eve"}, expect=403)
    # What another site's form would send, with the proxy's cookie.
    await proxied.call(None, "POST", f"/repairs/{name}/cancel", data="{}", headers=SECRET | dana, expect=415)
    await proxied.call(None, "POST", path, body, headers=SECRET | dana, expect=200)
    assert [(each["verb"], each["by"]) for each in await cluster.decisions(name)] == [("approve", "oidc:dana")]


async def test_a_proxy_cannot_vouch_for_the_clusters_own_users_and_groups(proxied, tmp_path):
    proxied.configure(api={"proxy": {"secretFile": str(tmp_path / "secret")}})
    master = {"X-Forwarded-User": "eve", "X-Forwarded-Groups": "system:masters"}
    await proxied.call(None, "GET", "/summary", headers=SECRET | master, expect=403)
    controller = {"X-Forwarded-User": proxied.cluster.people["controller"].user}
    await proxied.call(None, "GET", "/summary", headers=SECRET | controller, expect=401)
    (tmp_path / "secret").write_text("")
    await proxied.call(None, "GET", "/summary", headers=master | {PROXY_SECRET_HEADER: ""}, expect=503)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


async def status_of(attempt):
    try:
        await attempt
    except Problem as problem:
        return problem.status
    return 200


def reviews(cluster, monkeypatch):
    made, create = [], cluster.controller.create
    monkeypatch.setattr(cluster.controller, "create", lambda path, body: made.append(path) or create(path, body))
    return made


async def test_wrong_tokens_are_rationed_without_locking_out_one_that_has_worked(replica, cluster, monkeypatch):
    clock, good, made = Clock(), cluster.people["viewer"].token, reviews(cluster, monkeypatch)
    auth = Authenticator(replica.state, clock)
    await auth.from_token(good, "ingress")
    guesses = await asyncio.gather(*(status_of(auth.from_token(f"guess-{n}", "ingress")) for n in range(100)))
    assert guesses == [401] * BAD_TOKENS_AT_ONCE + [429] * (100 - BAD_TOKENS_AT_ONCE)
    assert len(made) == 1 + BAD_TOKENS_AT_ONCE
    assert await status_of(auth.from_token(cluster.people["admin"].token, "elsewhere")) == 200

    clock.now += TRUSTED_SECONDS
    await asyncio.gather(*(status_of(auth.from_token(f"again-{n}", "ingress")) for n in range(100)))
    assert await status_of(auth.from_token(good, "ingress")) == 200


async def test_a_review_is_shared_and_then_forgotten(replica, cluster, monkeypatch):
    leaver = await person(cluster.plane, cluster.root, wait_until, "leaver", "viewer")
    clock, made = Clock(), reviews(cluster, monkeypatch)
    auth = Authenticator(replica.state, clock)

    async def view():
        await auth.require(await auth.from_token(leaver.token, "laptop"), VIEW)

    await asyncio.gather(*(view() for _ in range(50)))
    assert len(made) == 2
    await cluster.root.delete(f"/apis/{RBAC}/v1/clusterrolebindings/leaver")

    async def refused():
        clock.now += TRUSTED_SECONDS
        return await status_of(view()) == 403

    await wait_until(refused, "the lost role shows")


async def test_a_stream_ends_when_its_caller_loses_access(replica, cluster):
    async with events(replica.url, cluster.people["viewer"]) as until:
        assert await until("summary")
        replica.webhook_token_file.write_text(cluster.people["viewer"].token)
        await cluster.node("gpu-1")
        assert await until("problem", status=401)
        assert await until("summary") is None


async def test_an_account_that_may_not_review_tokens_lets_nobody_in(cluster, serving):
    async with connect(cluster.people["viewer"].kubeconfig) as kube, serving(kube, synced=False) as replica:
        assert "tokenreviews" in (await replica.call("admin", "GET", "/summary", expect=503)).body["detail"]
