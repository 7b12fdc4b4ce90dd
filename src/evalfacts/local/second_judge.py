"""A judge replica in a process of its own, so that a large local run has a second core.

The judge is the service to copy: it does the most work for each attempt, and a call that it loses can be
made again. The process reads its Settings from a pipe, and ends when the pipe does, so never outlives us.
"""

import asyncio
import gc
import os
import pickle
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from evalfacts.runtime.garbage import collect_seldom
from evalfacts.settings import Settings

if TYPE_CHECKING:
    from evalfacts.runtime.work.dispatch import Dispatcher

# Attempts. Starting one costs as much CPU as judging some 3,000.
_WORTHWHILE = 5000
_CORES = os.cpu_count() or 1
# Two judges that share a run each read all of it, and store it in smaller batches. That needs spare cores.
_CORES_FOR_BOTH = 4
_DRAIN = b"d"


class SecondJudge:
    """One for a session, which has one run or evaluation to see through."""

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """Ends the process at once, whatever it has open."""
        if self._process and self._process.stdin:
            self._process.stdin.close()

    async def expect(self, attempts: int) -> None:
        """Starts the process, if it will pay, so that it loads its code while the run is planned."""
        if attempts >= _WORTHWHILE and _CORES > 1:
            # In a session of its own, so that Ctrl-C reaches only the command, which decides what it means.
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", __name__),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.DEVNULL,
                start_new_session=True,
            )

    def serve(self, settings: Settings) -> None:
        """Tells the process, if there is one, where the other services are."""
        listen = settings.listen.removesuffix(".sock") + "-j.sock"
        self._tell(pickle.dumps(replace(settings, listen=listen)))

    @asynccontextmanager
    async def helping(self, settings: Settings, attempts: int, first: "Dispatcher") -> AsyncIterator[None]:
        """After the block it takes no more work, and ends once its open calls have."""
        if not self._process:
            await self.expect(attempts)
            self.serve(settings)
        relief = None
        if attempts < _WORTHWHILE:
            self._tell(_DRAIN)  # One that was started on a guess may have calls open already.
        elif self._process and _CORES < _CORES_FOR_BOTH:
            relief = asyncio.create_task(_relieve(first, self._process))
        try:
            yield
            self._tell(_DRAIN)
        finally:
            if relief:
                relief.cancel()

    async def drain(self) -> None:
        if self._process:
            self._tell(_DRAIN)
            await self._process.wait()

    def _tell(self, message: bytes) -> None:
        """Unless it has died, which leaves the work to the first."""
        if self._process and self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(message)


async def _relieve(first: "Dispatcher", second: asyncio.subprocess.Process) -> None:
    await first.rest(True)
    await second.wait()
    await first.rest(False)


async def _serve() -> None:
    import evalfacts_judge.app  # noqa: F401
    from evalfacts.runtime.host import hosting

    gc.freeze()  # what was imported stays, and need not be searched for cycles
    async with hosting(["judge"], pickle.load(sys.stdin.buffer)):
        if await asyncio.to_thread(sys.stdin.buffer.read, 1) != _DRAIN:
            os._exit(1)
        # The command may yet be killed while this drains.
        asyncio.get_running_loop().add_reader(sys.stdin, _exit_if_the_pipe_has_ended)


def _exit_if_the_pipe_has_ended() -> None:
    """Being told to drain again changes nothing."""
    if not os.read(sys.stdin.fileno(), 1):
        os._exit(1)


if __name__ == "__main__":
    import uvloop

    collect_seldom()
    with suppress(EOFError):  # dismissed before it was needed
        uvloop.run(_serve())
    os._exit(0)  # the command is waiting, and there is nothing to tidy
