"""ExportRun.

Facts are numbered and never change, so those up to the numbers read at the start are one consistent state,
whatever is judged or overridden meanwhile. The stored projections move on, so the verdicts are replayed.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Sequence
from itertools import islice
from typing import TypeVar

from evalfacts import limits
from evalfacts.client.api import Api, pages
from evalfacts.client.bundle import members
from evalfacts.client.bundle.writer import BundleWriter
from evalfacts.client.results.report import evaluations_of
from evalfacts.errors import Refused
from evalfacts.v1 import planner_pb2
from evalfacts.v1.agent_pb2 import Source
from evalfacts.v1.audit_pb2 import ExportRunResponse, ReplayedRow
from evalfacts.v1.executor_pb2 import RUN_STATE_RUNNING, Attempt, GetRunRequest, ListAttemptsRequest, Run
from evalfacts.v1.judge_pb2 import Evaluation, JudgmentSet, ListJudgmentsRequest
from evalfacts_aggregator.audit.ledger import Ledger
from evalfacts_aggregator.audit.replay import Replay, summary

T = TypeVar("T")
Batches = AsyncIterator[Sequence[T]]

# Replayed results are not capped by bytes as pages are, so few are held at once.
_BATCH = 100


async def export_run(api: Api, run_id: str, *, digest_only: bool) -> AsyncGenerator[ExportRunResponse, None]:
    # In this order, so that every judgment that we read is of an attempt that we read.
    evaluations = await evaluations_of(api, run_id)
    run = await api.executor.GetRun(GetRunRequest(run_id=run_id, history=True))
    if run.state == RUN_STATE_RUNNING or run.open_calls:
        message = f"Run {run.id} is still going. It can be exported once it is paused or sealed."
        raise Refused(message, reason="RUN_RUNNING", code="FAILED_PRECONDITION")
    for each in (run, *evaluations):
        # These say who is at work on it, and are no facts.
        for field in ("pool", "attended", "update_time"):
            each.ClearField(field)

    writer = BundleWriter(packing=not digest_only)
    with Ledger() as ledger:
        async for member in _Export(api, run, evaluations, ledger, writer).members():
            async for data in member:
                # Far below the 4 MiB at which gRPC clients stop by default.
                for at in range(0, len(data), limits.PAGE_BYTES):
                    yield ExportRunResponse(data=data[at : at + limits.PAGE_BYTES])
    data, digest = writer.finish(run.id)
    yield ExportRunResponse(data=data, summary=summary(run, evaluations, digest))


async def _batches(items: Iterable[T | None], size: int = _BATCH) -> Batches[T]:
    """Leaves out each None. Between batches the event loop gets a turn."""
    items = iter(items)
    while batch := list(islice(items, size)):
        yield [item for item in batch if item is not None]
        await asyncio.sleep(0)


class _Export:
    def __init__(
        self, api: Api, run: Run, evaluations: Sequence[Evaluation], ledger: Ledger, writer: BundleWriter
    ) -> None:
        self._api, self._run, self._evaluations = api, run, evaluations
        self._ledger, self._writer = ledger, writer

    async def members(self) -> AsyncIterator[AsyncIterator[bytes]]:
        """Each must be read to its end before the next is asked for."""
        run, ledger, add = self._run, self._ledger, self._writer.add
        plans = {
            plan_id: await self._api.planner.GetPlan(planner_pb2.GetPlanRequest(plan_id=plan_id))
            for plan_id in dict.fromkeys([run.plan_id, *(each.plan_id for each in self._evaluations)])
        }
        agent = plans[run.plan_id].content.suite.agent
        yield add(members.RUN, _batches([run]))
        yield add(members.PLANS, _batches(plans.values()))
        for plan_id in plans:
            yield add(members.cases(plan_id), self._cases(plan_id))
        yield add(members.ATTEMPTS, self._attempts(bool(agent.snapshot_blocks_hash)))
        if agent.HasField("recorded"):
            yield add(members.ROWS, self._rows())
        if agent.snapshot_blocks_hash:
            yield add(members.BLOCKS, self._blocks())
        yield add(members.EVALUATIONS, _batches(self._evaluations))
        for evaluation in self._evaluations:
            ledger.next_evaluation()
            async for cases in self._cases(evaluation.plan_id):
                for case in cases:
                    ledger.add_case(case)
            yield add(members.judgments(evaluation), self._sets(evaluation))
            replay = Replay(ledger, plans[evaluation.plan_id].content)
            yield add(members.attempt_results(evaluation), _batches(replay.attempt_results()))
            yield add(members.case_results(evaluation), _batches(ledger.case_results()))
            yield add(members.report(evaluation), _batches([replay.report(run, evaluation)]))

    async def _cases(self, plan_id: str) -> Batches[planner_pb2.PlanCase]:
        request = planner_pb2.ListPlanCasesRequest(plan_id=plan_id)
        async for page in pages(self._api.planner.ListPlanCases, request):
            yield page.cases

    async def _attempts(self, has_snapshot: bool) -> Batches[Attempt]:
        async def after(sequence: int) -> Sequence[Attempt]:
            request = ListAttemptsRequest(run_id=self._run.id, after_sequence=sequence)
            return (await self._api.executor.ListAttempts(request)).attempts

        async for attempts in self._up_to(self._run.last_sequence, after):
            yield attempts
            for attempt in attempts:
                self._ledger.add_attempt(attempt)
                if has_snapshot:
                    self._ledger.add_block_ids(source.id for source in attempt.reply.sources)
                    self._ledger.add_block_ids(citation.source_id for citation in attempt.reply.citations)

    async def _sets(self, evaluation: Evaluation) -> Batches[JudgmentSet]:
        async def after(sequence: int) -> Sequence[JudgmentSet]:
            request = ListJudgmentsRequest(evaluation_id=evaluation.id, after_sequence=sequence, calls=True)
            return (await self._api.judge.ListJudgments(request)).sets

        async for sets in self._up_to(evaluation.last_sequence, after):
            yield sets
            for judged in sets:
                self._ledger.add_set(judged)

    async def _up_to(self, last: int, after: Callable[[int], Awaitable[Sequence[T]]]) -> Batches[T]:
        read = 0
        while read < last:
            if not (items := (await after(read))[: last - read]):
                message = f"Run {self._run.id} was purged while it was being exported."
                raise Refused(message, reason="RUN_PURGED", code="NOT_FOUND")
            read += len(items)
            yield items

    async def _rows(self) -> Batches[ReplayedRow]:
        async for batch in _batches(self._ledger.slots(), limits.PAGE_ITEMS):
            slots = [planner_pb2.Slot(case_index=index, slot=slot) for index, slot in batch]
            while slots:
                request = planner_pb2.BatchGetRecordedRowsRequest(plan_id=self._run.plan_id, slots=slots)
                rows = (await self._api.planner.BatchGetRecordedRows(request)).rows
                found = zip(slots, rows, strict=False)
                yield [ReplayedRow(case_index=at.case_index, slot=at.slot, row=row) for at, row in found]
                slots = slots[len(rows) :]

    async def _blocks(self) -> Batches[Source]:
        """Those that a reply retrieved or cited by id."""
        short_ids = (name for name in self._ledger.block_ids() if len(name) <= limits.KIB)
        async for ids in _batches(short_ids, limits.PAGE_ITEMS):
            while ids:
                request = planner_pb2.BatchGetSnapshotBlocksRequest(plan_id=self._run.plan_id, block_ids=ids)
                blocks = (await self._api.planner.BatchGetSnapshotBlocks(request)).blocks
                yield [block for block in blocks if block.id]
                ids = ids[len(blocks) :]
