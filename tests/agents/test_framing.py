"""Replies whose framing goes wrong, and bytes that belong to no reply."""

import asyncio
import gzip
import random
import time
import zlib
from itertools import pairwise

import pytest

from evalfacts.runtime.calls.exchange import Failure
from evalfacts.runtime.calls.sse import Stream
from evalfacts.v1.executor_pb2 import OUTCOME_UNKNOWN

CHUNKED = b"transfer-encoding: chunked\r\n\r\n"
EVENT = b"data: one\n\n"
ZIPPED = gzip.compress(EVENT)
TWO_MEMBERS = gzip.compress(EVENT[:4]) + gzip.compress(EVENT[4:])


class UntilDone(Stream):
    document = None

    def add(self, name, data):
        self.closed = data == "done"


def post(endpoint, timeout_s=3, **options):
    return endpoint.post(b"{}", timeout_s=timeout_s, **options)


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def reply(body):
    return b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)


def in_parts(*parts, gap_s=0.05):
    """Leaves the connection open."""

    async def respond(reader, writer):
        for part in parts:
            writer.write(part)
            await asyncio.sleep(gap_s)
        await reader.read()

    return respond


# The end of a head with the good start of its body, and the rest.
BROKEN = {
    "chunk size": (CHUNKED + chunk(EVENT), b"no length\r\n"),
    "chunk too long": (CHUNKED + chunk(EVENT), b"1\r\nabc\r\n"),
    "trailer": (CHUNKED + chunk(EVENT), b"0\r\nno colon\r\n\r\n"),
    "trailer too long": (CHUNKED + chunk(EVENT), b"0\r\nx: " + b"a" * 2_000_000),
    "gzip": (b"content-encoding: gzip\r\ncontent-length: 18\r\n\r\n" + ZIPPED[:10], b"\xff" * 8),
    "gzip checksum": (b"content-encoding: gzip\r\n" + CHUNKED + chunk(ZIPPED[:-8]), chunk(b"\0" * 8)),
    "gzip after a chunk's end": (
        b"content-encoding: gzip\r\n" + CHUNKED + chunk(ZIPPED[:-8])[:-2],
        b"\r\n" + chunk(b"\0" * 8),
    ),
    "gzip cut short": (b"content-encoding: gzip\r\n" + CHUNKED + chunk(ZIPPED[:-4]), b"0\r\n\r\n"),
    "gzip with no data": (b"content-encoding: gzip\r\n" + CHUNKED + chunk(ZIPPED[:10]), b"0\r\n\r\n"),
    "an encoding that was not asked for": (b"content-encoding: br\r\n" + CHUNKED, chunk(EVENT)),
    "deflate cut short": (
        b"content-encoding: deflate\r\n" + CHUNKED + chunk(zlib.compress(EVENT)[:-6]),
        b"0\r\n\r\n",
    ),
}


@pytest.mark.parametrize("gap_s", [None, 0, 0.05])
@pytest.mark.parametrize("kind", [b"application/json", b"text/event-stream"])
@pytest.mark.parametrize("fault", BROKEN)
async def test_a_body_that_cannot_be_parsed_is_a_break_at_once(raw_server, endpoint, fault, kind, gap_s):
    start, rest = BROKEN[fault]
    start = b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\n%b" % (kind, start)
    server = await raw_server(in_parts(start + rest) if gap_s is None else in_parts(start, rest, gap_s=gap_s))
    exchange = await post(endpoint(server.url), stream=UntilDone())
    assert (exchange.failure, len(server.requests)) == (Failure.CONNECTION_BROKEN, 1)
    assert exchange.latency_ms < 2000
    await server.ended.wait()


async def test_broken_chunks_do_not_count_against_the_agent(raw_server, attempt):
    server = await raw_server(in_parts(b"HTTP/1.1 200 OK\r\n" + CHUNKED, b"no length\r\n"))
    made = await attempt({"http": {"url": server.url, "body_json": "{}"}}, timeout_s=3)
    assert (made.outcome, made.rule) == (OUTCOME_UNKNOWN, "connection_broken")


@pytest.mark.parametrize("gap_s", [0, 0.05])
async def test_a_stream_that_closed_before_the_fault_is_whole(raw_server, endpoint, gap_s):
    head, last = b"HTTP/1.1 200 OK\r\n" + CHUNKED, chunk(b"data: done\n\n") + b"no length\r\n"
    server = await raw_server(in_parts(head, chunk(EVENT), last, gap_s=gap_s))
    exchange = await post(endpoint(server.url), stream=UntilDone())
    assert (exchange.ok, exchange.text) == (True, "data: one\n\ndata: done\n\n")


async def test_a_call_ends_when_its_endpoint_is_closed_under_it(raw_server, endpoint):
    agent = endpoint((await raw_server(in_parts(b"HTTP/1.1 200 OK\r\n" + CHUNKED))).url)
    call = asyncio.create_task(post(agent))
    await asyncio.sleep(0.1)
    await agent.close()
    assert (await call).failure is Failure.CONNECTION_BROKEN


