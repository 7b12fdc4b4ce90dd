"""A message as one line: protobuf's JSON with 64-bit integers as numbers, and then a checksum.

json_format takes several times as long each way, which is more than an export can spend on an attempt.
The checksum is no defence. It tells which line was edited, where a file's hash only tells that one was.
"""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import datetime
from functools import cache, partial
from typing import Any

import orjson
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from evalfacts.client.bundle.members import Item

Document = dict[str, Any]
Convert = Callable[[Any], Any]

_CHECKSUM = b',"checksum":"'


def to_line(message: Message) -> bytes:
    body = orjson.dumps(to_document(message))[:-1]
    return b'%b%b%b"}\n' % (body, _CHECKSUM if body != b"{" else _CHECKSUM[1:], _checksum(body).encode())


def from_line(line: bytes, type_: type[Item]) -> tuple[Item, bool]:
    """The message, and whether it has its checksum. Raises ValueError."""
    document = orjson.loads(line)
    try:
        stated = document.pop("checksum", None)
        # A tool that only spaces or escapes the line otherwise has not changed it.
        intact = stated == _checksum(line.rpartition(_CHECKSUM)[0]) or stated == _checksum(
            orjson.dumps(document)[:-1]
        )
        return type_(**_to_arguments(type_.DESCRIPTOR, document)), intact
    except (TypeError, AttributeError, OverflowError) as error:
        raise ValueError(error) from None


def _checksum(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:16]


def to_document(message: Message) -> Document:
    document = {}
    for field, value in message.ListFields():
        name, write = _writer(field)
        document[name] = write(value) if write else value
    return document


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _each(convert: Convert) -> Convert:
    return lambda values: list(map(convert, values))


@cache
def _writer(field: Any) -> tuple[str, Convert | None]:
    write: Convert | None = None
    if _is_map(field):
        # Sorted, since protobuf's order differs from process to process.
        return field.name, lambda pairs: dict(sorted(pairs.items()))
    if field.message_type:
        write = Timestamp.ToJsonString if field.message_type is Timestamp.DESCRIPTOR else to_document
    elif field.enum_type:
        write = {value.number: value.name for value in field.enum_type.values}.__getitem__
    elif field.type == FieldDescriptor.TYPE_BYTES:
        write = lambda data: b64encode(data).decode()  # noqa: E731
    if field.is_repeated:
        write = _each(write) if write else list
    return field.name, write


def _to_arguments(descriptor: Any, document: Document) -> Document:
    """A message's constructor takes all of a document as it is, but for times and bytes."""
    for name, read in _readers(descriptor):
        if name in document:
            document[name] = read(document[name])
    return document


@cache
def _readers(descriptor: Descriptor) -> list[tuple[str, Convert]]:
    readers = []
    for field in descriptor.fields:
        read: Convert
        if field.message_type is Timestamp.DESCRIPTOR:
            read = datetime.fromisoformat
        elif field.type == FieldDescriptor.TYPE_BYTES:
            read = b64decode
        elif field.message_type and _readers(field.message_type):
            read = partial(_to_arguments, field.message_type)
        else:
            continue
        readers.append((field.name, _each(read) if field.is_repeated else read))
    return readers
