"""One attempt's judgments while they are being made."""

import asyncio
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from evalfacts.rules.conversation import agent_turns
from evalfacts.rules.template import case_values
from evalfacts.rules.text import clean
from evalfacts.v1.executor_pb2 import Attempt
from evalfacts.v1.judge_pb2 import EVALUATOR_KIND_PROGRAM, EvaluatorKind, Judgment, JudgmentSet
from evalfacts.v1.suite_pb2 import Case, Criterion
from evalfacts_judge.citations import Cited, citations_of
from evalfacts_judge.decision import Decision
from evalfacts_judge.model.calls import CallLog
from evalfacts_judge.reuse import Earlier, basis_hash

# Reading the marks of a longer answer could hold up the event loop.
_LONG_ANSWER_CHARS = 20_000


class Evaluator(NamedTuple):
    kind: "EvaluatorKind.ValueType"
    name: str
    version: str


# Signs the judgment that a criterion does not apply.
RUBRIC = Evaluator(EVALUATOR_KIND_PROGRAM, "rubric", "1")
_NOTHING_EARLIER = Earlier(())


class Sheet:
    def __init__(
        self, attempt: Attempt, case: Case, traceparent: str, earlier: Sequence[Judgment], *, again: bool
    ) -> None:
        self.attempt = attempt
        self.values = case_values(case)
        self.earlier = Earlier(earlier) if earlier else _NOTHING_EARLIER
        self.log = CallLog(traceparent)
        # Made in place, since they are stored as one message.
        self.made = JudgmentSet()
        # The model's words where a person's is in effect. Calibration compares the two.
        self.unbound: list[Judgment] = []
        self.calls_saved = 0
        self._again, self._reply_hash = again, ""
        self._cited: list[Cited] | None = None

    def add(self, criterion: Criterion, evaluator: Evaluator, basis: bytes) -> Judgment:
        """A blank judgment in the next place, to be reused or filled in."""
        return self.made.judgments.add(
            criterion_id=criterion.id,
            criterion_revision_id=criterion.revision_id,
            evaluator_kind=evaluator.kind,
            evaluator=evaluator.name,
            evaluator_version=evaluator.version,
            basis_hash=basis,
        )

    def left_to_ask(self, blank: Judgment) -> Judgment | None:
        """Reuses what holds. Returns where the model's answer belongs, if one is still needed."""
        if not self.earlier.is_overridden(blank):
            return None if self.earlier.reuse(blank) else blank
        word = Judgment()
        word.CopyFrom(blank)
        self.earlier.reuse(blank)
        if self._again:
            return None
        self.unbound.append(word)
        return None if self.earlier.reuse_machines(word) else word

    def exempt(self, criterion: Criterion, decision: Decision) -> None:
        fill(self.add(criterion, RUBRIC, basis_hash(decision.cause)), decision)

    async def cited(self) -> list[Cited]:
        if self._cited is None:
            reply = self.attempt.reply
            is_long = len(reply.answer) > _LONG_ANSWER_CHARS
            self._cited = await asyncio.to_thread(citations_of, reply) if is_long else citations_of(reply)
        return self._cited

    @property
    def reply_hash(self) -> str:
        """Stands for a program's evidence. If protobuf encodes otherwise, a check only runs again."""
        if not self._reply_hash:
            reply = hashlib.sha256(self.attempt.reply.SerializeToString(deterministic=True)).hexdigest()
            self._reply_hash = basis_hash(reply, self.attempt.error_code, agent_turns(self.attempt)).hex()
        return self._reply_hash


def fill(blank: Judgment, decision: Decision) -> None:
    blank.status, note, evidence, blank.cause, blank.proposed_score, blank.score_explanation, blank.intent = (
        decision
    )
    blank.note, blank.evidence = clean(note), clean(evidence)