WHOLE = {
    "by its length": reply(EVENT),
    "in chunks": b"HTTP/1.1 200 OK\r\n"
    + CHUNKED
    + chunk(EVENT[:3])
    + chunk(EVENT[3:])
    + b"0\r\nx: 1\r\n\r\n",
    "up to a hang-up": b"HTTP/1.0 200 OK\r\n\r\n" + EVENT,
    "in gzip": b"HTTP/1.0 200 OK\r\nContent-Encoding: GZIP \r\n\r\n" + ZIPPED,
    "in two members": b"HTTP/1.0 200 OK\r\ncontent-encoding: gzip\r\n\r\n" + TWO_MEMBERS + b"\r\n",
    "in deflate": b"HTTP/1.0 200 OK\r\ncontent-encoding: deflate\r\n\r\n" + zlib.compress(EVENT),
    "after an interim reply": b"HTTP/1.1 103 Hints\r\ncontent-encoding: gzip\r\n\r\n" + reply(EVENT),
    "with bare line feeds": b"HTTP/1.1 200 OK\ncontent-length: 11\n\n" + EVENT,
    "with junk after it": reply(EVENT) + b"\0junk",
}


@pytest.mark.parametrize("form", WHOLE)
async def test_a_reply_is_the_same_wherever_it_is_cut(raw_server, endpoint, form):
    whole, cuts = WHOLE[form], random.Random(form)

    async def respond(reader, writer):
        places = [0, *sorted(cuts.sample(range(len(whole)), len(server.requests) - 1)), len(whole)]
        for start, end in pairwise(places):
            writer.write(whole[start:end])
            await asyncio.sleep(0.002)

    server = await raw_server(respond)
    for number in range(12):
        server.ended.clear()
        exchange = await post(endpoint(f"{server.url}/{number}"))
        assert (exchange.status, exchange.failure, exchange.text) == (200, None, EVENT.decode())
        await server.ended.wait()


async def test_each_call_on_a_connection_has_its_own_time(raw_server, endpoint):
    async def respond(reader, writer):
        for delay_s in (0, 1.3):
            await asyncio.sleep(delay_s)
            writer.write(reply(b"in time"))
            await reader.readuntil(b"{}")
        await reader.read()

    server = await raw_server(respond)
    agent = endpoint(server.url)
    exchanges = [await post(agent, timeout_s) for timeout_s in (0.9, 30, 0.2)]
    assert ([each.failure for each in exchanges], server.connections) == ([None, None, Failure.TIMEOUT], 1)
    assert 200 <= exchanges[2].latency_ms < 10_000


@pytest.mark.parametrize(
    ("status", "ending", "failure"),
    [(413, "reset", None), (413, "half-close", None), (200, "reset", Failure.CONNECTION_BROKEN)],
)
async def test_a_refusal_stands_though_the_request_was_not_read(endpoint, status, ending, failure):
    class Hasty(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport = transport

        def data_received(self, data):
            self.transport.pause_reading()
            self.transport.write(b"HTTP/1.0 %d No\r\n\r\ntoo large" % status)
            loop.call_later(0.1, self.transport.abort if ending == "reset" else self.transport.write_eof)
            accepted.append(self.transport)

    loop, accepted = asyncio.get_running_loop(), []
    async with await loop.create_server(Hasty, "127.0.0.1", 0) as server:
        agent = endpoint(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        exchange = await agent.post(b"a" * 20_000_000, timeout_s=10)
        accepted[0].abort()
    assert (exchange.status, exchange.failure) == (status, failure)
    assert exchange.text == ("" if failure else "too large")


async def test_a_call_is_made_though_keep_alive_ends_during_its_lease_check(serve, endpoint):
    async def renewing():
        await asyncio.sleep(0.3)
        return True

    agent = endpoint((await serve(lambda call: {})).url)
    await post(agent)
    await asyncio.sleep(0.8)
    assert (await post(agent, fresh=renewing)).ok


STRAY = {
    "a letter": b"H",
    "part of a status line": b"HTTP/1.1 50",
    "a head that would swallow the next": b"HTTP/1.1 500 Stray\r\nx-rest: ",
    "part of a reply": reply(b"stray")[:-1],
    "a reply": reply(b"stray"),
    "an interim reply": b"HTTP/1.1 100 Continue\r\n\r\n",
    "not HTTP": b"\0junk",
}


@pytest.mark.parametrize("when", ["with the body", "idle", "idle and unread", "during the lease check"])
@pytest.mark.parametrize("stray", STRAY)
async def test_a_connection_with_stray_bytes_is_not_used_again(raw_server, endpoint, stray, when):
    writers = []

    async def respond(reader, writer):
        writers.append(writer)
        own = reply(b"call %d" % len(server.requests))
        writer.write(own[:-1])
        await asyncio.sleep(0.02)
        writer.write(own[-1:] + (STRAY[stray] if when == "with the body" else b""))
        server.requests.append(await reader.readuntil(b"{}"))
        writer.write(reply(b"on the first connection"))

    async def say_it():
        if server.connections == 1:
            writers[0].write(STRAY[stray])
        await asyncio.sleep(0.02)
        return True

    server = await raw_server(respond)
    agent = endpoint(server.url)
    assert (await post(agent)).text == "call 1"
    if when == "idle":
        await say_it()
    elif when == "idle and unread":
        writers[0].write(STRAY[stray])
        time.sleep(0.02)  # noqa: ASYNC251 (a busy event loop has not read them yet)
    second = await post(agent, fresh=say_it if when == "during the lease check" else None)
    assert (second.ok, second.text, server.connections) == (True, "call 2", 2)
