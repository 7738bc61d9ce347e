"""One description of each route, from which it is served, checked and documented."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from pydantic import BaseModel

from remediator.web.auth import VIEW, Identity, Need
from remediator.web.service import Service

PREFIX = "/api/v1"
LARGEST_BODY = 16 * 2**10


@dataclass(frozen=True, slots=True)
class Call:
    service: Service
    who: Identity
    request: web.Request
    query: Any  # the route's models, validated
    body: Any

    @property
    def name(self) -> str:
        return self.request.match_info["name"]


@dataclass(frozen=True, slots=True)
class Route:
    method: str
    path: str  # below PREFIX
    id: str
    summary: str
    handle: Callable[[Call], Awaitable[BaseModel | web.StreamResponse]]
    returns: type[BaseModel] | str  # a model, or the media type of a response that the handler makes itself
    need: Need = VIEW
    query: type[BaseModel] | None = None
    body: type[BaseModel] | None = None
