"""Content hashes that anyone can recompute: SHA-256 of a message's JSON in the form of RFC 8785."""

import hashlib
import re

import orjson
import rfc8785
from google.protobuf.message import Message

from evalfacts.errors import invalid
from evalfacts.rules.message_json import to_document

# orjson writes the same bytes many times faster, but for fractions and the order of keys beyond U+FFFF.
_MAY_DIFFER = re.compile(rb'[\xf0-\xf4]|":\[?-?[0-9]+[.e]')


def canonical_json(message: Message) -> bytes:
    document = to_document(message)
    quick = orjson.dumps(document, option=orjson.OPT_SORT_KEYS)
    if not _MAY_DIFFER.search(quick):
        return quick
    try:
        return rfc8785.dumps(document)
    except rfc8785.CanonicalizationError as error:
        raise invalid("suite", f"it has a number that JSON cannot hold exactly: {error}") from None


def content_hash(message: Message) -> str:
    return hashlib.sha256(canonical_json(message)).hexdigest()


def digest(*parts: str) -> str:
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()


def plan_id(project: str, plan_hash: str, *import_path: str) -> str:
    return digest(project, plan_hash, *import_path)[:16]
