"""Reads and writes the projections, within the caller's transaction."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import orjson
from sqlalchemy import Integer, Table, any_, bindparam, delete, func, select, update
from sqlalchemy.dialects.postgresql import Insert
from sqlalchemy.ext.asyncio import AsyncConnection

from evalfacts.rules.rubric import UNMET
from evalfacts.runtime.database import array, bulk_insert, columns
from evalfacts.runtime.tables import Id
from evalfacts.v1.results_pb2 import (
    RESULT_EXPLORATORY,
    RESULT_FAIL,
    RESULT_PASS,
    RESULT_PENDING,
    AttemptResult,
    CaseResult,
)
from evalfacts_aggregator.projection import CaseState
from evalfacts_aggregator.tables import attempt_results, case_results, projections, tallies
from evalfacts_aggregator.tally import Key, Tally

_RANKS = {RESULT_FAIL: 1, RESULT_PENDING: 2, RESULT_EXPLORATORY: 3, RESULT_PASS: 4}

_CASES = select(case_results.c.case_index, case_results.c.body, case_results.c.has_red_lines).where(
    case_results.c.evaluation_id == bindparam("id"),
    case_results.c.case_index == any_(array("indexes", Integer)),
)
_ATTEMPTS = select(attempt_results.c.attempt_id, attempt_results.c.body).where(
    attempt_results.c.evaluation_id == bindparam("id"), attempt_results.c.attempt_id == any_(array("ids", Id))
)
_TALLY = select(tallies).where(tallies.c.evaluation_id == bindparam("id"))
_TALLY_OF_KINDS = _TALLY.where(tallies.c.kind == any_(array("kinds", Id)))


@cache
def _upsert(table: Table) -> Insert:
    insert = bulk_insert(table, *table.c.keys())
    new = insert.excluded
    changes: dict[str, Any] = {column.name: new[column.name] for column in table.c if not column.primary_key}
    if table is tallies:
        changes = {
            "count": table.c.count + new["count"],
            "example": func.coalesce(table.c.example, new.example),
        }
    return insert.on_conflict_do_update(constraint=table.primary_key, set_=changes)


async def _write(connection: AsyncConnection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
    if rows:
        await connection.execute(_upsert(table), columns(rows, *table.c.keys()))


async def read_cases(
    connection: AsyncConnection, evaluation_id: str, indexes: set[int]
) -> dict[int, CaseState]:
    rows = (
        await connection.execute(_CASES, {"id": evaluation_id, "indexes": list(indexes)}) if indexes else ()
    )
    return {
        index: CaseState(CaseResult.FromString(body), has_red_lines) for index, body, has_red_lines in rows
    }


async def read_attempts(
    connection: AsyncConnection, evaluation_id: str, ids: list[str]
) -> dict[str, AttemptResult]:
    rows = await connection.execute(_ATTEMPTS, {"id": evaluation_id, "ids": ids}) if ids else ()
    return {attempt_id: AttemptResult.FromString(body) for attempt_id, body in rows}


async def read_tally(
    connection: AsyncConnection, evaluation_id: str, kinds: Sequence[str] = ()
) -> tuple[Tally, dict[Key, str]]:
    """The counts of these kinds, or of all, and their examples."""
    counts: Tally = Counter()
    examples = {}
    query = _TALLY_OF_KINDS if kinds else _TALLY
    for _, kind, rest, count, example in await connection.execute(
        query, {"id": evaluation_id, "kinds": kinds}
    ):
        counts[key := (kind, *orjson.loads(rest))] = count
        if example:
            examples[key] = example.decode()
    return counts, examples


async def write_cases(connection: AsyncConnection, evaluation_id: str, cases: Iterable[CaseState]) -> None:
    def row(case: CaseResult, has_red_lines: bool) -> tuple[Any, ...]:
        rank = 0 if case.red_line_hits else _RANKS[case.result]
        return evaluation_id, case.index, rank, has_red_lines, case.SerializeToString()

    await _write(connection, case_results, [row(case.result, case.has_red_lines) for case in cases])


async def write_attempts(
    connection: AsyncConnection, evaluation_id: str, attempts: Iterable[AttemptResult]
) -> None:
    def row(attempt: AttemptResult) -> tuple[Any, ...]:
        unmet = [finding.requirement_id for finding in attempt.reference_basis if finding.status in UNMET]
        place = attempt.attempt_id, evaluation_id, attempt.case_index, attempt.slot
        return (
            *place,
            attempt.result,
            orjson.dumps(unmet).decode() if unmet else None,
            attempt.SerializeToString(),
        )

    await _write(connection, attempt_results, list(map(row, attempts)))


async def add_tally(
    connection: AsyncConnection, evaluation_id: str, change: Tally, examples: Mapping[Key, str]
) -> None:
    rows = [
        (
            evaluation_id,
            key[0],
            orjson.dumps(key[1:]),
            count,
            examples[key].encode() if key in examples else None,
        )
        for key, count in change.items()
        if count or key in examples
    ]
    await _write(connection, tallies, rows)


async def forget(connection: AsyncConnection, evaluation_id: str) -> None:
    """Drops an evaluation's results, so that its facts are read again from the start."""
    rewind = update(projections).filter_by(evaluation_id=evaluation_id)
    await connection.execute(rewind.values(cases_read=0, attempts_read=0, judgments_read=0))
    for table in (attempt_results, case_results, tallies):
        await connection.execute(delete(table).filter_by(evaluation_id=evaluation_id))
