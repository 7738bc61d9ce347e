"""Serves the routes. Nothing under /api is reached without an identity, and every error is problem+json."""

import asyncio
from collections.abc import Sequence
from functools import cache
from typing import get_origin

import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from prometheus_client import Counter
from pydantic import BaseModel, ValidationError

from remediator.web.api.openapi import document
from remediator.web.api.routing import LARGEST_BODY, PREFIX, Call, Route
from remediator.web.auth import Identity
from remediator.web.problems import Problem, invalid
from remediator.web.service import Service

REQUESTS = Counter("gpu_remediator_api_requests", "Requests to the API, by status code.", ["code"])

_CALLER = web.RequestKey("caller", Identity)
_BODY_SECONDS = 30
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

log = structlog.get_logger()


def mount(app: web.Application, service: Service, routes: Sequence[Route]) -> None:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path != "/api" and not request.path.startswith("/api/"):
            return await handler(request)
        response = await _guarded(service, request, handler)
        REQUESTS.labels(response.status).inc()
        if not response.prepared:
            response.headers.update(_HEADERS)
        return response

    async def end_streams(_: web.Application) -> None:
        service.changes.close()

    app.middlewares.append(guard)
    app.on_shutdown.append(end_streams)
    for route in described(routes):
        app.router.add_route(route.method, PREFIX + route.path, _handler(service, route))


def described(routes: Sequence[Route]) -> list[Route]:
    """The routes, and the one that describes them."""
    rendered = cache(lambda: document(every))

    async def openapi(_: Call) -> web.Response:
        return web.json_response(rendered())

    every: list[Route] = [
        *routes,
        Route("GET", "/openapi.json", "openapi", "This API's schema", openapi, "application/json"),
    ]
    return every


async def _guarded(service: Service, request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        request[_CALLER] = await service.auth.identify(request)
        return await handler(request)
    except Problem as problem:
        return problem.response()
    except web.HTTPError as error:
        allow = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else None
        cause = f"{request.method} {request.path[:200]} is not served; see {PREFIX}/openapi.json"
        return Problem(error.status, cause, allow).response()
    except Exception:
        log.exception("an API request failed", method=request.method, path=request.path[:200])
        return Problem(500, "the request failed; see the remediator's log").response()


def _handler(service: Service, route: Route) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        who = request[_CALLER]
        await service.auth.require(who, route.need)
        # A proxy's cookie goes with any site's form, but only our own origin can send JSON or DELETE.
        if who.by_proxy and request.method == "POST" and request.content_type != "application/json":
            raise Problem(415, "through the proxy, send `Content-Type: application/json`, also with no body")
        try:
            query = _query(request, route.query) if route.query else None
            body = route.body.model_validate_json(await read_body(request) or b"{}") if route.body else None
        except ValidationError as error:
            raise invalid(error) from None
        answer = await route.handle(Call(service, who, request, query, body))
        if isinstance(answer, BaseModel):
            return web.json_response(text=answer.model_dump_json(by_alias=True, exclude_none=True))
        return answer

    return handle


def _query(request: web.Request, model: type[BaseModel]) -> BaseModel:
    lists = {field.alias for field in model.model_fields.values() if get_origin(field.annotation) is tuple}
    given = {key: request.query.getall(key) for key in request.query}
    return model.model_validate({key: all_ if key in lists or all_[1:] else all_[0] for key, all_ in given.items()})


async def read_body(request: web.Request) -> bytes:
    body = b""
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while len(body) <= LARGEST_BODY and (chunk := await request.content.read(LARGEST_BODY)):
                body += chunk
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError, TimeoutError):
        raise Problem(400, "the body did not arrive whole") from None
    if len(body) > LARGEST_BODY:
        raise Problem(413, f"a body holds at most {LARGEST_BODY // 2**10} KiB")
    return body.removeprefix(b"\xef\xbb\xbf").strip()
