"""Connections to the API server that are cheap to hold, and that notice when it is gone."""

import asyncio.sslproto
import resource
import socket

import aiohttp


def _probed_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """A socket that fails within about 25 s of its peer vanishing, even while it is idle."""
    sock = socket.socket(*address[:3])
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in (("TCP_KEEPIDLE", 10), ("TCP_KEEPINTVL", 5), ("TCP_KEEPCNT", 3)):
        if hasattr(socket, option):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
    return sock


def session(limit: int, agent: str) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=limit, socket_factory=_probed_socket),
        headers={"Accept": "application/json", "User-Agent": agent},
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def make_room_for_watches() -> None:
    """Each watch is a connection, with a buffer and a file descriptor."""
    # asyncio gives every TLS connection a 256 KiB buffer and has no setting for it. A TLS record is 16 KiB.
    asyncio.sslproto.SSLProtocol.max_size = 17 * 1024
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 8192 if hard == resource.RLIM_INFINITY else min(hard, 8192)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
