"""POST /webhook. 200 means that every usable alert is stored; Alertmanager retries a 503, and never a 4xx."""

import asyncio
import hmac
from collections import Counter, defaultdict
from pathlib import Path

import structlog
from aiohttp import web

from remediator.catalog.service import PROBE_FAULT
from remediator.clients.kubernetes import Invalid, KubeError, Unavailable
from remediator.controller import metrics, objects
from remediator.controller.intake import Intake
from remediator.controller.state import State
from remediator.core.cluster import Node
from remediator.core.findings import is_repeat
from remediator.core.record import Finding
from remediator.web.alerts import Alert, BadPayload, Unusable, parse, split, split_posted
from remediator.web.probes import acknowledge

# vmalert and Prometheus add /api/v2/alerts to the address of what they take for an Alertmanager.
POSTED_PATH = "/webhook/api/v2/alerts"
LARGEST_BODY = 32 * 2**20
MOST_ALERTS = 200_000

_WRITE_SECONDS = 10
_WRITES_AT_ONCE = 16
_MOST_LOOKUPS = 16
_MOST_LOGGED = 50

log = structlog.get_logger()


class TokenError(Exception):
    pass


def read_token(path: Path) -> bytes:
    try:
        token = path.read_bytes().removeprefix(b"\xef\xbb\xbf").strip()
    except OSError as error:
        raise TokenError(f"webhook.tokenFile: {path} cannot be read: {error.strerror}") from None
    if not token:
        raise TokenError(f"webhook.tokenFile: {path} is empty")
    if any(byte in token for byte in b"\0\r\n"):  # No sender could put it in a header.
        raise TokenError(f"webhook.tokenFile: {path} must hold the token on one line, and not as UTF-16")
    return token


class _Tally(Counter[str]):
    logged = 0

    def refuse(self, unusable: Unusable) -> None:
        self[unusable.cause] += 1
        self.logged += 1
        if self.logged <= _MOST_LOGGED:
            log.warning("alert not usable", cause=unusable.cause, detail=str(unusable))


class Webhook:
    def __init__(self, state: State, intake: Intake) -> None:
        self._state, self._intake = state, intake

    async def handle(self, request: web.Request) -> web.Response:
        try:
            response = await self._handle(request)
        except BadPayload as error:
            response = _refusal(400, str(error))
        except web.HTTPRequestEntityTooLarge:
            response = _refusal(413, f"a payload holds at most {LARGEST_BODY // 2**20} MiB and {MOST_ALERTS} alerts")
        except TokenError as error:
            log.error("cannot check the webhook's token", cause=str(error))
            response = _refusal(503, "the webhook's token cannot be read; see the remediator's log")
        except KubeError as error:
            response = _refusal(503, f"not stored, send it again: {error}")
        metrics.REQUESTS.labels(response.status).inc()
        return response

    async def _handle(self, request: web.Request) -> web.Response:
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        # Read each time, so that a rotated token works at once.
        token = read_token(self._state.policies.config.webhook.token_file)
        if scheme.lower() != "bearer" or not hmac.compare_digest(offered.strip().encode(errors="replace"), token):
            return _refusal(401, "send the webhook's token as `Authorization: Bearer <token>`")
        if (request.content_length or 0) > LARGEST_BODY:
            raise web.HTTPRequestEntityTooLarge(LARGEST_BODY, request.content_length or 0)
        try:
            body = await request.read()
        except web.RequestPayloadError as error:
            raise BadPayload(f"the body cannot be decoded: {error}") from None
        raw_alerts, truncated = (split_posted(body, objects.now()), 0) if request.path == POSTED_PATH else split(body)
        if len(raw_alerts) > MOST_ALERTS:
            raise web.HTTPRequestEntityTooLarge(MOST_ALERTS, len(raw_alerts))
        if truncated:
            log.warning("the sender left alerts out; the sweep will find them, but unset max_alerts", count=truncated)

        tally = _Tally()
        alerts = await self._parse(raw_alerts, tally)
        probes = [alert for alert in alerts if alert.finding.fault == PROBE_FAULT]
        faults = [alert for alert in alerts if alert.finding.fault != PROBE_FAULT]
        tally.update(heartbeat=len(probes))
        await self._store(await self._by_node(faults, tally), tally)
        await acknowledge(self._state.kube, probes)
        for result, count in tally.items():
            metrics.ALERTS.labels(result).inc(count)
        return web.json_response(dict(+tally))

    async def _parse(self, raw_alerts: list[object], tally: _Tally) -> list[Alert]:
        catalog, now, alerts = self._state.policies.catalog, objects.now(), []
        for index, raw in enumerate(raw_alerts):
            if index % 500 == 499:
                await asyncio.sleep(0)  # A large payload must not hold up the Lease.
            try:
                alert = parse(raw, now)
                if not catalog.owns(alert.labels):
                    raise Unusable("other_cluster", f"the alert for {alert.node} lacks the labels of telemetry.cluster")
                if alert.finding.fault != PROBE_FAULT and catalog.remedy(alert.finding.fault) is None:
                    raise Unusable("unknown_fault", f"the catalog has no fault {alert.finding.fault!r}")
            except Unusable as unusable:
                tally.refuse(unusable)
                continue
            # A resolved alert proves nothing: open repairs follow the evidence by themselves.
            if alert.firing:
                alerts.append(alert)
            else:
                tally["resolved"] += 1
        return alerts

    async def _by_node(self, alerts: list[Alert], tally: _Tally) -> list[tuple[Node, list[Finding]]]:
        state = self._state
        if alerts and state.problem:
            raise Unavailable(state.problem)
        for name in sorted({alert.node for alert in alerts} - state.nodes.items.keys())[:_MOST_LOOKUPS]:
            await state.refresh(state.nodes, objects.NODES, name)
        findings: dict[str, list[Finding]] = defaultdict(list)
        for alert in alerts:
            if alert.node not in state.nodes.items:
                tally.refuse(Unusable("unknown_node", f"there is no Node named {alert.node}"))
            elif alert.node not in state.members:
                tally.refuse(Unusable("unmanaged_node", f"{alert.node} is not a managed node"))
            else:
                findings[alert.node].append(alert.finding)
        return [(state.members[name].node, found) for name, found in findings.items()]

    async def _store(self, findings: list[tuple[Node, list[Finding]]], tally: _Tally) -> None:
        waiting = iter(findings)

        async def work() -> None:
            for node, found in waiting:
                await self._store_one(node, found, tally)

        # Each worker stops at its first failure, while the others store what they can.
        for result in await asyncio.gather(*(work() for _ in range(_WRITES_AT_ONCE)), return_exceptions=True):
            if isinstance(result, BaseException):
                raise result

    async def _store_one(self, node: Node, found: list[Finding], tally: _Tally) -> None:
        policy = self._state.policies.for_node(node)
        wanted = [finding for finding in found if policy.heeded(finding.fault)]
        ended = [repair for repair in self._state.history(node.name) if repair.status.phase.ended]
        try:
            async with asyncio.timeout(_WRITE_SECONDS):
                stored = await self._intake.record(node, [item for item in wanted if not is_repeat(item, ended)])
        except TimeoutError:
            raise Unavailable("the Kubernetes API server did not reply in time") from None
        except Invalid as error:
            tally.refuse(Unusable("malformed", f"the API server refused the finding for {node.name}: {error}"))
            return
        tally.update(ignored=len(found) - len(wanted), recorded=stored, repeat=len(wanted) - stored)


def _refusal(status: int, cause: str) -> web.Response:
    log.warning("webhook refused", status=status, cause=cause)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return web.json_response({"error": cause}, status=status, headers=headers)
