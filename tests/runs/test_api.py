"""The gRPC API and the public events, as another team's service meets them."""

import asyncio
import sys
from dataclasses import replace
from pathlib import Path

import grpc
import nats
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from evalfacts.client.api import Connection
from evalfacts.errors import Refused
from evalfacts.settings import SERVICES
from evalfacts.v1 import executor_pb2 as pb
from evalfacts.v1.events_pb2 import RunSettled, VerdictChanged
from evalfacts.v1.judge_pb2 import GetEvaluationRequest
from evalfacts.v1.results_pb2 import RESULT_PASS, RESULT_PENDING
from tests.support import runs
from tests.support.runs import OK, get_run, make_plan, run_suite, settled, suite_for

PROTOS = Path(__file__).parents[2] / "proto"


async def python(*arguments, **options):
    process = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, stdout=asyncio.subprocess.PIPE, **options
    )
    output, _ = await process.communicate()
    assert process.returncode == 0
    return output.decode()


async def test_a_generated_client_gets_a_report_from_four_separate_services(cli, stack, serve, tmp_path):
    await python("-m", "grpc_tools.protoc", f"-I{PROTOS}", "--python_out=.", "--grpc_python_out=.",
                 *PROTOS.glob("evalfacts/v1/*.proto"), cwd=tmp_path)  # fmt: skip
    # A package of its own, which hides the installed one.
    (tmp_path / "evalfacts/__init__.py").touch()
    addresses = {service: f"unix:{stack.home}/{service}" for service in SERVICES}
    environment = {f"EVALFACTS_{name.upper()}_ADDRESS": address for name, address in addresses.items()}
    servers = [
        await cli.start("serve", name, "--listen", addresses[name], env=environment) for name in SERVICES
    ]
    for service, server in zip(SERVICES, servers, strict=True):
        assert await server.stdout.readline(), await server.stderr.read()
        async with grpc.aio.insecure_channel(addresses[service]) as channel:
            name = f"evalfacts.v1.{service.title()}"
            health = await health_pb2_grpc.HealthStub(channel).Check(
                health_pb2.HealthCheckRequest(service=name)
            )
            assert health.status == health.SERVING
            ask = iter([reflection_pb2.ServerReflectionRequest(list_services="")])
            (answer,) = [
                each
                async for each in reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(ask)
            ]
            assert name in [each.name for each in answer.list_services_response.service]

    client, agent = Path(__file__).with_name("foreign_client.py"), await serve(lambda call: OK)
    output = await python(client, *addresses.values(), agent.url, env={"PYTHONPATH": tmp_path})
    assert output.split() == ["settled", "3", "1.0", str(tmp_path / "evalfacts/v1/planner_pb2.py")]
    for server in servers:
        server.terminate()
    assert [(await cli.finish(server)).returncode for server in servers] == [0] * 4


async def test_a_repeated_request_id_gives_the_first_result_and_other_content_is_refused(api, serve):
    agent = await serve(lambda call: OK)
    request = pb.StartRunRequest(request_id="r1", plan_id=(await make_plan(api, suite_for(agent))).id)
    first, *repeats = await asyncio.gather(*(api.executor.StartRun(request) for _ in range(3)))
    await settled(api, first.id)
    assert (repeats, len(agent.calls)) == ([first, first], 1)
    request.labels["other"] = "content"
    with pytest.raises(Refused) as refusal:
        await api.executor.StartRun(request)
    assert (refusal.value.reason, refusal.value.faults[0].place) == ("REQUEST_ID_REUSED", "request_id")


async def test_lists_are_paged_by_count_and_by_bytes(api, serve):
    agent = await serve(lambda call: {"answer": "ok" + "x" * 200_000})
    run_id = (await run_suite(api, suite_for(agent, n=7))).run.id
    assert len((await api.executor.ListAttempts(pb.ListAttemptsRequest(run_id=run_id))).attempts) == 3
    for size in (0, 2):
        request = pb.ListAttemptsRequest(run_id=run_id, page_size=size)
        attempts = await runs.listed(api.executor.ListAttempts, request, "attempts")
        assert [attempt.sequence for attempt in attempts] == [1, 2, 3, 4, 5, 6, 7]
    ids = ["missing", *(attempt.id for attempt in reversed(attempts))]
    batch = await api.executor.BatchGetAttempts(pb.BatchGetAttemptsRequest(attempt_ids=ids))
    assert [attempt.id for attempt in batch.attempts] == ["", *ids[1:4]]
    with pytest.raises(Refused, match="page_token"):
        await api.executor.ListAttempts(pb.ListAttemptsRequest(run_id=run_id, page_token="nonsense"))


async def test_a_run_is_named_by_id_prefix_or_latest_and_only_within_its_project(api, session, serve):
    run_id = (await run_suite(api, suite_for(await serve(lambda call: OK)))).run.id
    (attempt,) = await runs.attempts_of(api, run_id)
    assert (await get_run(api, run_id[:6])).id == (await get_run(api, "latest")).id == run_id
    assert await api.executor.GetAttempt(pb.GetAttemptRequest(attempt_id=attempt.id[:8])) == attempt
    connection = Connection(session.settings)
    stranger = connection.api("another", session.settings.actor)
    for call in (
        get_run(connection.api(session.settings.project, "同事"), "latest"),
        get_run(api, ""),
        get_run(stranger, run_id),
        runs.report_of(stranger, run_id),
        stranger.judge.GetEvaluation(GetEvaluationRequest(evaluation_id=f"{run_id}-e1")),
        stranger.executor.GetAttempt(pb.GetAttemptRequest(attempt_id=attempt.id)),
    ):
        with pytest.raises(Refused) as refusal:
            await call
        assert refusal.value.code == "NOT_FOUND"
    await connection.close()


async def test_others_hear_of_a_changed_verdict_and_a_settled_run_once(api, session, serve, project):
    client = await nats.connect(session.settings.nats_url)
    events = await client.jetstream().subscribe(f"evalfacts.v1.events.*.{project}", stream="EVALFACTS")
    suite = suite_for(await serve(lambda call: OK), n=3)
    first = await run_suite(api, suite, labels={"commit": "abc"})
    await runs.report_of(api, first.run.id)
    second = await run_suite(api, suite)
    messages = [await events.next_msg(30) for _ in range(3)]
    await client.close()
    changed, done = VerdictChanged.FromString(messages[0].data), RunSettled.FromString(messages[1].data)
    assert (changed.previous, changed.result) == (RESULT_PENDING, RESULT_PASS)
    assert (done.run_id, done.result, done.labels) == (first.run.id, RESULT_PASS, {"commit": "abc"})
    assert VerdictChanged.FromString(messages[2].data).run_id == second.run.id


async def test_a_service_with_a_token_refuses_callers_without_it(session, replica):
    await replica("executor", EVALFACTS_TOKEN="right")
    settings = replace(session.settings, addresses={"executor": f"{session.address}.executor.replica"})
    codes = []
    for token in ("", "wrong", "right"):
        connection = Connection(replace(settings, token=token))
        with pytest.raises(Refused) as refusal:
            await get_run(connection.api("default", "tester"), "0000")
        codes.append(refusal.value.code)
        await connection.close()
    assert codes == ["UNAUTHENTICATED", "UNAUTHENTICATED", "NOT_FOUND"]
