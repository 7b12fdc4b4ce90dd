"""Which workers do a command's work, where the services are elsewhere."""

import json

from evalfacts.local.session import connect
from evalfacts.v1.executor_pb2 import GetRunRequest
from evalfacts.v1.judge_pb2 import GetEvaluationRequest
from tests.support.mock_server import hang, verdict
from tests.support.runs import OK
from tests.support.waiting import until


async def test_a_command_names_a_pool_and_more_work_on_the_run_stays_there(
    cli, stack, session, api, serve, project, tmp_path
):
    agent = await serve(lambda call: OK)
    suite = {
        "agent": {"http": {"url": agent.url}},
        "criteria": [{"id": "ok", "check": {"contains": "ok"}}],
        "cases": [{"input": "hi"}],
    }
    (tmp_path / "suite.json").write_text(json.dumps(suite))
    remote = {"EVALFACTS_ADDRESS": session.address}
    async with connect(stack, work=True, pool=project):
        assert (await cli("run", "suite.json", env={**remote, "EVALFACTS_POOL": project})).returncode == 0
        for command in ("rerun", "rejudge"):
            assert (await cli(command, "latest", env=remote)).returncode == 0
    run = await api.executor.GetRun(GetRunRequest(run_id="latest"))
    evaluation = await api.judge.GetEvaluation(GetEvaluationRequest(evaluation_id=run.id))
    assert (len(agent.calls), run.pool, evaluation.number, evaluation.pool) == (2, project, 2, project)


async def test_resume_watches_a_run_that_remote_workers_have_even_while_its_judge_is_down(
    cli, session, serve, tmp_path
):
    agent, judge = await serve(lambda call: hang()), await serve(verdict)
    suite = {
        "agent": {"http": {"url": agent.url}},
        "judge": {"base_url": judge.url, "model": "m"},
        "criteria": [{"id": "kind", "text": "Is kind."}],
        "cases": [{"input": "hi"}],
    }
    (tmp_path / "suite.json").write_text(json.dumps(suite))
    remote = {"EVALFACTS_ADDRESS": session.address}
    await cli.start("run", "suite.json", env=remote)
    await until(lambda: agent.calls)
    await judge.stop()
    watching = await cli.start("resume", "latest", env=remote)
    assert (await watching.stderr.readline()).startswith(b"Resuming run")
