"""One worker process, as its parent sees it."""

import asyncio
import os
import signal
import socket
import subprocess
import time
from contextlib import AsyncExitStack, suppress
from typing import Any, Self

from evalfacts import limits
from evalfacts.rules.redaction import Redactor
from evalfacts.runtime.calls.exchange import Exchange, Failure, one_line, parse_json
from evalfacts.runtime.functions import child
from evalfacts.runtime.functions.importer import CannotImport, Importer
from evalfacts.runtime.functions.parameters import Parameter
from evalfacts.runtime.functions.printout import Printout

# For a worker's exit handlers, such as one that flushes traces.
_GRACE_S = 2.0
# Only we hold its input open, so however we end, it kills the worker's process group. A thread in the
# worker could not, while a function holds the GIL.
_WATCHDOG = 'read _; kill -s KILL -- "-$0"'


class Worker:
    parameters: list[Parameter]
    # A hash of the function's source.
    version: str
    _reader: asyncio.StreamReader

    def __init__(self, importer: Importer, name: str, channel: socket.socket) -> None:
        self._name, self._ended = name, False
        self._secrets = set(importer.secrets(name))
        # What a user's own function returns is theirs to see. Under `serve`, the secrets are the operator's.
        self._guards_results = importer.offer is not None
        self._redactor = Redactor(())
        self._printout = Printout(name, shared=self._guards_results)
        self._writer: asyncio.StreamWriter | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None
        # Not asyncio's subprocess, which forks: gRPC's threads do not survive that.
        self._process = subprocess.Popen(
            [importer.interpreter, "-u", child.__file__, str(channel.fileno()), *importer.arguments(name)],
            env=importer.environment(name),
            stdin=subprocess.DEVNULL,
            stdout=self._printout.descriptor,
            stderr=subprocess.STDOUT,
            pass_fds=[channel.fileno()],
            start_new_session=True,  # Ctrl-C must not reach an open call.
        )

    @classmethod
    async def start(cls, importer: Importer, name: str) -> Self:
        """Imports the function and does not call it. Raises CannotImport."""
        try:
            async with AsyncExitStack() as unless_ready:
                ours, theirs = socket.socketpair()
                unless_ready.enter_context(ours)
                with theirs:
                    worker = cls(importer, name, theirs)
                unless_ready.push_async_callback(worker._kill)
                await worker._greet(ours)
                unless_ready.pop_all()
        except (OSError, ValueError) as error:
            raise CannotImport(f"cannot start {importer.interpreter}: {error}") from None
        return worker

    async def _greet(self, channel: socket.socket) -> None:
        self._watchdog = _watchdog(self._process.pid)
        self._reader, self._writer = await asyncio.open_unix_connection(sock=channel)
        ready = await self._receive(limits.PYTHON_IMPORT_S)
        if ready.failure:
            raise CannotImport(f"cannot import {ready.error}")
        description = parse_json(ready.text)
        self.parameters = [Parameter(*each) for each in description["parameters"]]
        self.version = description["version"]
        self._secrets.update(description["secrets"])
        if self._guards_results:
            self._redactor = Redactor(self._secrets)

    @property
    def alive(self) -> bool:
        return not self._ended and not self._reader.at_eof()

    async def call(self, arguments: tuple[list[Any], dict[str, Any]], timeout_s: float) -> Exchange:
        """The text is the JSON of what it returned. When this returns, the function has stopped."""
        assert self._writer
        if self.alive:
            self._writer.write(child.frame(child.VALUE, arguments))
        exchange = await self._receive(timeout_s)
        self._printout.log(self._secrets)
        return exchange

    async def _receive(self, timeout_s: float) -> Exchange:
        start = time.perf_counter()
        try:
            async with asyncio.timeout(timeout_s):
                exchange = await self._read()
        except TimeoutError:
            exchange = Exchange(failure=Failure.TIMEOUT, error=f"it took longer than {timeout_s:g} s")
        except (asyncio.IncompleteReadError, OSError):
            exchange = Exchange(failure=Failure.CRASH)
        except asyncio.CancelledError:
            await self._kill()
            raise
        exchange.latency_ms = (time.perf_counter() - start) * 1000
        if exchange.failure is Failure.CRASH:
            await self.close()  # The socket closes before the process has its exit status.
            exchange.error = _ending(self._process.returncode)
        elif exchange.failure in (Failure.TIMEOUT, Failure.REPLY_TOO_LARGE):
            await self._kill()
        exchange.error = exchange.error and one_line(f"{self._name}: {exchange.error}", 600)
        return exchange

    async def _read(self) -> Exchange:
        header = await self._reader.readexactly(child.HEADER_BYTES)
        kind, size = header[:1], int.from_bytes(header[1:])
        if size > limits.REPLY_BYTES:
            error = f"it returned more than the limit of {limits.REPLY_BYTES // limits.MIB} MiB"
            return Exchange(failure=Failure.REPLY_TOO_LARGE, error=error)
        text = (await self._reader.readexactly(size)).decode(errors="replace")
        if kind == child.VALUE:
            return Exchange(status=200, text=self._redactor.answer(text))
        said = parse_json(text)
        if kind == child.NOT_JSON:
            error = f"what it returned cannot be stored: {self._redactor.error(said)}"
            return Exchange(failure=Failure.NOT_JSON, error=error)
        self._secrets.update(said["secrets"])
        redact = Redactor(self._secrets).error
        trace = redact(said["traceback"])[-20_000:].encode(errors="backslashreplace").decode()
        error = redact(said["error"]).strip()[:400] + said["place"]
        return Exchange(text=trace, failure=Failure.EXCEPTION, error=error)

    async def close(self) -> None:
        """Lets an idle worker end by itself."""
        try:
            if self._writer and not self._ended:
                self._writer.close()
                with suppress(TimeoutError):
                    await asyncio.wait_for(_exit_of(self._process), _GRACE_S)
        finally:
            await self._kill()

    async def _kill(self) -> None:
        """With every process that the function started."""
        if not self._ended:
            self._ended = True
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._printout.log(self._secrets)
            self._printout.close()
            if self._writer:
                self._writer.transport.abort()
            if self._watchdog and self._watchdog.stdin:
                self._watchdog.kill()
                self._watchdog.stdin.close()
        for process in filter(None, (self._process, self._watchdog)):
            await _exit_of(process)


def _watchdog(group: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, str(group)],
        env={},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


async def _exit_of(process: subprocess.Popen[bytes]) -> None:
    # Polled, because a thread for each worker would use up the loop's few.
    while process.poll() is None:  # noqa: ASYNC110
        await asyncio.sleep(0.005)


def _ending(status: int) -> str:
    if status < 0:
        return f"its process was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"its process exited with status {status}"
