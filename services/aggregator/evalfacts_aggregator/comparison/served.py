"""A side of a comparison from the services, and CompareRuns."""

import asyncio
import importlib
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from cachetools import TTLCache
from sqlalchemy import func, select
from sqlalchemy.dialects.postgresql import aggregate_order_by

from evalfacts import limits
from evalfacts.client.api import Api, get_all, pages
from evalfacts.client.results import about
from evalfacts.client.results.report import all_cases, caught_up, report_of
from evalfacts.runtime.service import Runtime
from evalfacts.runtime.serving.caller import Caller
from evalfacts.v1 import aggregator_pb2 as pb
from evalfacts.v1.compare_pb2 import CompareRunsRequest, Comparison
from evalfacts.v1.executor_pb2 import BatchGetAttemptsRequest
from evalfacts.v1.planner_pb2 import GetPlanRequest
from evalfacts.v1.results_pb2 import CaseResult
from evalfacts_aggregator.comparison.side import Answer, Evidence, Side, answer_of
from evalfacts_aggregator.reporting import listings
from evalfacts_aggregator.reporting.reports import Reports
from evalfacts_aggregator.review.histories import batches, histories
from evalfacts_aggregator.tables import case_results

if TYPE_CHECKING:
    from evalfacts_aggregator.comparison.compare import Comparer

ListResults = Callable[[pb.ListAttemptResultsRequest], Awaitable[pb.ListAttemptResultsResponse]]

# Each walk through the pages holds both runs' cases in memory.
_WALKS = 4
_WALK_IDLE_S = 60


class Comparisons:
    """Keeps a comparison from its second page to its last. A page that finds none makes it again."""

    def __init__(self, runtime: Runtime, reports: Reports) -> None:
        self._runtime, self._reports = runtime, reports
        self._walks: TTLCache[object, Comparer] = TTLCache(_WALKS, _WALK_IDLE_S)

    async def page(self, caller: Caller, request: CompareRunsRequest) -> Comparison:
        place, _, walk = request.page_token.partition(".")
        walk = walk or secrets.token_hex(8)
        baseline = request.baseline_run_id, request.baseline_evaluation_id
        run = request.run_id, request.evaluation_id
        key = caller.project, walk, baseline, run, tuple(request.case_ids)
        comparer = self._walks.pop(key, None)
        if comparer is None:
            # SciPy is slow to import, so only a comparison pays for it, and while it waits for the database.
            before, after, module = await asyncio.gather(
                self._side(caller, *baseline),
                self._side(caller, *run),
                asyncio.to_thread(importlib.import_module, "evalfacts_aggregator.comparison.compare"),
            )
            comparer = await asyncio.to_thread(module.Comparer, before, after, request.case_ids)
        page = await comparer.page(CompareRunsRequest(page_size=request.page_size, page_token=place))
        if page.next_page_token:
            page.next_page_token += f".{walk}"
            # Most callers want only the first page.
            if place:
                self._walks[key] = comparer
        return page

    async def _side(self, caller: Caller, run_id: str, evaluation_id: str) -> Side:
        runtime, api = self._runtime, self._runtime.api(caller.project)
        report = await caught_up(partial(self._reports.get, caller, run_id, evaluation_id, whole=True))
        name = report.evaluation.id
        plan = await runtime.plans.plan(api, report.evaluation.plan_id)
        evidence = partial(_evidence, api, report, partial(listings.list_attempts, runtime.db, name))
        return Side(report, plan.content, await _stored_cases(runtime, name), evidence)


async def side_by_api(api: Api, run_id: str, evaluation_id: str) -> Side:
    """For a client that has the other side in a bundle."""
    report = await caught_up(partial(report_of, api, run_id, evaluation_id))
    plan = await api.planner.GetPlan(GetPlanRequest(plan_id=report.evaluation.plan_id))
    evidence = partial(_evidence, api, report, api.aggregator.ListAttemptResults)
    return Side(report, plan.content, await all_cases(api, report), evidence)


async def _stored_cases(runtime: Runtime, evaluation_id: str) -> Sequence[CaseResult]:
    """As one row and one message, which takes a fraction of the time and memory of one for each case."""
    c = case_results.c
    query = select(func.array_agg(aggregate_order_by(c.body, c.case_index))).where(
        c.evaluation_id == evaluation_id
    )
    ((bodies,),) = await runtime.db.rows(query)
    cases = pb.ListCaseResultsResponse().cases
    for body in bodies or ():
        cases.add().MergeFromString(body)
    return cases


async def _evidence(
    api: Api, report: pb.Report, list_results: ListResults, indexes: Sequence[int]
) -> dict[int, list[Evidence]]:
    async def answers(ids: Sequence[str]) -> list[Answer]:
        found = await api.executor.BatchGetAttempts(BatchGetAttemptsRequest(attempt_ids=ids))
        return list(map(answer_of, found.attempts))

    request = pb.ListAttemptResultsRequest(
        **about(report), case_indexes=indexes, first_slots=limits.DIAGNOSED_ATTEMPTS
    )
    results = {each.attempt_id: each async for page in pages(list_results, request) for each in page.attempts}
    evidence = defaultdict(list)
    for ids in batches(list(results)):
        said, judged = await asyncio.gather(get_all(ids, answers), histories(api, report.evaluation.id, ids))
        for attempt_id, answer in zip(ids, said, strict=True):
            result = results[attempt_id]
            evidence[result.case_index].append(Evidence(result, answer, judged[attempt_id][-1].judgments))
    return evidence
