"""Content hashes that anyone can recompute: SHA-256 of a message's JSON in the form of RFC 8785."""

import hashlib

import orjson
import rfc8785
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message


def canonical_json(message: Message) -> bytes:
    return rfc8785.dumps(MessageToDict(message, preserving_proto_field_name=True))


def content_hash(message: Message) -> str:
    return hashlib.sha256(canonical_json(message)).hexdigest()


def digest(*parts: str) -> str:
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()


def plan_id(project: str, plan_hash: str, *import_path: str) -> str:
    return digest(project, plan_hash, *import_path)[:16]
