"""A page of cases, by attempt and by rule."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from evalfacts.client.api import Api, pages
from evalfacts.client.results import about
from evalfacts.client.results.matrices import matrix_rows
from evalfacts.client.results.summary import case_count, misses
from evalfacts.rules.pages import batched
from evalfacts.v1.aggregator_pb2 import ListAttemptResultsRequest, Report
from evalfacts.v1.matrix_pb2 import ListMatrixRowsRequest, MatrixCell, MatrixRow
from evalfacts.v1.results_pb2 import AttemptResult, CaseResult, CriterionResult
from evalfacts.web.filters import Filters

_CASES = 15
SLOTS = 20
RULES = 8
# A file has no next page. It has as many cases as make so many marks, and so many rules.
_FILE_MARKS, FILE_RULES = 60_000, 200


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
    next_page: str = ""
    # Under a filter, the ids of the attempts that match it.
    matches: Collection[str] | None = None


def worst_rules(report: Report) -> list[CriterionResult]:
    return sorted(
        (rule for rule in report.criteria if not rule.not_assessable),
        key=lambda rule: (not (rule.red_flag_type and misses(rule)), rule.advisory, -misses(rule)),
    )


async def worst_cases(api: Api, report: Report, page_token: str) -> Matrix:
    request = ListMatrixRowsRequest(
        **about(report), worst_first=True, page_size=_CASES, page_token=page_token
    )
    found = await api.aggregator.ListMatrixRows(request)
    return replace(await _with_attempts(api, report, found.rows), next_page=found.next_page_token)


async def matching_cases(api: Api, report: Report, filters: Filters, first: int) -> Matrix:
    """In the plan's order. The rule that is filtered by comes first."""
    cases, next_case = await filters.cases(_CASES, SLOTS, first)
    listed = pages(api.aggregator.ListMatrixRows, ListMatrixRowsRequest(**about(report), case_indexes=cases))
    rows = [row async for page in listed for row in page.rows] if cases else []
    matrix = await _with_attempts(api, report, rows)
    matrix.rules.sort(key=lambda rule: rule.id != filters.given.get("rule"))
    return replace(matrix, next_page=str(next_case or ""), matches=set().union(*cases.values()))


async def for_file(api: Api, report: Report) -> Matrix:
    slots = min(report.planned // (case_count(report) or 1), SLOTS)
    most = _FILE_MARKS // (1 + slots + min(len(report.criteria), FILE_RULES))
    return await _with_attempts(api, report, await matrix_rows(api, report, most))


async def _with_attempts(api: Api, report: Report, found: Iterable[MatrixRow]) -> Matrix:
    rows = {row.case.index: Row(row.case, {cell.criterion_id: cell for cell in row.cells}) for row in found}
    for indexes in batched(list(rows)):
        request = ListAttemptResultsRequest(**about(report), case_indexes=indexes, first_slots=SLOTS)
        async for page in pages(api.aggregator.ListAttemptResults, request):
            for attempt in page.attempts:
                if attempt.counts:
                    rows[attempt.case_index].by_slot[attempt.slot] = attempt
    used = {name for row in rows.values() for name in row.by_rule}
    return Matrix(list(rows.values()), [rule for rule in worst_rules(report) if rule.id in used])
