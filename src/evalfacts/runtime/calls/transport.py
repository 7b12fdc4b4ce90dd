"""One send, with no retry.

It joins aiohttp's connector, writer and parser without a ClientSession. A session's errors do not tell a
call that never left from one that may have been acted on, it leaves no moment between connecting and
sending to check a lease, and it would take most of a call's CPU for cookies, redirects and retries.
"""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Mapping

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, RawResponseMessage, StreamWriter

from evalfacts import limits
from evalfacts.runtime.calls.exchange import Exchange, Failure, one_line
from evalfacts.runtime.calls.route import Route
from evalfacts.runtime.calls.sse import Stream
from evalfacts.runtime.calls.target import Target

_NO_HEADERS: Mapping[str, str] = {}
_REQUEST_IDS = ("x-request-id", "request-id", "apim-request-id", "x-amzn-requestid")


class Transport:
    def __init__(self, target: Target) -> None:
        self._target, self._route = target, Route.join(target.url, target.proxy)

    async def send(
        self,
        body: bytes,
        headers: Mapping[str, str],
        timeout_s: float,
        fresh: Callable[[], Awaitable[bool]] | None,
        stream: Stream | None = None,
    ) -> tuple[Exchange, Mapping[str, str]]:
        """The exchange and the reply's headers."""
        # A batch's requests are all made before the first is written, so they cost the system fewer wake-ups.
        await asyncio.sleep(0)
        try:
            connection = await self._route.connect(timeout_s)
        except Exception as error:
            return self._not_connected(error), _NO_HEADERS
        try:
            if fresh and not await fresh():
                cause = "the call was withdrawn before it was sent"
                sent = Exchange(failure=Failure.NOT_SENT, error=cause), _NO_HEADERS
            elif connection.closed:
                sent = (
                    self._not_connected(OSError("the connection closed before the request was sent")),
                    _NO_HEADERS,
                )
            else:
                sent = await self._exchange(connection, body, headers, timeout_s, stream)
        except BaseException:
            connection.close()
            raise
        self._route.keep(connection)
        return sent

    def _not_connected(self, error: Exception) -> Exchange:
        return Exchange(
            failure=Failure.NO_CONNECTION,
            error=f"cannot connect to {self._target.name}: {self._cause(error)}",
        )

    async def _exchange(
        self,
        connection: Connection,
        body: bytes,
        headers: Mapping[str, str],
        timeout_s: float,
        stream: Stream | None,
    ) -> tuple[Exchange, Mapping[str, str]]:
        """From here on, the endpoint may have acted."""
        exchange, target, socket = Exchange(), self._target, connection.transport
        loop, reply_headers = self._route.loop, _NO_HEADERS
        task = asyncio.current_task(loop)
        assert socket and task
        start, deadline = time.perf_counter(), loop.call_later(timeout_s, _time_out, task, exchange)
        try:
            head, content = await self._ask(connection, body, headers)
            exchange.status, reply_headers = head.code, head.headers
            if stream and exchange.ok and not _is_json(head):
                await self._read_stream(content, exchange, stream)
            else:
                await self._read(head, content, exchange)
        except asyncio.CancelledError:
            if exchange.failure is not Failure.TIMEOUT or task.uncancel():
                raise
            exchange.error = f"{target.name} did not answer within {timeout_s:g} s"
        except Exception as error:
            exchange.failure = Failure.CONNECTION_BROKEN
            exchange.error = f"the connection to {target.name} broke after sending: {self._cause(error)}"
        finally:
            deadline.cancel()
        exchange.latency_ms = (time.perf_counter() - start) * 1000
        if exchange.failure or socket.get_write_buffer_size():
            # The caller frees this call's permit next, so the endpoint must see the hang-up first.
            socket.abort()
            await asyncio.sleep(0)
        for name in _REQUEST_IDS:
            if request_id := reply_headers.get(name):
                exchange.request_id = one_line(target.redact_answer(request_id), limits.NAME_CHARS)
                break
        return exchange, reply_headers

    async def _ask(
        self, connection: Connection, body: bytes, headers: Mapping[str, str]
    ) -> tuple[RawResponseMessage, aiohttp.StreamReader]:
        protocol, route = connection.protocol, self._route
        assert protocol is not None
        sent = route.request.headers.copy()
        sent.update(headers)
        sent["content-length"] = str(len(body))
        writer = StreamWriter(protocol, route.loop)
        await writer.write_headers(route.request_line, sent)
        # Not drained, since an endpoint may answer without reading all of it.
        await writer.write(body, drain=False)
        while True:
            head, content = await protocol.read()
            if head.code >= 200 or head.code == 101:  # past the interim replies
                return head, content

    async def _read(
        self, head: RawResponseMessage, content: aiohttp.StreamReader, exchange: Exchange
    ) -> None:
        body = bytearray()
        while not content.at_eof():
            body += await content.readany()
            if len(body) > limits.REPLY_BYTES:
                _refuse_size(exchange, limits.REPLY_BYTES)
                return
        text, target = body.decode(errors="replace").removeprefix("\ufeff"), self._target
        if exchange.ok:
            exchange.text = target.redact_answer(text)
        else:
            exchange.text = target.redact_error(text)
            said = one_line(exchange.text) or one_line(target.redact_error(head.reason))
            exchange.error = f"{target.name} answered HTTP {exchange.status}: {said}".removesuffix(": ")

    async def _read_stream(self, content: aiohttp.StreamReader, exchange: Exchange, stream: Stream) -> None:
        """Stops at the closing event, since a server may leave the connection open after it."""
        body, stream.began = bytearray(), True
        try:
            while not stream.closed and (chunk := await content.readany()):
                if len(body) + len(chunk) > limits.STREAM_BYTES:
                    _refuse_size(exchange, limits.STREAM_BYTES)
                    return
                body += chunk
                stream.feed(chunk)
                await asyncio.sleep(0)  # A read does not yield while data waits, and a timeout needs that.
            stream.end()
        finally:
            exchange.text = self._target.redact_answer(body.decode("utf-8-sig", "replace"))

    def _cause(self, error: Exception) -> str:
        return one_line(self._target.redact_error(_cause(error)))

    async def close(self) -> None:
        await self._route.leave()


def _time_out(task: asyncio.Task[object], exchange: Exchange) -> None:
    """As asyncio.timeout does, for less. Hanging up would not end the read of a body that failed to parse."""
    exchange.failure = Failure.TIMEOUT
    task.cancel()


def _is_json(head: RawResponseMessage) -> bool:
    return head.headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json"


def _refuse_size(exchange: Exchange, limit: int) -> None:
    exchange.failure = Failure.REPLY_TOO_LARGE
    exchange.error = f"the reply is larger than the limit of {limit // limits.MIB} MiB"


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(
        error, aiohttp.ClientResponseError | HttpProcessingError
    ):  # Its text may have the whole URL.
        return error.message or "the reply is not HTTP"
    if isinstance(error, aiohttp.ClientConnectorError) and not isinstance(error, aiohttp.ClientSSLError):
        error = error.os_error
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return str(error) or type(error).__name__
