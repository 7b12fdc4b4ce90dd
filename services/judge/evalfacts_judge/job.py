"""One evaluation, as one judge works on it."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial

from evalfacts.errors import Refused
from evalfacts.rules.bindings import is_persons
from evalfacts.runtime.functions import Importer
from evalfacts.runtime.monitoring import metrics
from evalfacts.runtime.service import Runtime
from evalfacts.runtime.work.job import Fresh, Step, Work
from evalfacts.v1.executor_pb2 import Attempt
from evalfacts.v1.judge_pb2 import Evaluation, JudgmentSet
from evalfacts.v1.planner_pb2 import Plan
from evalfacts.v1.suite_pb2 import Case
from evalfacts_judge import evaluations, judgment_sets, queue
from evalfacts_judge.backlog import Backlog
from evalfacts_judge.bindings import Inherited, bind_machines, intent_of, machines_spoke, with_standing
from evalfacts_judge.gauges import count_judged
from evalfacts_judge.judging import Judging, is_judged
from evalfacts_judge.model.calls import Interrupted, charge_of
from evalfacts_judge.queue import Done
from evalfacts_judge.spans import record_span

_LINGER_S = 10

# An attempt's sequence number, and whether this evaluation may have judged it before.
Claim = tuple[int, bool]


class EvaluationJob:
    def __init__(self, runtime: Runtime, evaluation: Evaluation, plan: Plan) -> None:
        self._runtime = runtime
        self._evaluation = evaluation
        self._api = runtime.api(evaluation.project)
        self._stop_waiting = asyncio.Event()
        importer = Importer.of(runtime.settings, evaluation.project, plan.import_path)
        self._judging = Judging(plan, self._api, self._stop_waiting, importer, importer.offer)
        self._backlog = Backlog(runtime.db, self._api, evaluation)
        self._last_claim = time.monotonic()
        self._planned, self._highest_claim = plan.content.planned, 0

    @classmethod
    async def open(cls, runtime: Runtime, evaluation_id: str) -> "EvaluationJob":
        evaluation = await evaluations.by_id(runtime.db, evaluation_id)
        return cls(
            runtime, evaluation, await runtime.plans.plan(runtime.api(evaluation.project), evaluation.plan_id)
        )

    async def step(
        self, holder: str, results: Sequence[Done], running: int, want: int, recover: bool
    ) -> Step[Claim]:
        want = min(want, self._judging.window - running)
        unstored = results
        while True:
            row = await queue.step(
                self._runtime, self._evaluation.id, unstored, holder, running, want, recover
            )
            if not (unstored := [done for done in unstored if done.attempt.sequence in row.conflicts]):
                break
            standing = await self._standing([done.attempt for done in unstored])
            for done in unstored:
                self._bind(done, standing.get(done.attempt.id))
        if metrics.enabled:
            count_judged(done.judged for done in results if done.judged)
        for done in results if self._runtime.tracer.enabled else ():
            if done.bound and done.judged:
                name = "judge" if self._evaluation.number == 1 else "rejudge"
                record_span(
                    self._runtime.tracer, name, self._evaluation, done.bound, done.start_ns, done.judged.calls
                )
        claims = {sequence: (sequence, False) for sequence in row.claims}
        claims.update((sequence, (sequence, True)) for sequence in row.repeats)
        if claims or results:
            self._last_claim = time.monotonic()
        # An empty queue may only be waiting for the agent. Staying keeps what we know of the judge's health.
        self._highest_claim = max([self._highest_claim, *claims])
        expects_more = self._highest_claim < self._planned and time.monotonic() - self._last_claim < _LINGER_S
        return Step(claims, row.active and expects_more)

    async def prepare(self, claims: Sequence[Claim], fresh: Fresh) -> list[Work[Done]]:
        try:
            return await self._prepare(claims)
        except Refused as error:
            if error.reason != "RUN_PURGED":
                raise
            return [partial(_nothing_to_judge, sequence) for sequence, _ in claims]

    async def write_off(self, claim: Claim, cause: str, *, begun: bool) -> Done:
        if not begun:
            return Done(Attempt(sequence=claim[0]), finished=False)
        (leave_pending,) = await self._prepare([(claim[0], True)], cause)
        return await leave_pending()

    async def _prepare(self, claims: Sequence[Claim], fault: str = "") -> list[Work[Done]]:
        read = await self._backlog.take([sequence for sequence, _ in claims])
        standing = await self._standing([read[sequence][0] for sequence, repeat in claims if repeat])
        indexes = (attempt.case_index for attempt, _ in read.values())
        cases = await self._runtime.plans.cases(self._api, self._evaluation.plan_id, indexes)
        return [
            partial(
                self._judge,
                attempt,
                cases[attempt.case_index].case,
                inherited,
                standing.get(attempt.id),
                fault,
            )
            for attempt, inherited in (read[sequence] for sequence, _ in claims)
        ]

    async def _standing(self, attempts: Sequence[Attempt]) -> dict[str, JudgmentSet]:
        if not attempts:
            return {}
        async with self._runtime.db.transaction() as connection:
            found = await judgment_sets.newest(connection, self._evaluation.id, [a.id for a in attempts])
        return {attempt_id: newest for attempt_id, (newest, _) in found.items()}

    async def _judge(
        self, attempt: Attempt, case: Case, inherited: Inherited, standing: JudgmentSet | None, fault: str
    ) -> Done:
        done = Done(attempt, start_ns=time.time_ns())
        if not is_judged(attempt):
            return done
        earlier = [each for each in inherited.judgments if is_persons(each) or not self._evaluation.all]
        if standing:
            earlier = with_standing(earlier, standing)
        traceparent, again = self._runtime.tracer.traceparent(attempt.id), machines_spoke(standing)
        try:
            judged = await self._judging.judge(
                attempt,
                case,
                traceparent=traceparent,
                earlier=[*inherited.dormant, *earlier],
                again=again,
                fault=fault,
            )
        except Interrupted:
            done.finished = False
        else:
            judged.lapsed = [each for each in judged.lapsed if each not in inherited.dormant]
            if again:  # To keep what this evaluation has itself decided is no saving.
                judged.calls_saved = 0
            done.judged = judged
            self._bind(done, standing)
        return done

    def _bind(self, done: Done, standing: JudgmentSet | None) -> None:
        assert done.judged
        done.bound = bind_machines(self._evaluation, done.attempt, standing, done.judged.made)
        done.bound.charges.extend(map(charge_of, done.judged.calls[:]))
        if done.judged.unbound:
            done.bound.unbound.extend(done.judged.unbound)
        # Each is listed once: when the machines first speak, unless a person has replaced it by then.
        if done.judged.lapsed and not machines_spoke(standing):
            done.bound.lapsed.extend(j for j in done.judged.lapsed if j.reused_from_evaluation_id)
        # A person changed the intent meanwhile, so other criteria apply than those that were judged.
        done.finished = standing is None or intent_of(done.bound.judgments) == intent_of(
            done.judged.judgments
        )

    def hurry(self) -> None:
        self._stop_waiting.set()

    async def close(self) -> None:
        await self._backlog.close()
        await self._judging.close()


async def _nothing_to_judge(sequence: int) -> Done:
    return Done(Attempt(sequence=sequence))
