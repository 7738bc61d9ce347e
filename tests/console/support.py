"""Someone who talks to the console without a browser."""

import re

import aiohttp


class Visitor:
    """Signed in, if it has a role. Each request gives the status, and the page or where it redirects to."""

    def __init__(self, lab, role=None, replica=0):
        self.url, self._token = lab.replicas[replica].url, role and lab.tokens[role]
        self.cookies, self.csrf = aiohttp.CookieJar(unsafe=True), ""

    async def __aenter__(self):
        await self.get("/sign-in")
        if self._token:
            assert await self.post("/sign-in", token=self._token) == (303, "/")
            await self.get("/controls")
        return self

    async def __aexit__(self, *_):
        self.cookies.clear()

    async def get(self, path, headers=None):
        status, text = await self._ask("GET", path, headers=headers)
        if found := re.search(r'name="csrf" value="([^"]+)"', text):
            self.csrf = found[1]
        return status, text

    async def post(self, path, headers=None, **form):
        return await self._ask("POST", path, headers=headers, data={"csrf": self.csrf, **form})

    async def _ask(self, method, path, **options):
        async with (
            aiohttp.ClientSession(cookie_jar=self.cookies) as session,
            session.request(method, self.url + path, allow_redirects=False, **options) as reply,
        ):
            return reply.status, reply.headers.get("Location") or await reply.text()
