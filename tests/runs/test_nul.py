import pytest

from evalfacts.errors import Refused
from evalfacts.v1.executor_pb2 import BatchGetAttemptsRequest, GetRunRequest, StartRunRequest
from evalfacts.v1.planner_pb2 import GetPlanRequest
from tests.support.runs import OK, make_plan, suite_for


async def test_a_nul_that_cannot_be_stored_is_refused_with_its_field(api, serve):
    plan = await make_plan(api, suite_for(await serve(lambda _: OK)))
    start = api.executor.StartRun
    for call, request, place in [
        (start, StartRunRequest(plan_id=plan.id, labels={"a": "b", "team": "x\0"}), "labels['team']"),
        (start, StartRunRequest(plan_id=plan.id, labels={"x\0": "b"}), "labels['x\\x00']"),
        (start, StartRunRequest(plan_id=plan.id, request_id="\0"), "request_id"),
        (start, StartRunRequest(plan_id="\0"), "plan_id"),
        (api.planner.GetPlan, GetPlanRequest(plan_id="a\0"), "plan_id"),
        (api.executor.GetRun, GetRunRequest(run_id="a\0"), "run_id"),
        (api.executor.BatchGetAttempts, BatchGetAttemptsRequest(attempt_ids=["a", "\0"]), "attempt_ids[1]"),
    ]:
        with pytest.raises(Refused) as caught:
            await call(request)
        assert (caught.value.code, caught.value.faults) == (
            "INVALID_ARGUMENT",
            [(place, "it has a NUL character")],
        )
