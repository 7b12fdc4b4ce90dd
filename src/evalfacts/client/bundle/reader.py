"""Reads a bundle line by line. It may come from anyone, so nothing is unpacked to disk or read whole."""

import hashlib
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import orjson
from google.protobuf.message import Message

from evalfacts import limits
from evalfacts.client.bundle.lines import from_line
from evalfacts.client.bundle.members import FORMAT, MANIFEST, VERSION, Item, Member
from evalfacts.errors import Fault, Refused

_MANIFEST_BYTES = 4 * limits.MIB
# All that zipfile raises for a bad archive. RuntimeError is for encryption and for unknown features.
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, struct.error)

# Is told the place, what does not match, and the message on that line if the fault is one line's.
OnMismatch = Callable[[str, str, Message | None], None]


def _refuse_mismatch(place: str, cause: str, _: Message | None) -> NoReturn:
    raise Refused("The bundle has been changed.", reason="BUNDLE_CHANGED", faults=[Fault(place, cause)])


@contextmanager
def open_bundle(path: Path, on_mismatch: OnMismatch = _refuse_mismatch) -> Iterator["Bundle"]:
    with _reading(path):
        if not path.is_file():
            raise ValueError("it is not a file" if path.exists() else "there is no such file")
        archive = zipfile.ZipFile(path)
    with archive:
        with _reading(path):
            bundle = Bundle(path, archive, on_mismatch)
        yield bundle


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = str(getattr(error, "strerror", None) or error)[:300] or "it ends too soon"
        raise Refused(f"{path} cannot be read as a bundle: {cause}", reason="BAD_BUNDLE") from None


class Bundle:
    def __init__(self, path: Path, archive: zipfile.ZipFile, on_mismatch: OnMismatch) -> None:
        self._path, self._archive, self._on_mismatch = path, archive, on_mismatch
        self.names = _checked_names(archive)
        with archive.open(MANIFEST) as file:
            text = file.read(_MANIFEST_BYTES)
        self.digest = hashlib.sha256(text).hexdigest()
        match orjson.loads(text):
            case {"format": str(name), "version": int(version)} if name == FORMAT and version != VERSION:
                raise ValueError(
                    f"its format has version {version}, and this program reads version {VERSION}"
                )
            case {"format": str(name), "version": int(), "run_id": str(run_id), "sha256": dict(hashes)} if (
                name == FORMAT
            ):
                self.run_id: str = run_id
                self.hashes: dict[str, object] = hashes
            case _:
                raise ValueError(f"its {MANIFEST} is not that of an evalfacts bundle")

    def read(self, member: Member[Item]) -> Iterator[Item]:
        """The member's hash is checked when its last line has been read."""
        name, digest = member.name, hashlib.sha256()
        if name not in self.names:
            self._on_mismatch(name, "is missing", None)
            return
        with _reading(self._path), self._archive.open(name) as file:
            number = 0
            while line := file.readline(limits.BUNDLE_LINE_BYTES + 1):
                digest.update(line)
                number += 1
                try:
                    if len(line) > limits.BUNDLE_LINE_BYTES:
                        raise ValueError(f"it is longer than {limits.BUNDLE_LINE_BYTES // limits.MIB} MiB")
                    item, intact = from_line(line, member.type)
                except ValueError as error:
                    raise ValueError(f"{name}, line {number}: {error}") from None
                if not intact:
                    self._on_mismatch(f"{name}, line {number}", "has been changed", item)
                yield item
        if digest.hexdigest() != self.hashes.get(name):
            self._on_mismatch(name, "does not have the hash that the manifest gives it", None)


def _checked_names(archive: zipfile.ZipFile) -> set[str]:
    """zipfile gives no more of a member than its declared size, so these limits hold for a liar too."""
    files = [info for info in archive.infolist() if not info.filename.endswith("/")]
    names = {info.filename for info in files}
    if len(files) > limits.BUNDLE_MEMBERS:
        raise ValueError(f"it has {len(files):,} files; the limit is {limits.BUNDLE_MEMBERS:,}")
    if (size := sum(info.file_size for info in files)) > limits.BUNDLE_BYTES:
        raise ValueError(f"it unpacks to {size:,} bytes; the limit is {limits.BUNDLE_BYTES:,}")
    # Another program might show the twin that was not checked.
    if len(names) < len(files):
        raise ValueError("two of its files have the same name")
    # The other methods cannot be unpacked a little at a time.
    if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in files):
        raise ValueError("it is compressed with something other than Deflate")
    if MANIFEST not in names:
        raise ValueError(f"it has no {MANIFEST}")
    if archive.getinfo(MANIFEST).file_size > _MANIFEST_BYTES:
        raise ValueError(f"its {MANIFEST} is larger than {_MANIFEST_BYTES // limits.MIB} MiB")
    return names - {MANIFEST}
