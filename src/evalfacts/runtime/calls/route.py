"""The connections to one URL. All of a process's runs share them, so many small runs open few."""

import asyncio
from collections import deque
from collections.abc import Mapping
from functools import cached_property

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from evalfacts.runtime.calls.exchange import CONNECT_S
from evalfacts.runtime.calls.wire import Wire

_in_use: dict[tuple[asyncio.AbstractEventLoop, str, str], "Route"] = {}


class Route:
    """aiohttp makes each connection, with its name lookup, proxy and TLS. A Wire then takes it over."""

    def __init__(self, url: str, proxy: str) -> None:
        self._loop, self._url, self._proxy = asyncio.get_running_loop(), url, proxy
        self._users = 0
        self._connector = aiohttp.TCPConnector(limit=0)
        self._open: dict[Wire, Connection] = {}
        self._idle: deque[Wire] = deque()

    @classmethod
    def join(cls, url: str, proxy: str) -> "Route":
        if (route := _in_use.get(key := (asyncio.get_running_loop(), url, proxy))) is None:
            route = _in_use[key] = cls(url, proxy)
        route._users += 1
        return route

    async def leave(self) -> None:
        self._users -= 1
        if not self._users:
            del _in_use[self._loop, self._url, self._proxy]
            for wire in list(self._open):
                wire.close()
            await self._connector.close()

    @cached_property
    def _request(self) -> aiohttp.ClientRequest:
        proxy = URL(self._proxy) if self._proxy else None
        return aiohttp.ClientRequest("POST", URL(self._url), headers={"accept-encoding": "gzip"}, proxy=proxy)

    @cached_property
    def _head(self) -> tuple[str, dict[str, str]]:
        """Only after connecting, which adds the proxy's password to a request that it relays."""
        request = self._request
        path = request.url if request.proxy and not request.is_ssl() else request.url.raw_path_qs
        return f"POST {path} HTTP/1.1", {name.lower(): value for name, value in request.headers.items()}

    def request(self, headers: Mapping[str, str], body: bytes) -> bytes:
        """The names are in lower case, and Target has refused any header with a line break."""
        line, own = self._head
        fields = {**own, **headers, "content-length": str(len(body))}
        return "\r\n".join([line, *map(": ".join, fields.items()), "\r\n"]).encode() + body

    def reuse(self) -> Wire | None:
        while self._idle:
            if (wire := self._idle.popleft()).is_quiet():
                return wire
            wire.close()
        return None

    async def connect(self, timeout_s: float) -> Wire:
        timeout = aiohttp.ClientTimeout(connect=min(timeout_s, CONNECT_S))
        connection = await self._connector.connect(self._request, [], timeout)
        if connection.closed or not connection.transport:
            connection.close()
            raise OSError("the connection was closed at once")
        wire = Wire(connection.transport, lambda closed: self._open.pop(closed).close())
        self._open[wire] = connection
        return wire

    def keep(self, wire: Wire) -> None:
        if wire.is_open:
            self._idle.append(wire)
