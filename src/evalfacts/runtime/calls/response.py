"""An HTTP response as it arrives: decompressed, held to its limit, and read as events if it is a stream."""

import zlib

from evalfacts import limits
from evalfacts.runtime.calls.exchange import Failure
from evalfacts.runtime.calls.sse import Stream


class Response:
    """What has come of a call. If it is a success and not JSON, its body is also fed to `stream`."""

    def __init__(self, stream: Stream | None) -> None:
        self.status, self.reason, self.body = 0, b"", bytearray()
        # By their names in lower case.
        self.headers: dict[str, str] = {}
        self.stream, self.limit = stream, limits.REPLY_BYTES
        self.failure: Failure | None = None
        self.cause: BaseException | None = None
        self._is_zipped = False
        self._member: zlib._Decompress | None = None

    def begin(self, status: int) -> None:
        self.status = status
        encoding = self.headers.get("content-encoding", "").lower()
        self._is_zipped = encoding in ("gzip", "deflate")
        if encoding in ("br", "zstd"):
            raise ValueError(f"the reply is compressed with {encoding}, and only gzip can be read")
        if self.stream and status < 300 and not self._is_json():
            self.stream.began, self.limit = True, limits.STREAM_BYTES
        else:
            self.stream = None

    def add(self, chunk: bytes) -> bool:
        """Returns whether that is enough. A server may leave a stream open after its closing event."""
        if self._is_zipped:
            chunk = self._unzip(chunk, self.limit + 1 - len(self.body))
        if len(self.body) + len(chunk) > self.limit:
            self.failure = Failure.REPLY_TOO_LARGE
            return True
        self.body += chunk
        if self.stream:
            self.stream.feed(chunk)
        return self.stream is not None and self.stream.closed

    def end(self) -> None:
        if self._member:
            raise zlib.error("the compressed body is cut short")
        if self.stream:
            self.stream.end()

    def is_ended_by_hang_up(self, *, reset: bool) -> bool:
        """To refuse a request unread causes a reset. After a success, one may have cut the answer short."""
        is_chunked = "chunked" in self.headers.get("transfer-encoding", "").lower()
        has_length = is_chunked or "content-length" in self.headers
        return not has_length and self.status >= (300 if reset else 200)

    def _unzip(self, zipped: bytes, most: int) -> bytes:
        """A body can be many gzip members, as when each event of a stream is compressed alone."""
        plain = bytearray()
        while len(plain) < most and (zipped := zipped if self._member else zipped.lstrip()):
            member = self._member or zlib.decompressobj(32 + zlib.MAX_WBITS)
            plain += member.decompress(zipped, most - len(plain))
            zipped, self._member = member.unused_data, None if member.eof else member
        return bytes(plain)

    def _is_json(self) -> bool:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json"
