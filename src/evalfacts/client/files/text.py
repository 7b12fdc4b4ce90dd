"""Opens text files: one to read, within a size, or a new one to write."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from evalfacts import limits
from evalfacts.errors import Refused, invalid


def check_file(path: Path, max_bytes: int) -> None:
    try:
        if not path.is_file():
            raise invalid(str(path), "it is not a file" if path.exists() else "there is no such file")
        path.open("rb").close()
    except OSError as error:
        raise invalid(str(path), f"it cannot be read: {error.strerror}") from None
    if path.stat().st_size > max_bytes:
        raise invalid(str(path), f"it is larger than the limit of {max_bytes // limits.MIB:,} MiB")


@contextmanager
def open_text(path: Path, max_bytes: int, newline: str | None = None) -> Iterator[TextIO]:
    import chardet

    check_file(path, max_bytes)
    # The excluded encodings are spelled in ASCII, so plain text could be taken for them.
    found = chardet.detect(path.read_bytes(), max_bytes=max_bytes, exclude_encodings=["utf-7", "hz"])
    with path.open(encoding=found["encoding"] or "utf-8", newline=newline) as file:
        try:
            yield file
        except UnicodeError:
            raise invalid(str(path), "it is not text in one encoding; save it as UTF-8") from None


@contextmanager
def new_file(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Overwrites nothing."""
    try:
        with path.open("x", encoding=encoding, newline="") as file:
            yield file
    except FileExistsError:
        message = f"{path} exists already, and is unchanged. Give another name."
        raise Refused(message, reason="FILE_EXISTS", code="ALREADY_EXISTS") from None
    except OSError as error:
        raise Refused(f"Cannot write {path}: {error.strerror}.", reason="CANNOT_WRITE") from None
