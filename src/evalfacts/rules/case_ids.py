"""The id of a case that has none follows from its input alone."""

import hashlib
from collections import Counter
from collections.abc import Iterable

import orjson

from evalfacts.rules.conversation import input_messages
from evalfacts.rules.reply import message_dicts
from evalfacts.v1.agent_pb2 import Message
from evalfacts.v1.suite_pb2 import Case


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
