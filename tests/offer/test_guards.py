"""Services that do not trust plans. A refused host is the test's own listener, which counts connections."""

import asyncio
import itertools
import json
from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
from aiohttp import web

from evalfacts.local.session import connect
from evalfacts.runtime.host import hosting
from evalfacts.settings import SERVICES
from evalfacts.v1.executor_pb2 import CheckAgentRequest, ResumeRunRequest, StartRunRequest
from evalfacts.v1.judge_pb2 import (
    CheckRubricRequest,
    OverrideJudgmentsRequest,
    RejudgeRequest,
    ResumeEvaluationRequest,
)
from evalfacts.v1.suite_pb2 import Case
from tests.audit.helpers import rejudge, run_plan
from tests.support.mock_server import verdict
from tests.support.refusals import refusal_of
from tests.support.runs import (
    OK,
    POLITE,
    attempts_of,
    judgments_of,
    make_plan,
    outcomes,
    resume,
    run_suite,
    suite_for,
)


@pytest.fixture
def offering(stack, project, tmp_path):
    """`async with offering(**entry) as api` runs the four services, as `serve` would, with that offer."""
    numbers = itertools.count()

    @asynccontextmanager
    async def start(**entry):
        path, address = tmp_path / f"{next(numbers)}.yaml", f"unix:{stack.home}/{project}"
        path.write_text(json.dumps({"projects": {project: entry, "other": {"pools": "private"}}}))
        settings = replace(stack, project=project, pools=(project,), offer_file=str(path) if entry else "")
        settings = replace(settings, listen=address, addresses=dict.fromkeys(SERVICES, address))
        async with hosting(SERVICES, settings), connect(settings, work=False) as session:
            yield session.api

    return start


@pytest.fixture
async def outside():
    def count(_, writer):
        listener.connections += 1
        writer.close()

    async with await asyncio.start_server(count, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        listener = SimpleNamespace(address=address, url=f"http://{address}", connections=0)
        yield listener


async def test_no_way_out_reaches_a_host_that_is_not_offered(offering, serve, outside, monkeypatch):
    monkeypatch.setenv("KEY", "offered")
    agent, judge = await serve(lambda _: OK), await serve(verdict)
    redirecting = await serve(lambda _: web.Response(status=307, headers={"location": outside.url}))
    oauth = {"token_url": outside.url, "client_id": "evals", "client_secret_env": "KEY"}
    async with offering(hosts=[judge.url, redirecting.url], credentials={"KEY": agent.url}) as api:
        for config in (
            {"http": {"url": outside.url}},
            {"openai": {"base_url": outside.url, "model": "m"}},
            {"grpc": {"address": outside.address}},
            {"http": {"url": agent.url, "oauth": oauth}},
            {"http": {"url": judge.url, "api_key_env": "KEY"}},
            {"python": {"function": "os:getenv"}},
        ):
            suite = suite_for(agent)
            suite.agent.CopyFrom(CheckAgentRequest(agent=config).agent)
            assert (await refusal_of(make_plan(api, suite))).reason == "NOT_OFFERED"
            assert (
                await refusal_of(api.executor.CheckAgent(CheckAgentRequest(agent=config)))
            ).reason == "NOT_OFFERED"

        run = (await run_suite(api, suite_for(agent, judge, criteria=[POLITE]))).run
        elsewhere = suite_for(agent, outside, criteria=[POLITE])
        for call in (
            lambda: make_plan(api, elsewhere),
            lambda: make_plan(api, elsewhere, rejudge_of_plan_id=run.plan_id),
            lambda: api.judge.CheckRubric(CheckRubricRequest(judge=elsewhere.judge)),
            lambda: api.executor.StartRun(StartRunRequest(plan_id=run.plan_id, pool="private")),
            lambda: api.executor.ResumeRun(ResumeRunRequest(run_id=run.id, pool="private")),
            lambda: api.judge.Rejudge(RejudgeRequest(run_id=run.id, pool="private")),
            lambda: api.judge.ResumeEvaluation(ResumeEvaluationRequest(run_id=run.id, pool="private")),
            lambda: api.judge.OverrideJudgments(
                OverrideJudgmentsRequest(
                    run_id=run.id, overrides=[{"criterion_id": "intent"}], pool="private"
                )
            ),
        ):
            assert (await refusal_of(call())).reason == "NOT_OFFERED"
        for kind, value, said in (
            ("python", "os:getenv", "is not offered"),
            ("json_schema", json.dumps({"$ref": outside.url}), "nothing is fetched"),
            ("json_schema", json.dumps({"$ref": f"file://{__file__}"}), "nothing is fetched"),
        ):
            suite = suite_for(agent, criteria=[{"id": "c", "check": {"kind": kind, "value": value}}])
            assert said in str(await refusal_of(make_plan(api, suite)))

        (attempt,) = await attempts_of(api, (await run_suite(api, suite_for(redirecting))).run.id)
        assert attempt.error_code == "http_307"
    assert outside.connections == 0


async def test_only_headers_and_the_query_read_a_variable(offering, serve, monkeypatch):
    monkeypatch.setenv("OTHER", "not offered")
    agent = await serve(lambda _: OK)
    suite = suite_for(agent)
    suite.agent.http.body_json, suite.agent.http.params_json = (
        '{"a": "${OTHER} {{input}}"}',
        '{"b": "${OTHER}"}',
    )
    async with offering(hosts=agent.url) as api:
        await run_suite(api, suite, [Case(input="${OTHER}")])
        assert agent.calls[0].body == {"a": "${OTHER} ${OTHER}", "b": "${OTHER}"}

        suite.agent.http.headers["x-other"] = "${OTHER}"
        while_set = str(await refusal_of(make_plan(api, suite)))
        monkeypatch.delenv("OTHER")
        assert str(await refusal_of(make_plan(api, suite))) == while_set


async def test_a_plan_that_is_older_than_the_offer_waits_until_it_is_offered_again(offering, serve, project):
    agent, judge = await serve(lambda _: OK), await serve(verdict)
    suite = suite_for(agent, judge, criteria=[POLITE], policy={"max_replacements": 0})

    async def cause_of_judgment(api):
        (found,) = await judgments_of(api, run.id)
        return next(each.cause for each in found.judgments if each.criterion_id == "polite")

    async with offering(hosts=[agent.url, judge.url]) as api:
        plan = await make_plan(api, suite)
    async with offering() as api:
        advice = f"add it to projects.{project}.hosts in the file that EVALFACTS_OFFER names"
        assert advice in str(await refusal_of(make_plan(api, suite)))
        run = await run_plan(api, plan.id)
        assert (run.cause, outcomes(run), agent.calls) == ("not_offered", (0, 0, 0, 0), [])
        assert advice in run.cause_detail
        assert (await resume(api, run.id)).run.cause == "not_offered"
    async with offering(hosts=agent.url) as api:
        assert outcomes((await resume(api, run.id)).run) == (1, 0, 0, 0)
        assert (await cause_of_judgment(api), judge.calls) == ("not_offered", [])
    async with offering(hosts=judge.url) as api:
        await rejudge(api, run.id)
        assert (await cause_of_judgment(api), len(judge.calls)) == ("", 1)
