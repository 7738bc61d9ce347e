"""Prometheus' history, read by prometheus-api-client, two queries at a time.

That client has no timeout or size limit, puts a query in the URL, and drops the warnings of a partial reply. So its
session sends through the controller's own transport, which also brings the config's credentials and TLS.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from queue import SimpleQueue
from typing import Any

import requests
from prometheus_api_client import PrometheusConnect

from remediator.analysis.backtest.spans import Window
from remediator.clients.endpoint import Endpoint, EndpointError, JsonClient
from remediator.clients.prometheus import STRICT, PrometheusError, Series, answer_from, warning_in
from remediator.core.evidence.observations import moment

QUERIES_AT_ONCE = 2

_SHORTEST_TIMEOUT = timedelta(minutes=2)
_MOST_FAILURES_IN_A_ROW = 40
_PAUSE_PER_FAILURE_SECONDS = 0.05


class Unanswered(Exception):
    """A shorter range may succeed."""


class Partial(Exception):
    """Some of the data was left out."""


class _Reply(requests.Response):  # type: ignore[misc]
    def __init__(self, decoded: Any) -> None:
        super().__init__()
        self.status_code, self._decoded = 200, decoded

    def json(self) -> Any:
        return self._decoded


class _Session(requests.Session):  # type: ignore[misc]
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__()
        self._endpoint, self._client, self._loop = endpoint, JsonClient(endpoint, bulk=True), asyncio.Runner()

    def request(self, method: str, url: str, params: dict[str, object], **_: object) -> _Reply:
        path, given = url.removeprefix(self._endpoint.url), {name: str(value) for name, value in params.items()}
        query, form = (STRICT, given) if method == "POST" else (STRICT | given, None)
        decoded = self._loop.run(self._client.request(path, query, form))
        if not isinstance(decoded, dict) or "data" not in decoded:
            raise EndpointError("sent JSON that is not a reply of its API; check the url and its path prefix")
        if form and (warning := warning_in(decoded) or (decoded.get("isPartial") and "some nodes did not reply")):
            raise Partial(f"Prometheus gave a partial answer: {warning}")
        return _Reply(decoded)

    def close(self) -> None:
        with self._loop:
            self._loop.run(self._client.aclose())
        super().close()


class Source:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint.model_copy(update={"timeout": max(endpoint.timeout, _SHORTEST_TIMEOUT)})
        self._sessions = [_Session(self._endpoint) for _ in range(QUERIES_AT_ONCE)]
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for session in self._sessions:
            self._idle.put(PrometheusConnect(endpoint.url, session=session, method="POST"))
        self._failures = 0
        self.queries = 0

    def close(self) -> None:
        for session in self._sessions:
            session.close()

    @contextmanager
    def _client(self) -> Iterator[Any]:
        client = self._idle.get()
        try:
            yield client
        finally:
            self._idle.put(client)

    def metric_names(self, window: Window) -> set[str]:
        """Asked first, so that a wrong address or credential is an error rather than a long gap."""
        try:
            with self._client() as client:
                return set(map(str, client.get_label_values("__name__", {"start": window[0], "end": window[1]}) or ()))
        except (EndpointError, TypeError) as error:
            raise PrometheusError(f"Prometheus at {self._endpoint.url} {error}") from error

    def range(self, query: str, window: Window, step: int) -> list[Series]:
        """At every step from the window's start to before its end."""
        self.queries += 1
        limit = {"timeout": f"{self._endpoint.timeout.total_seconds():g}"}
        try:
            with self._client() as client:
                result = client.custom_query_range(query, moment(window[0]), moment(window[1] - 1), step, limit)
            answer = answer_from({"status": "success", "data": {"resultType": "matrix", "result": result}})
        except (EndpointError, LookupError, TypeError) as error:
            cause = error if isinstance(error, EndpointError) else "sent JSON that is not a query result"
            self._failures += 1
            if self._failures >= _MOST_FAILURES_IN_A_ROW:
                raise PrometheusError(
                    f"Prometheus at {self._endpoint.url} {cause}; giving up after {self._failures} failures in a row"
                ) from error
            time.sleep(self._failures * _PAUSE_PER_FAILURE_SECONDS)
            raise Unanswered(f"Prometheus {cause}") from error
        self._failures = 0
        return answer.series
