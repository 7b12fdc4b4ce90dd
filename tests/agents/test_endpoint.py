import asyncio
import gzip
import socket
import subprocess
import sys

import pytest
from aiohttp import web

from evalfacts import limits
from evalfacts.runtime.calls.chat import chat_url
from evalfacts.runtime.calls.exchange import Failure
from evalfacts.runtime.calls.http import check_endpoint
from evalfacts.runtime.calls.target import Target
from evalfacts.v1.suite_pb2 import HttpAgent, JudgeConfig

KEY = "sk-live/4f9a+8c7d6e5b"


def post(endpoint, timeout_s=20, **options):
    return endpoint.post(b"{}", timeout_s=timeout_s, **options)


@pytest.fixture
def unlistened():
    """A port of our own, on which nothing is accepted."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held, f"http://127.0.0.1:{held.getsockname()[1]}"


async def test_key_headers_and_query_are_sent(serve, endpoint, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    monkeypatch.setenv("TEAM", "a&b=${KEY} 中")
    server = await serve(lambda call: web.json_response({}, headers={"X-Request-Id": "req-1"}))
    config = {"api_key_env": "KEY", "headers": {"Api-Key": "k ${KEY}"}, "query": {"team": "${TEAM}"}}
    exchange = await post(endpoint(f"{server.url}/x?v=1", **config), headers={"traceparent": "t"})
    request = server.calls[0].request
    assert (exchange.ok, exchange.request_id, exchange.error) == (True, "req-1", "")
    assert dict(request.query) == {"v": "1", "team": "a&b=${KEY} 中"}
    sent = [request.headers[name] for name in ("authorization", "api-key", "traceparent")]
    assert sent == [f"Bearer {KEY}", f"k {KEY}", "t"]


async def test_nothing_is_sent_without_the_credential(serve, endpoint):
    server = await serve(lambda call: {})
    exchange = await post(endpoint(server.url, headers={"api-key": "${UNSET_KEY}"}))
    assert (exchange.failure, server.calls) == (Failure.MISSING_CREDENTIAL, [])
    assert "UNSET_KEY" in exchange.error


@pytest.mark.parametrize("status", [200, 401])
async def test_an_echoed_key_is_redacted(serve, endpoint, monkeypatch, status):
    monkeypatch.setenv("KEY", KEY)

    def echo(call):
        text = " ".join(
            [call.request.headers["authorization"], call.request.raw_path, KEY.replace("/", "\\/")]
        )
        return web.Response(status=status, text=text, headers={"x-request-id": KEY})

    server = await serve(echo)
    exchange = await post(endpoint(server.url, api_key_env="KEY", query={"key": "${KEY}"}))
    assert exchange.text.count("[redacted]") == 3
    assert "8c7d6e5b" not in repr(exchange)


@pytest.mark.parametrize("key", ["x", "EMPTY", "password", "2024-10-21", "not-needed", "lm-studio"])
async def test_a_trivial_key_is_left_in_answers_but_not_in_errors(serve, endpoint, monkeypatch, key):
    monkeypatch.setenv("KEY", key)
    server = await serve(lambda call: web.Response(status=[200, 401][call.number], text=f"text {key}."))
    agent = endpoint(server.url, api_key_env="KEY")
    assert (await post(agent)).text == f"text {key}."
    assert (await post(agent)).error.endswith("text [redacted].")


async def test_redirects_and_cookies_are_ignored(serve, endpoint):
    server = await serve(
        lambda call: web.Response(status=307, headers={"location": "/b", "set-cookie": "s=1"})
    )
    agent = endpoint(server.url.replace("127.0.0.1", "localhost"))
    assert [(await post(agent)).status for _ in range(2)] == [307, 307]
    assert [call.request.headers.get("cookie") for call in server.calls] == [None, None]


async def test_open_calls_are_not_capped(serve, endpoint):
    everyone = asyncio.Barrier(150)

    async def script(call):
        await everyone.wait()
        return {}

    agent = endpoint((await serve(script)).url)
    assert all(exchange.ok for exchange in await asyncio.gather(*(post(agent) for _ in range(150))))


async def test_a_refused_connection_sent_nothing(endpoint, unlistened):
    exchange = await post(endpoint(unlistened[1]))
    assert exchange.failure is Failure.NO_CONNECTION
    assert "refused" in exchange.error


async def test_a_handshake_that_never_ends_is_not_the_agents_timeout(endpoint, unlistened):
    held, url = unlistened
    held.listen()
    exchange = await post(endpoint(url.replace("http", "https")), timeout_s=0.1)
    assert exchange.failure is Failure.NO_CONNECTION


@pytest.mark.parametrize(
    "written",
    [
        b"",
        b"not http\r\n\r\n",
        b'HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{"answer":',
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\n{}\r\n",
    ],
)
async def test_a_break_after_sending_is_not_retried(raw_server, endpoint, written):
    async def respond(reader, writer):
        writer.write(written)

    server = await raw_server(respond)
    exchange = await post(endpoint(server.url))
    assert (exchange.failure, exchange.text, len(server.requests)) == (Failure.CONNECTION_BROKEN, "", 1)


async def test_a_break_on_a_reused_connection_is_not_retried(raw_server, endpoint):
    async def respond(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}")
        await reader.readuntil(b"{}")

    server = await raw_server(respond)
    agent = endpoint(server.url)
    assert [(await post(agent)).failure for _ in range(2)] == [None, Failure.CONNECTION_BROKEN]
    assert server.connections == 1


async def test_what_is_said_on_an_idle_connection_is_not_the_next_calls_reply(raw_server, endpoint):
    async def respond(reader, writer):
        writer.write(
            b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}HTTP/1.1 408 Idle\r\ncontent-length: 0\r\n\r\n"
        )
        await reader.read()

    server = await raw_server(respond)
    agent = endpoint(server.url)
    assert [(await post(agent)).status for _ in range(2)] == [200, 200]
    assert server.connections == 2


async def test_runs_share_a_connection_and_not_their_headers(serve, endpoint):
    server = await serve(lambda call: {"port": call.request.transport.get_extra_info("peername")[1]})
    first, second = endpoint(server.url, headers={"x-team": "a"}), endpoint(server.url)
    replies = [await post(first), await post(second)]
    await first.close()
    replies.append(await post(second))
    assert len({reply.text for reply in replies}) == 1
    assert [call.request.headers.get("x-team") for call in server.calls] == ["a", None, None]


async def test_an_idle_connection_is_closed_though_no_call_follows(raw_server, endpoint):
    async def respond(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}")
        await reader.read()

    server = await raw_server(respond)
    assert (await post(endpoint(server.url))).ok
    await server.ended.wait()


async def test_a_reply_that_only_its_timeout_ends_is_no_answer(raw_server, endpoint):
    async def respond(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n{}")
        await reader.read()

    exchange = await post(endpoint((await raw_server(respond)).url), timeout_s=0.3)
    assert (exchange.failure, exchange.ok) == (Failure.TIMEOUT, False)
    assert "did not answer within 0.3 s" in exchange.error


async def test_the_connection_is_closed_when_a_timeout_returns(endpoint, unlistened):
    held, url = unlistened
    held.listen()
    exchange = await post(endpoint(url), timeout_s=0.3)
    # Blocking reads: the event loop gets no further turn in which to close it.
    with held.accept()[0] as connection:
        connection.settimeout(5)
        received = b"".join(iter(lambda: connection.recv(65536), b""))
    assert exchange.failure is Failure.TIMEOUT
    assert received.endswith(b"{}")


async def test_a_reply_of_100_mb_is_not_read_to_its_end(raw_server, endpoint):
    written = []

    async def respond(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % (100 * limits.MIB))
        for count in range(100):
            writer.write(b"a" * limits.MIB)
            await writer.drain()
            written.append(count)

    server = await raw_server(respond)
    exchange = await post(endpoint(server.url))
    await server.ended.wait()
    assert (exchange.failure, exchange.text) == (Failure.REPLY_TOO_LARGE, "")
    assert len(written) < 50


@pytest.mark.parametrize(("extra", "failure"), [(0, None), (1, Failure.REPLY_TOO_LARGE)])
async def test_the_size_limit_holds_after_decompression(serve, endpoint, extra, failure):
    body = gzip.compress(b"a" * (limits.REPLY_BYTES + extra))
    server = await serve(lambda call: web.Response(body=body, headers={"content-encoding": "gzip"}))
    assert (await post(endpoint(server.url))).failure is failure


async def test_fresh_is_asked_before_every_send(serve, endpoint):
    answers = [True, False]

    async def fresh():
        return answers.pop(0)

    server = await serve(lambda call: web.Response(status=429, headers={"retry-after-ms": "1"}))
    exchange = await post(endpoint(server.url), fresh=fresh)
    assert (exchange.failure, exchange.throttle_count, len(server.calls)) == (Failure.NOT_SENT, 1, 1)


async def test_a_proxy_is_used_except_for_loopback_and_no_proxy(serve, endpoint, monkeypatch):
    proxy, direct = await serve(lambda call: {}), await serve(lambda call: {})
    proxy_url = proxy.url.replace("://", "://me:hunter2@")
    monkeypatch.setenv("http_proxy", proxy_url)
    monkeypatch.setenv("no_proxy", "inside.test")
    assert Target("http://inside.test", HttpAgent()).first_hop == ("inside.test", 80)
    # Checked before the call, so that only our own proxy is ever dialled.
    assert Target("http://agent.test", HttpAgent()).proxy == proxy_url
    assert (await post(endpoint("http://agent.test/chat"))).ok
    assert (await post(endpoint(direct.url))).ok
    assert ([call.request.host for call in proxy.calls], len(direct.calls)) == (["agent.test"], 1)
    assert proxy.calls[0].request.headers["proxy-authorization"] == "Basic bWU6aHVudGVyMg=="


async def test_preflight_connects_and_sends_no_request(raw_server, monkeypatch):
    server = await raw_server(None)
    checked = []
    for key in (KEY, "another"):
        monkeypatch.setenv("KEY", key)
        checked.append(await check_endpoint(server.url, JudgeConfig(api_key_env="KEY"), "judge"))
    await server.ended.wait()
    assert checked[0] == checked[1]
    assert [check.name for check in checked[0].checks] == ["judge.credentials", "judge.reachable"]
    assert not checked[0].problems and not server.requests


@pytest.mark.parametrize(
    ("url", "config", "field", "words"),
    [
        ("{dead}", {}, "base_url", "refused"),
        ("localhost:8000", {}, "base_url", "http://"),
        ("http://127.0.0.1:99999", {}, "base_url", "http://"),
        ("http://me:hunter2@127.0.0.1", {}, "base_url", "password"),
        ("{live}", {"api_key_env": "UNSET_KEY"}, "api_key_env", "UNSET_KEY is not set"),
        ("{live}", {"api_key_env": "sk-hunter2"}, "api_key_env", "name of an environment variable"),
        ("{live}", {"headers": {"a": "${BROKEN}"}}, "headers.a", "line break"),
        ("{live}", {"headers": {"a": "1\r\nb: 2"}}, "headers.a", "line break"),
        ("{live}", {"headers": {"a b": "1"}}, "headers", "'a b'"),
        ("{live}", {"query": {"key": "${UNSET_KEY}"}}, "query.key", "not set"),
    ],
)
async def test_preflight_names_the_place(serve, unlistened, monkeypatch, url, config, field, words):
    monkeypatch.setenv("BROKEN", "hunter2\n")
    url = url.format(live=(await serve(None)).url, dead=unlistened[1])
    (problem,) = (await check_endpoint(url, JudgeConfig(**config), "judge")).problems
    assert problem.field == f"judge.{field}"
    assert words in problem.message and "hunter2" not in problem.message


@pytest.mark.parametrize("query", ["", "?api-version=1"])
@pytest.mark.parametrize("path", ["/v1", "/v1/", "/v1/chat/completions", "/v1/chat/completions/"])
def test_the_chat_url_is_the_same_however_the_base_is_written(path, query):
    assert chat_url(f"http://h{path}{query}") == f"http://h/v1/chat/completions{query}"


def test_aiohttp_is_not_loaded_until_a_call_is_made():
    code = "import sys, evalfacts_executor.agents; print('aiohttp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
