"""Rejudges and overrides over gRPC."""

from evalfacts.v1.judge_pb2 import Override, OverrideJudgmentsRequest, RejudgeRequest, Status
from tests.support.runs import make_plan


async def override(api, run, attempt_id, criterion_id, status, **fields):
    """The new binding."""
    one = Override(
        attempt_id=attempt_id, criterion_id=criterion_id, status=f"STATUS_{status}", reason="Mine.", **fields
    )
    response = await api.judge.OverrideJudgments(OverrideJudgmentsRequest(run_id=run.id, overrides=[one]))
    return response.binding_ids[0]


async def rejudge(api, run, suite=None, cases=1, **request):
    plan_id = (await make_plan(api, suite, cases, rejudge_of_plan_id=run.plan_id)).id if suite else ""
    return await api.judge.Rejudge(RejudgeRequest(run_id=run.id, plan_id=plan_id, **request))


def basis_of(result):
    return {
        each.requirement_id: Status.Name(each.status).removeprefix("STATUS_")
        for each in result.reference_basis
    }
