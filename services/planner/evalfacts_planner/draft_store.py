"""Saving, reading and deleting drafts."""

from collections.abc import Sequence

from sqlalchemy import bindparam, case, delete, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from evalfacts.runtime.serving.caller import Caller
from evalfacts.runtime.storage.database import AnyRow, Database, bulk_insert, columns
from evalfacts.runtime.storage.paging import read_page
from evalfacts.v1 import planner_pb2 as pb
from evalfacts_planner.identity import Candidate
from evalfacts_planner.item_keys import key_of, matching, none_found, page_keys, require_single, require_suite
from evalfacts_planner.revision_store import Credit, Shelf
from evalfacts_planner.tables import drafts, entries

_CURRENT = (
    select(entries.c.revision_id)
    .where(*(entries.c[column.name] == column for column in drafts.primary_key))
    .scalar_subquery()
)
_READ = select(drafts, _CURRENT.label("current"))

_COLUMNS = ("project", "suite", *Candidate._fields, *Credit._fields)
_insert = bulk_insert(drafts, *_COLUMNS)
_new = _insert.excluded
_same = drafts.c.revision_id == _new.revision_id
_SAVE = _insert.on_conflict_do_update(
    index_elements=drafts.primary_key,
    set_={
        **{name: _new[name] for name in ("revision_id", "hash", "body")},
        # Saving the same content again, as a reviewer who runs the suite does, leaves it its author's.
        "author": case((_same, drafts.c.author), else_=_new.author),
        **{
            name: case((_same & (_new[name] == ""), drafts.c[name]), else_=_new[name])
            for name in ("note", "origin")
        },
        "updated_at": func.now(),
    },
)


async def save_drafts(shelf: Shelf, candidates: Sequence[Candidate], credits: Sequence[Credit]) -> int:
    """Returns how many differ from their current revisions. The others withdraw this author's drafts."""
    changed, withdrawn = [], []
    for each, credit, standing in zip(candidates, credits, await shelf.standing(candidates), strict=True):
        if standing.current != each.revision_id:
            changed.append((shelf.project, shelf.suite, *each, *credit))
        elif standing.drafted_by == credit.author:
            withdrawn.append({"kind": each.kind, "name": each.name})
    if changed:
        await shelf.connection.execute(_SAVE, columns(changed, *_COLUMNS))
    if withdrawn:
        key = {
            "project": shelf.project,
            "suite": shelf.suite,
            "kind": bindparam("kind"),
            "name": bindparam("name"),
        }
        await shelf.connection.execute(delete(drafts).filter_by(**key), withdrawn)
    return len(changed)


async def drop_published(shelf: Shelf) -> None:
    published = delete(drafts).filter_by(project=shelf.project, suite=shelf.suite)
    await shelf.connection.execute(published.where(drafts.c.revision_id == _CURRENT))


async def discard(
    request: pb.DiscardDraftRequest, caller: Caller, connection: AsyncConnection
) -> pb.DiscardDraftResponse:
    require_suite(request.key)
    await Shelf.locked(connection, caller.project, request.key.suite)
    result = await connection.execute(delete(drafts).where(*matching(drafts, caller.project, request.key)))
    if not result.rowcount:
        raise none_found("draft", request.key)
    return pb.DiscardDraftResponse(discarded=result.rowcount)


def _draft(row: AnyRow) -> pb.Draft:
    return pb.Draft(
        key=key_of(row),
        item=pb.CatalogItem.FromString(row.body),
        hash=row.hash,
        author=row.author,
        note=row.note,
        origin=row.origin,
        update_time=row.updated_at,
        current_revision_id=row.current,
    )


async def get_draft(db: Database, project: str, key: pb.ItemKey) -> pb.Draft:
    require_single(key)
    if (row := await db.row(_READ.where(*matching(drafts, project, key)))) is None:
        raise none_found("draft", key)
    return _draft(row)


async def list_drafts(db: Database, project: str, request: pb.ListDraftsRequest) -> pb.ListDraftsResponse:
    query = _READ.where(*matching(drafts, project, request.key))
    weight = func.length(drafts.c.body) + func.octet_length(drafts.c.note + drafts.c.origin)
    rows, token = await read_page(db, query, request, keys=page_keys(drafts, request.key), weight=weight)
    return pb.ListDraftsResponse(drafts=map(_draft, rows), next_page_token=token)
