"""Reads and writes the projections, within the caller's transaction."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import orjson
from sqlalchemy import Integer, Table, any_, bindparam, delete, exists, func, select, true, update
from sqlalchemy.dialects.postgresql import Insert
from sqlalchemy.ext.asyncio import AsyncConnection

from evalfacts.rules.rubric import UNMET
from evalfacts.runtime.storage.database import AnyRow, Database, array, bulk_insert, columns, unindexed
from evalfacts.runtime.storage.tables import Id
from evalfacts.v1.planner_pb2 import PlanCase
from evalfacts.v1.results_pb2 import (
    RESULT_EXPLORATORY,
    RESULT_FAIL,
    RESULT_PASS,
    RESULT_PENDING,
    AttemptResult,
    CaseResult,
)
from evalfacts_aggregator.projecting import tally
from evalfacts_aggregator.projecting.projection import CaseState
from evalfacts_aggregator.projecting.tally import Key, Tally
from evalfacts_aggregator.review.reasons import likeness
from evalfacts_aggregator.rules.clusters import memberships
from evalfacts_aggregator.tables import attempt_results, case_results, members, projections, tallies

_RANKS = {RESULT_FAIL: 1, RESULT_PENDING: 2, RESULT_EXPLORATORY: 3, RESULT_PASS: 4}

_indexes = func.unnest(array("indexes", Integer)).table_valued("case_index").render_derived()
# With the limit, each case is found by its key, where `= any` may be planned as a filter on all of them.
_case = (
    select(case_results)
    .where(
        case_results.c.evaluation_id == bindparam("id"), case_results.c.case_index == _indexes.c.case_index
    )
    .limit(1)
    .lateral()
)
_CASES = select(_case.c.case_index, _case.c.body, _case.c.has_red_lines, _case.c.statuses).join_from(
    _indexes, _case, true()
)
_ATTEMPTS = select(attempt_results.c.attempt_id, attempt_results.c.body).where(
    unindexed(attempt_results.c.evaluation_id) == bindparam("id"),
    attempt_results.c.attempt_id == any_(array("ids", Id)),
)
_TALLY = select(tallies.c.kind, tallies.c.key, tallies.c["count"], tallies.c.example).where(
    tallies.c.evaluation_id == bindparam("id"), tallies.c.kind == any_(array("kinds", Id))
)
_POSITION = ("cases_read", "attempts_read", "judgments_read", "last_seen")
_TALLY_AT = _TALLY.where(
    exists().where(
        projections.c.evaluation_id == bindparam("id"),
        *(projections.c[name] == bindparam(name) for name in _POSITION),
    )
)
_clusters = func.unnest(array("clusters", Id)).table_valued("id").render_derived()
_first = (
    select(members)
    .where(members.c.evaluation_id == bindparam("id"), members.c.cluster_id == _clusters.c.id)
    .order_by(members.c.rank, members.c.attempt_id)
    .limit(bindparam("most"))
    .lateral()
)
_MEMBERS = (
    select(_first.c.cluster_id, _first.c.attempt_id)
    .join_from(_clusters, _first, true())
    .order_by(_first.c.rank, _first.c.attempt_id)
)
_LEAVE = delete(members).where(*(column == bindparam(f"old_{column.name}") for column in members.c))


def _given(table: Table) -> list[str]:
    return [column.name for column in table.c if column is not attempt_results.c.aggregated_at]


@cache
def _upsert(table: Table) -> Insert:
    insert = bulk_insert(table, *_given(table))
    new = insert.excluded
    changes: dict[str, Any] = {column.name: new[column.name] for column in table.c if not column.primary_key}
    if table is tallies:
        changes = {
            "count": table.c.count + new["count"],
            "example": func.coalesce(table.c.example, new.example),
        }
    return insert.on_conflict_do_update(constraint=table.primary_key, set_=changes)


async def _write(
    connection: AsyncConnection, table: Table, rows: Sequence[Sequence[Any]], *, all_new: bool = False
) -> None:
    if rows:
        statement = bulk_insert(table, *_given(table)) if all_new else _upsert(table)
        await connection.execute(statement, columns(rows, *_given(table)))


async def read_cases(
    connection: AsyncConnection, evaluation_id: str, indexes: set[int]
) -> dict[int, CaseState]:
    rows = (
        await connection.execute(_CASES, {"id": evaluation_id, "indexes": list(indexes)}) if indexes else ()
    )
    return {
        index: CaseState(CaseResult.FromString(body), has_red_lines, orjson.loads(statuses))
        for index, body, has_red_lines, statuses in rows
    }


async def read_attempts(
    connection: AsyncConnection, evaluation_id: str, ids: list[str]
) -> dict[str, AttemptResult]:
    rows = await connection.execute(_ATTEMPTS, {"id": evaluation_id, "ids": ids}) if ids else ()
    return {attempt_id: AttemptResult.FromString(body) for attempt_id, body in rows}


async def read_tally(
    connection: AsyncConnection, evaluation_id: str, kinds: Sequence[str] = ()
) -> tuple[Tally, dict[Key, str]]:
    """The counts of these kinds, or of all that a report needs, and their examples."""
    return _tally(await connection.execute(_TALLY, {"id": evaluation_id, "kinds": kinds or tally.REPORT}))


async def read_tally_at(
    db: Database, evaluation_id: str, position: tuple[int, int, int, bytes], kinds: Sequence[str]
) -> tuple[Tally, dict[Key, str]]:
    """Empty unless the projection stands exactly there. It is one statement, and so needs no lock."""
    values = {"id": evaluation_id, "kinds": kinds, **dict(zip(_POSITION, position, strict=True))}
    return _tally(await db.rows(_TALLY_AT, values))


def _tally(rows: Iterable[AnyRow]) -> tuple[Tally, dict[Key, str]]:
    counts: Tally = Counter()
    examples = {}
    for kind, rest, count, example in rows:
        counts[key := (kind, *orjson.loads(rest))] = count
        if example:
            examples[key] = example.decode()
    return counts, examples


async def read_members(
    connection: AsyncConnection, evaluation_id: str, cluster_ids: set[str], most: int
) -> defaultdict[str, list[str]]:
    """The ids of each cluster's first attempts."""
    found = defaultdict(list)
    values = {"id": evaluation_id, "clusters": list(cluster_ids), "most": most}
    for cluster_id, attempt_id in await connection.execute(_MEMBERS, values) if most else ():
        found[cluster_id].append(attempt_id)
    return found


