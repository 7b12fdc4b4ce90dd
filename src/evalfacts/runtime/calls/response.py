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
        self._unzip: zlib._Decompress | None = None

    def begin(self, status: int) -> None:
        self.status = status
        if (encoding := self.headers.get("content-encoding", "").lower()) in ("gzip", "deflate"):
            self._unzip = zlib.decompressobj(32 + zlib.MAX_WBITS)
        elif encoding in ("br", "zstd"):
            raise ValueError(f"the reply is compressed with {encoding}, and only gzip can be read")
        if self.stream and status < 300 and not self._is_json():
            self.stream.began, self.limit = True, limits.STREAM_BYTES
        else:
            self.stream = None

    def add(self, chunk: bytes) -> bool:
        """Returns whether that is enough. A server may leave a stream open after its closing event."""
        if self._unzip:
            chunk = self._unzip.decompress(chunk, self.limit + 1 - len(self.body))
        if len(self.body) + len(chunk) > self.limit:
            self.failure = Failure.REPLY_TOO_LARGE
            return True
        self.body += chunk
        if self.stream:
            self.stream.feed(chunk)
        return self.stream is not None and self.stream.closed

    def end(self) -> None:
        if self._unzip and self.body and (not self._unzip.eof or self._unzip.unused_data):
            raise zlib.error("the compressed body does not end where the reply does")
        if self.stream:
            self.stream.end()

    def runs_to_hang_up(self) -> bool:
        is_chunked = "chunked" in self.headers.get("transfer-encoding", "").lower()
        return bool(self.status) and not is_chunked and "content-length" not in self.headers

    def _is_json(self) -> bool:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json"
