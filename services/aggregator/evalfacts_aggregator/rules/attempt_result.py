"""An attempt's result, from the judgments in effect."""

from collections.abc import Sequence

from evalfacts.rules.rubric import INTENT, UNMET
from evalfacts.v1 import judge_pb2, results_pb2
from evalfacts.v1.judge_pb2 import STATUS_NOT_APPLICABLE, STATUS_PENDING, Judgment, JudgmentSet
from evalfacts.v1.results_pb2 import RESULT_FAIL, RESULT_PENDING, AttemptResult, QuestionsCheck
from evalfacts.v1.suite_pb2 import TARGET_SUGGESTED_QUESTIONS, Case, Criterion
from evalfacts_aggregator.rules.clusters import cluster_id, is_clustered
from evalfacts_aggregator.rules.score import score
from evalfacts_aggregator.rules.verdicts import Basis, attempt_verdict

# A criterion that is judged block by block has the status of its worst block.
_WORST_FIRST = [
    judge_pb2.STATUS_VIOLATED,
    judge_pb2.STATUS_PARTIAL,
    judge_pb2.STATUS_PENDING,
    judge_pb2.STATUS_FOLLOWED,
    judge_pb2.STATUS_NOT_APPLICABLE,
]
_NOT_YET = Judgment(status=STATUS_PENDING, cause="not_judged_yet", note="The judge has not come to it yet.")
_NOT_COUNTED = Judgment(status=STATUS_NOT_APPLICABLE, cause="not_counted", note="Only red lines are judged.")


def attempt_result(criteria: Sequence[Criterion], case: Case, judged: JudgmentSet) -> AttemptResult:
    deciding: dict[str, Judgment] = {}
    judgments = judged.judgments[:]
    for judgment in judgments:
        other = deciding.setdefault(judgment.criterion_id, judgment)
        if other is not judgment and _WORST_FIRST.index(judgment.status) < _WORST_FIRST.index(other.status):
            deciding[judgment.criterion_id] = judgment
    result = AttemptResult(
        attempt_id=judged.attempt_id,
        case_id=case.id,
        case_index=judged.case_index,
        slot=judged.slot,
        counts=judged.counts,
        intent=deciding[INTENT].intent if INTENT in deciding else case.intent,
    )
    basis, add_finding, counts = [], result.reference_basis.add, judged.counts
    for criterion in criteria:
        name = criterion.id
        judgment = deciding.get(name, _NOT_YET) if counts or criterion.critical else _NOT_COUNTED
        basis.append((criterion, status := judgment.status))
        add_finding(requirement_id=name, status=status, note=judgment.note, cause=judgment.cause)
        if status == STATUS_PENDING and criterion.critical:
            result.red_line_undecided = True
        elif status in UNMET:
            if not criterion.advisory:
                result.unmet_requirement_ids.append(name)
            if criterion.critical and criterion.red_flag_type not in result.red_flag_types:
                result.red_flag_types.append(criterion.red_flag_type)
            if criterion.target == TARGET_SUGGESTED_QUESTIONS:
                result.questions_issues.append(f"{name}: {judgment.note}")
    result.result = attempt_verdict(basis)
    result.questions_check = _questions_check(basis, judged.has_suggestions)
    if not counts and result.result != RESULT_FAIL:
        result.result = RESULT_PENDING  # it can hit a red line, and cannot pass
    elif decided := score(basis, judgments):
        result.score.CopyFrom(decided)
    if result.result == RESULT_FAIL:
        result.cluster_ids.extend(
            cluster_id(criterion.red_flag_type, result.intent, criterion.id)
            for criterion, status in basis
            if status in UNMET and is_clustered(criterion, result.score.value)
        )
    return result


def _questions_check(basis: Basis, has_suggestions: bool) -> QuestionsCheck.ValueType:
    if not has_suggestions:
        return results_pb2.QUESTIONS_CHECK_NOT_PRESENT
    statuses = {status for criterion, status in basis if criterion.target == TARGET_SUGGESTED_QUESTIONS}
    if statuses.intersection(UNMET):
        return results_pb2.QUESTIONS_CHECK_FAIL
    return (
        results_pb2.QUESTIONS_CHECK_PENDING
        if STATUS_PENDING in statuses
        else results_pb2.QUESTIONS_CHECK_PASS
    )
