"""One HTTP/1.1 connection. It carries one call at a time, and any byte outside a call ends it."""

import asyncio
import select
import time
import zlib
from collections.abc import Callable

from httptools import HttpParserCallbackError, HttpResponseParser

from evalfacts import limits
from evalfacts.runtime.calls.exchange import Failure
from evalfacts.runtime.calls.response import Response

# Below any server's (gunicorn: 2 s), because a stale connection looks like a break after sending.
_KEEP_ALIVE_S = 1.0
_HEAD_BYTES = limits.MIB


class Wire(asyncio.Protocol):
    """The `on_` methods are the parser's."""

    def __init__(self, transport: asyncio.Transport, closed: Callable[["Wire"], None]) -> None:
        self.is_open = True
        self._transport, self._closed, self._loop = transport, closed, asyncio.get_running_loop()
        self._parser = HttpResponseParser(self)
        # What browsers put up with. The danger is to proxies.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        self._socket = select.poll()
        self._socket.register(transport.get_extra_info("socket"), select.POLLIN)
        # Those of the open call.
        self._response: Response | None = None
        self._ended: asyncio.Future[None]
        self._is_reusable, self._since_body = True, 0
        # The end of the open call's time, or else of keep-alive. The timer may be set for earlier.
        self._deadline = self._timer_at = float("inf")
        self._timer: asyncio.TimerHandle | None = None
        transport.set_protocol(self)

    def is_quiet(self) -> bool:
        """Whether it is open, with no bytes or hang-up that the event loop has not yet come to."""
        return self.is_open and time.monotonic() < self._deadline and not self._socket.poll(0)

    def ask(self, request: bytes, response: Response, timeout_s: float) -> "asyncio.Future[None]":
        """The future is done once `response` is whole or has failed."""
        self._response, self._ended = response, self._loop.create_future()
        self._is_reusable, self._since_body = False, 0
        self._expire_in(timeout_s)
        # Not drained, since an endpoint may answer without reading all of it.
        self._transport.write(request)
        return self._ended

    def close(self, failure: Failure = Failure.CONNECTION_BROKEN, cause: BaseException | None = None) -> None:
        if self._response:
            self._response.failure, self._response.cause = failure, cause
            self._finish()
        if self.is_open:
            self.is_open = False
            if self._timer:
                self._timer.cancel()
            self._transport.abort()
            self._closed(self)

    def data_received(self, data: bytes) -> None:
        self._since_body += len(data)
        try:
            self._parser.feed_data(data)
        except Exception as error:
            self.close(cause=error.__context__ if isinstance(error, HttpParserCallbackError) else error)
        if self._since_body > _HEAD_BYTES:
            self.close(cause=ValueError("the reply's headers do not end"))
        elif self._response:
            return
        elif self._is_reusable and not self._transport.get_write_buffer_size():
            self._expire_in(_KEEP_ALIVE_S)
        else:
            self.close()

    def eof_received(self) -> None:
        self._transport.abort()  # By default it would wait to write the rest of a request that nobody reads.

    def connection_lost(self, error: Exception | None) -> None:
        try:
            if self._response and self._response.is_ended_by_hang_up(reset=bool(error)):
                self._response.end()
                self._finish()
        except zlib.error as broken:
            error = broken
        self.close(cause=error)
        del self._parser  # a cycle

    def on_message_begin(self) -> None:
        self._is_reusable = False

    def on_status(self, reason: bytes) -> None:
        if self._response:
            self._response.reason += reason

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._response:
            self._response.headers.setdefault(
                name.decode("latin-1").lower(), value.decode(errors="replace").strip()
            )

    def on_headers_complete(self) -> None:
        if not self._response:
            raise ValueError("a reply to no request")
        if (status := self._parser.get_status_code()) >= 200 or status == 101:
            self._response.begin(status)
        else:  # an interim reply
            self._response.reason, self._response.headers = b"", {}

    def on_body(self, chunk: bytes) -> None:
        self._since_body = 0
        if self._response and self._response.add(chunk):
            self._finish()

    def on_message_complete(self) -> None:
        self._is_reusable = self._parser.should_keep_alive()
        if self._response and self._response.status:
            self._response.end()
            self._finish()

    def _finish(self) -> None:
        self._response = None
        if not self._ended.cancelled():
            self._ended.set_result(None)

    def _expire_in(self, seconds: float) -> None:
        """A busy connection moves its deadline far more often than its timer."""
        self._deadline = time.monotonic() + seconds
        if self._deadline < self._timer_at and self.is_open:
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_at = self._loop.call_later(seconds, self._ring), self._deadline

    def _ring(self) -> None:
        if (left := self._deadline - time.monotonic()) > 0:
            self._timer, self._timer_at = self._loop.call_later(left, self._ring), self._deadline
        else:
            self.close(Failure.TIMEOUT)
