"""The API server's refusals, sorted by what a caller can do about them."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

import structlog

from remediator.clients.network import json_in
from remediator.core.model.text import excerpt

log = structlog.get_logger()


class KubeError(Exception):
    """The message is a sentence for a person."""


class NoCredentials(KubeError):
    """There is no usable kubeconfig or service account."""


class NotFound(KubeError):
    """The object, or its kind, does not exist."""


class Conflict(KubeError):
    """The object already exists, has changed since it was read, or failed a precondition."""


class Forbidden(KubeError):
    """The credentials are not accepted, or do not allow this."""


class Invalid(KubeError):
    """The request will never be accepted as it is."""


class BudgetRefused(KubeError):
    """A PodDisruptionBudget forbids the eviction."""


class Unavailable(KubeError):
    """Worth trying again later. A write that ended this way may or may not have happened."""


class Expired(Unavailable):
    """The server no longer has the history that a watch or a paged list needs."""


class Throttled(Unavailable):
    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


_BY_CODE: dict[int, type[KubeError]] = {403: Forbidden, 404: NotFound, 408: Unavailable, 409: Conflict, 410: Expired}


@contextmanager
def warn_on_failure(event: str, **fields: str) -> Iterator[None]:
    try:
        yield
    except KubeError as error:
        log.warning(event, **fields, cause=str(error))


def from_reply(code: int, body: bytes, retry_after: str = "") -> KubeError:
    status = json_in(body)
    if not isinstance(status, dict):  # Throttling and proxies answer in plain text.
        status = {"message": body.decode(errors="replace")}
    return from_status({**status, "code": code}, retry_after)


def from_status(status: dict[str, Any], retry_after: str = "") -> KubeError:
    code = status.get("code") or 500
    message = excerpt(str(status.get("message") or f"HTTP {code}"), 600)
    causes = (status.get("details") or {}).get("causes") or []
    budgets = [cause.get("message", message) for cause in causes if cause.get("reason") == "DisruptionBudget"]
    if budgets or (code == HTTPStatus.INTERNAL_SERVER_ERROR and "more than one PodDisruptionBudget" in message):
        # That sounds like a moment's wait, and for a Job's pods it lasts for good.
        unsynced = "has no status yet; a Job's never gets one unless it has a whole number as minAvailable"
        return BudgetRefused(
            ("; ".join(budgets) or message).replace("is still being processed by the server", unsynced)
        )
    if code == HTTPStatus.TOO_MANY_REQUESTS:
        seconds = float(retry_after) if retry_after.isdecimal() else 1.0
        return Throttled(f"the Kubernetes API server is throttling requests: {message}", seconds)
    if code == HTTPStatus.UNAUTHORIZED:
        return Forbidden("the Kubernetes API server does not accept these credentials; they may have expired")
    if code in _BY_CODE:
        return _BY_CODE[code](message)
    if HTTPStatus.BAD_REQUEST <= code < HTTPStatus.INTERNAL_SERVER_ERROR:
        return Invalid(message)
    return Unavailable(f"the Kubernetes API server answered {code}: {message}")
