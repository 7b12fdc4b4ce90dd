"""Reading the catalog, and retiring its revisions."""

from sqlalchemy import func, literal, select, true, union_all
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from evalfacts.errors import Refused, invalid, not_found
from evalfacts.runtime.serving.caller import Caller
from evalfacts.runtime.storage.database import AnyRow, Database
from evalfacts.runtime.storage.paging import read_page
from evalfacts.v1 import planner_pb2 as pb
from evalfacts.v1.agent_pb2 import Source
from evalfacts.v1.suite_pb2 import RecordedRow
from evalfacts_planner.collection_store import collection_of, read_members
from evalfacts_planner.faults import note_faults, quoted
from evalfacts_planner.item_keys import key_of, matching, none_found, page_keys, require_single
from evalfacts_planner.tables import (
    drafts,
    entries,
    recorded_rows,
    retirements,
    revisions,
    snapshot_blocks,
    suite_cases,
)

_current = select(entries.c.revision_id).where(*(key == revisions.c[key.name] for key in entries.primary_key))
_IS_CURRENT = revisions.c.id == _current.scalar_subquery()
_retirement = select(retirements).where(retirements.c.revision_id == revisions.c.id).limit(1).lateral()
_READ = select(
    revisions,
    _IS_CURRENT.label("current"),
    _retirement.c.actor.label("retired_by"),
    _retirement.c.reason.label("retired_because"),
    _retirement.c.created_at.label("retired_at"),
).outerjoin_from(revisions, _retirement, true())


def _revision(row: AnyRow) -> pb.Revision:
    retirement = pb.Retirement(actor=row.retired_by, reason=row.retired_because, create_time=row.retired_at)
    return pb.Revision(
        id=row.id,
        key=key_of(row),
        number=row.number,
        hash=row.hash,
        item=pb.CatalogItem.FromString(row.body),
        author=row.author,
        reviewer=row.reviewer,
        note=row.note,
        origin=row.origin,
        create_time=row.created_at,
        current=row.current,
        retirement=retirement if row.retired_at else None,
    )


def _owned(row: AnyRow | None, project: str, revision_id: str) -> pb.Revision:
    if row is None or row.project != project:
        raise not_found("revision", revision_id)
    return _revision(row)


async def revision_by_id(db: Database, project: str, revision_id: str) -> pb.Revision:
    return _owned(await db.row(_READ.where(revisions.c.id == revision_id)), project, revision_id)


async def get_revision(db: Database, project: str, request: pb.GetRevisionRequest) -> pb.Revision:
    if request.revision_id:
        return await revision_by_id(db, project, request.revision_id.partition("/")[0])
    require_single(request.key)
    which = revisions.c.number == request.number if request.number else _IS_CURRENT
    if (row := await db.row(_READ.where(*matching(revisions, project, request.key), which))) is None:
        raise none_found(f"revision {request.number}" if request.number else "revision", request.key)
    return _revision(row)


async def list_revisions(
    db: Database, project: str, request: pb.ListRevisionsRequest
) -> pb.ListRevisionsResponse:
    query = _READ.where(
        *matching(revisions, project, request.key), true() if request.history else _IS_CURRENT
    )
    keys = page_keys(revisions, request.key, "number")
    weight = func.length(revisions.c.body) + func.octet_length(revisions.c.note + revisions.c.origin)
    rows, token = await read_page(db, query, request, keys=keys, weight=weight)
    return pb.ListRevisionsResponse(revisions=map(_revision, rows), next_page_token=token)


async def retire(
    request: pb.RetireRevisionRequest, caller: Caller, connection: AsyncConnection
) -> pb.Revision:
    if not request.reason.strip():
        raise invalid("reason", "is missing")
    if fault := next(note_faults("reason", request.reason), None):
        raise invalid(*fault)

    async def read() -> pb.Revision:
        found = await connection.execute(_READ.where(revisions.c.id == request.revision_id))
        return _owned(found.first(), caller.project, request.revision_id)

    write = insert(retirements).values(
        revision_id=(await read()).id, actor=caller.actor, reason=request.reason
    )
    is_new = await connection.scalar(write.on_conflict_do_nothing().returning(true()))
    revision = await read()
    if not is_new:
        message = f"That revision was retired already, by {quoted(revision.retirement.actor)}."
        raise Refused(message, reason="REVISION_RETIRED", code="FAILED_PRECONDITION")
    return revision


async def list_suites(db: Database, project: str, request: pb.ListSuitesRequest) -> pb.ListSuitesResponse:
    both = union_all(
        select(entries.c.suite, entries.c.kind, entries.c.last_number).filter_by(project=project),
        select(drafts.c.suite, literal("draft"), literal(0)).filter_by(project=project),
    ).subquery()
    counts = (func.count().filter(both.c.kind == kind).label(kind) for kind in ("case", "criterion", "draft"))
    numbered = func.max(both.c.last_number).filter(both.c.kind == "suite").label("revisions")
    suites = select(both.c.suite, numbered, *counts).group_by(both.c.suite).subquery()
    rows, token = await read_page(db, select(suites), request, keys=[suites.c.suite], weight=literal(1))
    summaries = (
        pb.SuiteSummary(
            name=row.suite, revisions=row.revisions, cases=row.case, criteria=row.criterion, drafts=row.draft
        )
        for row in rows
    )
    return pb.ListSuitesResponse(suites=summaries, next_page_token=token)


async def list_contents(
    db: Database, project: str, request: pb.ListSuiteContentsRequest
) -> pb.ListSuiteContentsResponse:
    which = request.WhichOneof("list")
    if which is None:
        raise invalid("cases_hash", "give this, `recording_hash` or `snapshot_blocks_hash`")
    table = {
        "cases_hash": suite_cases,
        "recording_hash": recorded_rows,
        "snapshot_blocks_hash": snapshot_blocks,
    }[which]
    query = select(table).where(table.c.collection == collection_of(project, table, getattr(request, which)))
    if table is suite_cases:
        revision = select(revisions.c.body).where(revisions.c.id == table.c.revision_id).limit(1).lateral()
        query = query.add_columns(revision.c.body).outerjoin_from(table, revision, true())
    rows, token = await read_members(db, query, request, table.c.position)
    response = pb.ListSuiteContentsResponse(next_page_token=token)
    for row in rows:
        if table is suite_cases:
            case = pb.CatalogItem.FromString(row.body).case if row.body else None
            response.cases.add(case_id=row.case_id, revision_id=row.revision_id, case=case)
        elif table is recorded_rows:
            response.rows.append(RecordedRow.FromString(row.body))
        else:
            response.blocks.append(Source.FromString(row.body))
    return response
