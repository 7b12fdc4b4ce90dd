"""A judge replica in a process of its own, so that a large local run has a second core.

The judge is the service to copy: it does the most work for each attempt, and a call that it loses can be
made again. The process reads its Settings from a pipe, and ends when the pipe does, so never outlives us.
"""

import asyncio
import os
import pickle
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from evalfacts.settings import Settings

_DRAIN = b"d"


@asynccontextmanager
async def second_judge(settings: Settings) -> AsyncIterator[None]:
    """Leaving the block lets its open calls finish."""
    # In a session of its own, so that Ctrl-C reaches only the command, which decides what it means.
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        start_new_session=True,
    )
    assert process.stdin
    try:
        process.stdin.write(
            pickle.dumps(replace(settings, listen=settings.listen.removesuffix(".sock") + "-j.sock"))
        )
        yield
        if process.returncode is None:
            process.stdin.write(_DRAIN)
            await process.wait()
    finally:
        process.stdin.close()


async def _serve(settings: Settings) -> None:
    from evalfacts.runtime.host import hosting

    async with hosting(["judge"], settings):
        if await asyncio.to_thread(sys.stdin.buffer.read, 1) != _DRAIN:
            os._exit(1)
        # The command may yet be killed while this drains.
        asyncio.get_running_loop().add_reader(sys.stdin, os._exit, 1)


if __name__ == "__main__":
    import gc

    import uvloop

    gc.set_threshold(50_000)
    uvloop.run(_serve(pickle.load(sys.stdin.buffer)))
    os._exit(0)  # the command is waiting, and there is nothing to tidy
