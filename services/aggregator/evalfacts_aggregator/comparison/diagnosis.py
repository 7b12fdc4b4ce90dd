"""Why a case changed, from its stored attempts and judgments. Where they do not settle it, it says so."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from evalfacts import limits
from evalfacts.client.words import short
from evalfacts.rules.rubric import INTENT, INTENT_PENDING, OTHER_INTENT, UNMET
from evalfacts.v1 import compare_pb2 as pb
from evalfacts.v1.changes_pb2 import Difference
from evalfacts.v1.executor_pb2 import RUN_STATE_SEALED
from evalfacts.v1.judge_pb2 import EVALUATOR_KIND_MODEL, EVALUATOR_KIND_PERSON, STATUS_PENDING, Judgment
from evalfacts.v1.results_pb2 import CaseResult, Finding
from evalfacts_aggregator.comparison.side import Evidence, Side

# Causes of a pending judgment that say nothing about the evaluator's judgment.
_OUTAGES = {
    *("judge_unreachable", "judge_error", "judge_timeout", "judge_throttled"),
    *("judge_bad_credentials", "judge_no_credit", "not_offered", "snapshot_unavailable"),
}
_CHECKER_FAILURES = {"checker_timeout", "checker_crashed", "judging_crashed"}
_RUBRIC_FAULTS = {"bad_check", "no_judge"}


Cause: TypeAlias = "pb.Cause.ValueType"
# An attempt of the baseline, and one of the run.
Shown = tuple[Evidence | None, Evidence | None]


class CaseFacts(NamedTuple):
    """A case in one of the two runs."""

    side: Side
    case: CaseResult
    attempts: Sequence[Evidence]


class _Word(NamedTuple):
    """The judgment of one rule for one attempt."""

    evidence: Evidence
    finding: Finding
    judgment: Judgment

    @property
    def unmet(self) -> bool:
        return self.finding.status in UNMET


class _Blame(NamedTuple):
    cause: Cause
    explanation: str
    next_step: str
    next_command: str
    shown: Shown = (None, None)


@dataclass(frozen=True)
class Inquiry:
    changed: pb.ChangedCase
    old: CaseFacts
    new: CaseFacts
    # What the two runs were judged by and is not the same.
    judging: Sequence[Difference]
    rejudge_command: str

    def diagnosis(self) -> pb.Diagnosis:
        rules = self._moved_rules() if self.changed.direction != pb.DIRECTION_UNDECIDED else []
        blames = list(map(self._blame_for_rule, rules))
        if not blames:
            blame, rules = _blame_for_undecided(self.old, self.new)
        elif len({each.cause for each in blames}) == 1:
            blame = blames[0]
        else:
            causes = " ".join({each.cause: each.explanation for each in reversed(blames)}.values())
            blame = blames[0]._replace(cause=pb.CAUSE_UNSETTLED, explanation=f"More than one cause. {causes}")
        explanation = blame.explanation
        if max(self.old.case.n, self.new.case.n) > limits.DIAGNOSED_ATTEMPTS:
            explanation += f" Only the first {limits.DIAGNOSED_ATTEMPTS} attempts of each run were read."
        return pb.Diagnosis(
            cause=blame.cause,
            explanation=explanation,
            criterion_ids=rules,
            baseline_attempt=_shown(blame.shown[0], self.old, rules),
            run_attempt=_shown(blame.shown[1], self.new, rules),
            next_step=blame.next_step,
            next_command=blame.next_command,
        )

    @property
    def _worse(self) -> bool:
        return self.changed.direction == pb.DIRECTION_WORSE

    def _moved_rules(self) -> list[str]:
        """Those that moved the way the case did: new red lines first, and then the largest moves."""
        moves: defaultdict[str, Fraction] = defaultdict(Fraction)
        worse = 1 if self._worse else -1
        for facts, sign in ((self.old, -worse), (self.new, worse)):
            unmet = Counter(rule for each in facts.attempts for rule in each.result.unmet_requirement_ids)
            for rule, count in unmet.items():
                moves[rule] += Fraction(sign * count, len(facts.attempts))
        moved = [rule for rule, move in moves.items() if move > 0]
        return sorted(moved, key=lambda rule: (rule not in self.changed.new_red_lines, -moves[rule]))

    def _blame_for_rule(self, rule: str) -> _Blame:
        """Splits the rule's move in two: other verdicts on the same answers, and other answers."""
        worse, before, after = self._worse, _words(rule, self.old), _words(rule, self.new)
        if not before or not after:
            if not self._rule_differs(rule):
                return _blame_for_undecided(self.old, self.new)[0]
            shown = _telling(before, not worse), _telling(after, worse)
            return self._judge_alike(pb.CAUSE_RUBRIC, f"Only one of the runs has {rule}.", shown)
        # A check of a `field` reads more than the answer. Its basis covers that, and the rule too.
        reads_field = any(each.id == rule and each.check.field for each in self.new.side.plan.suite.criteria)
        whole_reply = reads_field and not self._rubric_change(rule)
        was, now = (_by_answer(words, whole_reply=whole_reply) for words in (before, after))
        # How often the run would leave the rule unmet, with the baseline's verdicts on the answers in both.
        expected = sum(_unmet(was.get(key, words)) * len(words) for key, words in now.items()) / len(after)
        sign = 1 if worse else -1
        by_verdicts, by_answers = sign * (_unmet(after) - expected), sign * (expected - _unmet(before))
        if by_verdicts > 0:
            key = max(was.keys() & now.keys(), key=lambda k: (sign * (_unmet(now[k]) - _unmet(was[k])), k))
            first = next(word for word in was[key] if word.unmet != worse)
            second = next(word for word in now[key] if word.unmet == worse)
            blame = self._blame_for_verdicts(rule, first, second)
            if by_answers > 0 and blame.cause != pb.CAUSE_AGENT:
                explanation = f"{blame.explanation} The agent's other answers account for the rest."
                return blame._replace(cause=pb.CAUSE_UNSETTLED, explanation=explanation)
            return blame
        # The evaluator is cleared only if it has judged the same answers in both runs.
        is_cleared = now.keys() <= was.keys() or was.keys() <= now.keys()
        return self._blame_for_answers(rule, before, after, evaluator_cleared=is_cleared)

    def _blame_for_verdicts(self, rule: str, first: _Word, second: _Word) -> _Blame:
        shown, same = (first.evidence, second.evidence), f"The same answer got another verdict on {rule}"
        cause, how = self._other_evaluator(rule, first.judgment, second.judgment)
        if cause == pb.CAUSE_REVIEWER:
            step = "Read the reviewer's reason, and give the other attempt the same verdict"
            return self._read(cause, f"{same}: {how}.", shown, step)
        if cause:
            return self._judge_alike(cause, f"{same}: {how}.", shown)
        if EVALUATOR_KIND_MODEL in (first.judgment.evaluator_kind, second.judgment.evaluator_kind):
            step = "Read the judge's note; override it if it is wrong, or make the rule clearer"
            return self._read(pb.CAUSE_JUDGE, f"{same} from the same judge.", shown, step)
        explanation = f"The answer and the checker are the same, so {rule} read another part of the reply."
        return self._read(pb.CAUSE_AGENT, explanation, shown)

    def _blame_for_answers(
        self, rule: str, before: Sequence[_Word], after: Sequence[_Word], *, evaluator_cleared: bool
    ) -> _Blame:
        first = max(before, key=lambda word: word.unmet != self._worse)
        second = max(
            after, key=lambda w: (w.unmet == self._worse, w.evidence.answer != first.evidence.answer)
        )
        shown, case = (first.evidence, second.evidence), self.new.case
        cause, how = self._other_evaluator(rule, first.judgment, second.judgment)
        if cause and not evaluator_cleared:
            explanation = f"The answers differ, and {how}. Either could have moved {rule}."
            return self._judge_alike(pb.CAUSE_UNSETTLED, explanation, shown)
        now, was = (f"{sum(word.unmet for word in words)} of {len(words)}" for words in (after, before))
        explanation = f"The answers differ: {rule} is unmet in {now}, against {was} before."
        is_live = not self.new.side.plan.suite.agent.HasField("recorded")
        if is_live and case.n < 10 and not (self.changed.significant or self.changed.new_red_lines):
            step = "It may be chance, so try the case more often"
            command = shlex.join(["evalfacts", "run", "SUITE", "--case", case.id, "--n", "10", "--k", "10"])
            return _Blame(pb.CAUSE_AGENT, explanation, step, command, shown)
        return self._read(pb.CAUSE_AGENT, explanation, shown)

    def _other_evaluator(self, rule: str, was: Judgment, now: Judgment) -> tuple[Cause, str]:
        """What is not the same about how the two attempts were judged, if anything."""
        kinds = {was.evaluator_kind, now.evaluator_kind}
        if EVALUATOR_KIND_PERSON in kinds:
            person = now if now.evaluator_kind == EVALUATOR_KIND_PERSON else was
            return pb.CAUSE_REVIEWER, f"{person.evaluator} overrode the judge"
        is_new_version = was.evaluator == now.evaluator and was.evaluator_version != now.evaluator_version
        if is_new_version and EVALUATOR_KIND_MODEL not in kinds:
            versions = f"{was.evaluator_version[:12]} to {now.evaluator_version[:12]}"
            return pb.CAUSE_CHECKER, f"the {now.evaluator} checker went from version {versions}"
        if change := self._rubric_change(rule):
            return pb.CAUSE_RUBRIC, change
        if kinds == {EVALUATOR_KIND_MODEL} and was.criterion_id == now.criterion_id:
            if was.evaluator != now.evaluator:
                return pb.CAUSE_JUDGE, f"the judge went from {was.evaluator} to {now.evaluator}"
            if is_new_version or any(each.name == "trace_mode" for each in self.judging):
                return pb.CAUSE_JUDGE, "the judge's settings differ"
        return pb.CAUSE_UNSPECIFIED, ""

    def _rule_differs(self, rule: str) -> bool:
        return any(each.kind == "criterion" and each.name == rule for each in self.judging)

    def _rubric_change(self, rule: str) -> str:
        if self._rule_differs(rule):
            return "the rule was changed"
        old, new = self.old.case, self.new.case
        is_other = old.recorded and new.recorded and old.content_hash != new.content_hash
        return "the case's expected values differ" * is_other

    def _judge_alike(self, cause: Cause, explanation: str, shown: Shown) -> _Blame:
        if not self.rejudge_command:
            return self._read(cause, explanation, shown, "Read the attempt, to see which verdict is right")
        return _Blame(cause, explanation, "Judge both alike, and compare again", self.rejudge_command, shown)

    def _read(self, cause: Cause, explanation: str, shown: Shown, step: str = "Read the attempt") -> _Blame:
        attempt = shown[1] if self.new.side.stored else None
        command = f"evalfacts show {short(attempt.result.attempt_id)}" if attempt else ""
        return _Blame(cause, explanation, step, command, shown)


