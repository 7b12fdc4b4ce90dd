"""A message as JSON values: protobuf's own mapping, but with 64-bit integers as numbers.

json_format takes several times as long each way, which is more than a hash or an export can spend.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import datetime
from functools import cache, partial
from typing import Any, TypeVar

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

Document = dict[str, Any]
Convert = Callable[[Any], Any]
Read = TypeVar("Read", bound=Message)


def from_document(document: Document, type_: type[Read]) -> Read:
    return type_(**_to_arguments(type_.DESCRIPTOR, document))


def to_document(message: Message) -> Document:
    document = {}
    for field, value in message.ListFields():
        name, write = _writer(field)
        document[name] = write(value) if write else value
    return document


def is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _each(convert: Convert) -> Convert:
    return lambda values: list(map(convert, values))


def _name(names: dict[int, str], number: int) -> str | int:
    return names.get(number, number)


@cache
def _writer(field: Any) -> tuple[str, Convert | None]:
    write: Convert | None = None
    if is_map(field):
        # Sorted, since protobuf's order differs from process to process.
        return field.name, lambda pairs: dict(sorted(pairs.items()))
    if field.message_type:
        write = Timestamp.ToJsonString if field.message_type is Timestamp.DESCRIPTOR else to_document
    elif field.enum_type:
        write = partial(_name, {value.number: value.name for value in field.enum_type.values})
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
