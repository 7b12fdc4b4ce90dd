"""Ids follow from content, so the same suite has the same ids wherever and whenever it is applied."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import orjson

from evalfacts.rules.canonical import content_hash, digest
from evalfacts.rules.conversation import input_messages
from evalfacts.rules.reply import message_dicts
from evalfacts.v1.agent_pb2 import Message
from evalfacts.v1.planner_pb2 import CatalogItem
from evalfacts.v1.suite_pb2 import Case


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


def input_id(messages: Iterable[Message]) -> str:
    """The id of a case that has none. Text and a single user turn are the same input."""
    return "case-" + hashlib.sha256(orjson.dumps(message_dicts(messages))).hexdigest()[:12]


def numbered(derived: str, repeats: Counter[str]) -> str:
    """A derived id, with a suffix if `repeats` has counted it before."""
    repeats[derived] += 1
    return derived if repeats[derived] == 1 else f"{derived}-{repeats[derived]}"


def unnumbered(derived: str) -> str:
    return "-".join(derived.split("-")[:2])


def normalise_case(case: Case, repeats: Counter[str]) -> None:
    """Gives it an id if it has none. `repeats` counts the ids that were derived before."""
    if not case.id:
        case.id = numbered(input_id(input_messages(case)), repeats)
    for criterion in case.criteria:
        criterion.ClearField("revision_id")


def block_key(block_id: str) -> bytes:
    return hashlib.sha256(block_id.encode()).digest()[:16]
