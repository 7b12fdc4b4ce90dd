"""What `verify` finds, in words that name the attempt, judgment or verdict."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import orjson
from google.protobuf.message import Message

from evalfacts.client.bundle.members import Item
from evalfacts.errors import Fault
from evalfacts.v1.agent_pb2 import Source
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.audit_pb2 import ReplayedRow
from evalfacts.v1.executor_pb2 import Attempt
from evalfacts.v1.judge_pb2 import JudgmentSet
from evalfacts.v1.planner_pb2 import PlanCase
from evalfacts.v1.results_pb2 import AttemptResult, CaseResult
from evalfacts_aggregator.audit.decided import decided

MOST = 50
_CHARS = 500
_SHOWN = 3


class TooMany(Exception):
    """More mismatches would tell nothing new."""


class Mismatches:
    def __init__(self) -> None:
        self.found: list[Fault] = []

    def add(self, place: str, cause: str, item: Message | None = None) -> None:
        fault = Fault(place[:_CHARS], (cause if item is None else f"{name_of(item)} {cause}")[:_CHARS])
        if fault not in self.found:
            self.found.append(fault)
        if len(self.found) == MOST:
            raise TooMany

    def compare(
        self, place: str, stated: Iterable[Item], computed: Iterable[Item], key: Callable[[Item], Any]
    ) -> None:
        """Both are in the order of `key`."""
        stated, computed = iter(stated), iter(computed)
        theirs, ours = next(stated, None), next(computed, None)
        while theirs is not None or ours is not None:
            if theirs is None or (ours is not None and key(ours) < key(theirs)):
                self.add(place, "is missing", ours)
                ours = next(computed, None)
            elif ours is None or key(theirs) < key(ours):
                self.add(place, "has no facts behind it", theirs)
                theirs = next(stated, None)
            else:
                if theirs != ours and (contrast := _contrast(theirs, ours)):
                    self.add(place, f"does not follow from the facts: {contrast}", ours)
                theirs, ours = next(stated, None), next(computed, None)


def name_of(item: Message) -> str:
    match item:
        case Attempt():
            return f"attempt {item.id}"
        case JudgmentSet():
            return f"judgment set {item.sequence} of attempt {item.attempt_id}"
        case AttemptResult():
            return f"the verdict of attempt {item.attempt_id}"
        case CaseResult():
            return f"the verdict of case {item.id!r}"
        case Report():
            return "the run's verdict"
        case PlanCase():
            return f"case {item.case.id!r}"
        case ReplayedRow():
            return f"the row for slot {item.slot} of the case at index {item.case_index}"
        case Source():
            return f"block {item.id!r}"
    return f"{item.DESCRIPTOR.name.lower()} {getattr(item, 'id', '')}"


def _contrast(stated: Message, computed: Message) -> str:
    """Empty if they decide the same. The verdict and statuses come first, as the rest follows from them."""
    found = _differences("", decided(stated), decided(computed))
    telling = sorted(found, key=lambda text: not text.partition(" is ")[0].endswith(("result", "status")))
    return "; ".join(telling[:_SHOWN]) + (f"; and {len(telling) - _SHOWN} more" * (len(telling) > _SHOWN))


def _differences(path: str, stated: Any, computed: Any) -> Iterator[str]:
    if stated == computed:
        return
    if isinstance(stated, dict) and isinstance(computed, dict):
        for name in computed | stated:
            yield from _differences(f"{path}.{name}".lstrip("."), stated.get(name), computed.get(name))
    elif isinstance(stated, list) and isinstance(computed, list) and len(stated) == len(computed):
        for index, (theirs, ours) in enumerate(zip(stated, computed, strict=True)):
            yield from _differences(f"{path}[{index}]", theirs, ours)
    else:
        yield f"{path} is {_shown(stated)}, and should be {_shown(computed)}"


def _shown(value: Any) -> str:
    text = "unset" if value is None else orjson.dumps(value).decode()
    return text if len(text) <= 40 else f"{text[:39]}…"
