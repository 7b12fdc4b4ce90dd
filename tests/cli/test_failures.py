import logging
import os
import subprocess
from contextlib import asynccontextmanager
from dataclasses import replace
from unittest.mock import AsyncMock

import grpc
import pytest

from evalfacts.actions.watching import until_settled
from evalfacts.cli import terminal
from evalfacts.cli.process import plain_errors
from evalfacts.client.api import Connection
from evalfacts.errors import Refused
from evalfacts.settings import SERVICES, Settings
from evalfacts.v1.aggregator_pb2 import WatchRunResponse
from tests.support.cli import COMMAND


@pytest.mark.parametrize("debug", ["", "1"])
def test_an_unexpected_error_exits_2_with_a_traceback_only_for_debugging(debug, capsys, monkeypatch):
    monkeypatch.setenv("EVALFACTS_DEBUG", debug)
    with pytest.raises(SystemExit, match="2"), plain_errors():
        raise RuntimeError("first\nsecond")
    lines = capsys.readouterr().err.splitlines()
    assert lines[-1].startswith("error: RuntimeError: first (")
    assert (len(lines) > 1) == bool(debug)


def test_a_warning_that_repeats_is_shown_once(capsys):
    log = logging.Logger("exporter")
    log.addHandler(terminal._Log(tracebacks=False))
    for text in ("no collector; again in 1.1 s", "no collector; again in 2.3 s", "no database"):
        log.warning(text)
    assert capsys.readouterr().err.splitlines() == ["no collector; again in 1.1 s", "no database"]


def test_a_token_may_end_in_a_line_break_and_one_that_cannot_be_sent_is_refused(monkeypatch):
    monkeypatch.setenv("EVALFACTS_TOKEN", "abc\n")
    assert Settings.from_environment().token == "abc"
    monkeypatch.setenv("EVALFACTS_TOKEN", "sécret")
    with pytest.raises(Refused, match="EVALFACTS_TOKEN: must be printable ASCII"):
        Settings.from_environment()


def test_a_closed_pipe_is_quiet_and_is_not_taken_for_a_verdict(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        done = subprocess.run([COMMAND, "init"], cwd=tmp_path, stdout=closed, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")


@asynccontextmanager
async def aggregator_that(watch_run, folder):
    server = grpc.aio.server()
    handler = grpc.unary_stream_rpc_method_handler(watch_run, None, WatchRunResponse.SerializeToString)
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler("evalfacts.v1.Aggregator", {"WatchRun": handler})]
    )
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    await server.start()
    connection = Connection(replace(Settings(folder, "tester"), addresses=dict.fromkeys(SERVICES, address)))
    yield connection.api("default", "tester")
    await connection.close()
    await server.stop(0)


async def test_a_broken_watch_is_resumed(tmp_path):
    seen, broken = [], []

    async def watch_run(request, context):
        yield WatchRunResponse(progress={"judged": len(seen)})
        if not broken:
            broken.append(True)
            await context.abort(grpc.StatusCode.UNAVAILABLE, "restarting")
        yield WatchRunResponse(settled={"run_id": "r1"})

    async with aggregator_that(watch_run, tmp_path) as api:
        await until_settled(api, "r1", AsyncMock(side_effect=seen.append), print)
    assert [progress.judged for progress in seen] == [0, 1]


async def test_a_watch_that_stays_broken_ends_with_the_way_to_pick_it_up(tmp_path):
    async def watch_run(request, context):
        await context.abort(grpc.StatusCode.UNAVAILABLE, "down")

    async with aggregator_that(watch_run, tmp_path) as api:
        with pytest.raises(Refused, match="evalfacts resume r1"):
            await until_settled(api, "r1", AsyncMock(), print, patience_s=0.1)
