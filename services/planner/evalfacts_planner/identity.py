"""Ids follow from content, so the same suite has the same ids wherever and whenever it is applied."""

import hashlib
from typing import NamedTuple

from evalfacts.rules.canonical import content_hash, digest
from evalfacts.v1.planner_pb2 import CatalogItem


class Candidate(NamedTuple):
    """A catalog item as it would be stored."""

    kind: str
    name: str
    revision_id: str
    hash: str
    body: bytes


def candidate(project: str, suite: str, item: CatalogItem) -> Candidate:
    kind = item.WhichOneof("kind")
    assert kind
    name = suite if kind == "suite" else getattr(item, kind).id
    hash_ = content_hash(_without_file_name(item) if kind == "suite" else item)
    return Candidate(kind, name, digest(project, suite, hash_)[:24], hash_, item.SerializeToString())


def _without_file_name(item: CatalogItem) -> CatalogItem:
    """The same rows are the same recording, whatever their file is called."""
    copy = CatalogItem.FromString(item.SerializeToString())
    if copy.suite.agent.HasField("recorded"):
        copy.suite.agent.recorded.ClearField("name")
    return copy


def block_key(block_id: str) -> bytes:
    return hashlib.sha256(block_id.encode()).digest()[:16]
