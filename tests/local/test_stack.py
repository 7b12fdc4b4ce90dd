import asyncio
import os
import shutil
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import replace
from unittest.mock import Mock

import asyncpg
import nats
import psutil
import pytest

from evalfacts.errors import Refused
from evalfacts.local.locks import locked
from evalfacts.local.session import admin_url, local_servers, stop
from evalfacts.local.stack import Stack
from tests.support.waiting import until

# Stands for a command: prints the servers' URLs, and uses the stack until its input ends.
HOLD = """
import asyncio, sys
from evalfacts.local.session import local_servers
from evalfacts.settings import Settings

async def main():
    async with local_servers(Settings.from_environment()) as settings:
        print(settings.database_url, settings.nats_url, flush=True)
        sys.stdin.read()

asyncio.run(main())
"""


@asynccontextmanager
async def command(settings, **environment):
    environment = {
        **os.environ,
        "EVALFACTS_HOME": str(settings.home),
        "EVALFACTS_IDLE_S": "30",
        **environment,
    }
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", HOLD, env=environment, start_new_session=True, **pipes
    )
    try:
        yield process
    finally:
        process.stdin.close()
        await process.wait()


async def query(settings, sql):
    connection = await asyncpg.connect(admin_url(settings))
    try:
        return await connection.fetchval(sql)
    finally:
        await connection.close()


def stack_of(settings):
    return Stack(settings.home, settings.idle_s)


def pids(settings):
    return {daemon.name: daemon.pid() for daemon in stack_of(settings).daemons if daemon.is_running()}


async def test_commands_that_start_together_share_one_stack(settings):
    async with command(settings) as one, command(settings) as two, command(settings) as three:
        urls = {await process.stdout.readline() for process in (one, two, three)}
        assert len(urls) == 1 and b"nats://" in urls.pop()
        assert await query(settings, "select count(*) from pg_roles where rolname like 'evalfacts\\_%'") == 4
    assert [process.returncode for process in (one, two, three)] == [0, 0, 0]
    assert stack_of(settings).postgres.log.read_text().count("starting PostgreSQL") == 1


async def test_the_stack_outlives_a_killed_command_and_keeps_none_of_its_secrets(settings):
    async with command(settings, AGENT_KEY="secret") as process:
        await process.stdout.readline()
        before = pids(settings)
        os.killpg(process.pid, signal.SIGKILL)
    async with local_servers(settings):
        assert pids(settings) == before and len(before) == 3
    assert "AGENT_KEY" not in psutil.Process(before["keeper"]).environ()


async def test_down_is_refused_during_use_and_loses_nothing(settings):
    assert stop(settings) is False
    async with local_servers(settings):
        await query(settings, "create table kept as select 7 as number")
        with pytest.raises(Refused, match="is using the local stack"):
            stop(settings)
    assert stop(settings) is True
    assert pids(settings) == {}
    assert stop(settings) is False
    async with local_servers(settings):
        assert await query(settings, "select number from kept") == 7


async def test_killed_servers_come_back_at_the_same_addresses(settings):
    stack = stack_of(settings)
    async with local_servers(settings) as resolved:
        await query(settings, "create table kept as select 7 as number")
        for server in (stack.nats, stack.postgres):
            killed = server.pid()
            os.kill(killed, signal.SIGKILL)
            await until(lambda s=server, old=str(killed): s.lock.read_text() != old and s.is_ready())
        assert await query(settings, "select number from kept") == 7
        await (await nats.connect(resolved.nats_url)).close()


async def test_pid_files_left_by_a_power_cut_are_ignored(settings):
    stack = stack_of(settings)
    async with local_servers(settings):
        await query(settings, "create table kept as select 7 as number")
    for daemon in (stack.keeper, stack.nats, stack.postgres):
        os.kill(daemon.pid(), signal.SIGKILL)
    await until(lambda: not pids(settings))
    # After the reboot, some other program has those numbers.
    bystander = await asyncio.create_subprocess_exec("cat", stdin=asyncio.subprocess.PIPE)
    for daemon in stack.daemons:
        daemon.lock.write_text(str(bystander.pid))
    pid_file = stack.postgres.folder / "data/postmaster.pid"
    pid_file.write_bytes(b"%d\n%s" % (bystander.pid, pid_file.read_bytes().partition(b"\n")[2]))

    assert stop(settings) is False
    async with local_servers(settings):
        assert await query(settings, "select number from kept") == 7
    bystander.stdin.close()
    assert await bystander.wait() == 0


