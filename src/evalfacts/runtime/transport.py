"""One send, with no retry. The only module that imports aiohttp, which is slow to load."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from evalfacts import limits
from evalfacts.runtime.exchange import CONNECT_S, Exchange, Failure, one_line
from evalfacts.runtime.sse import Stream
from evalfacts.runtime.target import Target

# Below any server's (gunicorn: 2 s), because a stale connection looks like a break after sending.
_KEEP_ALIVE_S = 1.0
_REQUEST_IDS = ("x-request-id", "request-id", "apim-request-id", "x-amzn-requestid")


@dataclass(slots=True)
class _Send:
    deadline: asyncio.Timeout
    timeout_s: float
    fresh: Callable[[], Awaitable[bool]] | None
    withheld: bool = False
    # Set from the moment that a byte may have left.
    socket: asyncio.Transport | None = None
    start: float = 0.0


_send: ContextVar[_Send] = ContextVar("send")


class _Connector(aiohttp.TCPConnector):
    """Marks the moment between connecting and sending. aiohttp's errors do not tell the two apart."""

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(*args, **kwargs)
        send = _send.get()
        try:
            if send.fresh:
                send.deadline.reschedule(None)
                send.withheld = True
                if not await send.fresh():
                    raise ConnectionAbortedError
                send.withheld = False
            if connection.transport is None or connection.transport.is_closing():
                raise ConnectionResetError("the connection closed before the request was sent")
            send.deadline.reschedule(asyncio.get_running_loop().time() + send.timeout_s)
        except BaseException:
            connection.close()
            raise
        send.socket, send.start = connection.transport, time.perf_counter()
        return connection


class Transport:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._url: URL | None = None
        self._session = aiohttp.ClientSession(
            connector=_Connector(limit=0, keepalive_timeout=_KEEP_ALIVE_S),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            proxy=target.proxy or None,
            max_field_size=64 * limits.KIB,
        )

    async def send(
        self,
        body: bytes,
        headers: Mapping[str, str],
        timeout_s: float,
        fresh: Callable[[], Awaitable[bool]] | None,
        stream: Stream | None = None,
    ) -> tuple[Exchange, Mapping[str, str]]:
        """The exchange and the reply's headers."""
        exchange, target = Exchange(), self._target
        reply_headers: Mapping[str, str] = {}
        send = _Send(asyncio.timeout(min(timeout_s, CONNECT_S)), timeout_s, fresh)
        token = _send.set(send)
        try:
            self._url = self._url or URL(target.url)
            async with (
                send.deadline,
                self._session.post(self._url, data=body, headers=headers, allow_redirects=False) as response,
            ):
                exchange.status, reply_headers = response.status, response.headers
                if stream and exchange.ok and response.content_type != "application/json":
                    await self._read_stream(response, exchange, stream)
                else:
                    await self._read(response, exchange)
        except Exception as error:
            exchange.failure, exchange.error = self._failure(send, error)
        finally:
            _send.reset(token)
        if send.socket:
            exchange.latency_ms = (time.perf_counter() - send.start) * 1000
            if exchange.failure and send.socket.is_closing():
                # The caller frees this call's permit next, so the endpoint must see the hang-up first.
                if send.socket.get_write_buffer_size():
                    send.socket.abort()
                await asyncio.sleep(0)
        for name in _REQUEST_IDS:
            if request_id := reply_headers.get(name):
                exchange.request_id = one_line(target.redact_answer(request_id), limits.NAME_CHARS)
                break
        return exchange, reply_headers

    async def _read(self, response: aiohttp.ClientResponse, exchange: Exchange) -> None:
        body = bytearray()
        while chunk := await response.content.readany():
            body += chunk
            if len(body) > limits.REPLY_BYTES:
                _refuse_size(response, exchange, limits.REPLY_BYTES)
                return
        text, target = body.decode("utf-8-sig", "replace"), self._target
        if exchange.ok:
            exchange.text = target.redact_answer(text)
        else:
            exchange.text = target.redact_error(text)
            said = one_line(exchange.text) or one_line(target.redact_error(response.reason or ""))
            exchange.error = f"{target.name} answered HTTP {exchange.status}: {said}".removesuffix(": ")

    async def _read_stream(
        self, response: aiohttp.ClientResponse, exchange: Exchange, stream: Stream
    ) -> None:
        """Stops at the closing event, since a server may leave the connection open after it."""
        body, stream.began = bytearray(), True
        try:
            while not stream.closed and (chunk := await response.content.readany()):
                if len(body) + len(chunk) > limits.STREAM_BYTES:
                    _refuse_size(response, exchange, limits.STREAM_BYTES)
                    return
                body += chunk
                stream.feed(chunk)
                await asyncio.sleep(0)  # A read does not yield while data waits, and a timeout needs that.
            stream.end()
        finally:
            exchange.text = self._target.redact_answer(body.decode("utf-8-sig", "replace"))

    def _failure(self, send: _Send, error: Exception) -> tuple[Failure, str]:
        name, expired = self._target.name, send.deadline.expired()
        if send.withheld:
            return Failure.NOT_SENT, "the call was withdrawn before it was sent"
        if send.socket and expired:
            return Failure.TIMEOUT, f"{name} did not answer within {send.timeout_s:g} s"
        cause = "timed out" if expired else one_line(self._target.redact_error(_cause(error)))
        if send.socket:
            return Failure.CONNECTION_BROKEN, f"the connection to {name} broke after sending: {cause}"
        return Failure.NO_CONNECTION, f"cannot connect to {name}: {cause}"

    async def close(self) -> None:
        await self._session.close()


def _refuse_size(response: aiohttp.ClientResponse, exchange: Exchange, limit: int) -> None:
    response.close()
    exchange.failure = Failure.REPLY_TOO_LARGE
    exchange.error = f"the reply is larger than the limit of {limit // limits.MIB} MiB"


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientResponseError):  # Its text has the whole URL.
        return error.message
    if isinstance(error, aiohttp.ClientConnectorError) and not isinstance(error, aiohttp.ClientSSLError):
        error = error.os_error
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return str(error) or type(error).__name__
