"""Turns one attempt into its judgments."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from evalfacts import limits
from evalfacts.client.api import Api
from evalfacts.rules import rubric
from evalfacts.rules.conversation import agent_turns
from evalfacts.rules.offer import Offer
from evalfacts.runtime.faults import report_set_aside
from evalfacts.runtime.functions import NO_FUNCTIONS, Importer, Stopped
from evalfacts.v1.executor_pb2 import OUTCOME_CANCELED, OUTCOME_PRODUCT, Attempt
from evalfacts.v1.judge_pb2 import (
    EVALUATOR_KIND_PROGRAM,
    JudgeCall,
    Judgment,
    JudgmentSet,
)
from evalfacts.v1.planner_pb2 import Plan
from evalfacts.v1.suite_pb2 import Case, Criterion
from evalfacts_judge.asking import Asking, Open
from evalfacts_judge.checkers import CHECKERS
from evalfacts_judge.checkers.python import Functions
from evalfacts_judge.checkers.running import Checks, Program
from evalfacts_judge.citation_judging import CitationJudging
from evalfacts_judge.decision import excerpt, not_applicable, pending
from evalfacts_judge.model import evidence
from evalfacts_judge.model.calls import CallLog, Interrupted
from evalfacts_judge.reuse import basis_hash
from evalfacts_judge.rule import Rule
from evalfacts_judge.sheet import RUBRIC, Evaluator, Sheet, fill

_CHECKERS = {
    kind: Evaluator(EVALUATOR_KIND_PROGRAM, kind, str(checker.version)) for kind, checker in CHECKERS.items()
}
_CASES_AT_ONCE = 256

_EXEMPT = {
    rubric.NOT_OBSERVABLE: "The data cannot show this rule.",
    rubric.FIELD_EMPTY: "The case leaves empty the field that this rule depends on.",
    rubric.OTHER_INTENT: "The rule is for other intents.",
    rubric.NO_SUGGESTIONS: "The reply suggests no questions.",
}
_NO_INTENT = pending(
    rubric.INTENT_PENDING, "Whether this rule applies depends on the intent, which is undecided."
)


@dataclass(slots=True)
class Judged:
    # It has only the judgments: in the rubric's order, after the `intent` judgment if there is one.
    made: JudgmentSet
    # The model's words where `judgments` has a person's.
    unbound: list[Judgment]
    log: CallLog
    # The model calls that reuse spared.
    calls_saved: int
    # People's earlier judgments that no longer apply.
    lapsed: list[Judgment]

    @property
    def judgments(self) -> Sequence[Judgment]:
        return self.made.judgments

    @property
    def calls(self) -> Sequence[JudgeCall]:
        return self.log.calls


def is_judged(attempt: Attempt) -> bool:
    if _counts(attempt):
        return True
    # What was said before a conversation or a stream broke off was said all the same.
    broke_off = attempt.rule == "connection_broken" or (
        bool(attempt.earlier_calls) and attempt.rule != "drift"
    )
    was_heard = attempt.late or attempt.outcome == OUTCOME_CANCELED or broke_off
    return was_heard and any(map(str.strip, agent_turns(attempt)))


def _counts(attempt: Attempt) -> bool:
    return attempt.outcome == OUTCOME_PRODUCT


class Judging:
    """One per evaluation in a process: it remembers what it learns of the judge and of slow checks."""

    def __init__(
        self,
        plan: Plan,
        api: Api,
        stop_waiting: asyncio.Event,
        importer: Importer = NO_FUNCTIONS,
        offer: Offer | None = None,
    ) -> None:
        suite = plan.content.suite
        self._checks = Checks(Functions(importer, stop_waiting))
        self._rules = list(map(Rule, suite.criteria))
        # By case. A case's attempts are made close together.
        self._own_rules: LRUCache[str, list[Rule]] = LRUCache(_CASES_AT_ONCE)
        self._asking = Asking(suite, stop_waiting, offer)
        self._citations = CitationJudging(plan, api, self._asking, stop_waiting)

    @property
    def window(self) -> int:
        """How many calls may be open now."""
        return self._asking.model.caller.endpoint.window if self._asking.model else limits.CONCURRENCY

    async def close(self) -> None:
        await self._checks.functions.close()
        if self._asking.model:
            await self._asking.model.caller.endpoint.close()

    async def judge(
        self,
        attempt: Attempt,
        case: Case,
        *,
        traceparent: str,
        earlier: Sequence[Judgment] = (),
        again: bool = False,
        fault: str = "",
    ) -> Judged:
        """Raises only Interrupted. One that does not count to N is judged on the red lines alone.

        `again` says that the model has spoken on it in this evaluation, so is not asked where a person has.
        With a `fault`, which an earlier try met, every judgment is left pending.
        """
        rules = self._rules_of(case)
        if not _counts(attempt):
            rules = [rule for rule in rules if rule.criterion.critical]
        sheet = Sheet(attempt, case, traceparent, earlier, again=again)
        try:
            if fault:
                self._leave_pending(sheet, rules, fault)
            else:
                await self._judge(sheet, rules, case)
        except (Interrupted, Stopped):
            raise Interrupted from None
        except Exception as error:  # One odd attempt must not stop an evaluation.
            report_set_aside("judgment", "judging an attempt", error, attempt.id)
            self._leave_pending(sheet, rules, f"Judging failed: {excerpt(repr(error))}.")
        return Judged(sheet.made, sheet.unbound, sheet.log, sheet.calls_saved, sheet.earlier.lapsed)

    def _rules_of(self, case: Case) -> list[Rule]:
        if not case.criteria:
            return self._rules
        if (own := self._own_rules.get(case.id)) is None:
            own = self._own_rules[case.id] = list(map(Rule, case.criteria))
        return self._rules + own

    async def _judge(self, sheet: Sheet, rules: list[Rule], case: Case) -> None:
        attempt, values = sheet.attempt, sheet.values
        scoped = [rule.criterion for rule in rules if rule.is_scoped]
        intent = await self._asking.classify(sheet) if rubric.needs_classifying(scoped, case) else case.intent
        shared: evidence.Evidence = {}
        shared_hash = ""
        questions: list[Open] = []
        for rule in rules:
            criterion, unscoped = rule.criterion, intent is None and rule.is_scoped
            if cause := rule.exemption(attempt, values, intent):
                sheet.exempt(criterion, not_applicable(cause, _EXEMPT[cause]))
            elif rule.id == rubric.CITATION_INTEGRITY:
                await self._citations.check_integrity(sheet, criterion)
            elif rule.id == rubric.CITATION_SUPPORT:
                await self._citations.judge_support(sheet, criterion)
            elif rule.program:
                await self._check(sheet, criterion, rule.program, unscoped)
            else:
                if not shared:
                    expected = values.get("expected", "")
                    shared = evidence.shared_evidence(attempt, expected, trace=self._asking.sees_trace)
                    shared_hash = basis_hash(shared).hex()
                question = rule.question(attempt, values)
                basis = basis_hash(question.rule, question.evidence, shared_hash)
                blank = sheet.add(criterion, self._asking.evaluator, basis)
                if not unscoped:
                    questions.append((blank, question))
                elif not sheet.earlier.reuse(blank, people_only=True):
                    fill(blank, _NO_INTENT)
        await self._asking.assess(sheet, questions, shared)

    async def _check(self, sheet: Sheet, criterion: Criterion, program: Program, unscoped: bool) -> None:
        evaluator = _CHECKERS.get(program.kind, RUBRIC)
        basis = basis_hash(program.basis(sheet.values), sheet.reply_hash)
        if program.kind == rubric.PYTHON:
            evaluator = evaluator._replace(
                version=await self._checks.functions.version(criterion.check.value)
            )
            basis = basis_hash(basis.hex(), sheet.values)  # It can read any field of the case.
        blank = sheet.add(criterion, evaluator, basis)
        if unscoped:
            fill(blank, _NO_INTENT)
        elif not sheet.earlier.reuse(blank):
            fill(blank, await self._checks.run(program, sheet.attempt, sheet.values))

    def _leave_pending(self, sheet: Sheet, rules: list[Rule], note: str) -> None:
        begun = {judgment.criterion_id for judgment in sheet.made.judgments}
        for rule in rules:
            if rule.id not in begun:
                sheet.add(rule.criterion, self._asking.evaluator if rule.needs_model else RUBRIC, b"")
        for judgment in (*sheet.made.judgments, *sheet.unbound):
            if not judgment.status:
                fill(judgment, pending("judging_crashed", note))
