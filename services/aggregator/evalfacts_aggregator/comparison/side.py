"""What a comparison needs of a run, whether it comes from the services or from a bundle."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from evalfacts import limits
from evalfacts.rules.conversation import conversation
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.executor_pb2 import Attempt
from evalfacts.v1.judge_pb2 import Judgment
from evalfacts.v1.planner_pb2 import PlanContent
from evalfacts.v1.results_pb2 import AttemptResult, CaseResult


class Answer(NamedTuple):
    # Equal for attempts that said and did the same.
    digest: bytes
    excerpt: str
    error: str


class Evidence(NamedTuple):
    """One judged attempt."""

    result: AttemptResult
    answer: Answer
    judgments: Sequence[Judgment]


@dataclass(frozen=True)
class Side:
    report: Report
    # Of the evaluation's plan.
    plan: PlanContent
    cases: Sequence[CaseResult]
    # For cases by index: the first attempts of each, at most limits.DIAGNOSED_ATTEMPTS.
    evidence: Callable[[Sequence[int]], Awaitable[Mapping[int, Sequence[Evidence]]]]
    # False for a bundle, whose run the services may never have seen.
    stored: bool = True


def answer_of(attempt: Attempt) -> Answer:
    """Leaves out what differs between any two calls: ids, usage and metadata."""
    reply = attempt.reply
    said = [
        [(turn.role, turn.content) for turn in conversation(attempt)],
        [(call.name, call.arguments, call.result) for call in reply.tool_calls],
        [(source.id, source.text) for source in reply.sources],
        [(citation.source_id, citation.claim) for citation in reply.citations],
        list(reply.suggested_questions),
        attempt.error_code,
    ]
    shown = reply.answer or ", ".join(f"{call.name}({call.arguments})" for call in reply.tool_calls)
    excerpt = shown[: limits.NOTE_CHARS] + "…" * (len(shown) > limits.NOTE_CHARS)
    return Answer(hashlib.sha256(orjson.dumps(said)).digest(), excerpt, attempt.error[: limits.NOTE_CHARS])
