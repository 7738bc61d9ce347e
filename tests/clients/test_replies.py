"""A reply that would take many times its size in memory is refused before it is decoded."""

import gzip
import json
from contextlib import aclosing

import pytest

from remediator.clients.endpoint import Endpoint, EndpointError, JsonClient


async def asked(respx_mock, body, encoding="identity", **options):
    respx_mock.get().respond(200, stream=body_of(body), headers={"Content-Encoding": encoding})
    async with aclosing(JsonClient(Endpoint(url="http://127.0.0.1:9090"), **options)) as client:
        return await client.request("/", {})


async def body_of(content):
    yield content


@pytest.mark.parametrize(("item", "count"), [(b"[[[[]]]]", 200_000), (b"{}", 800_000), (b'"ab"', 2_100_000)])
async def test_too_many_values_are_refused_unless_a_command_reads_history(respx_mock, item, count):
    body = b"[" + b",".join([item] * count) + b"]"
    with pytest.raises(EndpointError, match="sent a reply with more than"):
        await asked(respx_mock, gzip.compress(body, 1), "gzip")
    assert len(await asked(respx_mock, body, bulk=True)) == count


async def test_a_series_for_each_gpu_of_10000_nodes_is_read(respx_mock):
    series = {"metric": {f"label{number}": "value" for number in range(16)}, "value": [1700000000, "1"]}
    assert len(await asked(respx_mock, gzip.compress(json.dumps([series] * 80_000).encode(), 1), "gzip")) == 80_000


async def test_two_layers_of_compression_are_refused(respx_mock):
    with pytest.raises(EndpointError, match="cannot be decompressed"):
        await asked(respx_mock, gzip.compress(gzip.compress(b"[]")), "gzip, gzip")
