"""Faults are gathered, so that one refusal names several."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from google.protobuf.message import Message

from evalfacts import limits
from evalfacts.errors import Code, Fault, Refused

_KEPT = 20
# So that one mistake in every case does not crowd out the other faults.
_KEPT_ALIKE = 5
_PARTICULARS = re.compile(r"'[^']*'|\d+")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Faults:
    def __init__(self) -> None:
        self.kept: list[Fault] = []
        self.count = 0
        self._alike: Counter[str] = Counter()

    def add(self, place: str, cause: str) -> None:
        self.count += 1
        if len(self.kept) < _KEPT:
            likeness = _PARTICULARS.sub("", place + cause)
            self._alike[likeness] += 1
            if self._alike[likeness] <= _KEPT_ALIKE:
                self.kept.append(Fault(place, cause))

    def extend(self, faults: Iterable[Fault]) -> None:
        for fault in faults:
            self.add(*fault)

    def merge(self, other: "Faults") -> None:
        self.extend(other.kept)
        self.count += other.count - len(other.kept)

    def refuse(self, what: str, reason: str = "INVALID_INPUT", code: Code = "INVALID_ARGUMENT") -> None:
        """Raises if there is any fault."""
        if self.count:
            total = f" ({self.count:,} faults)" if self.count > 1 else ""
            raise Refused(f"{what}{total}.", reason=reason, code=code, faults=self.kept)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else f"{text[:80]}…")


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name[:80], list(islice(known, 100)), n=1)
    return f"; did you mean {quoted(close[0])}?" if close else ""


def name_faults(place: str, name: str) -> Iterator[Fault]:
    if not name.strip():
        yield Fault(place, "is missing")
    elif len(name) > limits.NAME_CHARS:
        yield Fault(place, f"{quoted(name)} is longer than {limits.NAME_CHARS} characters")
    elif _CONTROL.search(name):
        yield Fault(place, f"{quoted(name)} has a control character, such as a line break")


def note_faults(place: str, note: str) -> Iterator[Fault]:
    if len(note) > limits.NOTE_CHARS:
        yield Fault(place, f"is longer than {limits.NOTE_CHARS:,} characters")
    elif "\0" in note:
        yield Fault(place, "has a NUL character")


def size_faults(place: str, item: Message) -> Iterator[Fault]:
    if (size := item.ByteSize()) > limits.ITEM_BYTES:
        yield Fault(place, f"takes {size:,} bytes; the limit is {limits.ITEM_BYTES // limits.MIB} MiB")


def range_faults(
    prefix: str, message: Message, field: str, low: int, high: int | None = None
) -> Iterator[Fault]:
    if message.HasField(field):
        value = getattr(message, field)
        if value < low:
            yield Fault(prefix + field, f"must be at least {low}, not {value}")
        elif high is not None and value > high:
            yield Fault(prefix + field, f"is {value:,}; the limit is {high:,}")
