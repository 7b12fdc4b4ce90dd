"""Endpoints echo every secret that they get, and nothing that the services keep or send out has one."""

import asyncio
import base64
import json
import re
import secrets
from dataclasses import replace
from string import ascii_letters
from urllib.parse import quote_plus

import grpc
import nats
import pytest
from aiohttp import web

from evalfacts.local.programs import find_postgres
from evalfacts.local.session import admin_url, connect
from evalfacts.settings import SERVICES
from evalfacts.v1.agent_pb2 import InvokeResponse
from evalfacts.v1.agent_pb2_grpc import AgentServicer, add_AgentServicer_to_server
from evalfacts.v1.suite_pb2 import Case, Suite
from tests.audit.helpers import export, unpacked
from tests.support.collector import collecting
from tests.support.mock_server import chat
from tests.support.runs import POLITE, attempts_of, run_suite
from tests.support.streams import stream_messages

HEX = r"\\\\x([0-9a-f]{2})*"
FUNCTION = """
import os
from urllib.parse import quote

def answer(input):
    print("printed", quote(os.environ["FOR_PYTHON"]))
    if input == "fail":
        raise OSError("x" * 380 + quote(os.environ["FOR_PYTHON"]) + " echoed")
    return "echoed " + " ".join(os.environ.values())

def check(text):
    return False, answer("")[-1900:]
"""


def echo(*values):
    said = " ".join(values)
    escaped = json.dumps(said).replace("/", "\\/").replace("+", "\\u002B")
    return f"echoed {said} {quote_plus(said)} {escaped} {base64.b64encode(said.encode()).decode()}"


def echo_of(call):
    return echo(*call.request.headers.getall("authorization", ()), *call.request.query.values())


def as_agent(call):
    said, wanted = echo_of(call), call.body["messages"][-1]["content"]
    if wanted == "fail":
        return web.Response(status=500, text=said, headers={"x-request-id": said[:200]})
    if wanted == "reply":
        return {**chat(said), "answer": said}
    chunks = [{"choices": [{"delta": {"content": said[at : at + 9]}}]} for at in range(0, len(said), 9)]
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    return web.Response(text=f"{events}data: [DONE]\n\n", content_type="text/event-stream")


def as_judge(call):
    if call.number % 2:
        return web.Response(status=400, text=echo_of(call))
    polite = {"note": echo_of(call), "evidence": "", "status": "VIOLATED"}
    return chat(json.dumps({"criteria": {"polite": polite}, "score": 2, "explanation": echo_of(call)}))


class Bot(AgentServicer):
    async def Invoke(self, request, context):
        said = echo(dict(context.invocation_metadata())["authorization"])
        if request.input == "fail":
            await context.abort(grpc.StatusCode.INTERNAL, said)
        return InvokeResponse(reply={"answer": said, "metadata_json": json.dumps({"said": said})})


