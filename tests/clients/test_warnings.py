"""The controller and the backtest agree on which of a store's warnings make its answer partial."""

import asyncio
from contextlib import aclosing, closing

import pytest
from aiohttp import web

from remediator.analysis.backtest.source import Partial, Source
from remediator.clients.endpoint import Endpoint
from remediator.clients.prometheus import Prometheus, PrometheusError, Series
from tests.clients.support import serving

QUERY = "increase(DCGM_FI_DEV_PCIE_REPLAY_COUNTER[5m])"
HINT = 'PromQL info: metric might not be a counter: "DCGM_FI_DEV_PCIE_REPLAY_COUNTER" (1:10)'
DATA = {"resultType": "matrix", "result": [{"metric": {"node": "n1"}, "values": [[60, "3"]]}]}


async def as_the_controller(endpoint):
    async with aclosing(Prometheus(endpoint)) as store:
        return (await store.query(QUERY)).series


async def as_the_backtest(endpoint):
    def read():
        with closing(Source(endpoint)) as source:
            return source.range(QUERY, (60, 120), 60)

    return await asyncio.to_thread(read)


async def answered(ask, **extra):
    async def handler(request):
        return web.json_response({"status": "success", "data": DATA, **extra})

    async with serving(handler) as url:
        return await ask(Endpoint.model_validate({"url": url}))


@pytest.mark.parametrize("ask", [as_the_controller, as_the_backtest])
@pytest.mark.parametrize("warnings", [[HINT], [HINT, HINT.replace("1:10", "2:10")], None])
async def test_a_hint_about_a_metrics_name_leaves_the_answer_whole(ask, warnings):
    assert await answered(ask, warnings=warnings) == [Series({"node": "n1"}, [(60, 3)])]


@pytest.mark.parametrize(("ask", "error"), [(as_the_controller, PrometheusError), (as_the_backtest, Partial)])
@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({"warnings": [HINT, "a store is down"]}, "a store is down"),
        ({"warnings": [HINT, "PromQL warning: histograms and floats are mixed"]}, "PromQL warning"),
        ({"warnings": [HINT] * 10 + ["2 more annotations omitted"]}, "2 more annotations omitted"),
        ({"warnings": ["a store failed after PromQL info: a hint"]}, "a store failed"),
        ({"warnings": [HINT], "isPartial": True}, "did not reply"),
        ({"warnings": "not a list"}, "not a list"),
        ({"warnings": [HINT, {"not": "text"}]}, "text"),
    ],
)
async def test_a_hint_hides_no_other_warning(ask, error, extra, cause):
    with pytest.raises(error, match=cause) as raised:
        await answered(ask, **extra)
    assert "might not be a counter" not in str(raised.value)
