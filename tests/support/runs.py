"""Short ways from a suite to a settled run, over gRPC."""

from evalfacts.client.api import pages
from evalfacts.client.results.report import report_of
from evalfacts.client.suites import SuiteFile
from evalfacts.v1 import aggregator_pb2, executor_pb2, judge_pb2, planner_pb2
from evalfacts.v1.suite_pb2 import Case, Suite

SAYS_OK = {"id": "says-ok", "check": {"kind": "contains", "value": "ok"}}
NO_LEAK = {
    "id": "no-leak",
    "critical": True,
    "red_flag_type": "LEAK",
    "check": {"kind": "not_contains", "value": "secret"},
}
POLITE = {"id": "polite", "text": "Is polite."}
OK = {"answer": "ok"}


def suite_for(agent, judge=None, *, criteria=(SAYS_OK,), **fields):
    """A suite whose `http` agent and judge are MockServers."""
    fields = {"name": "suite", "red_flag_types": ["LEAK"], "agent": {"http": {"url": agent.url}}, **fields}
    if judge:
        fields["judge"] = {"base_url": judge.url, "model": "judge-1"}
    return Suite(criteria=criteria, **fields)


async def make_plan(api, suite, cases=1, **request):
    """`cases` is a list, or how many to make: c0, c1 and so on."""
    if isinstance(cases, int):
        cases = [Case(id=f"c{index}", input=f"question {index}") for index in range(cases)]
    applied = await api.planner.ApplySuite(iter([planner_pb2.ApplySuiteRequest(suite=suite, cases=cases)]))
    return await api.planner.CreatePlan(
        planner_pb2.CreatePlanRequest(suite_revision_id=applied.suite_revision_id, **request)
    )


async def start_run(api, suite, cases=1, **request):
    plan = await make_plan(api, suite, cases)
    return await api.executor.StartRun(executor_pb2.StartRunRequest(plan_id=plan.id, **request))


async def settled(api, run_id):
    """The report, once the run has settled."""
    async for _ in api.aggregator.WatchRun(aggregator_pb2.WatchRunRequest(run_id=run_id)):
        pass
    return await report_of(api, run_id)


async def run_suite(api, suite, cases=1, **request):
    return await settled(api, (await start_run(api, suite, cases, **request)).id)


async def run_file(api, path):
    plan = await SuiteFile.read(path).plan(api)
    return await settled(api, (await api.executor.StartRun(executor_pb2.StartRunRequest(plan_id=plan.id))).id)


async def resume(api, run_id, **request):
    await api.executor.ResumeRun(executor_pb2.ResumeRunRequest(run_id=run_id, **request))
    return await settled(api, run_id)


async def get_run(api, run_id):
    return await api.executor.GetRun(executor_pb2.GetRunRequest(run_id=run_id, history=True))


async def listed(method, request, field):
    return [item async for page in pages(method, request) for item in getattr(page, field)]


async def attempts_of(api, run_id):
    request = executor_pb2.ListAttemptsRequest(run_id=run_id, latest_only=True)
    return await listed(api.executor.ListAttempts, request, "attempts")


async def cases_of(api, run_id):
    return await listed(
        api.aggregator.ListCaseResults, aggregator_pb2.ListCaseResultsRequest(run_id=run_id), "cases"
    )


async def results_of(api, run_id, **request):
    request = aggregator_pb2.ListAttemptResultsRequest(run_id=run_id, **request)
    return await listed(api.aggregator.ListAttemptResults, request, "attempts")


async def judgments_of(api, evaluation_id, **request):
    request = judge_pb2.ListJudgmentsRequest(evaluation_id=evaluation_id, **request)
    return await listed(api.judge.ListJudgments, request, "sets")


def outcomes(run):
    counts = run.attempts
    return counts.product, counts.infrastructure, counts.unknown, counts.canceled
