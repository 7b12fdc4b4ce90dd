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
from aiohttp.http import HttpProcessingError, RawResponseMessage
from aiohttp.http_writer import _serialize_headers

from evalfacts import limits
from evalfacts.runtime.calls.exchange import Exchange, Failure, one_line
from evalfacts.runtime.calls.replies import Replies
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
            connection, replies = await self._route.connect(timeout_s)
        except Exception as error:
            return self._not_connected(error), _NO_HEADERS
        try:
            if fresh and not await fresh():
                cause = "the call was withdrawn before it was sent"
                sent = Exchange(failure=Failure.NOT_SENT, error=cause), _NO_HEADERS
            elif not replies.is_clean():
                cause = "the connection closed, or had stray bytes, before the request was sent"
                sent = self._not_connected(OSError(cause)), _NO_HEADERS
            else:
                sent = await self._exchange(replies, body, headers, timeout_s, stream)
        except BaseException:
            connection.close()
            raise
        self._route.keep(connection, replies)
        return sent

    def _not_connected(self, error: Exception) -> Exchange:
        return Exchange(
            failure=Failure.NO_CONNECTION,
            error=f"cannot connect to {self._target.name}: {self._cause(error)}",
        )

    async def _exchange(
        self,
        replies: Replies,
        body: bytes,
        headers: Mapping[str, str],
        timeout_s: float,
        stream: Stream | None,
    ) -> tuple[Exchange, Mapping[str, str]]:
        """From here on, the endpoint may have acted."""
        exchange, target, socket, reply_headers = Exchange(), self._target, replies.transport, _NO_HEADERS
        assert socket
        start, deadline = time.perf_counter(), self._route.loop.call_later(timeout_s, replies.time_out)
        try:
            # Not drained, since an endpoint may answer without reading all of it.
            socket.write(self._request(body, headers))
            head, content = await replies.next()
            exchange.status, reply_headers = head.code, head.headers
            if stream and exchange.ok and not _is_json(head):
                await self._read_stream(content, exchange, stream)
            else:
                await self._read(head, content, exchange)
        except Exception as error:
            exchange.failure = Failure.CONNECTION_BROKEN
            exchange.error = f"the connection to {target.name} broke after sending: {self._cause(error)}"
        finally:
            deadline.cancel()
        if replies.timed_out:
            exchange.failure = Failure.TIMEOUT
            exchange.error = f"{target.name} did not answer within {timeout_s:g} s"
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

    def _request(self, body: bytes, headers: Mapping[str, str]) -> bytes:
        sent = self._route.request.headers.copy()
        sent.update(headers)
        sent["content-length"] = str(len(body))
        return _serialize_headers(self._route.request_line, sent) + body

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
