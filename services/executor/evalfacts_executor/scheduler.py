"""Calls the scheduler, which is in scheduler.sql, lifecycle.sql and outage.sql."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import JSON, bindparam, case, column, func, select, text, update

from evalfacts.rules.outline import outline
from evalfacts.runtime.faults import describe, may_pass, report_set_aside
from evalfacts.runtime.service import Runtime
from evalfacts.runtime.storage.database import AnyRow
from evalfacts.runtime.work.lease import is_orphan
from evalfacts.v1.executor_pb2 import OUTCOME_UNKNOWN, Attempt
from evalfacts_executor.attempts import OUTCOME_WORDS
from evalfacts_executor.runs import set_aside
from evalfacts_executor.sealed import note_sealed
from evalfacts_executor.tables import open_tries, run_states, runs

_ERROR_CHARS = 1000

_STEP = text(
    "select * from step(:run, :holder, :pools, :running, :want, :recover,"
    " :ids, :outcomes, :rules, :errors, :answered, :upstream, :bodies, :outlines)"
).columns(column("active"), column("canceled"), column("retry_in"), column("claims", JSON))
_RUNNING = select(run_states.c.run_id).where(
    run_states.c.pool.in_(bindparam("pools")), run_states.c.state == "running", run_states.c.cause == ""
)
_ORPHANS = (
    select(func.to_json(open_tries.table_valued(), type_=JSON).label("claim"), runs.c.project, runs.c.plan_id)
    .join_from(open_tries, runs, runs.c.id == open_tries.c.run_id)
    .where(is_orphan(open_tries.c.holder))
)

# A row of open_tries, as JSON.
Claim = Mapping[str, Any]


def blank_attempt(claim: Claim, case_id: str) -> Attempt:
    started = datetime.fromisoformat(claim["started_at"])
    attempt = Attempt(
        id=claim["attempt_id"],
        run_id=claim["run_id"],
        case_id=case_id,
        case_index=claim["case_index"],
        slot=claim["slot"],
        replaces_attempt_id=claim["replaces"],
    )
    start = attempt.start_time
    start.seconds, start.nanos = int(started.timestamp()), 1000 * started.microsecond
    return attempt


def _storable(value: str, chars: int) -> str:
    """For a text column. The whole value is in the attempt's body."""
    return value[:chars].replace("\0", "")


async def step(
    runtime: Runtime,
    run_id: str,
    sealed: Sequence[Attempt],
    holder: str = "",
    running: int = 0,
    want: int = 0,
    recover: bool = False,
) -> AnyRow:
    values = {
        "run": run_id,
        "holder": holder,
        "pools": list(runtime.settings.pools),
        "running": running,
        "want": want,
        "recover": recover,
        "ids": [attempt.id for attempt in sealed],
        "outcomes": [OUTCOME_WORDS[attempt.outcome] for attempt in sealed],
        "rules": [attempt.rule for attempt in sealed],
        "errors": [_storable(attempt.error, _ERROR_CHARS) for attempt in sealed],
        "answered": [attempt.http_status // 100 == 2 or not attempt.error_code for attempt in sealed],
        "upstream": [_storable(attempt.upstream_request_id, 256) for attempt in sealed],
        "bodies": [attempt.SerializeToString() for attempt in sealed],
        "outlines": [outline(attempt).SerializeToString() for attempt in sealed],
    }
    row = await runtime.db.step(_STEP, values)
    if sealed or not row.active:
        runtime.outbox.notify(more_to_come=row.active and bool(running or row.claims))
    note_sealed(runtime.tracer, sealed, canceled=row.canceled)
    return row


async def running_runs(runtime: Runtime) -> list[str]:
    return [row.run_id for row in await runtime.db.rows(_RUNNING, {"pools": runtime.settings.pools})]


async def pin_model(runtime: Runtime, run_id: str, model: str) -> str:
    """Pins the run to this model, unless another reply has pinned it. Returns the pin."""
    pin = run_states.c.pinned_model
    first = case((pin == "", model), else_=pin)
    rows = await runtime.db.rows(
        update(run_states).filter_by(run_id=run_id).values(pinned_model=first).returning(pin)
    )
    return str(rows[0].pinned_model) if rows else model


async def reap_orphans(runtime: Runtime) -> None:
    """Seals the open tries of dead executors as unknown. One run's fault holds up no other."""
    lost: dict[tuple[str, str, str], list[Claim]] = {}
    for claim, project, plan_id in await runtime.db.rows(_ORPHANS):
        lost.setdefault((claim["run_id"], project, plan_id), []).append(claim)
    for run, claims in lost.items():
        try:
            await _seal_lost(runtime, *run, claims)
        except Exception as error:
            if may_pass(error):
                raise
            if await set_aside(runtime, run[0], describe(what := "sealing lost calls", error)):
                report_set_aside("run", what, error)


async def _seal_lost(
    runtime: Runtime, run_id: str, project: str, plan_id: str, claims: Sequence[Claim]
) -> None:
    cases = await runtime.plans.cases(
        runtime.api(project), plan_id, (claim["case_index"] for claim in claims)
    )
    attempts = [blank_attempt(claim, cases[claim["case_index"]].case.id) for claim in claims]
    for attempt in attempts:
        attempt.outcome, attempt.rule, attempt.error_code = OUTCOME_UNKNOWN, "executor_lost", "executor_lost"
        attempt.error = "The executor stopped after it had committed to this call."
    await step(runtime, run_id, attempts)
