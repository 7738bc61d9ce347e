"""GET /events: changes as server-sent events. There is no replay: every connection starts with `resync`."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import suppress

from aiohttp import web
from pydantic import BaseModel

from remediator.oncall.picture import Picture
from remediator.web.api.routing import Call
from remediator.web.changes import Changed, Subscription
from remediator.web.problems import Problem

KEEPALIVE_SECONDS = 15
_WRITE_SECONDS = 30
_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}


async def events(call: Call) -> web.StreamResponse:
    with call.service.changes.subscribe(call.who.user) as subscription:
        first = await _news(call, Changed(everything=True), None)
        response = web.StreamResponse(headers=_HEADERS)
        with suppress(ConnectionError):
            await response.prepare(call.request)
            try:
                await _follow(call, subscription, response, *first)
            except TimeoutError:
                if transport := call.request.transport:
                    transport.abort()
        return response


async def _follow(
    call: Call, subscription: Subscription, response: web.StreamResponse, text: str, summary: str
) -> None:
    while not subscription.closed:
        async with asyncio.timeout(_WRITE_SECONDS):
            await response.write((text or ":\n\n").encode())
        changed = await subscription.next(KEEPALIVE_SECONDS)
        try:
            # A stream must not outlive the token or the role that opened it.
            await call.service.auth.identify(call.request)
            text, summary = await _news(call, changed, summary)
        except Problem as problem:
            async with asyncio.timeout(_WRITE_SECONDS):
                await response.write(_event("problem", problem.body()).encode())
            return


async def _news(call: Call, changed: Changed, last_summary: str | None) -> tuple[str, str]:
    summary = _event("summary", await call.service.summary(call.who))
    picture = await call.service.picture(call.who)
    lines = [_event("resync", {})] if changed.everything else list(_rows(call, picture, changed))
    return "".join(lines) + (summary if summary != last_summary else ""), summary


def _rows(call: Call, picture: Picture, changed: Changed) -> Iterator[str]:
    for name in sorted(changed.repairs):
        repair = call.service.state.repairs.items.get(name)
        yield _event("repair", picture.repair_row(repair)) if repair else _event("repair-deleted", {"name": name})
    for name in sorted(changed.nodes):
        if member := picture.members.get(name):
            yield _event("node", picture.node_row(member.node))
        else:
            yield _event("node-gone", {"name": name})


def _event(name: str, data: BaseModel | dict[str, str]) -> str:
    text = data.model_dump_json(by_alias=True, exclude_none=True) if isinstance(data, BaseModel) else json.dumps(data)
    return f"event: {name}\ndata: {text}\n\n"
