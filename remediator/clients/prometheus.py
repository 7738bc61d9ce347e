"""Instant queries against Prometheus, Thanos, Mimir or VictoriaMetrics. An answer is whole, or it is an error."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from remediator.clients.endpoint import Endpoint, EndpointError, JsonClient, steady

# Each store ignores the others' parameters.
STRICT = {
    "partial_response": "false",  # Thanos
    "deny_partial_response": "1",  # VictoriaMetrics
    "nocache": "1",  # VictoriaMetrics otherwise answers for 30 s ago and stamps the answer with now
}
# Thanos, and Prometheus before 2.54, list these among the warnings. rate() of any DCGM counter earns one for its name.
_HINT = "PromQL info:"


class PrometheusError(Exception):
    """The message is a sentence that stays the same while the cause does."""


@dataclass(frozen=True, slots=True)
class Series:
    labels: dict[str, str]
    samples: list[tuple[float, float]]  # (Unix time, value), oldest first, never empty

    @property
    def value(self) -> float:
        return self.samples[-1][1]


@dataclass(frozen=True, slots=True)
class Answer:
    time: float | None  # When the server evaluated the query. A matrix or an empty vector does not show it.
    series: list[Series]


class Prometheus:
    def __init__(self, endpoint: Endpoint, client: JsonClient | None = None) -> None:
        self._endpoint = endpoint
        self._client = client or JsonClient(endpoint)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def query(self, expr: str, at: float | None = None) -> Answer:
        # The timeout tells the server to stop working on a query that we have given up on.
        form = {"query": expr, "timeout": f"{self._endpoint.timeout.total_seconds():g}"}
        if at is not None:
            form["time"] = f"{at:.3f}"
        try:
            return answer_from(await self._client.request("/api/v1/query", STRICT, form))
        except EndpointError as error:
            raise PrometheusError(f"Prometheus at {self._endpoint.url} {error}") from error


def warning_in(reply: Mapping[str, Any]) -> str | None:
    """One that may mean missing data. "N more annotations omitted" is one, as it may stand for a store's failure."""
    listed = reply.get("warnings") or []
    texts = map(str, listed if isinstance(listed, list) else [listed])
    return min((steady(text) or "no reason given" for text in texts if not text.startswith(_HINT)), default=None)


def answer_from(reply: Any) -> Answer:
    try:
        if reply["status"] != "success":
            raise EndpointError(f"refused the query: {steady(str(reply['error']))}")
        if warning := warning_in(reply):
            raise EndpointError(f"warned that its answer may be incomplete: {warning}")
        if reply.get("isPartial"):
            raise EndpointError("gave a partial answer: some of its storage nodes did not reply")
        return _result(reply["data"]["resultType"], reply["data"]["result"] or [])
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise EndpointError("sent JSON that is not a query result made of plain samples") from error


def _result(kind: str, result: Any) -> Answer:
    if kind == "matrix":
        return Answer(None, [_series(item["metric"], item["values"]) for item in result if item["values"]])
    if kind == "vector":
        series = [_series(item["metric"], [item["value"]]) for item in result]
    elif kind == "scalar":
        series = [_series({}, [result])]
    else:
        raise ValueError(kind)
    return Answer(series[0].samples[0][0] if series else None, series)


def _series(labels: Any, samples: Any) -> Series:
    if not all(isinstance(value, str) for value in labels.values()):
        raise TypeError(labels)
    return Series(labels, [(float(at), float(value)) for at, value in samples])
