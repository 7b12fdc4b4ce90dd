"""Recorded rows as they stream in: checked, hashed, and grouped into cases."""

import hashlib
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from evalfacts import limits
from evalfacts.errors import Fault, invalid
from evalfacts.rules.case_ids import input_id, numbered, unnumbered
from evalfacts.rules.template import case_values
from evalfacts.v1.suite_pb2 import Case, RecordedRow, Suite
from evalfacts_planner.case_checks import CaseChecks
from evalfacts_planner.faults import Faults, name_faults, quoted, size_faults
from evalfacts_planner.recorded import case_of, row_input
from evalfacts_planner.spool import Spool, paced

# Marks the key of rows that have no case id. No case id has a control character.
_BY_INPUT = "\0"


class Recording:
    """Cases may follow rows in the stream, so rows are matched with them only in `close`."""

    def __init__(self, suite: Suite, spool: Spool, faults: Faults) -> None:
        self._suite, self._spool, self._faults = suite, spool, faults
        self._hash = hashlib.sha256()
        # To a suite that declares no intents, a log's `intent` column is only a label.
        self._checks = CaseChecks(suite, any_intent=not suite.intents)
        rubric = self._checks.rubric
        self._read = {*rubric.fields}
        self._read |= {"expected"} if rubric.has_model_criteria else set()
        self._read |= {"intent"} if rubric.is_scoped else set()
        # These count only if the suite turns out to have no cases.
        self._defining_faults = Faults()
        # By key: its first row's index, and a hash of each field that must agree with that row's.
        self._first: dict[str, tuple[int, tuple[int, ...]]] = {}
        self._sizes: Counter[str] = Counter()
        self._repeats: Counter[str] = Counter()
        self._case_ids: dict[str, str] = {}
        self.rows_by_case: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._spool)

    def add(self, row: RecordedRow, *, has_cases: bool) -> None:
        index = len(self._spool)
        if index == limits.PLANNED_ATTEMPTS:
            raise invalid("rows", f"there are more than {limits.PLANNED_ATTEMPTS:,}, which is the limit")
        place, body = f"rows[{index}]", row.SerializeToString(deterministic=True)
        key = row.case_id or _BY_INPUT + self._derived_id(row)
        self._spool.append((key, body))
        self._hash.update(len(body).to_bytes(4) + body)
        faults = list(_row_faults(place, row))
        try:
            case = case_of(row, key.removeprefix(_BY_INPUT), self._checks.rubric.fields)
        except ValueError as error:
            faults.append(Fault(f"{place}.reply.metadata_json", f"is not a JSON object: {error}"))
        if faults:
            self._faults.extend(faults)
            return
        self._sizes[key] += 1
        if has_cases:
            self._first.setdefault(key, (index, ()))
        else:
            self._defining_faults.extend(self._define(index, key, case, bool(row.messages)))

    def _derived_id(self, row: RecordedRow) -> str:
        """Conversations that open alike are different cases, unless the suite asks for several attempts."""
        derived = input_id(row_input(row))
        return derived if self._suite.n > 1 else numbered(derived, self._repeats)

    def _define(self, index: int, key: str, case: Case, has_input: bool) -> Iterator[Fault]:
        place, values = f"rows[{index}]", case_values(case)
        marks = tuple(hash(values.get(name, "")) for name in self._read)
        first, first_marks = self._first.setdefault(key, (index, marks))
        if first == index:
            if not has_input and self._checks.rubric.has_model_criteria:
                yield Fault(place, f"case {quoted(case.id)} has no input for the judge to read")
            yield from self._checks.faults(place, case)
            return
        for name, mark, first_mark in zip(self._read, marks, first_marks, strict=True):
            if mark != first_mark and (has_input or name != "input"):
                yield Fault(
                    place,
                    f"its {quoted(name)} differs from that of the first row of case {quoted(case.id)}, and a"
                    " criterion reads it; rows that are different cases need different case ids",
                )

    async def close(self, declared_n: Mapping[str, int], by_input: Mapping[str, str]) -> str:
        """Returns the hash. `declared_n` has each given case; `by_input` has "" for an input that repeats."""
        if not declared_n:
            self._faults.merge(self._defining_faults)
            if self._first:
                self._faults.extend(self._checks.closing_faults())
        async for key, (first, _) in paced(self._first.items()):
            place, case_id = f"rows[{first}]", key.removeprefix(_BY_INPUT)
            if declared_n and key != case_id:
                case_id = unnumbered(case_id)
                if not by_input.get(case_id):
                    which = "several cases" if case_id in by_input else "no case"
                    self._faults.add(place, f"has no `case_id`, and its input is that of {which}")
                    continue
                case_id = by_input[case_id]
                # The same rows beside other cases are stored under other ids.
                self._hash.update(f"{key}\0{case_id}".encode())
            elif declared_n and case_id not in declared_n:
                self._faults.add(f"{place}.case_id", f"{quoted(case_id)} is not among the suite's cases")
                continue
            self._case_ids[key] = case_id
            self.rows_by_case[case_id] += self._sizes[key]
            if 0 < (n := declared_n.get(case_id) or self._suite.n) < self.rows_by_case[case_id]:
                self._faults.add(place, too_many_rows(case_id, self.rows_by_case[case_id], n))
        return self._hash.hexdigest()

    async def batches(self) -> AsyncIterator[list[tuple[Any, ...]]]:
        """(case id, slot, position, body) for each row."""
        slots: Counter[str] = Counter()
        position = 0
        async for batch in self._spool.batches():
            rows = []
            for key, body in batch:
                case_id = self._case_ids[key]
                rows.append((case_id, slots[case_id], position, body))
                slots[case_id] += 1
                position += 1
            yield rows


def too_many_rows(case_id: str, rows: int, n: int) -> str:
    return f"case {quoted(case_id)} has {rows:,} recorded rows, but N is {n:,}; raise N or leave it out"


def _row_faults(place: str, row: RecordedRow) -> Iterator[Fault]:
    yield from size_faults(place, row)
    if row.case_id:
        yield from name_faults(f"{place}.case_id", row.case_id)
    elif not row.messages:
        yield Fault(place, "has neither a `case_id` nor an input, so it belongs to no case")
    if row.whole_conversation and not any(turn.role == "assistant" for turn in row.messages):
        yield Fault(f"{place}.messages", "the conversation has no assistant turn")
