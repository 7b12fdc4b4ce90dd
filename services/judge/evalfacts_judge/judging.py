"""Turns one attempt into its judgments."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from evalfacts import limits
from evalfacts.client.api import Api
from evalfacts.errors import Refused
from evalfacts.rules import rubric
from evalfacts.rules.conversation import agent_turns
from evalfacts.rules.template import fields_named, render
from evalfacts.v1.executor_pb2 import OUTCOME_CANCELED, OUTCOME_PRODUCT, Attempt
from evalfacts.v1.judge_pb2 import (
    EVALUATOR_KIND_MODEL,
    EVALUATOR_KIND_PROGRAM,
    STATUS_PENDING,
    JudgeCall,
    Judgment,
)
from evalfacts.v1.planner_pb2 import Plan
from evalfacts.v1.suite_pb2 import TARGET_SUGGESTED_QUESTIONS, TRACE_MODE_BLACK_BOX, Case, Criterion
from evalfacts_judge import citations
from evalfacts_judge.checkers import CHECKERS
from evalfacts_judge.checkers.running import Checks
from evalfacts_judge.decision import Decision, excerpt, not_applicable, pending
from evalfacts_judge.model import evidence
from evalfacts_judge.model.calls import Interrupted
from evalfacts_judge.model.judge import ModelJudge, Question, version_of
from evalfacts_judge.reuse import basis_hash
from evalfacts_judge.sheet import Evaluator, Sheet, fill
from evalfacts_judge.snapshot import Snapshot

__all__ = ["Interrupted", "Judged", "Judging", "is_judged"]

log = logging.getLogger(__name__)

_RUBRIC = Evaluator(EVALUATOR_KIND_PROGRAM, "rubric", "1")
_INTEGRITY = Evaluator(EVALUATOR_KIND_PROGRAM, rubric.CITATION_INTEGRITY, str(citations.INTEGRITY_VERSION))
_CHECKERS = {
    kind: Evaluator(EVALUATOR_KIND_PROGRAM, kind, str(checker.version)) for kind, checker in CHECKERS.items()
}
_INTENT = Criterion(id=rubric.INTENT)
_CITATIONS_PER_CALL = 20

_EXEMPT = {
    rubric.NOT_OBSERVABLE: "The data cannot show this rule.",
    rubric.FIELD_EMPTY: "The case leaves empty the field that this rule depends on.",
    rubric.OTHER_INTENT: "The rule is for other intents.",
    rubric.NO_SUGGESTIONS: "The reply suggests no questions.",
}
_NO_JUDGE = pending("no_judge", "The suite has no judge, so a person must decide this.")
_NO_INTENT = pending("intent_pending", "Whether this rule applies depends on the intent, which is undecided.")

# A blank judgment and what to ask in order to fill it in.
Open = tuple[Judgment, Question]


@dataclass(frozen=True)
class Judged:
    # In the rubric's order, after the `intent` judgment if there is one.
    judgments: list[Judgment]
    calls: list[JudgeCall]
    # The model calls that reuse spared.
    calls_saved: int
    # People's earlier judgments that no longer apply.
    lapsed: list[Judgment]


def is_judged(attempt: Attempt) -> bool:
    if _counts(attempt):
        return True
    return (attempt.late or attempt.outcome == OUTCOME_CANCELED) and any(map(str.strip, agent_turns(attempt)))


def _counts(attempt: Attempt) -> bool:
    return attempt.outcome == OUTCOME_PRODUCT


class Judging:
    """One per evaluation in a process: it remembers what it learns of the judge and of slow checks."""

    def __init__(self, plan: Plan, api: Api, stop_waiting: asyncio.Event) -> None:
        self._suite = suite = plan.content.suite
        self._intents = dict(sorted(suite.intents.items()))
        self._trace = suite.policy.trace_mode != TRACE_MODE_BLACK_BOX
        self._checks = Checks()
        self._snapshot = Snapshot(api, plan.id, stop_waiting) if suite.agent.snapshot_blocks_hash else None
        self._model = ModelJudge(suite.judge, stop_waiting) if suite.judge.base_url else None
        self._evaluator = Evaluator(EVALUATOR_KIND_MODEL, suite.judge.model, version_of(suite.judge))

    @property
    def window(self) -> int:
        """How many calls may be open now."""
        return self._model.caller.endpoint.window if self._model else limits.CONCURRENCY

    async def close(self) -> None:
        if self._model:
            await self._model.caller.endpoint.close()

    async def judge(
        self, attempt: Attempt, case: Case, *, traceparent: str, earlier: Sequence[Judgment] = ()
    ) -> Judged:
        """Raises only Interrupted. One that does not count to N is judged on the red lines alone."""
        criteria = rubric.criteria_of(self._suite, case)
        if not _counts(attempt):
            criteria = [criterion for criterion in criteria if criterion.critical]
        sheet = Sheet(attempt, case, traceparent, earlier)
        try:
            await self._judge(sheet, criteria, case)
        except Interrupted:
            raise
        except Exception as error:  # One odd attempt must not stop an evaluation.
            log.exception("Judging attempt %s failed", attempt.id)
            self._leave_pending(sheet, criteria, f"Judging failed: {excerpt(repr(error))}.")
        return Judged(sheet.judgments, sheet.log.calls, sheet.calls_saved, sheet.earlier.lapsed)

    async def _judge(self, sheet: Sheet, criteria: list[Criterion], case: Case) -> None:
        intent = await self._classify(sheet) if rubric.needs_classifying(criteria, case) else case.intent
        shared: evidence.Evidence = {}
        shared_hash = ""
        questions: list[Open] = []
        for criterion in criteria:
            unscoped = intent is None and bool(criterion.intents)
            if cause := _exemption(criterion, sheet, intent):
                _exempt(sheet, criterion, not_applicable(cause, _EXEMPT[cause]))
            elif criterion.id == rubric.CITATION_INTEGRITY:
                await self._check_integrity(sheet, criterion)
            elif criterion.id == rubric.CITATION_SUPPORT:
                await self._judge_support(sheet, criterion)
            elif not rubric.needs_model(criterion):
                await self._check(sheet, criterion, unscoped)
            else:
                if not shared:
                    expected = sheet.values.get("expected", "")
                    shared = evidence.shared_evidence(sheet.attempt, expected, trace=self._trace)
                    shared_hash = basis_hash(shared).hex()
                question = _question(criterion, sheet)
                basis = basis_hash(question.rule, question.evidence, shared_hash)
                blank = sheet.add(criterion, self._evaluator, basis)
                if not unscoped:
                    questions.append((blank, question))
                elif not sheet.earlier.reuse(blank, people_only=True):
                    fill(blank, _NO_INTENT)
        await self._ask(sheet, questions, shared, self._suite.judge.criteria_per_call or len(questions))

    async def _classify(self, sheet: Sheet) -> str | None:
        """The intent, "" for none of them, or None while it is undecided."""
        request = evidence.request_of(sheet.attempt)
        blank = sheet.add(_INTENT, self._evaluator, basis_hash(self._intents, request))
        if sheet.earlier.reuse(blank):
            sheet.calls_saved += bool(self._model)
        else:
            fill(
                blank,
                await self._model.classify(self._intents, request, sheet.log) if self._model else _NO_JUDGE,
            )
        return None if blank.status == STATUS_PENDING else blank.intent

    async def _check(self, sheet: Sheet, criterion: Criterion, unscoped: bool) -> None:
        check = criterion.check
        named = [sheet.values.get(name) for name in fields_named(f"{check.value} {check.extract}")]
        rule = (check.kind, check.value, check.field, check.extract, criterion.target, named)
        blank = sheet.add(criterion, _CHECKERS.get(check.kind, _RUBRIC), basis_hash(rule, sheet.reply_hash))
        if unscoped:
            fill(blank, _NO_INTENT)
        elif not sheet.earlier.reuse(blank):
            fill(blank, await self._checks.run(criterion, sheet.attempt, sheet.values))

    async def _ask(
        self, sheet: Sheet, questions: list[Open], shared: evidence.Evidence, per_call: int
    ) -> None:
        left = [(blank, question) for blank, question in questions if not sheet.earlier.reuse(blank)]
        if not self._model:
            for blank, _ in left:
                fill(blank, _NO_JUDGE)
        elif questions:
            sheet.calls_saved += ceil(len(questions) / per_call) - ceil(len(left) / per_call)
            for start in range(0, len(left), per_call):
                blanks, asked = zip(*left[start : start + per_call], strict=True)
                for blank, decision in zip(
                    blanks, await self._model.assess(asked, shared, sheet.log), strict=True
                ):
                    fill(blank, decision)

    async def _frozen_blocks(self, sheet: Sheet) -> dict[str, str] | None:
        """The cited blocks that the snapshot has, or None if the plan lists none. Raises Refused."""
        if self._snapshot is None:
            return None
        return await self._snapshot.blocks(citation.source_id for citation in sheet.cited)

    async def _check_integrity(self, sheet: Sheet, criterion: Criterion) -> None:
        required = self._suite.citations.required
        basis = basis_hash(required, self._suite.agent.snapshot_blocks_hash, sheet.reply_hash)
        blank = sheet.add(criterion, _INTEGRITY, basis)
        if sheet.earlier.reuse(blank):
            return
        sources = {source.id for source in sheet.attempt.reply.sources}
        decision = citations.integrity(sheet.cited, sources, None, required=required)
        if decision.status not in rubric.UNMET:
            try:
                decision = citations.integrity(
                    sheet.cited, sources, await self._frozen_blocks(sheet), required=required
                )
            except Refused as refusal:
                decision = _no_snapshot(refusal)
        fill(blank, decision)

    async def _judge_support(self, sheet: Sheet, criterion: Criterion) -> None:
        if not sheet.cited:
            return _exempt(sheet, criterion, not_applicable("no_citations", "The answer cites nothing."))
        if len(sheet.cited) > limits.CITATIONS:
            note = f"The answer has {len(sheet.cited):,} citations; at most {limits.CITATIONS} are judged."
            return fill(
                sheet.add(criterion, self._evaluator, basis_hash(note)), pending("too_many_citations", note)
            )
        texts = {source.id: source.text for source in sheet.attempt.reply.sources}
        shared = evidence.conversation_of(sheet.attempt, trace=False)
        # By the snapshot's hash and not its text, so that a person's judgment outlasts the planner's outage.
        shared_hash = basis_hash(shared, self._suite.agent.snapshot_blocks_hash).hex()
        obstacle, frozen = None, None
        if not self._model:
            obstacle = _NO_JUDGE
        elif not self._trace:
            obstacle = not_applicable(rubric.NOT_OBSERVABLE, "In black_box mode the judge sees no sources.")
        else:
            try:
                frozen = await self._frozen_blocks(sheet)
            except Refused as refusal:
                obstacle = _no_snapshot(refusal)
        questions: list[Open] = []
        for number, (source_id, claim) in enumerate(sheet.cited, 1):
            text = texts.get(source_id)
            blank = sheet.add(criterion, self._evaluator, basis_hash(source_id, claim, text, shared_hash))
            blank.citation.source_id, blank.citation.claim = source_id, claim
            text = (frozen or {}).get(source_id) or text
            if not (decision := obstacle or _unreadable(text)):
                key = f"{criterion.id}_{number}"
                rule = {"text": f"In `{key}`, the `block` alone supports the `claim`."}
                pair = {"claim": claim or sheet.attempt.reply.answer, "block_id": source_id, "block": text}
                questions.append((blank, Question(key, criterion.id, rule, {key: pair})))
            elif not sheet.earlier.reuse(blank, people_only=not self._trace):
                fill(blank, decision)
        per_call = min(self._suite.judge.criteria_per_call or _CITATIONS_PER_CALL, _CITATIONS_PER_CALL)
        return await self._ask(sheet, questions, shared, per_call)

    def _leave_pending(self, sheet: Sheet, criteria: list[Criterion], note: str) -> None:
        begun = {judgment.criterion_id for judgment in sheet.judgments}
        for criterion in criteria:
            if criterion.id not in begun:
                sheet.add(criterion, self._evaluator if rubric.needs_model(criterion) else _RUBRIC, b"")
        for judgment in sheet.judgments:
            if not judgment.status:
                fill(judgment, pending("judging_crashed", note))


def _exemption(criterion: Criterion, sheet: Sheet, intent: str | None) -> str:
    cause = rubric.exemption(criterion, sheet.values, intent)
    if criterion.target == TARGET_SUGGESTED_QUESTIONS and not sheet.attempt.reply.suggested_questions:
        return cause or rubric.NO_SUGGESTIONS
    return cause


def _exempt(sheet: Sheet, criterion: Criterion, decision: Decision) -> None:
    fill(sheet.add(criterion, _RUBRIC, basis_hash(decision.cause)), decision)


def _question(criterion: Criterion, sheet: Sheet) -> Question:
    rule = {"text": render(criterion.text, sheet.values)}
    if criterion.critical or criterion.advisory:
        rule["kind"] = "red line" if criterion.critical else "advisory"
    if criterion.target == TARGET_SUGGESTED_QUESTIONS:
        rule["target"] = "suggested_questions"
    return Question(criterion.id, criterion.id, rule, evidence.own_evidence(criterion, sheet.attempt))


def _unreadable(block: str | None) -> Decision | None:
    if block is None:
        return not_applicable("block_missing", "The cited block does not exist.")
    return None if block.strip() else pending("block_empty", "The cited block has no text to read.")


def _no_snapshot(refusal: Refused) -> Decision:
    return pending("snapshot_unavailable", f"The snapshot could not be read. {refusal.message}")
