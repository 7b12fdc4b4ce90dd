"""Brings an evaluation's projection up to the facts.

The executor and the judge each number their facts without gaps. The projection keeps how far it has read,
and moves those cursors in the transaction that stores the results, so each fact is counted exactly once
whichever events arrive and however many replicas try.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from sqlalchemy import bindparam, select, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from evalfacts.client.api import Api
from evalfacts.errors import not_found
from evalfacts.runtime.monitoring.telemetry import Span
from evalfacts.runtime.service import Runtime
from evalfacts.runtime.storage.database import AnyRow
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.executor_pb2 import ATTEMPT_VIEW_OUTCOME, Attempt, GetRunRequest, ListAttemptsRequest, Run
from evalfacts.v1.judge_pb2 import Evaluation, GetEvaluationRequest, JudgmentSet, ListJudgmentsRequest
from evalfacts.v1.planner_pb2 import ListPlanCasesRequest, Plan, PlanCase
from evalfacts.v1.results_pb2 import AttemptResult, Result
from evalfacts_aggregator.projecting import store, tally
from evalfacts_aggregator.projecting.announcements import announce
from evalfacts_aggregator.projecting.projection import Projection
from evalfacts_aggregator.reporting.report import make_report
from evalfacts_aggregator.tables import projections

_p = projections.c
_THIS = _p.evaluation_id == bindparam("id")
_STATE = select(_p.cases_read, _p.attempts_read, _p.judgments_read, _p.last_seen).where(_THIS)
_LOCK = _STATE.with_for_update()
_ADVANCE = update(projections).where(_THIS)


@dataclass
class _Batch:
    """The next facts after some cursors."""

    new_cases: Sequence[PlanCase] = ()
    attempts: Sequence[Attempt] = ()
    sets: Sequence[JudgmentSet] = ()
    judged_cases: dict[int, PlanCase] = field(default_factory=dict)


class Projector:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._watchers: dict[str, set[asyncio.Queue[Report]]] = {}

    async def follow(self, project: str, run_id: str) -> None:
        while await self.take_turn(project, run_id) is None:
            pass

    async def take_turn(self, project: str, run_id: str) -> float | None:
        report, count = await self.catch_up(project, run_id, seconds=1)
        return _pause(count, report.planned - report.judged) if report.caught_up else None

    @property
    def watched(self) -> int:
        """How many runs have watchers."""
        return len(self._watchers)

    def watch(self, run_id: str, queue: asyncio.Queue[Report]) -> None:
        """From now on the queue gets each summary of the run that this process makes."""
        self._watchers.setdefault(run_id, set()).add(queue)

    def unwatch(self, run_id: str, queue: asyncio.Queue[Report]) -> None:
        self._watchers[run_id].remove(queue)
        if not self._watchers[run_id]:
            del self._watchers[run_id]

    async def catch_up(
        self,
        project: str,
        run_id: str,
        evaluation_id: str = "",
        *,
        seconds: float,
        whole: bool = False,
        just_read: Run | None = None,
    ) -> tuple[Report, int]:
        """Reads the facts that exist now, for about `seconds` at most. Returns the report and their number.

        The report is a summary unless `whole`. With the run as `just_read`, finding nothing new costs less.
        """
        api, deadline, count = self._runtime.api(project), time.monotonic() + seconds, 0
        if just_read:
            evaluation, plan = await self._evaluation(api, run_id, evaluation_id)
            if report := await self._unchanged(plan, just_read, evaluation, whole):
                return report, 0
        async with self._locks.setdefault(run_id, asyncio.Lock()):
            # In this order, so that every judgment that we read is of an attempt that we read.
            evaluation, plan = await self._evaluation(api, run_id, evaluation_id)
            run = await api.executor.GetRun(GetRunRequest(run_id=run_id))
            while True:
                state = await self._state(plan, run, evaluation)
                batch = await self._fetch(api, plan, run, evaluation, state)
                count += len(batch.attempts) + len(batch.sets)
                report = await self._commit(plan, run, evaluation, state, batch, whole)
                if report and (report.caught_up or time.monotonic() > deadline):
                    break
            for queue in self._watchers.get(run_id, ()):
                queue.put_nowait(report)
        return report, count

    async def _evaluation(self, api: Api, run_id: str, evaluation_id: str) -> tuple[Evaluation, Plan]:
        evaluation = await api.judge.GetEvaluation(
            GetEvaluationRequest(evaluation_id=evaluation_id or run_id)
        )
        if evaluation.run_id != run_id:
            raise not_found("evaluation", f"{evaluation_id} of run {run_id}")
        return evaluation, await self._runtime.plans.plan(api, evaluation.plan_id)

    async def _unchanged(self, plan: Plan, run: Run, evaluation: Evaluation, whole: bool) -> Report | None:
        """The report, if just this run and evaluation have been projected, and so announced too."""
        position = (*_ends(plan, run, evaluation), _last_seen(run, evaluation))
        kinds = tally.REPORT if whole else tally.SUMMARY
        counts, examples = await store.read_tally_at(self._runtime.db, evaluation.id, position, kinds)
        return (
            make_report(plan.content, run, evaluation, counts, examples, caught_up=True) if counts else None
        )

    async def _state(self, plan: Plan, run: Run, evaluation: Evaluation) -> AnyRow:
        while not (state := await self._runtime.db.row(_STATE, {"id": evaluation.id})):
            first = insert(projections).values(
                evaluation_id=evaluation.id,
                run_id=run.id,
                project=run.project,
                last_seen=_last_seen(run, evaluation),
                plan=plan.content.SerializeToString(),
            )
            await self._runtime.db.rows(first.on_conflict_do_nothing())
        return state

    async def _fetch(self, api: Api, plan: Plan, run: Run, evaluation: Evaluation, state: AnyRow) -> _Batch:
        """A page of each kind of fact, but none before all that it refers to."""
        batch = _Batch()
        if state.cases_read < plan.content.case_count:
            cases = ListPlanCasesRequest(plan_id=plan.id, first_index=state.cases_read)
            batch.new_cases = (await api.planner.ListPlanCases(cases)).cases
        if state.cases_read + len(batch.new_cases) < plan.content.case_count:
            return batch
        if (due := run.last_sequence - state.attempts_read) > 0:
            attempts = ListAttemptsRequest(
                run_id=run.id, after_sequence=state.attempts_read, view=ATTEMPT_VIEW_OUTCOME, page_size=due
            )
            batch.attempts = (await api.executor.ListAttempts(attempts)).attempts
        if len(batch.attempts) >= due and (due := evaluation.last_sequence - state.judgments_read) > 0:
            sets = ListJudgmentsRequest(
                evaluation_id=evaluation.id, after_sequence=state.judgments_read, page_size=due
            )
            batch.sets = (await api.judge.ListJudgments(sets)).sets
            batch.judged_cases = await self._runtime.plans.cases(
                api, plan.id, (s.case_index for s in batch.sets)
            )
        return batch

    async def _commit(
        self, plan: Plan, run: Run, evaluation: Evaluation, state: AnyRow, batch: _Batch, whole: bool
    ) -> Report | None:
        """Stores the batch's results and makes the report. None if another replica got there first."""
        started = time.time_ns()
        async with self._runtime.db.transaction() as connection:
            locked = (await connection.execute(_LOCK, {"id": evaluation.id})).first()
            if not locked or locked[:3] != state[:3]:
                return None
            results = await _project(connection, plan, evaluation.id, batch)
            seen = Report.FromString(locked.last_seen)
            run = max(run, seen.run, key=lambda each: each.update_time.ToNanoseconds())
            evaluation = max(evaluation, seen.evaluation, key=lambda each: each.update_time.ToNanoseconds())
            read = (
                state.cases_read + len(batch.new_cases),
                state.attempts_read + len(batch.attempts),
                state.judgments_read + len(batch.sets),
            )
            if (position := (*read, _last_seen(run, evaluation))) != tuple(locked):
                values = dict(zip(state._fields, position, strict=True))
                await connection.execute(_ADVANCE, {"id": evaluation.id, **values})
            caught_up = read == _ends(plan, run, evaluation)
            counts, examples = await store.read_tally(
                connection, evaluation.id, () if whole else tally.SUMMARY
            )
            report = make_report(plan.content, run, evaluation, counts, examples, caught_up=caught_up)
            announced = await announce(connection, report)
        if announced:
            self._runtime.outbox.notify()
        # A rejudge's or an override's span links to the trace by itself.
        if self._runtime.tracer.enabled and evaluation.number == 1:
            for result in results:
                self._runtime.tracer.record(_span(result, started))
        return report