def _words(rule: str, facts: CaseFacts) -> list[_Word]:
    """The decided ones."""
    words = []
    for evidence in facts.attempts:
        finding = _finding(evidence, rule)
        if finding is None or finding.status == STATUS_PENDING or finding.cause == "not_counted":
            continue
        made = {(each.criterion_id, each.status): each for each in evidence.judgments}
        judgment = made.get((rule, finding.status), Judgment())
        # Whether a rule applies is the word of whoever classified the case.
        if finding.cause == OTHER_INTENT:
            judgment = next((each for each in evidence.judgments if each.criterion_id == INTENT), judgment)
        words.append(_Word(evidence, finding, judgment))
    return words


def _finding(evidence: Evidence, rule: str) -> Finding | None:
    return next((each for each in evidence.result.reference_basis if each.requirement_id == rule), None)


def _by_answer(words: Sequence[_Word], *, whole_reply: bool) -> dict[bytes, list[_Word]]:
    grouped = defaultdict(list)
    for word in words:
        grouped[word.judgment.basis_hash if whole_reply else word.evidence.answer.digest].append(word)
    return grouped


def _unmet(words: Sequence[_Word]) -> Fraction:
    return Fraction(sum(word.unmet for word in words), len(words))


def _telling(words: Sequence[_Word], unmet: bool) -> Evidence | None:
    return next((word.evidence for word in words if word.unmet == unmet), None)