@pytest.fixture
async def bot():
    server = grpc.aio.server()
    add_AgentServicer_to_server(Bot(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    yield f"127.0.0.1:{port}"
    await server.stop(0)


@pytest.fixture
async def issuer():
    """Its second client is refused, in words that repeat the request."""

    async def grant(request):
        login = request.headers["authorization"]
        if (decoded := base64.b64decode(login.split()[1]).decode()).startswith("refused"):
            return web.Response(status=401, text=f"echoed {login} {decoded}")
        return web.json_response({"access_token": token})

    token, runner = planted(), web.ServerRunner(web.Server(grant))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}", token
    await runner.cleanup()


@pytest.fixture
def collector():
    with collecting() as collector:
        yield collector


def planted():
    return "/+".join("".join(secrets.choice(ascii_letters) for _ in range(20)) for _ in range(2))


def traces_of(secret):
    """Short enough to be in one piece of a stream, and too long to be anywhere by chance."""
    found = {secret[at : at + 9] for at in range(len(secret) - 8)}
    found |= {base64.b64encode(secret[shift:].encode())[:24].decode() for shift in range(3)}
    return [each.encode() for each in found]


async def test_no_secret_is_in_a_row_event_log_span_or_bundle(
    cli, stack, project, serve, bot, issuer, collector, tmp_path
):
    agent, judge, (token_url, token) = await serve(as_agent), await serve(as_judge), issuer
    variables = {name: planted() for name in ("AGENT", "CLIENT", "JUDGE", "FOR_PYTHON", "UNOFFERED")}
    variables["EVALFACTS_PLANNER_DATABASE_PASSWORD"] = planted()
    credentials = {
        "AGENT": [agent.url, f"http://{bot}"],
        "CLIENT": [token_url, agent.url],
        "JUDGE": judge.url,
    }
    offer = {"credentials": credentials, "python": {"bot:answer": "FOR_PYTHON", "bot:check": "FOR_PYTHON"}}
    (tmp_path / "offer.yaml").write_text(json.dumps({"projects": {project: offer}}))
    (tmp_path / "bot.py").write_text(FUNCTION)

    addresses = {name: f"unix:{stack.home}/{project}-{name[0]}" for name in SERVICES}
    shared = {f"EVALFACTS_{name.upper()}_ADDRESS": address for name, address in addresses.items()}
    shared |= {"EVALFACTS_OFFER": "offer.yaml", "EVALFACTS_POOLS": project, "EVALFACTS_DEBUG": "1"}
    shared |= collector.environment
    servers = []
    for name, address in addresses.items():
        own = variables if name in ("executor", "judge") else {}
        servers.append(await cli.start("serve", name, "--listen", address, env=shared | own))
    for server in servers:
        assert await server.stdout.readline(), await server.stderr.read()
    outputs = [asyncio.create_task(cli.finish(server)) for server in servers]

    keyed = {"url": agent.url, "api_key_env": "AGENT", "query": {"key": "${AGENT}"}}
    oauth = {"token_url": token_url, "client_id": "evals", "client_secret_env": "CLIENT"}
    agents = [
        {"http": keyed},
        {"http": {**keyed, "stream": {"delta": "choices[0].delta.content"}}},
        {"openai": {"base_url": agent.url, "model": "m", "stream": True, "oauth": oauth}},
        {"http": {"url": agent.url, "oauth": {**oauth, "client_id": "refused"}}},
        {"grpc": {"address": bot, "api_key_env": "AGENT"}},
        {"python": {"function": "bot:answer"}},
    ]
    cases = [Case(id=text, input=text) for text in ("reply", "fail", "stream")]
    bundles, client = [], await nats.connect(stack.nats_url)
    events = await client.subscribe("evalfacts.>")

    async def run_with(number, config):
        check = {"id": "own", "check": {"kind": "python", "value": "bot:check"}}
        suite = Suite(name=f"s{number}", agent=config, criteria=[POLITE, check][: 1 + ("python" in config)])
        suite.judge.MergeFrom(
            Suite(judge={"base_url": judge.url, "model": "j", "api_key_env": "JUDGE"}).judge
        )
        run = (await run_suite(session.api, suite, cases)).run
        for attempt in await attempts_of(session.api, run.id):
            assert b"[redacted]" in attempt.SerializeToString(), attempt
        await export(session.api, run.id, tmp_path / f"{number}.zip")
        bundles.extend(unpacked(tmp_path / f"{number}.zip").values())
        return run

    async with connect(replace(stack, project=project, addresses=addresses), work=False) as session:
        run, *_ = await asyncio.gather(*(run_with(*each) for each in enumerate(agents)))
    for server in servers:
        server.terminate()
    logs = "".join(each.stdout + each.stderr for each in await asyncio.gather(*outputs))
    dump = await cli(admin_url(stack), program=find_postgres() / "pg_dump")
    sent = [await events.next_msg() for _ in range(events.pending_msgs)]
    sent += [message async for _, message in stream_messages(client)]
    await client.close()

    spans = b"".join(span.SerializeToString() for _, span in collector.spans)
    bytea = b"".join(bytes.fromhex(cell[3:]) for cell in dump.stdout.split() if re.fullmatch(HEX, cell))
    # Each place, and something that shows that it was read.
    places = {
        "text columns": (dump.stdout.encode(), "echoed"),
        "bytea columns": (bytea, "echoed Bearer [redacted]"),
        "events": (b"".join(each.data + str(each.headers).encode() for each in sent), run.id),
        "logs": (logs.encode(), "bot:check printed: printed [redacted]"),
        "spans": (spans, run.id),
        "bundles": (b"".join(bundles), "echoed Bearer [redacted]"),
    }
    assert {call.request.headers["authorization"] for call in (*agent.calls, *judge.calls)} == {
        f"Bearer {value}" for value in (variables["AGENT"], variables["JUDGE"], token)
    }
    for place, (content, control) in places.items():
        assert control.encode() in content, place
        for name, value in {**variables, "the access token": token}.items():
            assert not any(trace in content for trace in traces_of(value)), f"{name} is in the {place}"
