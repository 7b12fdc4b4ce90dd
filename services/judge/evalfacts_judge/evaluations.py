"""Makes, advances and reads evaluation revisions."""

import orjson
from sqlalchemy import BigInteger, Text, bindparam, func, literal, select, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from evalfacts.errors import Refused
from evalfacts.rules.roles import ALL_PROJECTS
from evalfacts.runtime.events.bus import advanced_subject
from evalfacts.runtime.events.outbox import enqueue
from evalfacts.runtime.service import Runtime
from evalfacts.runtime.storage.changes import changed_after
from evalfacts.runtime.storage.database import AnyRow, Database, unindexed
from evalfacts.runtime.storage.paging import read_page
from evalfacts.v1.events_pb2 import Advanced
from evalfacts.v1.executor_pb2 import GetRunRequest, Run
from evalfacts.v1.judge_pb2 import Evaluation, ListEvaluationsRequest, ListEvaluationsResponse
from evalfacts.v1.planner_pb2 import Plan
from evalfacts_judge.tables import evaluation_states, evaluations
from evalfacts_judge.versions import evaluator_versions

# With no model to call, concurrency is only the size of a batch.
_CHECKER_BATCH = 512

_e, _s = evaluations.c, evaluation_states.c
_ALL = select(evaluations, evaluation_states, (func.live_workers(_s.pool) > 0).label("attended")).join(
    evaluation_states, _s.evaluation_id == _e.id
)
_NAMED = (
    _ALL.where(
        unindexed(_e.project) == bindparam("project"),
        (_e.id == bindparam("name")) | (_e.run_id == bindparam("name")),
    )
    .order_by(_e.number.desc())
    .limit(1)
)
_ADVANCE = select(
    func.advance(
        bindparam("run"), bindparam("available", type_=BigInteger), bindparam("run_pool"), bindparam("pool")
    )
)
_UNFINISHED = select(_s.evaluation_id).where(
    _s.pool.in_(bindparam("pools", type_=Text)),
    _s.busy,
    ~_s.superseded,
    _s.fault == "",
    (_s.taken < _s.available) | (_s.returned > 0),
)


def _to_evaluation(row: AnyRow) -> Evaluation:
    return Evaluation(
        id=row.id,
        run_id=row.run_id,
        number=row.number,
        plan_id=row.plan_id,
        project=row.project,
        actor=row.actor,
        create_time=row.created_at,
        update_time=row.updated_at,
        pool=row.pool,
        attended=row.attended,
        attempts_done=row.taken - row.held - row.returned,
        last_sequence=row.last_sequence,
        superseded=row.superseded,
        fault=row.fault,
        all=not row.reuses,
        calls_made=row.calls_made,
        calls_saved=row.calls_saved,
        lapsed_overrides=row.lapsed_overrides,
        evaluator_versions=orjson.loads(row.evaluator_versions),
    )


async def find(db: Database, project: str, name: str) -> Evaluation | None:
    """The evaluation with this id, or the current one of the run with this id."""
    row = await db.row(_NAMED, {"project": project, "name": name})
    return _to_evaluation(row) if row else None


async def by_id(db: Database, evaluation_id: str) -> Evaluation:
    (row,) = await db.rows(_ALL.where(_e.id == evaluation_id))
    return _to_evaluation(row)


async def current(connection: AsyncConnection, run: Run) -> Evaluation:
    if row := (await connection.execute(_NAMED, {"project": run.project, "name": run.id})).first():
        return _to_evaluation(row)
    raise Refused(f"Run {run.id} was purged just now.", reason="RUN_PURGED", code="NOT_FOUND")


async def page(db: Database, project: str, request: ListEvaluationsRequest) -> ListEvaluationsResponse:
    owner = unindexed(_e.project) if request.run_id else _e.project
    query = _ALL if project == ALL_PROJECTS else _ALL.where(owner == project)
    if request.run_id:
        query = query.where(_e.run_id == request.run_id)
    in_pools = [_s.pool.in_(list(request.pools))] if request.pools else []
    if request.HasField("updated_after"):
        changed = changed_after(
            request.updated_after, _s.evaluation_id, *in_pools, _s.busy.in_([False, True])
        )
        query = query.where(_e.id == changed)
    else:
        query = query.where(*in_pools)
    rows, token = await read_page(db, query, request, keys=[_e.serial], weight=literal(1), descending=True)
    return ListEvaluationsResponse(evaluations=map(_to_evaluation, rows), next_page_token=token)


async def unfinished(runtime: Runtime) -> list[str]:
    return [
        row.evaluation_id for row in await runtime.db.rows(_UNFINISHED, {"pools": runtime.settings.pools})
    ]


def _progress(run: Run, pool: str = "") -> dict[str, str | int]:
    return {"run": run.id, "available": run.last_sequence, "run_pool": run.pool, "pool": pool}


async def lock_current(connection: AsyncConnection, run: Run, pool: str = "") -> Evaluation:
    """Locks the run's current evaluation for the transaction, and hands it to `pool` if one is given."""
    await connection.execute(_ADVANCE, _progress(run, pool))
    return await current(connection, run)


async def follow(runtime: Runtime, run: Run) -> None:
    """Queues a run's new attempts, making its first evaluation if need be."""
    ((new,),) = await runtime.db.rows(_ADVANCE, _progress(run))
    if new is None:
        plan = await runtime.plans.plan(runtime.api(run.project), run.plan_id)
        async with runtime.db.transaction() as connection:
            await _add(connection, run, 1, plan, run.actor, run.pool, reuses=True)
        await runtime.db.rows(_ADVANCE, _progress(run))
    runtime.outbox.notify()


async def catch_up(runtime: Runtime, project: str, run_id: str) -> float:
    await follow(runtime, await runtime.api(project).executor.GetRun(GetRunRequest(run_id=run_id)))
    return 0  # It costs the same for any number of attempts, so nothing is gained by waiting for more.


async def supersede(
    connection: AsyncConnection,
    run: Run,
    previous: Evaluation,
    plan: Plan,
    actor: str,
    pool: str,
    *,
    reuses: bool,
) -> Evaluation:
    """Adds the next evaluation. The caller has locked `previous`."""
    closed = update(evaluation_states).filter_by(evaluation_id=previous.id)
    await connection.execute(closed.values(superseded=True, updated_at=func.clock_timestamp()))
    await _add(connection, run, previous.number + 1, plan, actor, pool, reuses=reuses)
    return await lock_current(connection, run)


async def _add(
    connection: AsyncConnection, run: Run, number: int, plan: Plan, actor: str, pool: str, *, reuses: bool
) -> None:
    evaluation_id, event = f"{run.id}-e{number}", Advanced(project=run.project, run_id=run.id)
    suite = plan.content.suite
    added = insert(evaluations).values(
        id=evaluation_id,
        run_id=run.id,
        number=number,
        project=run.project,
        actor=actor,
        plan_id=plan.id,
        concurrency=suite.judge.concurrency if suite.HasField("judge") else _CHECKER_BATCH,
        reuses=reuses,
        evaluator_versions=orjson.dumps(evaluator_versions()).decode(),
        event=event.SerializeToString(),
    )
    # Two replicas may hear of a new run at once.
    if await connection.scalar(added.on_conflict_do_nothing().returning(_e.id)):
        state = {"evaluation_id": evaluation_id, "pool": pool, "run_pool": run.pool}
        await connection.execute(insert(evaluation_states).values(state))
        await connection.execute(enqueue(advanced_subject("judge", pool), event))
