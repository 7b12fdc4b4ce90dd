"""A run's attempts, filtered."""

from collections.abc import Sequence

from aiohttp import web

from evalfacts.client.api import get_all, pages
from evalfacts.errors import invalid
from evalfacts.v1.aggregator_pb2 import ListAttemptResultsRequest, Report
from evalfacts.v1.executor_pb2 import (
    ATTEMPT_VIEW_OUTCOME,
    Attempt,
    BatchGetAttemptsRequest,
    ListAttemptsRequest,
)
from evalfacts.v1.results_pb2 import (
    RESULT_FAIL,
    RESULT_PASS,
    RESULT_PENDING,
    RESULT_UNSPECIFIED,
    AttemptResult,
)
from evalfacts.web.matrix import worst_rules
from evalfacts.web.visit import Visit

_ROWS = 25
# The executor has the texts and the aggregator the verdicts. A search by both reads up to this many pages.
_PAGES_SEARCHED = 8
_RESULTS = {"pass": RESULT_PASS, "fail": RESULT_FAIL, "pending": RESULT_PENDING}
_RED_LINE, _NOT_COUNTED = "red line", "not counted"

# By attempt id. None for an attempt that is not judged.
_Found = dict[str, AttemptResult | None]


async def page(visit: Visit) -> web.Response:
    api, report = visit.api, await visit.report()
    if visit["result"] not in ("", *_RESULTS, _RED_LINE, _NOT_COUNTED):
        raise invalid("result", f"must be one of {', '.join([*_RESULTS, _RED_LINE, _NOT_COUNTED])}")
    filters = ListAttemptResultsRequest(
        result=_RESULTS.get(visit["result"], RESULT_UNSPECIFIED),
        red_line_hit=visit["result"] == _RED_LINE,
        unmet_criterion_id=visit["rule"],
        intent=visit["intent"],
        tag=visit["tag"],
        case_indexes=[visit.number("case")] if visit["case"] else [],
    )
    search = _by_content if visit["text"] or visit["result"] == _NOT_COUNTED else _by_verdict
    found, next_page = await search(visit, report, filters)

    async def fetch(ids: Sequence[str]) -> Sequence[Attempt]:
        return (await api.executor.BatchGetAttempts(BatchGetAttemptsRequest(attempt_ids=ids))).attempts

    rows = zip(await get_all(list(found), fetch), found.values(), strict=True)
    return visit.page(
        "attempts.html", report=report, rules=worst_rules(report), rows=list(rows), next_page=next_page
    )


def _of(report: Report, filters: ListAttemptResultsRequest) -> ListAttemptResultsRequest:
    request = ListAttemptResultsRequest(run_id=report.run.id, evaluation_id=report.evaluation.id)
    request.MergeFrom(filters)
    return request


async def _by_verdict(visit: Visit, report: Report, filters: ListAttemptResultsRequest) -> tuple[_Found, str]:
    request = _of(report, filters)
    request.page_size, request.page_token = _ROWS, visit["page"]
    listed = await visit.api.aggregator.ListAttemptResults(request)
    return {result.attempt_id: result for result in listed.attempts}, listed.next_page_token


async def _by_content(visit: Visit, report: Report, filters: ListAttemptResultsRequest) -> tuple[_Found, str]:
    found: _Found = {}
    request = ListAttemptsRequest(
        run_id=report.run.id,
        view=ATTEMPT_VIEW_OUTCOME,
        latest_only=True,
        text=visit["text"],
        uncounted_only=visit["result"] == _NOT_COUNTED,
        page_size=_ROWS,
        page_token=visit["page"],
    )
    for _ in range(_PAGES_SEARCHED):
        listed = await visit.api.executor.ListAttempts(request)
        if ids := [attempt.id for attempt in listed.attempts]:
            if not filters.ByteSize():
                found |= dict.fromkeys(ids)
            of_these = _of(report, filters)
            of_these.attempt_ids.extend(ids)
            async for results in pages(visit.api.aggregator.ListAttemptResults, of_these):
                found.update((result.attempt_id, result) for result in results.attempts)
        request.page_token = listed.next_page_token
        if len(found) >= _ROWS or not request.page_token:
            break
    return found, request.page_token
