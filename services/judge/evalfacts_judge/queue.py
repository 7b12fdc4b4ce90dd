"""Calls the queue of attempts to judge, which is in queue.sql."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import BigInteger, Executable, func, select, text

from evalfacts.runtime.service import Runtime
from evalfacts.runtime.storage.database import AnyRow, array
from evalfacts.runtime.work.lease import is_orphan
from evalfacts.v1.executor_pb2 import Attempt
from evalfacts.v1.judge_pb2 import JudgmentSet
from evalfacts_judge.judging import Judged
from evalfacts_judge.openings import cut_opening
from evalfacts_judge.tables import open_items

_STEP = text(
    "select * from step(:evaluation, :holder, :pools, :running, :want, :recover, :sequences,"
    " :finished, :attempts, :revisions, :bodies, :calls, :made, :saved, :lapsed, :opening, :places)"
)
_WITH_ORPHANS = (
    select(open_items.c.evaluation_id)
    .where(open_items.c.holder.is_not(None), is_orphan(open_items.c.holder))
    .distinct()
)


@dataclass
class Done:
    """What a worker made of one attempt. With no `judged`, there was nothing to judge or it gave up."""

    attempt: Attempt
    finished: bool = True
    judged: Judged | None = None
    bound: JudgmentSet | None = None
    start_ns: int = 0


async def step(
    runtime: Runtime,
    evaluation_id: str,
    results: Sequence[Done],
    holder: str,
    running: int,
    want: int,
    recover: bool,
) -> AnyRow:
    judged = [done.judged for done in results]
    opening, calls, places = cut_opening([each.log if each else None for each in judged])
    values = {
        "evaluation": evaluation_id,
        "holder": holder,
        "pools": list(runtime.settings.pools),
        "running": running,
        "want": want,
        "recover": recover,
        "sequences": [done.attempt.sequence for done in results],
        "finished": [done.finished for done in results],
        "attempts": [done.attempt.id for done in results],
        "revisions": [done.bound.revision if done.bound else None for done in results],
        "bodies": [done.bound.SerializeToString() if done.bound else None for done in results],
        "calls": calls,
        "opening": opening,
        "places": places,
        "made": [len(each.calls) if each else 0 for each in judged],
        "saved": [each.calls_saved if each else 0 for each in judged],
        "lapsed": [len(done.bound.lapsed) if done.bound else 0 for done in results],
    }
    row = await runtime.db.step(_STEP, values)
    if results:
        runtime.outbox.notify(more_to_come=bool(running or row.claims))
    return row


def requeue(evaluation_id: str, sequences: Sequence[int] = ()) -> Executable:
    return select(func.requeue(evaluation_id, array("again", BigInteger))).params(again=list(sequences))


async def set_aside(runtime: Runtime, name: str, fault: str) -> bool:
    ((stopped,),) = await runtime.db.rows(select(func.set_aside(name, fault.replace("\0", ""))))
    runtime.outbox.notify()
    return bool(stopped)


async def reap_orphans(runtime: Runtime) -> None:
    """Hands back what dead judges held. Unlike an agent's, a judge's call may be made again."""
    for (evaluation_id,) in await runtime.db.rows(_WITH_ORPHANS):
        await runtime.db.rows(requeue(evaluation_id))
        runtime.outbox.notify()
