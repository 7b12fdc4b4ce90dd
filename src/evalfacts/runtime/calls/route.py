"""The connections to one URL. All of a process's runs share them, so many small runs open few."""

import asyncio
import time
from collections import deque
from functools import cached_property, partial

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from evalfacts import limits
from evalfacts.runtime.calls.exchange import CONNECT_S
from evalfacts.runtime.calls.replies import Replies

# Below any server's (gunicorn: 2 s), because a stale connection looks like a break after sending.
_KEEP_ALIVE_S = 1.0

_in_use: dict[tuple[asyncio.AbstractEventLoop, str, str], "Route"] = {}


class Route:
    """It keeps idle connections itself, with their parsers, and looks at each again before its next use."""

    def __init__(self, url: str, proxy: str) -> None:
        self.loop, self._url, self._proxy = asyncio.get_running_loop(), url, proxy
        self._users = 0
        self._connector = aiohttp.TCPConnector(limit=0)
        # aiohttp has no public way to choose it.
        self._connector._factory = partial(Replies, self.loop)  # type: ignore[assignment]
        # Each with the time until which it may be used, soonest first.
        self._idle: deque[tuple[float, Connection, Replies]] = deque()
        self._sweeper: asyncio.TimerHandle | None = None

    @classmethod
    def join(cls, url: str, proxy: str) -> "Route":
        if (route := _in_use.get(key := (asyncio.get_running_loop(), url, proxy))) is None:
            route = _in_use[key] = cls(url, proxy)
        route._users += 1
        return route

    async def leave(self) -> None:
        self._users -= 1
        if not self._users:
            del _in_use[self.loop, self._url, self._proxy]
            while self._idle:
                self._idle.pop()[1].close()
            await self._connector.close()

    @cached_property
    def request(self) -> aiohttp.ClientRequest:
        """It has the headers of the host and of its proxy, and none of a run's."""
        return aiohttp.ClientRequest("POST", URL(self._url), proxy=URL(self._proxy) if self._proxy else None)

    @cached_property
    def request_line(self) -> str:
        url, is_relayed = self.request.url, self.request.proxy and not self.request.is_ssl()
        return f"POST {url if is_relayed else url.raw_path_qs} HTTP/1.1"

    async def connect(self, timeout_s: float) -> tuple[Connection, Replies]:
        while self._idle:
            until, connection, replies = self._idle.popleft()
            if time.monotonic() < until and replies.is_clean() and not replies.has_unread():
                return connection, replies
            connection.close()
        timeout = aiohttp.ClientTimeout(connect=min(timeout_s, CONNECT_S))
        connection = await self._connector.connect(self.request, [], timeout)
        assert isinstance(connection.protocol, Replies)
        connection.protocol.set_response_params(read_until_eof=True, max_field_size=64 * limits.KIB)
        return connection, connection.protocol

    def keep(self, connection: Connection, replies: Replies) -> None:
        if not replies.is_clean():
            connection.close()
            return
        self._idle.append((time.monotonic() + _KEEP_ALIVE_S, connection, replies))
        if not self._sweeper:
            self._sweep()

    def _sweep(self) -> None:
        while self._idle and self._idle[0][0] <= time.monotonic():
            self._idle.popleft()[1].close()
        self._sweeper = self.loop.call_later(_KEEP_ALIVE_S, self._sweep) if self._idle else None
