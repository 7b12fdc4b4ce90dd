"""Writes a bundle as a stream. The same facts give the same digest."""

import hashlib
import io
import zipfile
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from contextlib import nullcontext

import orjson

from evalfacts import limits
from evalfacts.client.bundle.lines import to_line
from evalfacts.client.bundle.members import FORMAT, MANIFEST, VERSION, Item, Member
from evalfacts.errors import Refused


class _Pipe(io.RawIOBase):
    """It cannot seek, so zipfile never goes back to what has been sent."""

    def __init__(self) -> None:
        self.waiting = bytearray()

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.waiting += data
        return len(data)

    def close(self) -> None:
        """Stays open, since an abandoned ZipFile writes its end when it is collected."""

    def take(self) -> bytes:
        data, self.waiting = bytes(self.waiting), bytearray()
        return data


class BundleWriter:
    """Without `packing` it only works out the digest, which has no limit of size."""

    def __init__(self, *, packing: bool = True) -> None:
        self._pipe = _Pipe()
        self._zip = (
            zipfile.ZipFile(self._pipe, "w", zipfile.ZIP_DEFLATED, compresslevel=3) if packing else None
        )
        self._hashes: dict[str, str] = {}
        self._size = 0

    async def add(self, member: Member[Item], batches: AsyncIterable[Iterable[Item]]) -> AsyncIterator[bytes]:
        """Yields the zip's next bytes."""
        digest = hashlib.sha256()
        with self._zip.open(member.name, "w", force_zip64=True) if self._zip else nullcontext() as file:
            async for batch in batches:
                lines = list(map(to_line, batch))
                digest.update(data := b"".join(lines))
                if file:
                    self._count(lines)
                    file.write(data)
                    yield self._pipe.take()
        self._hashes[member.name] = digest.hexdigest()

    def _count(self, lines: list[bytes]) -> None:
        self._size += sum(map(len, lines))
        if (
            self._size > limits.BUNDLE_BYTES
            or max(map(len, lines), default=0) > limits.BUNDLE_LINE_BYTES
            or len(self._hashes) + 2 > limits.BUNDLE_MEMBERS
        ):
            message = "The run is too large for a bundle that `verify` could read."
            raise Refused(message, reason="BUNDLE_TOO_LARGE", code="RESOURCE_EXHAUSTED")

    def finish(self, run_id: str) -> tuple[bytes, str]:
        """The zip's last bytes, and the digest."""
        content = {"format": FORMAT, "version": VERSION, "run_id": run_id, "sha256": self._hashes}
        manifest = orjson.dumps(content, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
        if self._zip:
            with self._zip, self._zip.open(MANIFEST, "w") as file:
                file.write(manifest)
        return self._pipe.take(), hashlib.sha256(manifest).hexdigest()
