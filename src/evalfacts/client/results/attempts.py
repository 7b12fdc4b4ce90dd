"""A run's attempts, and their results."""

from collections.abc import AsyncIterator, Sequence

from evalfacts import limits
from evalfacts.client.api import Api, get_all, pages
from evalfacts.client.results import about
from evalfacts.rules.pages import batched
from evalfacts.v1.aggregator_pb2 import ListAttemptResultsRequest, Report
from evalfacts.v1.executor_pb2 import Attempt, BatchGetAttemptsRequest, ListAttemptsRequest
from evalfacts.v1.planner_pb2 import ListPlanCasesRequest, PlanCase
from evalfacts.v1.results_pb2 import AttemptResult

JudgedAttempt = tuple[Attempt, AttemptResult | None]
_BATCH_BYTES = 16 * limits.MIB


async def attempts_by_id(api: Api, attempt_ids: Sequence[str]) -> list[Attempt]:
    async def fetch(ids: Sequence[str]) -> Sequence[Attempt]:
        return (await api.executor.BatchGetAttempts(BatchGetAttemptsRequest(attempt_ids=ids))).attempts

    return await get_all(attempt_ids, fetch)


async def results_by_id(api: Api, report: Report, attempt_ids: Sequence[str]) -> dict[str, AttemptResult]:
    """An attempt that is not judged has none."""
    results: dict[str, AttemptResult] = {}
    for ids in batched(attempt_ids):
        request = ListAttemptResultsRequest(**about(report), attempt_ids=ids)
        async for page in pages(api.aggregator.ListAttemptResults, request):
            results.update((result.attempt_id, result) for result in page.attempts)
    return results


async def case_of(api: Api, plan_id: str, attempt: Attempt) -> PlanCase:
    """As that plan has it."""
    request = ListPlanCasesRequest(plan_id=plan_id, first_index=attempt.case_index, page_size=1)
    return (await api.planner.ListPlanCases(request)).cases[0]


async def judged_attempts(api: Api, report: Report) -> AsyncIterator[list[JudgedAttempt]]:
    async for attempts in _batches(api, report.run.id):
        if attempts:
            results = await results_by_id(api, report, [attempt.id for attempt in attempts])
            yield [(attempt, results.get(attempt.id)) for attempt in attempts]


async def _batches(api: Api, run_id: str) -> AsyncIterator[list[Attempt]]:
    """A page holds few long answers, and asking for results costs much the same for few as for many."""
    batch, size = list[Attempt](), 0
    async for page in pages(api.executor.ListAttempts, ListAttemptsRequest(run_id=run_id, latest_only=True)):
        if len(batch) + len(page.attempts) > limits.PAGE_ITEMS or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch += page.attempts
        size += page.ByteSize()
    yield batch