def _blame_for_undecided(old: CaseFacts, new: CaseFacts) -> tuple[_Blame, list[str]]:
    """For a case that no rule's verdicts explain. It looks at the side with more undecided attempts."""
    facts = max(new, old, key=lambda each: 1 - (each.case.passed + each.case.failed) / each.case.n)
    case, run, whose = facts.case, facts.side.report.run, "the run" if facts is new else "the baseline"

    def command(name: str) -> str:
        return f"evalfacts {name} {run.id}" * facts.side.stored

    if missing := case.n - case.valid:
        lack = f"{missing:,} of {case.n:,} attempts are missing from {whose}"
        step = ("Make the attempts again", command("rerun"))
        if run.state != RUN_STATE_SEALED:
            step = ("Finish the run", command("resume"))
        if case.lost_calls or run.cause in ("outage", "bad_credentials", "no_credit", "not_offered"):
            rules = ", ".join(each.name for each in facts.side.report.not_counted[:3])
            explanation = f"{lack}: calls failed before the agent could answer ({rules})."
            return _Blame(pb.CAUSE_INFRASTRUCTURE, explanation, *step), []
        if run.cause == "rows_missing":
            step = ("Add the missing rows to the log", "")
        return _Blame(pb.CAUSE_UNSETTLED, f"{lack} ({run.cause or 'it is still running'}).", *step), []
    pending = [
        (evidence, finding)
        for evidence in facts.attempts
        for finding in evidence.result.reference_basis
        if finding.status == STATUS_PENDING and not evidence.result.unmet_requirement_ids
    ]
    if not pending:
        why = "No rule is unmet more often in one run than in the other, in the attempts that are judged."
        return _Blame(pb.CAUSE_UNSETTLED, why, "Read the attempts", command("attempts")), []
    evidence, finding = min(pending, key=lambda each: each[1].cause == INTENT_PENDING)
    explanation = f"{finding.requirement_id} is undecided in {whose} ({finding.cause})."
    shown = (None, evidence) if facts is new else (evidence, None)
    blame = _Blame(_cause_of_pending(finding.cause), explanation, "Judge it again", command("rejudge"), shown)
    return blame, [finding.requirement_id]


def _cause_of_pending(code: str) -> Cause:
    if code in _OUTAGES:
        return pb.CAUSE_INFRASTRUCTURE
    if code in _CHECKER_FAILURES:
        return pb.CAUSE_CHECKER
    if code in _RUBRIC_FAULTS:
        return pb.CAUSE_RUBRIC
    return pb.CAUSE_JUDGE if code.startswith(("judge_", "reply_", "criterion_")) else pb.CAUSE_UNSETTLED


def _shown(chosen: Evidence | None, facts: CaseFacts, rules: Sequence[str]) -> pb.ShownAttempt | None:
    if not (evidence := chosen or next(iter(facts.attempts), None)):
        return None
    shown = pb.ShownAttempt(
        attempt_id=evidence.result.attempt_id,
        result=evidence.result.result,
        answer=evidence.answer.excerpt,
        error=evidence.answer.error,
        finding=_finding(evidence, rules[0]) if rules else None,
    )
    if len(shown.finding.note) > limits.NOTE_CHARS:
        shown.finding.note = shown.finding.note[: limits.NOTE_CHARS] + "…"
    return shown