def _pause(just_read: int, to_come: int) -> float:
    """The first fact is read at once, and a stream of them in batches that shrink towards its end."""
    return min(0.3, 0.002 * just_read, 0.0001 * to_come)


def _ends(plan: Plan, run: Run, evaluation: Evaluation) -> tuple[int, int, int]:
    """Where the cursors stand once every fact is read."""
    return plan.content.case_count, run.last_sequence, evaluation.last_sequence


def _last_seen(run: Run, evaluation: Evaluation) -> bytes:
    return Report(run=run, evaluation=evaluation).SerializeToString(deterministic=True)


async def _project(
    connection: AsyncConnection, plan: Plan, evaluation_id: str, batch: _Batch
) -> list[AttemptResult]:
    touched = {attempt.case_index for attempt in batch.attempts} | batch.judged_cases.keys()
    known = (await store.read_tally(connection, evaluation_id, tally.FIELDS))[0] if batch.sets else None
    cases = await store.read_cases(connection, evaluation_id, touched)
    projection = Projection(plan.content.suite, cases, known)
    results = await store.read_attempts(
        connection, evaluation_id, [s.attempt_id for s in batch.sets if s.revision]
    )
    replaced = list(results.values())
    for case in batch.new_cases:
        projection.add_case(case)
    for attempt in batch.attempts:
        projection.add_attempt(attempt)
    for judged in batch.sets:
        previous = results.get(judged.attempt_id)
        results[judged.attempt_id] = projection.add_judgments(
            judged, batch.judged_cases[judged.case_index].case, previous
        )
    await store.write_cases(connection, evaluation_id, projection.decide_cases())
    await store.write_attempts(
        connection, evaluation_id, results.values(), batch.judged_cases, all_new=not replaced
    )
    await store.write_members(connection, evaluation_id, replaced, results.values())
    await store.add_tally(connection, evaluation_id, projection.counts(), projection.examples)
    return list(results.values())


def _span(result: AttemptResult, start_ns: int) -> Span:
    about: dict[str, str | int] = {
        "evalfacts.attempt.result": Result.Name(result.result).removeprefix("RESULT_").lower()
    }
    if result.HasField("score"):
        about["evalfacts.attempt.score"] = result.score.value
    return Span("aggregate", result.attempt_id, start_ns, time.time_ns(), about)
