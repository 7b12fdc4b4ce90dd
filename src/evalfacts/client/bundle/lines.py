"""A message as one line: its JSON, and then a checksum.

The checksum is no defence. It tells which line was edited, where a file's hash only tells that one was.
"""

import hashlib

import orjson
from google.protobuf.message import Message

from evalfacts.client.bundle.members import Item
from evalfacts.rules.message_json import from_document, to_document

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
        return from_document(document, type_), intact
    except (TypeError, AttributeError, OverflowError) as error:
        raise ValueError(error) from None


def _checksum(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:16]
