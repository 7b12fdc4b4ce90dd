import asyncio
import shutil
import subprocess

import grpc
import pytest

from evalfacts.v1.agent_pb2 import InvokeResponse
from evalfacts.v1.agent_pb2_grpc import AgentServicer, add_AgentServicer_to_server
from evalfacts.v1.executor_pb2 import OUTCOME_INFRASTRUCTURE, OUTCOME_PRODUCT, OUTCOME_UNKNOWN
from evalfacts.v1.suite_pb2 import AgentConfig, Case
from evalfacts_executor.agents import check_agent
from tests.support import runs
from tests.support.mock_server import hang
from tests.support.waiting import until


class Bot(AgentServicer):
    """Does what the input says."""

    def __init__(self):
        self.calls = []

    async def Invoke(self, request, context):
        self.calls.append((request, dict(context.invocation_metadata())))
        if request.input == "hang":
            await hang()
        if request.input == "busy" and len(self.calls) < 3:
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "", (("grpc-retry-pushback-ms", "1"),))
        if code := getattr(grpc.StatusCode, request.input, None):
            await context.abort(code, "as asked")
        answer = "x" * 5_000_000 if request.input == "large" else "ok 好"
        return InvokeResponse(reply={"answer": answer, "usage": {"input_tokens": 2}}, conversation_id="own")


@pytest.fixture
async def bot():
    bot = Bot()
    bot.server = grpc.aio.server()
    add_AgentServicer_to_server(bot, bot.server)
    bot.address = f"127.0.0.1:{bot.server.add_insecure_port('127.0.0.1:0')}"
    bot.config = {"grpc": {"address": bot.address}}
    await bot.server.start()
    yield bot
    await bot.server.stop(0)


async def test_a_conversation_carries_the_contract_and_the_metadata(bot, attempt, monkeypatch):
    monkeypatch.setenv("KEY", "k")
    config = {
        "address": bot.address,
        "api_key_env": "KEY",
        "headers": {"X-Team": "a"},
        "params_json": '{"a":1}',
    }
    made = await attempt({"grpc": config}, Case(id="c", turns=["One", "Two"]))
    (first, _), (second, metadata) = bot.calls
    assert (first.conversation_id, second.conversation_id, second.params_json) == (made.id, "own", '{"a":1}')
    assert [turn.content for turn in second.messages] == ["One", "ok 好", "Two"]
    assert (metadata["authorization"], metadata["x-team"]) == ("Bearer k", "a")
    assert made.id in metadata["traceparent"] and "ok 好" in made.raw_reply
    assert (made.rule, made.http_status, made.reply.usage.input_tokens) == ("succeeded", 0, 4)


@pytest.mark.parametrize(
    ("asked", "outcome", "rule"),
    [
        ("UNAUTHENTICATED", OUTCOME_INFRASTRUCTURE, "bad_credentials"),
        ("PERMISSION_DENIED", OUTCOME_INFRASTRUCTURE, "forbidden"),
        ("UNIMPLEMENTED", OUTCOME_INFRASTRUCTURE, "not_found"),
        ("UNAVAILABLE", OUTCOME_INFRASTRUCTURE, "unavailable"),
        ("DEADLINE_EXCEEDED", OUTCOME_INFRASTRUCTURE, "unavailable"),
        ("INTERNAL", OUTCOME_PRODUCT, "grpc_error"),
        ("CANCELLED", OUTCOME_PRODUCT, "grpc_error"),
        ("large", OUTCOME_PRODUCT, "reply_too_large"),
        ("hang", OUTCOME_PRODUCT, "timeout"),
    ],
)
async def test_a_status_takes_its_http_kins_outcome_and_is_not_retried(bot, attempt, asked, outcome, rule):
    made = await attempt(bot.config, asked, timeout_s=0.5 if asked == "hang" else 20)
    assert (made.outcome, made.rule, len(bot.calls)) == (outcome, rule, 1)
    assert made.error_code == (f"grpc_{asked.lower()}" if asked.isupper() else rule)


async def test_resource_exhausted_is_waited_out(bot, attempt):
    made = await attempt(bot.config, "busy")
    assert (made.rule, made.throttle_count) == ("succeeded", 2)


async def test_a_server_that_goes_away_is_unknown_after_sending_and_infrastructure_before(bot, agent_of):
    call = agent_of(bot.config)
    open_call = asyncio.create_task(call("hang"))
    await until(lambda: bot.calls)
    await bot.server.stop(0)
    assert ((await open_call).outcome, len(bot.calls)) == (OUTCOME_UNKNOWN, 1)
    assert (await call()).rule == "no_connection"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
async def test_tls_needs_a_certificate_that_is_trusted(attempt, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    await asyncio.to_thread(subprocess.run, [*command.split(), *options], check=True, capture_output=True)
    server = grpc.aio.server()
    add_AgentServicer_to_server(Bot(), server)
    credentials = grpc.ssl_server_credentials([(key.read_bytes(), certificate.read_bytes())])
    config = {
        "grpc": {"address": f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', credentials)}", "tls": True}
    }
    await server.start()
    try:
        assert (await attempt(config)).rule == "no_connection"
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert (await attempt(config)).rule == "succeeded"
    finally:
        await server.stop(0)


async def test_preflight_names_a_bad_address_or_header(bot):
    for config, place in [
        ({"address": f"http://{bot.address}"}, "address"),
        ({"address": bot.address, "headers": {"x-a": "é"}}, "headers"),
    ]:
        (problem,) = (await check_agent(AgentConfig(grpc=config))).problems
        assert problem.field == f"agent.grpc.{place}"


async def test_a_whole_run(bot, api):
    suite = runs.Suite(name="suite", n=3, agent=bot.config, criteria=[runs.SAYS_OK])
    assert ((await runs.run_suite(api, suite, cases=2)).passed, len(bot.calls)) == (6, 6)
