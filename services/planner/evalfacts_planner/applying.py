"""ApplySuite: a checked suite becomes revisions."""

from collections.abc import AsyncIterator
from contextlib import ExitStack
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from evalfacts.errors import invalid
from evalfacts.runtime.caller import Caller
from evalfacts.runtime.database import Database
from evalfacts.runtime.requests import once
from evalfacts.v1.planner_pb2 import ApplySuiteRequest, ApplySuiteResponse
from evalfacts_planner.collection_store import store_collection
from evalfacts_planner.identity import Candidate
from evalfacts_planner.intake import Intake
from evalfacts_planner.revision_store import Credit, Shelf
from evalfacts_planner.tables import recorded_rows, snapshot_blocks, suite_cases


async def apply_suite(
    db: Database, stream: AsyncIterator[ApplySuiteRequest], caller: Caller
) -> ApplySuiteResponse:
    stream = aiter(stream)
    first = await anext(stream, None)
    if first is None or not first.HasField("suite"):
        raise invalid("suite", "the first message must have the suite")
    with ExitStack() as stack:
        intake = Intake(caller.project, first, stack)
        await intake.add(first)
        async for message in stream:
            if message.HasField("suite"):
                raise invalid("suite", "only the first message may have the suite")
            await intake.add(message)
        suite = await intake.close()

        async def work(connection: AsyncConnection) -> ApplySuiteResponse:
            shelf = await Shelf.locked(connection, caller.project, suite.name)
            [(number, current, last_number)] = await shelf.standing([suite])
            response = ApplySuiteResponse(
                suite_revision_id=suite.revision_id, suite_revision_number=number or (last_number or 0) + 1
            )
            if current != suite.revision_id:
                await _store_lists(shelf, intake)
                credit = Credit(caller.actor, first.note)
                async for batch in _candidates(intake, suite):
                    response.new_revisions += await shelf.publish(batch, [credit] * len(batch), caller.actor)
            return response

        # The suite's hash covers the whole stream, however it was cut into messages.
        request = ApplySuiteRequest(request_id=first.request_id, note=first.note)
        return await once(db, caller, request, ApplySuiteResponse, work, rest=suite.hash.encode())


async def _candidates(intake: Intake, suite: Candidate) -> AsyncIterator[list[Candidate]]:
    rest = [*intake.criteria, suite]
    async for batch in intake.cases.batches():
        yield [*map(Candidate._make, batch), *rest]
        rest = []
    if rest:
        yield rest


async def _store_lists(shelf: Shelf, intake: Intake) -> None:
    async def members() -> AsyncIterator[list[tuple[Any, ...]]]:
        done = 0
        async for batch in intake.cases.batches():
            cases = enumerate(map(Candidate._make, batch), start=done)
            yield [(position, case.name, case.revision_id) for position, case in cases]
            done += len(batch)

    agent = intake.suite.agent
    for table, content_hash, batches in (
        (recorded_rows, agent.recorded.recording_hash, intake.recording.batches),
        (snapshot_blocks, agent.snapshot_blocks_hash, intake.blocks.batches),
        (suite_cases, intake.item.cases_hash, members),
    ):
        if content_hash:
            await store_collection(shelf.connection, shelf.project, table, content_hash, batches())
