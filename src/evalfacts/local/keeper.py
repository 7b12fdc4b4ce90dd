"""The program that starts the local stack and then watches it: `keeper start|watch HOME IDLE_SECONDS`."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from evalfacts.errors import Refused
from evalfacts.local.locks import locked
from evalfacts.local.stack import Stack


def watch(stack: Stack) -> None:
    servers = (stack.nats, stack.postgres)
    stops: list[tuple[int, int]] = []
    with stack.keeper.lock.open() as own_file:
        while os.fstat(own_file.fileno()).st_nlink:
            with suppress(FileNotFoundError), locked(stack.control):
                _tend(stack)
                stops = [(server.pid(), server.stop_signal) for server in servers if server.is_running()]
            time.sleep(min(1, stack.keeper.idle_s / 2))
    # The home was deleted, and with it every other way to find the servers.
    for pid, number in stops:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _tend(stack: Stack) -> None:
    if stack.is_in_use():
        stack.users.touch()
        try:
            stack.start()
        except Refused as refusal:
            print(refusal, file=sys.stderr)
    elif time.time() - stack.users.stat().st_mtime > stack.keeper.idle_s:
        with suppress(BlockingIOError), locked(stack.users, wait=False):
            stack.stop_servers()
            # Die with the locks held, so that the next command does not count on this keeper.
            os._exit(0)


def main(action: str, home: str, idle_s: str) -> None:
    stack = Stack(Path(home), float(idle_s))
    if action == "watch":
        watch(stack)
        return
    try:
        with locked(stack.control):
            stack.start()
    except Refused as refusal:
        sys.exit(str(refusal))
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot start the local stack in {stack.root}: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
