"""Ids follow from content, so the same suite has the same ids wherever and whenever it is applied."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import orjson

from evalfacts.rules.canonical import content_hash
from evalfacts.rules.reply import message_dicts
from evalfacts.v1.agent_pb2 import Message
from evalfacts.v1.planner_pb2 import CatalogItem


class Candidate(NamedTuple):
    """A catalog item as it would be stored."""

    kind: str
    name: str
    revision_id: str
    hash: str
    body: bytes


def digest(*parts: str) -> str:
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()


def candidate(project: str, suite: str, item: CatalogItem) -> Candidate:
    kind = item.WhichOneof("kind")
    assert kind
    name = suite if kind == "suite" else getattr(item, kind).id
    hash_ = content_hash(item)
    return Candidate(kind, name, digest(project, suite, hash_)[:24], hash_, item.SerializeToString())


def plan_id(project: str, plan_hash: str) -> str:
    return digest(project, plan_hash)[:16]


def input_id(messages: Iterable[Message]) -> str:
    """The id of a case that has none. Text and a single user turn are the same input."""
    return "case-" + hashlib.sha256(orjson.dumps(message_dicts(messages))).hexdigest()[:12]


def block_key(block_id: str) -> bytes:
    return hashlib.sha256(block_id.encode()).digest()[:16]
