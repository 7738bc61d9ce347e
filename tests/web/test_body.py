"""Large bodies take turns, and no sender keeps the others out."""

import asyncio
import gzip
import zlib

import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from remediator.web import body
from remediator.web.body import LARGE_AT_ONCE, LARGEST_BODY, MOST_WAITING, SMALL_BODY, BadPayload, Bodies, TryAgain

LARGE = b" " * (SMALL_BODY + 1)


@pytest_asyncio.fixture
async def served():
    bodies, inside, go_on = Bodies(), [], asyncio.Event()

    async def handle(request):
        try:
            async with bodies.read(request) as read:
                if len(read) > SMALL_BODY:
                    inside.append(len(read))
                    await go_on.wait()
                return web.Response(text=str(len(read)))
        except TryAgain as error:
            return web.Response(status=503, text=str(error))
        except BadPayload as error:
            return web.Response(status=400, text=str(error))

    app = web.Application(handler_args={"auto_decompress": False})
    app.add_routes([web.post("/", handle)])
    async with TestClient(TestServer(app, host="127.0.0.1")) as client:

        async def post(data, encoding="identity"):
            async with client.post("/", data=data, headers={"Content-Encoding": encoding}) as reply:
                return reply.status, await reply.text()

        yield post, inside, go_on
        go_on.set()


async def test_large_bodies_wait_their_turn_and_a_small_one_passes_them(served):
    post, inside, go_on = served
    large = [asyncio.create_task(post(LARGE)) for _ in range(LARGE_AT_ONCE + MOST_WAITING + 1)]
    (refused,), waiting = await asyncio.wait(large, return_when=asyncio.FIRST_COMPLETED)
    assert refused.result() == (503, "too many large payloads are waiting")
    assert await post(b"{}") == (200, "2")
    assert len(inside) == LARGE_AT_ONCE
    go_on.set()
    assert set(await asyncio.gather(*waiting)) == {(200, str(len(LARGE)))}


@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
async def test_a_compressed_body_counts_as_it_is_unpacked(served, encoding, pack):
    post, _, go_on = served
    go_on.set()
    for size in (0, 2, SMALL_BODY, 3 * SMALL_BODY + 1, LARGEST_BODY):
        assert await post(pack(b" " * size), encoding) == (200, str(size))
    assert await post(pack(b" " * (LARGEST_BODY + 1)), encoding) == (400, "a payload holds at most 32 MiB")
    for data, said in ((pack(b"{}")[:-3], encoding), (b"{}", encoding), (pack(b"{}"), "br")):
        status, cause = await post(data, said)
        assert (status, cause.startswith("the body cannot be decoded")) == (400, True)


async def test_a_sender_that_stalls_loses_its_turn(served, monkeypatch):
    post, _, go_on = served

    async def stalling():
        yield LARGE
        await go_on.wait()

    with monkeypatch.context() as patched:
        patched.setattr(body, "BODY_SECONDS", 0.2)
        for status, cause in await asyncio.gather(*(post(stalling()) for _ in range(LARGE_AT_ONCE))):
            assert (status, "did not arrive whole" in cause) == (503, True)
    go_on.set()
    assert await post(LARGE) == (200, str(len(LARGE)))
