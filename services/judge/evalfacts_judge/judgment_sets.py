"""Reads and appends the stored judgments."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sqlalchemy import any_, func, select, update
from sqlalchemy.dialects.postgresql import distinct_on
from sqlalchemy.ext.asyncio import AsyncConnection

from evalfacts.rules.bindings import Key, is_persons, key_of, machine_words
from evalfacts.runtime.storage.database import AnyRow, Database, array, bulk_insert, columns, unindexed
from evalfacts.runtime.storage.paging import read_page
from evalfacts.runtime.storage.tables import Id
from evalfacts.v1.judge_pb2 import (
    Evaluation,
    Judgment,
    JudgmentSet,
    ListJudgmentsRequest,
    ListJudgmentsResponse,
)
from evalfacts_judge.bindings import Inherited, basis_of
from evalfacts_judge.openings import WHOLE_CALLS, WHOLE_CALLS_BYTES
from evalfacts_judge.tables import REVISED, evaluation_states, evaluations, judgment_sets

_c = judgment_sets.c
_EVALUATION = unindexed(_c.evaluation_id)
_OF_ATTEMPTS = _c.attempt_id == any_(array("attempt_ids", Id))
_NEWEST = select(_c.attempt_id, _c.complete, _c.body).ext(distinct_on(_c.attempt_id)).where(_OF_ATTEMPTS)
_NEWEST = _NEWEST.order_by(_c.attempt_id, _c.revision.desc())


async def page(db: Database, evaluation_id: str, request: ListJudgmentsRequest) -> ListJudgmentsResponse:
    parts = [_c.body, WHOLE_CALLS.label("calls")] if request.calls else [_c.body]
    # The primary key could serve the sequence alone too, by being read whole.
    evaluation, sequence = (
        (_EVALUATION, _c.sequence + 0) if request.attempt_ids else (_c.evaluation_id, _c.sequence)
    )
    query = select(_c.sequence, *parts).where(evaluation == evaluation_id, sequence > request.after_sequence)
    if request.attempt_ids:
        query = query.where(_OF_ATTEMPTS).params(attempt_ids=list(request.attempt_ids))
    if request.lapsed_only:
        query = query.where(_c.has_lapsed)
    if request.revised_only:
        query = query.where(REVISED)
    weight = func.octet_length(_c.body) + (WHOLE_CALLS_BYTES if request.calls else 0)
    rows, token = await read_page(db, query, request, keys=[sequence], weight=weight)
    response = ListJudgmentsResponse(next_page_token=token)
    for row in rows:
        response.sets.add(sequence=row[0]).MergeFromString(b"".join(row[1 : 1 + len(parts)]))
    return response


async def newest(
    connection: AsyncConnection, evaluation_id: str, attempt_ids: Sequence[str]
) -> dict[str, tuple[JudgmentSet, bool]]:
    """For each attempt that has one, the set in effect and whether the machines have spoken in it."""
    query = _NEWEST.where(_EVALUATION == evaluation_id)  # noqa: SIM300
    rows = await connection.execute(query, {"attempt_ids": attempt_ids})
    return {row.attempt_id: (JudgmentSet.FromString(row.body), row.complete) for row in rows}


async def inherited(
    connection: AsyncConnection, evaluation: Evaluation, attempt_ids: Sequence[str]
) -> dict[str, Inherited]:
    """Each attempt's judgments as the earlier evaluations left them.

    That is the last complete set, with any overrides on top from evaluations that never reached the attempt,
    and the model's last word wherever a person's is in effect.
    """
    rank = func.rank().over(partition_by=(_c.attempt_id, _c.complete), order_by=evaluations.c.number.desc())
    earlier = (
        select(_c.attempt_id, _c.complete, _c.body, _c.revision, evaluations.c.number, rank.label("rank"))
        .join_from(judgment_sets, evaluations, evaluations.c.id == _EVALUATION)
        .where(_OF_ATTEMPTS, evaluations.c.number < evaluation.number)
        .subquery()
    )
    # Every override was first stored in a set that is incomplete or revised.
    query = select(earlier).where(~earlier.c.complete | (earlier.c.revision > 0) | (earlier.c.rank == 1))
    found: dict[str, dict[Key, Judgment]] = {}
    words: defaultdict[str, dict[Key, Judgment]] = defaultdict(dict)
    said: defaultdict[str, dict[tuple[Key, bytes], Judgment]] = defaultdict(dict)
    for row in await connection.execute(
        query.order_by(earlier.c.number, earlier.c.revision), {"attempt_ids": attempt_ids}
    ):
        if row.complete or row.attempt_id not in found:
            found[row.attempt_id] = {}
        stored = _marked(row)
        found[row.attempt_id].update((key_of(judgment), judgment) for judgment in stored.judgments)
        words[row.attempt_id].update(machine_words([stored]))
        said[row.attempt_id].update((basis_of(each), each) for each in stored.judgments if is_persons(each))
    return {
        attempt_id: Inherited(
            _with_words(in_effect, words[attempt_id]),
            [each for each in said[attempt_id].values() if in_effect.get(key_of(each)) != each],
        )
        for attempt_id, in_effect in found.items()
    }


def _with_words(in_effect: Mapping[Key, Judgment], words: Mapping[Key, Judgment]) -> list[Judgment]:
    behind = (words[key] for key, judgment in in_effect.items() if is_persons(judgment) and key in words)
    return [*in_effect.values(), *behind]


def _marked(row: AnyRow) -> JudgmentSet:
    stored = JudgmentSet.FromString(row.body)
    for judgment in (*stored.judgments, *stored.unbound):
        judgment.reused_from_evaluation_id = judgment.reused_from_evaluation_id or stored.evaluation_id
    return stored


async def append(
    connection: AsyncConnection, evaluation: Evaluation, sets: Sequence[tuple[JudgmentSet, bool]]
) -> None:
    """Appends people's sets, each with whether it is complete. The caller has locked the evaluation."""
    names = ("evaluation_id", "sequence", "attempt_id", "revision", "complete", "has_lapsed", "body", "calls")
    rows = [
        (evaluation.id, sequence, new.attempt_id, new.revision, complete, False, new.SerializeToString(), b"")
        for sequence, (new, complete) in enumerate(sets, start=evaluation.last_sequence + 1)
    ]
    await connection.execute(bulk_insert(judgment_sets, *names), columns(rows, *names))
    state = update(evaluation_states).filter_by(evaluation_id=evaluation.id)
    await connection.execute(state.values(last_sequence=evaluation.last_sequence + len(rows)))
