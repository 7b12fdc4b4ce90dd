"""Long lists, each stored once for its content hash."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, ScalarSelect, Table, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from evalfacts.runtime.database import AnyRow, Database, bulk_insert, columns
from evalfacts.runtime.paging import AnySelect, read_page
from evalfacts_planner.tables import collections


def collection_of(project: str, table: Table, content_hash: str) -> ScalarSelect[int]:
    query = select(collections.c.id).filter_by(project=project, kind=table.name, hash=content_hash)
    return query.scalar_subquery()


async def store_collection(
    connection: AsyncConnection,
    project: str,
    table: Table,
    content_hash: str,
    batches: AsyncIterator[Sequence[tuple[Any, ...]]],
) -> None:
    """A member has the table's columns after `collection`. A second writer waits for the first, and skips."""
    claim = insert(collections).values(project=project, kind=table.name, hash=content_hash)
    collection = await connection.scalar(claim.on_conflict_do_nothing().returning(collections.c.id))
    if collection is None:
        return
    names = table.columns.keys()
    async for batch in batches:
        rows = [(collection, *member) for member in batch]
        await connection.execute(bulk_insert(table, *names), columns(rows, *names))


@dataclass
class _Cursor:
    page_size: int = 0
    page_token: str = ""


async def scan(
    db: Database, query: AnySelect, key: ColumnElement[Any], weight: ColumnElement[int]
) -> AsyncIterator[AnyRow]:
    """Every row of the query in the key's order, with one page in memory."""
    cursor = _Cursor()
    while True:
        rows, cursor.page_token = await read_page(db, query, cursor, keys=[key], weight=weight)
        for row in rows:
            yield row
        if not cursor.page_token:
            return
