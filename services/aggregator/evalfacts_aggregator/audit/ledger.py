"""Regroups a run's facts by case and attempt, on disk, so that memory is flat at any size."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, Self

from evalfacts.rules.outline import outline
from evalfacts.v1.audit_pb2 import ReplayedRow
from evalfacts.v1.executor_pb2 import Attempt
from evalfacts.v1.judge_pb2 import JudgmentSet
from evalfacts.v1.planner_pb2 import PlanCase
from evalfacts.v1.results_pb2 import CaseResult

_CASE, _ATTEMPT, _SET = range(3)
# Below any int32, so that a case comes before its attempts.
_NO_SLOT = -(2**32)

_TABLES = """
    pragma journal_mode = off;
    create table facts (case_index, slot, attempt_id, kind, sequence, body);
    create table case_results (body);
    create table answers (case_index, slot, attempt_id, hash, primary key (case_index, slot)) without rowid;
    create table blocks (id primary key) without rowid;
"""


class Entry(NamedTuple):
    """The facts that name one attempt in one slot. Only a bundle at fault has sets and no listing."""

    slot: int
    attempt_id: str
    # Two where a reply came late. They have only what ATTEMPT_VIEW_OUTCOME has, and the case's id.
    listings: list[Attempt]
    sets: list[JudgmentSet]


class Ledger:
    """Holds the run's attempts throughout, and the cases and judgments of one evaluation at a time."""

    def __init__(self) -> None:
        # With no name, it is a private file that is gone when it is closed.
        self._db = sqlite3.connect("")
        self._db.executescript(_TABLES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def _add(self, *row: Any) -> None:
        self._db.execute("insert into facts values (?, ?, ?, ?, ?, ?)", row)

    def add_case(self, case: PlanCase) -> None:
        self._add(case.index, _NO_SLOT, "", _CASE, 0, case.SerializeToString())

    def add_attempt(self, attempt: Attempt) -> None:
        brief = Attempt(
            id=attempt.id,
            case_id=attempt.case_id,
            case_index=attempt.case_index,
            slot=attempt.slot,
            outcome=attempt.outcome,
            rule=attempt.rule,
            late=attempt.late,
        )
        brief.MergeFrom(outline(attempt))
        body = brief.SerializeToString()
        self._add(attempt.case_index, attempt.slot, attempt.id, _ATTEMPT, attempt.sequence, body)

    def add_set(self, judged: JudgmentSet) -> None:
        """Drops the set's calls, which decide nothing."""
        judged.ClearField("calls")
        body = judged.SerializeToString()
        self._add(judged.case_index, judged.slot, judged.attempt_id, _SET, judged.sequence, body)

    def next_evaluation(self) -> None:
        self._db.execute("delete from facts where kind <> ?", [_ATTEMPT])
        self._db.execute("delete from case_results")

    def by_case(self) -> Iterator[tuple[PlanCase | None, Iterator[Entry]]]:
        """In the plan's order, then by slot and attempt id. None is for facts of no case in the plan."""
        rows = self._db.execute("select * from facts order by case_index, slot, attempt_id, kind, sequence")
        for _, of_case in groupby(rows, itemgetter(0)):
            first = next(of_case)
            if first[3] == _CASE:
                yield PlanCase.FromString(first[5]), _entries(row for row in of_case if row[3] != _CASE)
            else:
                yield None, _entries([first])

    def slots(self) -> Iterator[tuple[int, int]]:
        query = "select distinct case_index, slot from facts where kind = ? order by 1, 2"
        return self._db.execute(query, [_ATTEMPT])

    def attempts_in_several_slots(self) -> Iterator[str]:
        query = """select attempt_id from facts where kind = ? group by 1
                   having min(case_index) < max(case_index) or min(slot) < max(slot)"""
        return (attempt_id for (attempt_id,) in self._db.execute(query, [_ATTEMPT]))

    def add_answer(self, attempt: Attempt) -> None:
        row = attempt.case_index, attempt.slot, attempt.id, _hash(attempt.reply.answer)
        self._db.execute("insert or ignore into answers values (?, ?, ?, ?)", row)

    def contradicted_by(self, replayed: ReplayedRow) -> str | None:
        """The attempt in the row's slot, if its answer is not the row's."""
        query = "select attempt_id from answers where (case_index, slot) = (?, ?) and hash <> ?"
        key = replayed.case_index, replayed.slot, _hash(replayed.row.reply.answer)
        return next((attempt_id for (attempt_id,) in self._db.execute(query, key)), None)

    def add_case_result(self, result: CaseResult) -> None:
        self._db.execute("insert into case_results values (?)", [result.SerializeToString()])

    def case_results(self) -> Iterator[CaseResult]:
        rows = self._db.execute("select body from case_results order by rowid")
        return (CaseResult.FromString(body) for (body,) in rows)

    def add_block_ids(self, ids: Iterable[str]) -> None:
        self._db.executemany("insert or ignore into blocks values (?)", zip(ids))

    def block_ids(self) -> Iterator[str]:
        return (block_id for (block_id,) in self._db.execute("select id from blocks order by id"))


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def _entries(rows: Iterable[Any]) -> Iterator[Entry]:
    for (slot, attempt_id), group in groupby(rows, itemgetter(1, 2)):
        entry = Entry(slot, attempt_id, [], [])
        for row in group:
            if row[3] == _ATTEMPT:
                entry.listings.append(Attempt.FromString(row[5]))
            else:
                entry.sets.append(JudgmentSet.FromString(row[5]))
        yield entry
