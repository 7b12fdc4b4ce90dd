"""A page of cases, by attempt and by rule."""

from dataclasses import dataclass, field

from evalfacts.client.api import Api, pages
from evalfacts.client.summary import misses
from evalfacts.v1.aggregator_pb2 import ListAttemptResultsRequest, Report
from evalfacts.v1.matrix_pb2 import ListMatrixRowsRequest, MatrixCell
from evalfacts.v1.results_pb2 import AttemptResult, CaseResult, CriterionResult

_CASES = 15
SLOTS = 20
RULES = 8


@dataclass
class Row:
    case: CaseResult
    by_rule: dict[str, MatrixCell]
    # The judged attempts of its first slots.
    by_slot: dict[int, AttemptResult] = field(default_factory=dict)


@dataclass(frozen=True)
class Matrix:
    rows: list[Row]
    # Those that these cases have, worst first.
    rules: list[CriterionResult]
    next_page: str


def worst_rules(report: Report) -> list[CriterionResult]:
    return sorted(
        (rule for rule in report.criteria if not rule.not_assessable),
        key=lambda rule: (not (rule.red_flag_type and misses(rule)), rule.advisory, -misses(rule)),
    )


async def read_matrix(api: Api, report: Report, page_token: str) -> Matrix:
    run_id, evaluation_id = report.run.id, report.evaluation.id
    found = await api.aggregator.ListMatrixRows(
        ListMatrixRowsRequest(
            run_id=run_id,
            evaluation_id=evaluation_id,
            worst_first=True,
            page_size=_CASES,
            page_token=page_token,
        )
    )
    rows = {
        row.case.index: Row(row.case, {cell.criterion_id: cell for cell in row.cells}) for row in found.rows
    }
    if not rows:
        return Matrix([], [], "")
    request = ListAttemptResultsRequest(
        run_id=run_id, evaluation_id=evaluation_id, case_indexes=rows, first_slots=SLOTS
    )
    async for page in pages(api.aggregator.ListAttemptResults, request):
        for attempt in page.attempts:
            if attempt.counts:
                rows[attempt.case_index].by_slot[attempt.slot] = attempt
    used = {name for row in rows.values() for name in row.by_rule}
    rules = [rule for rule in worst_rules(report) if rule.id in used]
    return Matrix(list(rows.values()), rules, found.next_page_token)
