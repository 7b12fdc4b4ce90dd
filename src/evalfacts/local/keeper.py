"""The program that starts the local stack and then watches it: `keeper start|watch HOME IDLE_SECONDS`."""

import fcntl
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from evalfacts.errors import Refused
from evalfacts.local.locks import locked
from evalfacts.local.stack import Stack


def watch(stack: Stack) -> None:
    # Kept open because, once the home is deleted, they are the only way to find the servers.
    locks = {server: server.lock.open("a+") for server in (stack.nats, stack.postgres)}
    while all(os.fstat(lock.fileno()).st_nlink for lock in locks.values()):
        with suppress(FileNotFoundError), locked(stack.control):
            _tend(stack)
        time.sleep(min(1, stack.keeper.idle_s / 2))
    for server, lock in locks.items():
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            os.kill(int(os.pread(lock.fileno(), 32, 0)), server.stop_signal)


def _tend(stack: Stack) -> None:
    if stack.is_in_use():
        stack.users.touch()
        try:
            stack.start()
        except (Refused, OSError) as error:
            print(error, file=sys.stderr)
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
        stack.start()  # `control` is inherited
    except Refused as refusal:
        sys.exit(str(refusal))
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot start the local stack in {stack.root}: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