async def write_members(
    connection: AsyncConnection,
    evaluation_id: str,
    old: Iterable[AttemptResult],
    new: Iterable[AttemptResult],
) -> None:
    before, after = (
        {
            (evaluation_id, *place, attempt.attempt_id)
            for attempt in attempts
            for place in memberships(attempt)
        }
        for attempts in (old, new)
    )
    if gone := before - after:
        names = [f"old_{column.name}" for column in members.c]
        await connection.execute(_LEAVE, [dict(zip(names, row, strict=True)) for row in gone])
    if come := list(after - before):
        await connection.execute(bulk_insert(members, *members.c.keys()), columns(come, *members.c.keys()))


async def write_cases(connection: AsyncConnection, evaluation_id: str, cases: Iterable[CaseState]) -> None:
    def row(state: CaseState) -> tuple[Any, ...]:
        case, statuses = state.result, orjson.dumps(state.statuses)
        rank = 0 if case.red_line_hits else _RANKS[case.result]
        return (
            evaluation_id,
            case.index,
            case.id,
            rank,
            state.has_red_lines,
            statuses,
            case.SerializeToString(),
        )

    await _write(connection, case_results, list(map(row, cases)))


def label(kind: str, value: str = "") -> str:
    """As JSON, which has no NUL and is never a part of another label."""
    return orjson.dumps([kind, value]).decode()


async def write_attempts(
    connection: AsyncConnection,
    evaluation_id: str,
    attempts: Iterable[AttemptResult],
    cases: Mapping[int, PlanCase],
    *,
    all_new: bool,
) -> None:
    def row(attempt: AttemptResult) -> tuple[Any, ...]:
        unmet = [finding.requirement_id for finding in attempt.reference_basis[:] if finding.status in UNMET]
        place = attempt.attempt_id, evaluation_id, attempt.case_index, attempt.slot
        case = cases[attempt.case_index].case
        labels = [label("tag", tag) for tag in case.tags[:]]
        if attempt.intent:
            labels.append(label("intent", attempt.intent))
        if attempt.red_flag_types:
            labels.append(label("red_line"))
        return (
            *place,
            attempt.result,
            orjson.dumps(unmet).decode() if unmet else None,
            "".join(labels),
            attempt.SerializeToString(),
            likeness(attempt, case),
        )

    await _write(connection, attempt_results, list(map(row, attempts)), all_new=all_new)


async def add_tally(
    connection: AsyncConnection, evaluation_id: str, change: Tally, examples: Mapping[Key, str]
) -> None:
    rows = [
        (
            evaluation_id,
            key[0],
            hashlib.sha256(rest := orjson.dumps(key[1:])).digest()[:16],
            rest,
            count,
            examples[key].encode() if key in examples else None,
        )
        for key, count in change.items()
        if count or key in examples
    ]
    await _write(connection, tallies, rows)
    # The values are read with every batch, so those of a dropped field must not stay as zeros.
    if any(kind == tally.DROPPED for _, kind, *_ in rows):
        await connection.execute(
            delete(tallies).filter_by(evaluation_id=evaluation_id, kind=tally.VALUES, count=0)
        )


async def forget(connection: AsyncConnection, evaluation_id: str) -> None:
    """Drops an evaluation's results, so that its facts are read again from the start."""
    rewind = update(projections).filter_by(evaluation_id=evaluation_id)
    await connection.execute(rewind.values(cases_read=0, attempts_read=0, judgments_read=0))
    for table in (attempt_results, case_results, members, tallies):
        await connection.execute(delete(table).filter_by(evaluation_id=evaluation_id))
