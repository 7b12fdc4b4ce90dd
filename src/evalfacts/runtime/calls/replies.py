"""aiohttp's reader of one connection, made to fail a body with its connection and to notice stray bytes."""

import asyncio
import select

from aiohttp import StreamReader
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import RawResponseMessage


class Replies(ResponseHandler):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self.timed_out = False
        self._body: StreamReader | None = None
        self._socket = select.poll()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if socket := transport.get_extra_info("socket"):
            self._socket.register(socket, select.POLLIN)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        # A reader that a chunk's end has just woken would miss an error of decompression, and wait again.
        if self._body and (error := self._body.exception()):
            self.set_exception(error)

    async def next(self) -> tuple[RawResponseMessage, StreamReader]:
        while True:
            head, body = await self.read()
            if head.code >= 200 or head.code == 101:  # past the interim replies
                self._body = body
                if self._exception:
                    self._fail_body(self._exception)
                return head, body

    def time_out(self) -> None:
        self.timed_out = True
        self.set_exception(TimeoutError())

    def set_exception(self, exc: BaseException, *cause: BaseException) -> None:
        """aiohttp tells only the reader of a head, so the reader of a body would wait for ever."""
        super().set_exception(exc, *cause)
        self._fail_body(exc)

    def _fail_body(self, error: BaseException) -> None:
        body, self._body = self._body, None
        if body and not body.is_eof():
            # A turn later, since it hides what is still unread, which may be a stream's closing event.
            self._loop.call_soon(body.set_exception, body.exception() or error)

    def is_clean(self) -> bool:
        """Whether it is open, with its last reply read to the end and nothing but line ends after that."""
        if not self._parser or not self.is_connected() or self.should_close:
            return False
        try:
            # Between replies this does nothing. Otherwise it gives up the part of a head that it holds.
            if self._parser.feed_eof() is None:
                return True
        except Exception:
            pass
        self.force_close()
        return False

    def has_unread(self) -> bool:
        """Whether bytes or a hang-up have arrived that the event loop has not yet come to."""
        return bool(self._socket.poll(0))
