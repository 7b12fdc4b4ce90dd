"""A service's first contact with a NATS that is not ready for it."""

import asyncio
import json

import nats
import pytest

from evalfacts.errors import Refused
from evalfacts.local.programs import find_nats
from evalfacts.runtime.events.bus import Bus
from evalfacts.settings import Settings
from tests.support.waiting import until


@pytest.fixture
async def without_jetstream(tmp_path, monkeypatch):
    """The Settings of a nats-server on which a test can answer for JetStream."""
    monkeypatch.setattr("evalfacts.runtime.events.bus._REQUEST_S", 0.2)
    options = ("--addr", "127.0.0.1", "--port", "-1", "--ports_file_dir", tmp_path)
    server = await asyncio.create_subprocess_exec(find_nats(), *options)
    try:
        ports = await until(lambda: "".join(path.read_text() for path in tmp_path.glob("*.ports")))
        yield Settings(home=tmp_path, actor="tester", nats_url=json.loads(ports)["nats"][0])
    finally:
        server.kill()
        await server.wait()


async def connect(settings):
    bus = Bus(settings, ["judge"])
    try:
        await bus.connect()
    finally:
        await bus.close()


@pytest.fixture
async def requests(without_jetstream):
    """What JetStream is asked. Like a cluster with no leader, it does not answer by itself."""
    async with await nats.connect(without_jetstream.nats_url) as client:
        subscription = await client.subscribe("$JS.API.>")
        await client.flush()
        yield subscription
        await subscription.unsubscribe()


async def test_an_unanswered_request_is_made_again(without_jetstream, requests):
    connecting = asyncio.create_task(connect(without_jetstream))
    first, second = await requests.next_msg(5), await requests.next_msg(5)
    assert first.subject == second.subject == "$JS.API.STREAM.INFO.EVALFACTS_ADVANCED"
    state = dict.fromkeys(("messages", "bytes", "first_seq", "last_seq", "consumer_count"), 0)
    await second.respond(json.dumps({"config": {"name": "EVALFACTS_ADVANCED"}, "state": state}).encode())
    await connecting


@pytest.mark.parametrize("request_s", [0.1, 3])
async def test_silence_is_refused_at_the_limit_on_connecting(
    without_jetstream, requests, monkeypatch, request_s
):
    monkeypatch.setattr("evalfacts.runtime.events.bus._REQUEST_S", request_s)
    monkeypatch.setattr("evalfacts.runtime.events.bus._CONNECT_S", 0.6)
    with pytest.raises(Refused, match=r"Cannot use NATS JetStream at .*: no answer"):
        async with asyncio.timeout(2.5):
            await connect(without_jetstream)


async def test_a_server_without_jetstream_is_refused_at_once_with_its_cause(without_jetstream):
    with pytest.raises(Refused, match="ServiceUnavailable"):
        async with asyncio.timeout(2.5):
            await connect(without_jetstream)
