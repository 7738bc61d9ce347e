"""A large JSON body, taken in and read in bounded memory.

Decoded whole, JSON takes up to 40 times its size. So the body stays bytes, and one value at a time is decoded.
"""

import asyncio
import codecs
import json
import re
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError
from pydantic_core import from_json

LARGEST_BODY = 32 * 2**20
LARGEST_VALUE = 2**18
# Counted by their brackets and commas. A real alert has fewer than one in 12 bytes.
MOST_VALUES = 4_000_000
SMALL_BODY = 2**17
LARGE_AT_ONCE = 2
MOST_WAITING = 32
BODY_SECONDS = 60

_WINDOWS = (2**11, 2**13, 2**16, LARGEST_VALUE + 1)
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_BLANK = re.compile(rb"[ \t\r\n]*")
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"')
_DECODER = json.JSONDecoder()


class BadPayload(Exception):
    pass


class TooLarge(BadPayload):
    pass


class TryAgain(Exception):
    pass


class Bodies:
    """Large bodies take turns, and the rest of one that waits stays with its sender. A small one never waits."""

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(LARGE_AT_ONCE)
        self._large = 0

    @asynccontextmanager
    async def read(self, request: web.Request) -> AsyncIterator[bytearray]:
        if (request.content_length or 0) > LARGEST_BODY:
            raise _too_long()
        incoming = _Incoming(request)
        if await incoming.ends_within(SMALL_BODY):
            yield incoming.body
            return
        if self._large >= LARGE_AT_ONCE + MOST_WAITING:
            raise TryAgain("too many large payloads are waiting")
        self._large += 1
        try:
            async with self._turns:
                if not await incoming.ends_within(LARGEST_BODY):
                    raise _too_long()
                yield incoming.body
        finally:
            self._large -= 1
            incoming.body.clear()  # An exception's traceback may keep it until the next garbage collection.


def _too_long() -> TooLarge:
    return TooLarge(f"a payload holds at most {LARGEST_BODY // 2**20} MiB")


class _Incoming:
    """Decompresses here, and only as far as asked: aiohttp would go on to the end of a body that was refused."""

    def __init__(self, request: web.Request) -> None:
        encoding = request.headers.get("Content-Encoding", "identity").strip().lower()
        if encoding not in ("identity", "gzip", "deflate"):
            raise BadPayload("the body cannot be decoded: send it as it is, or with gzip or deflate")
        self._stream = request.content
        self._packed = None if encoding == "identity" else zlib.decompressobj(_GZIP_OR_ZLIB)
        self.body = bytearray()

    async def ends_within(self, most: int) -> bool:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while len(self.body) <= most and (chunk := await self._next()):
                    self.body += chunk
        except (web.RequestPayloadError, HttpProcessingError, zlib.error) as error:
            raise BadPayload(f"the body cannot be decoded: {error}") from None
        except (TimeoutError, ConnectionError):
            raise TryAgain(f"the body did not arrive whole within {BODY_SECONDS} s") from None
        return len(self.body) <= most

    async def _next(self) -> bytes:
        if not (packed := self._packed):
            return await self._stream.readany()
        chunk = packed.decompress(packed.unconsumed_tail, SMALL_BODY)
        while not chunk and not packed.eof:
            if not (more := await self._stream.readany()):
                raise BadPayload("the body cannot be decoded: it is cut off")
            chunk = packed.decompress(more, SMALL_BODY)
        return chunk


class Cursor:
    """Walks the outer lists and objects of a body. Whoever iterates over one reads each value in it."""

    def __init__(self, body: bytes | bytearray) -> None:
        if sum(map(body.count, b"[{,")) > MOST_VALUES:
            raise TooLarge(f"a payload holds at most {MOST_VALUES} JSON values")
        self._body = body
        self.at = len(codecs.BOM_UTF8) if body.startswith(codecs.BOM_UTF8) else 0

    def sees(self, mark: bytes) -> bool:
        blank = _BLANK.match(self._body, self.at)
        self.at = blank.end() if blank else self.at
        return self._body.startswith(mark, self.at)

    def items(self) -> Iterator[None]:
        return self._between(b"[", b"]")

    def keys(self) -> Iterator[object]:
        for _ in self._between(b"{", b"}"):
            if not self.sees(b'"'):
                raise self._not_json("expected a key", self.at)
            key = self.value()
            self._take(b":")
            yield key

    def value(self) -> object:
        self.sees(b"")
        start, self.at = self.at, self._end_of_value()
        try:
            return from_json(self._body[start : self.at])
        except ValueError as error:
            raise self._not_json(f"{str(error).partition(' at line')[0]} in the value", start) from None

    def skip(self) -> None:
        """Text may have any length here: Grafana's `message` describes every alert."""
        if self.sees(b'"') and (text := _STRING.match(self._body, self.at)) and text.end() - self.at > LARGEST_VALUE:
            self.at = text.end()
        else:
            self.value()

    def finish(self) -> None:
        if self.sees(b"") and self.at < len(self._body):
            raise self._not_json("trailing characters", self.at)

    def _between(self, opening: bytes, closing: bytes) -> Iterator[None]:
        self._take(opening)
        if not self.sees(closing):
            yield
            while not self.sees(closing):
                self._take(b",")
                yield
        self._take(closing)

    def _take(self, mark: bytes) -> None:
        if not self.sees(mark):
            raise self._not_json(f"expected `{mark.decode()}`", self.at)
        self.at += 1

    def _end_of_value(self) -> int:
        for size in _WINDOWS:
            # As Latin-1, a character's place is its byte's.
            window = self._body[self.at : self.at + size].decode("latin-1")
            try:
                if (length := _DECODER.raw_decode(window)[1]) < size:
                    return self.at + length
            except json.JSONDecodeError as error:
                cut_off = error.msg.startswith("Unterminated") or error.pos > size - len("-Infinity")
                if len(window) < size or not cut_off:
                    raise self._not_json(error.msg.lower().removesuffix(" at"), self.at + error.pos) from None
            except RecursionError:
                raise self._not_json("recursion limit exceeded in the value", self.at) from None
            except ValueError:
                raise self._not_json("a number is too long in the value", self.at) from None
        raise TooLarge(f"an alert, or a list or object beside the alerts, holds at most {LARGEST_VALUE // 2**10} KiB")

    def _not_json(self, cause: str, at: int) -> BadPayload:
        line, column = self._body.count(b"\n", 0, at) + 1, at - self._body.rfind(b"\n", 0, at)
        return BadPayload(f"the body is not JSON: {cause} at line {line} column {column}")
