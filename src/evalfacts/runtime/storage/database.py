"""A service's connections to its own schema."""

from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from functools import cache
from typing import Any, TypeVar

import asyncpg
import orjson
from google.protobuf.timestamp_pb2 import Timestamp
from sqlalchemy import (
    ARRAY,
    BindParameter,
    ColumnElement,
    Executable,
    Row,
    Table,
    bindparam,
    event,
    func,
    literal_column,
    select,
)
from sqlalchemy.dialects.postgresql import Insert, insert
from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine
from sqlalchemy.types import TypeEngine

from evalfacts.errors import Refused, not_found

AnyRow = Row[*tuple[Any, ...]]
Item = TypeVar("Item")

# PostgreSQL's fixed ids of these arrays and of their items. asyncpg would look each up on every
# connection, with a query that takes longer to plan than any of ours takes to run.
_ARRAY_TYPES = [
    defaultdict(type(None), oid=array_id, elemtype=item_id, name=name, ns="pg_catalog", elemdelim=",")
    for name, array_id, item_id in (
        ("_bool", 1000, 16),
        ("_bytea", 1001, 17),
        ("_int4", 1007, 23),
        ("_varchar", 1015, 1043),
        ("_int8", 1016, 20),
    )
]


class _Connection(asyncpg.Connection):
    async def close(self, **_: object) -> None:
        """Says goodbye, and does not wait for the server's process to end."""
        self.terminate()


def role_of(service: str) -> str:
    return f"evalfacts_{service}"


def create_engine(
    url: str, *, default_user: str | None, settings: Mapping[str, str], kept: int = 5, extra: int = 2
) -> AsyncEngine:
    """`url` is given to asyncpg as it is, so that libpq's options (host, sslmode) work."""
    named_user = "@" in url.partition("?")[0] or "user=" in url

    async def connect() -> "asyncpg.Connection[asyncpg.Record]":
        user = None if named_user else default_user
        return await asyncpg.connect(
            url, user=user, server_settings=dict(settings), timeout=10, connection_class=_Connection
        )

    engine = create_async_engine(
        "postgresql+asyncpg://",
        async_creator=connect,
        isolation_level="AUTOCOMMIT",
        pool_size=kept,
        max_overflow=extra,
        pool_use_lifo=True,
        # An error's text must not carry users' words into a log.
        hide_parameters=True,
        json_deserializer=orjson.loads,
        skip_autocommit_rollback=True,
    )
    # After SQLAlchemy's own set-up of a connection, which would undo it.
    event.listen(engine.sync_engine, "connect", _declare_arrays)
    return engine


def _declare_arrays(connection: Any, _: object) -> None:
    connection.driver_connection.get_settings().register_data_types(_ARRAY_TYPES)


def is_outage(error: BaseException) -> bool:
    """Whether the database could not be reached, so that the same call may work later."""
    cause = getattr(error, "orig", error)
    return (
        isinstance(error, OSError | InterfaceError | OperationalError | PoolTimeout)
        or getattr(error, "connection_invalidated", False)
        # Connection exceptions, insufficient resources and operator intervention.
        or str(getattr(cause, "sqlstate", ""))[:2] in ("08", "53", "57")
    )


class Database:
    """Each statement commits alone, unless it is in a `transaction`."""

    def __init__(self, url: str, service: str) -> None:
        role = role_of(service)
        settings = {
            "role": role,
            "search_path": service,
            "application_name": role,
            # A frozen process must not hold locks for long.
            "idle_in_transaction_session_timeout": "30s",
            # Plans are cached while the tables are tiny, and must still suit them at millions of rows.
            "enable_seqscan": "off",
            "jit": "off",
        }
        self._engine = create_engine(url, default_user=role, settings=settings)
        self._for_steps = create_engine(url, default_user=role, settings=settings, kept=3, extra=0)

    async def step(self, statement: Executable, values: Mapping[str, Any]) -> AnyRow:
        """A worker's step. Steps keep to a few connections, whose plans and memory then suit them."""
        async with self._for_steps.connect() as connection:
            return (await connection.execute(statement, values)).one()

    async def rows(self, statement: Executable, values: Mapping[str, Any] | None = None) -> Sequence[AnyRow]:
        async with self._engine.connect() as connection:
            result = await connection.execute(statement, values)
            return result.all() if result.returns_rows else []

    async def row(self, statement: Executable, values: Mapping[str, Any] | None = None) -> AnyRow | None:
        return next(iter(await self.rows(statement, values)), None)

    @asynccontextmanager
    async def transaction(self, isolation: str = "READ COMMITTED") -> AsyncIterator[AsyncConnection]:
        async with self._engine.connect() as connection:
            await connection.execution_options(isolation_level=isolation)
            async with connection.begin():
                yield connection

    async def close(self) -> None:
        await self._engine.dispose()
        await self._for_steps.dispose()


def array(name: str, item: type[TypeEngine[Any]] | TypeEngine[Any]) -> BindParameter[Any]:
    """One parameter for a whole list, so that the statement is the same at every length."""
    return bindparam(name, type_=ARRAY(item, dimensions=1))


def to_timestamp(time: datetime) -> Timestamp:
    stamp = Timestamp()
    stamp.FromDatetime(time)
    return stamp


def unindexed(column: ColumnElement[str]) -> ColumnElement[str]:
    """The same text, in a form that no index can be used for.

    PostgreSQL takes a run that is newer than its statistics for one with no rows, and will then read all
    of it through any index that starts with its id, once for each lookup. So a lookup leaves it one index
    to choose: by this, or because the others are partial and the lookup does not state their condition.
    """
    return column + literal_column("''")


def prefix_range(prefix: str) -> tuple[str, str]:
    """For hex ids. A range, so that the index serves it in a cached plan."""
    prefix = prefix.lower() or "~"
    return prefix, f"{prefix}g"


def has_prefix(column: ColumnElement[str], prefix: str) -> ColumnElement[bool]:
    low, high = prefix_range(prefix)
    return (column >= low) & (column < high)


def only_match(kind: str, name: str, rows: Sequence[Item]) -> Item:
    if len(rows) > 1:
        raise Refused(f"More than one {kind} matches {name!r}. Give more of its id.", reason="AMBIGUOUS_ID")
    if not rows:
        raise not_found(kind, name)
    return rows[0]


@cache
def bulk_insert(table: Table, *names: str) -> Insert:
    """Inserts many rows in one statement. Give it `columns(rows, *names)` as its values."""
    return insert(table).from_select(
        names, select(*(func.unnest(array(f"all_{name}", table.c[name].type)) for name in names))
    )


def columns(rows: Sequence[Sequence[Any]], *names: str) -> dict[str, list[Any]]:
    return {f"all_{name}": [row[index] for row in rows] for index, name in enumerate(names)}
