"""A service's part in a purge. The executor decides, and the others follow its tombstone."""

from collections.abc import Awaitable, Callable

from sqlalchemy import func, select

from evalfacts.errors import Refused
from evalfacts.runtime.service import Runtime
from evalfacts.v1.audit_pb2 import FollowPurgeResponse, ListTombstonesRequest, Tombstone

Erase = Callable[[Runtime, Tombstone], Awaitable[None]]


async def erase_rows(runtime: Runtime, tombstone: Tombstone) -> None:
    await runtime.db.rows(select(func.purge_run(tombstone.run_id)))


async def follow_purge(
    runtime: Runtime, project: str, run_id: str, erase: Erase = erase_rows
) -> FollowPurgeResponse:
    page = await runtime.api(project).executor.ListTombstones(ListTombstonesRequest(run_id=run_id))
    if [tombstone.run_id for tombstone in page.tombstones] != [run_id]:
        message = f"The executor has no tombstone for run {run_id[:64]!r}. Call its PurgeRun."
        raise Refused(message, reason="RUN_NOT_PURGED", code="FAILED_PRECONDITION")
    await erase(runtime, page.tombstones[0])
    return FollowPurgeResponse()
