"""What an evaluator decided, before it is signed as a Judgment."""

from typing import NamedTuple

from evalfacts.v1.judge_pb2 import (
    STATUS_FOLLOWED,
    STATUS_NOT_APPLICABLE,
    STATUS_PENDING,
    STATUS_VIOLATED,
    Status,
)

_EXCERPT_CHARS = 200


class Decision(NamedTuple):
    status: "Status.ValueType"
    note: str
    evidence: str = ""
    cause: str = ""
    # From a model only.
    score: int = 0
    explanation: str = ""
    intent: str = ""


def decided(followed: bool, note: str, evidence: str = "") -> Decision:
    return Decision(STATUS_FOLLOWED if followed else STATUS_VIOLATED, note, excerpt(evidence))


def pending(cause: str, note: str) -> Decision:
    return Decision(STATUS_PENDING, note, cause=cause)


def not_applicable(cause: str, note: str) -> Decision:
    return Decision(STATUS_NOT_APPLICABLE, note, cause=cause)


def excerpt(text: str) -> str:
    return text if len(text) <= _EXCERPT_CHARS else f"{text[:_EXCERPT_CHARS]}…"


def quoted(text: str) -> str:
    return f'"{excerpt(text)}"'
