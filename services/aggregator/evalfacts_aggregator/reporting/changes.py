"""GetChanges: an evaluation beside the one before it."""

from collections.abc import AsyncIterator
from functools import partial

from cachetools import LRUCache
from sqlalchemy import ColumnElement, FromClause, Table, func, select

from evalfacts import limits
from evalfacts.client.api import Api, pages
from evalfacts.client.results.report import caught_up
from evalfacts.errors import invalid
from evalfacts.runtime.service import Runtime
from evalfacts.runtime.serving.caller import Caller
from evalfacts.runtime.storage.database import Database, unindexed
from evalfacts.v1.changes_pb2 import Changes, Difference, Flip, GetChangesRequest, LapsedOverride
from evalfacts.v1.judge_pb2 import Evaluation, ListJudgmentsRequest
from evalfacts.v1.planner_pb2 import ListPlanCasesRequest, Plan
from evalfacts.v1.results_pb2 import AttemptResult, CaseResult
from evalfacts.v1.suite_pb2 import Case
from evalfacts_aggregator.reporting.differences import (
    CaseDifferences,
    checker_differences,
    suite_differences,
)
from evalfacts_aggregator.reporting.reports import Reports
from evalfacts_aggregator.tables import attempt_results, case_results

# By the ids of two plans, which never change. Finding them can take a read of every case.
_plan_differences: LRUCache[tuple[str, str], list[Difference]] = LRUCache(32)


async def get_changes(
    runtime: Runtime, reports: Reports, caller: Caller, request: GetChangesRequest
) -> Changes:
    if request.limit < 0:
        raise invalid("limit", "cannot be negative")
    limit, api = min(request.limit or limits.PAGE_ITEMS, limits.PAGE_ITEMS), runtime.api(caller.project)
    report = await reports.get(caller, request.run_id, request.evaluation_id, whole=True)
    new = report.evaluation
    if new.number == 1:
        raise invalid("evaluation_id", f"{new.id} is the run's first evaluation, so none is before it")
    # After a Rebuild it is projected afresh.
    previous = await caught_up(partial(reports.get, caller, new.run_id, str(new.number - 1), whole=True))
    old = previous.evaluation
    differences = await _differences(runtime, api, old, new)
    differences += checker_differences(previous.function_versions, report.function_versions)
    changes = Changes(
        previous_evaluation_id=old.id,
        previous_result=previous.result,
        differences=differences[: limits.PAGE_ITEMS],
        lapsed_overrides=await _lapsed(api, new, limit),
    )
    changes.flipped_case_count, cases = await _flipped(runtime.db, case_results, old, new, limit)
    for before, after in (map(CaseResult.FromString, pair) for pair in cases):
        changes.flipped_cases.append(Flip(case_id=after.id, previous=before.result, result=after.result))
    changes.flipped_attempt_count, attempts = await _flipped(runtime.db, attempt_results, old, new, limit)
    for was, now in (map(AttemptResult.FromString, pair) for pair in attempts):
        changes.flipped_attempts.add(
            case_id=now.case_id, attempt_id=now.attempt_id, previous=was.result, result=now.result
        )
    return changes


async def _flipped(
    db: Database, table: Table, old: Evaluation, new: Evaluation, limit: int
) -> tuple[int, list[tuple[bytes, bytes]]]:
    """How many of the table's results differ in their verdict, and the first few before and after."""

    def verdict(side: FromClause) -> ColumnElement[int]:
        # A case's ranks 0 and 1 are both a fail.
        return side.c.result if table is attempt_results else func.greatest(side.c.rank, 1)

    earlier, after = table.alias(), table.alias()
    order = ["case_index", "slot", "attempt_id"] if table is attempt_results else ["case_index"]
    evaluation = unindexed(earlier.c.evaluation_id) if table is attempt_results else earlier.c.evaluation_id
    before = (
        select(earlier)
        .where(evaluation == old.id, earlier.c[order[-1]] == after.c[order[-1]])
        .limit(1)
        .lateral()
    )
    flipped = (
        select(before.c.body, after.c.body)
        .join_from(after, before, verdict(before) != verdict(after))
        .where(after.c.evaluation_id == new.id)
    )
    ((count,),) = await db.rows(flipped.with_only_columns(func.count()))
    rows = await db.rows(flipped.order_by(*(after.c[name] for name in order)).limit(limit)) if count else ()
    return count, [(row[0], row[1]) for row in rows]


async def _differences(runtime: Runtime, api: Api, old: Evaluation, new: Evaluation) -> list[Difference]:
    if (found := _plan_differences.get(key := (old.plan_id, new.plan_id))) is None:
        before, after = [await runtime.plans.plan(api, plan_id) for plan_id in key]
        cases = CaseDifferences()
        if before.content.cases_hash != after.content.cases_hash:
            earlier = _cases(api, before)
            async for case in _cases(api, after):
                cases.add(await anext(earlier), case)
        found = _plan_differences[key] = [
            *suite_differences(before.content.suite, after.content.suite),
            *cases,
        ]
    return [*found, *checker_differences(old.evaluator_versions, new.evaluator_versions)]


async def _cases(api: Api, plan: Plan) -> AsyncIterator[Case]:
    async for page in pages(api.planner.ListPlanCases, ListPlanCasesRequest(plan_id=plan.id)):
        for planned in page.cases:
            yield planned.case


async def _lapsed(api: Api, evaluation: Evaluation, limit: int) -> list[LapsedOverride]:
    """As many as one page of judgments names, which bounds their size."""
    request = ListJudgmentsRequest(evaluation_id=evaluation.id, lapsed_only=True, page_size=limit)
    sets = (await api.judge.ListJudgments(request)).sets
    return [LapsedOverride(attempt_id=s.attempt_id, judgment=each) for s in sets for each in s.lapsed][:limit]