async def test_an_idle_stack_stops_but_never_during_use(settings):
    settings = replace(settings, idle_s=0.05)
    users = stack_of(settings).users
    async with local_servers(settings):
        before, since = pids(settings), users.stat().st_mtime
        await until(lambda: users.stat().st_mtime > since + 4 * settings.idle_s)
        assert pids(settings) == before and len(before) == 3
    await until(lambda: not pids(settings))


async def test_a_head_start_costs_no_second_starter_and_an_empty_home_one_connection(settings, monkeypatch):
    popen, connect = Mock(wraps=subprocess.Popen), Mock(wraps=asyncpg.connect)
    monkeypatch.setattr(subprocess, "Popen", popen)
    monkeypatch.setattr(asyncpg, "connect", connect)
    stack_of(settings).head_start()
    for connections in (1, 2):
        async with local_servers(settings):
            assert (popen.call_count, connect.call_count) == (1, connections)


async def test_a_migrated_stack_does_not_wait_for_a_turn_to_migrate(stack):
    with locked(stack_of(stack).root / "migrate.lock"):
        async with asyncio.timeout(10), local_servers(stack) as resolved:
            assert resolved.database_url == stack.database_url


async def test_a_stack_that_stopped_since_its_head_start_starts_again(settings):
    stack = stack_of(replace(settings, idle_s=0.05))
    stack.head_start()
    # As while a large suite is read.
    await until(lambda: stack.keeper.log.exists() and not stack.postgres.is_running())
    await until(lambda: not stack.keeper.is_running())
    async with local_servers(settings):
        assert await query(settings, "select 1") == 1


async def test_postgres_does_not_stay_when_nats_cannot_be_run(settings, tmp_path, monkeypatch):
    (tmp_path / "nats-server").touch(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(Refused, match="nats-server"):
        async with local_servers(replace(settings, idle_s=0.05)):
            pass
    async with asyncio.timeout(10):
        await until(lambda: not pids(settings))


async def test_deleting_the_home_stops_its_servers(settings):
    stack = stack_of(settings)
    async with local_servers(settings):
        since = stack.users.stat().st_mtime
        await until(lambda: stack.users.stat().st_mtime > since)  # the keeper has begun
        processes = [psutil.Process(pid) for pid in pids(settings).values()]
    stack.short_root().unlink()
    shutil.rmtree(settings.home, ignore_errors=True)

    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await until(lambda: all(map(has_ended, processes)))


@pytest.mark.parametrize("head_start", [False, True])
async def test_a_server_that_cannot_start_is_reported_with_its_log(settings, head_start):
    async with local_servers(settings):
        pass
    stop(settings)
    (stack_of(settings).postgres.folder / "data/postgresql.auto.conf").write_text("shared_buffers = many\n")
    if head_start:
        stack_of(settings).head_start()
    with pytest.raises(Refused, match=r"(?s)postgres did not start.*shared_buffers"):
        async with local_servers(settings):
            pass


async def test_a_home_that_is_a_file_is_refused(tmp_path, settings):
    (tmp_path / "file").touch()
    with pytest.raises(Refused, match=r"Cannot use .*EVALFACTS_HOME"):
        async with local_servers(replace(settings, home=tmp_path / "file")):
            pass


async def test_commits_are_durable_and_large_values_compressed(stack):
    assert await query(stack, "show fsync") == await query(stack, "show synchronous_commit") == "on"
    assert await query(stack, "show default_toast_compression") == "lz4"


async def test_the_callers_postgres_variables_do_not_redirect_it(stack, monkeypatch):
    for name, value in {"PGPORT": "1", "PGUSER": "x", "PGDATABASE": "x", "PGSSLMODE": "require"}.items():
        monkeypatch.setenv(name, value)
    assert await query(stack, "select current_user") == "evalfacts"


async def test_only_its_user_can_reach_the_stack(stack):
    local = stack_of(stack)
    assert local.root.stat().st_mode & 0o077 == 0
    assert (local.postgres.folder / ".s.PGSQL.5432").is_socket()
    assert await query(stack, "show listen_addresses") == ""

    token, _, address = stack.nats_url.removeprefix("nats://").partition("@")
    server = psutil.Process(local.nats.pid())
    assert {connection.laddr.ip for connection in server.net_connections()} == {"127.0.0.1"}
    assert token not in " ".join(server.cmdline())
    reader, writer = await asyncio.open_connection(*address.split(":"))
    writer.write(b"CONNECT {}\r\nPING\r\n")
    assert b"Authorization Violation" in await reader.read()
    writer.close()
