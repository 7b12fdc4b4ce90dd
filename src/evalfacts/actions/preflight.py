"""Before a stored plan is used again: what it calls may have gone since it was made."""

from evalfacts import limits
from evalfacts.client.api import Api, pages
from evalfacts.errors import Fault, Refused
from evalfacts.rules.judge_settings import judge_to_call
from evalfacts.rules.rubric import PYTHON
from evalfacts.v1.executor_pb2 import CheckAgentRequest, Run
from evalfacts.v1.judge_pb2 import CheckRubricRequest, GetEvaluationRequest
from evalfacts.v1.planner_pb2 import GetPlanRequest, ListPlanCasesRequest, Plan
from evalfacts.v1.suite_pb2 import Criterion


async def check_rerun(api: Api, plan: Plan) -> None:
    request = CheckAgentRequest(agent=plan.content.suite.agent, import_path=plan.import_path)
    faults = [Fault(each.field, each.message) for each in (await api.executor.CheckAgent(request)).problems]
    if faults := faults + await _judging_faults(api, plan):
        raise Refused("The plan cannot run again.", reason="PREFLIGHT_FAILED", faults=faults)


async def check_rejudge(api: Api, plan: Plan) -> None:
    if faults := await _judging_faults(api, plan):
        raise Refused("The run cannot be judged again.", reason="PREFLIGHT_FAILED", faults=faults)


async def check_resume(api: Api, run: Run) -> None:
    """Not the agent: an outage or a bad key there only pauses the run again."""
    if faults := await _judging_faults(api, await judging_plan(api, run)):
        message = f"Run {run.id} could not be judged, so it was not resumed."
        raise Refused(message, reason="PREFLIGHT_FAILED", faults=faults)


async def judging_plan(api: Api, run: Run) -> Plan:
    """After a rejudge this is not the plan that was run."""
    evaluation = await api.judge.GetEvaluation(GetEvaluationRequest(evaluation_id=run.id))
    return await api.planner.GetPlan(GetPlanRequest(plan_id=evaluation.plan_id))


async def _judging_faults(api: Api, plan: Plan) -> list[Fault]:
    judge, criteria = judge_to_call(plan.content), await _python_checks(api, plan)
    if not (judge or criteria):
        return []
    request = CheckRubricRequest(judge=judge, criteria=criteria, import_path=plan.import_path)
    places = {f"criteria[{index}].check": f"criterion {each.id}" for index, each in enumerate(criteria)}
    problems = (await api.judge.CheckRubric(request)).problems
    return [Fault(places.get(each.field, each.field), each.message) for each in problems]


async def _python_checks(api: Api, plan: Plan) -> list[Criterion]:
    """One for each function. Only a plan with functions keeps its folders, so others' cases are not read."""
    criteria = list(plan.content.suite.criteria)
    if plan.import_path:
        async for page in pages(api.planner.ListPlanCases, ListPlanCasesRequest(plan_id=plan.id)):
            criteria += (own for each in page.cases for own in each.case.criteria if own.check.kind == PYTHON)
    by_function = {each.check.value: each for each in criteria if each.check.kind == PYTHON}
    return list(by_function.values())[: limits.CRITERIA]
