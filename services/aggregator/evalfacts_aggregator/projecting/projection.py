"""Folds facts into results, with no I/O. The service, `Rebuild` and `verify` all use this one fold."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from evalfacts.rules.rubric import PYTHON, UNMET, criteria_of, exemption
from evalfacts.rules.template import case_values
from evalfacts.v1.executor_pb2 import OUTCOME_CANCELED, OUTCOME_PRODUCT, Attempt
from evalfacts.v1.judge_pb2 import STATUS_PENDING, JudgmentSet
from evalfacts.v1.planner_pb2 import PlanCase
from evalfacts.v1.results_pb2 import RESULT_FAIL, RESULT_PASS, AttemptResult, CaseResult
from evalfacts.v1.suite_pb2 import Case, Criterion, Suite
from evalfacts_aggregator.comparison.case_hash import case_hash
from evalfacts_aggregator.projecting import spend, tally
from evalfacts_aggregator.projecting.groups import CaseLabels, Fields
from evalfacts_aggregator.rules.attempt_result import attempt_result
from evalfacts_aggregator.rules.verdicts import case_verdict

_MOST_UNLIKE = 1000


@dataclass
class CaseState:
    result: CaseResult
    # If so, an attempt has an undecided red line until it is judged.
    has_red_lines: bool
    # For each criterion, how many attempts have each status, in the order of Status.
    statuses: dict[str, list[int]] = field(default_factory=dict)
    # Not stored.
    labels: CaseLabels | None = None


class _Rubric(NamedTuple):
    criteria: list[Criterion]
    # Empty unless a case adds criteria of its own.
    case_id: str
    # The Python checkers, by criterion.
    functions: dict[str, str]

    @classmethod
    def of(cls, criteria: list[Criterion], case_id: str = "") -> "_Rubric":
        return cls(
            criteria, case_id, {rule.id: rule.check.value for rule in criteria if rule.check.kind == PYTHON}
        )


@dataclass(slots=True)
class _Alike:
    """Attempts that add the same to the tally, and so are added together."""

    criteria: list[Criterion]
    result: AttemptResult
    labels: list[tally.Label]
    times: int


class Projection:
    """Holds the cases that the facts touch, and how the facts change the tally."""

    def __init__(self, suite: Suite, cases: dict[int, CaseState], known: tally.Tally | None = None) -> None:
        """To go on from earlier facts, `known` is their tally of the kinds in tally.FIELDS."""
        self._suite, self._rubric = suite, _Rubric.of(list(suite.criteria))
        self._alike: dict[tuple[object, ...], _Alike] = {}
        self._fields = Fields(known or Counter())
        self._changed: set[int] = set()
        self.cases = cases
        self._tally: tally.Tally = Counter()
        # The first note seen for each cause of a pending judgment, or of an attempt that did not count.
        self.examples: dict[tally.Key, str] = {}

    def counts(self) -> tally.Tally:
        """How the facts so far change the tally."""
        self._tally_alike()
        return self._tally

    def add_case(self, planned: PlanCase) -> None:
        case, values = planned.case, case_values(planned.case)
        has_red_lines = any(
            criterion.critical and not exemption(criterion, values, case.intent or None)
            for criterion in criteria_of(self._suite, case)
        )
        result = CaseResult(id=case.id, index=planned.index, n=case.n, k=case.k)
        result.recorded, result.content_hash = not planned.revision_id, case_hash(planned)
        self.cases[planned.index] = CaseState(result, has_red_lines)
        self._changed.add(planned.index)

    def add_attempt(self, attempt: Attempt) -> None:
        spend.count_attempt(self._tally, attempt)
        if attempt.late:
            self._tally[tally.NOT_COUNTED, "executor_lost"] -= 1
        if attempt.outcome != OUTCOME_PRODUCT:
            self._tally[tally.NOT_COUNTED, attempt.rule] += 1
            if attempt.error:
                self.examples.setdefault((tally.NOT_COUNTED, attempt.rule), attempt.error)
            self._change(attempt.case_index).result.lost_calls += attempt.outcome != OUTCOME_CANCELED
            return
        state = self._change(attempt.case_index)
        state.result.valid += 1
        state.result.red_line_undecided += state.has_red_lines

    def add_judgments(self, judged: JudgmentSet, case: Case, previous: AttemptResult | None) -> AttemptResult:
        """`previous` is the attempt's result until now, if it has one."""
        rubric = _Rubric.of(criteria_of(self._suite, case), case.id) if case.criteria else self._rubric
        result = attempt_result(rubric.criteria, case, judged)
        state = self._change(judged.case_index)
        state.labels = state.labels or CaseLabels(case)
        spend.count_judging(self._tally, judged)
        if previous:
            self._count(state, rubric, previous, state.labels.of_attempt(judged, previous.intent), -1)
        elif state.has_red_lines and judged.counts:
            state.result.red_line_undecided -= 1
        self._count(state, rubric, result, state.labels.of_attempt(judged, result.intent), 1)
        for each in judged.judgments if rubric.functions else ():
            if each.evaluator == PYTHON and each.evaluator_version and each.criterion_id in rubric.functions:
                self._tally[tally.FUNCTIONS, rubric.functions[each.criterion_id], each.evaluator_version] += 1
        return result

    def _count(
        self, state: CaseState, rubric: _Rubric, result: AttemptResult, labels: list[tally.Label], sign: int
    ) -> None:
        counts, labels = result.counts, self._fields.admit(labels, self._tally)
        # All that the tally reads of an attempt follows from these, and from its findings.
        likeness: list[object] = [rubric.case_id, counts, result.intent, result.score.value, *labels]
        for finding in result.reference_basis[:]:
            likeness.append(status := finding.status)
            statuses = state.statuses.setdefault(finding.requirement_id, [0, 0, 0, 0, 0])
            if counts or status in UNMET:
                statuses[status - 1] += sign
            if status == STATUS_PENDING:
                likeness.append(finding.cause)
                if sign > 0:
                    self.examples.setdefault((tally.PENDING, finding.cause), finding.note)
        _count_in_case(state.result, rubric.criteria, result, sign)
        if alike := self._alike.get(key := tuple(likeness)):
            alike.times += sign
            return
        if len(self._alike) == _MOST_UNLIKE:
            self._tally_alike()
        self._alike[key] = _Alike(rubric.criteria, result, labels, sign)

    def _tally_alike(self) -> None:
        for alike in self._alike.values():
            tally.count_attempt(self._tally, alike.criteria, alike.result, alike.labels, alike.times)
        self._alike.clear()

    def _change(self, index: int) -> CaseState:
        state = self.cases[index]
        if index not in self._changed:
            self._changed.add(index)
            self._tally.subtract(tally.case_keys(state.result))
        return state

    def decide_cases(self) -> list[CaseState]:
        """Gives their verdicts to the cases that have changed, and returns them."""
        changed = [self.cases[index] for index in sorted(self._changed)]
        self._changed.clear()
        for state in changed:
            case = state.result
            case.pending = case.valid - case.passed - case.failed
            case.result = case_verdict(case)
            self._tally.update(tally.case_keys(case))
        return changed


def _count_in_case(case: CaseResult, criteria: list[Criterion], attempt: AttemptResult, sign: int) -> None:
    if attempt.red_flag_types or attempt.red_line_undecided:
        for rule, finding in zip(criteria, attempt.reference_basis, strict=True):
            if rule.critical and finding.status in (*UNMET, STATUS_PENDING):
                counts = case.unmet_red_lines if finding.status in UNMET else case.pending_red_lines
                counts[rule.id] += sign
                if not counts[rule.id]:
                    del counts[rule.id]
    case.red_line_hits += sign * bool(attempt.red_flag_types)
    case.red_line_undecided += sign * attempt.red_line_undecided
    if attempt.counts:
        case.passed += sign * (attempt.result == RESULT_PASS)
        case.failed += sign * (attempt.result == RESULT_FAIL)
