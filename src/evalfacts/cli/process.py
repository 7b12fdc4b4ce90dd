"""What every command shares: the event loop, and how a failure becomes a message and an exit status."""

import os
import signal
import sys
from collections.abc import Coroutine, Iterator
from contextlib import closing, contextmanager
from enum import IntEnum
from typing import Any, NoReturn

from evalfacts.errors import Refused


class Exit(IntEnum):
    PASS = 0
    FAIL = 1
    NOT_DONE = 2
    NO_VERDICT = 3


def debugging() -> bool:
    return bool(os.environ.get("EVALFACTS_DEBUG"))


def head_start() -> None:
    """Starts the local stack, if that is what will be used, while the command loads its code."""
    from evalfacts.local.stack import Stack
    from evalfacts.settings import Settings

    if not (settings := Settings.from_environment()).addresses:
        Stack(settings.home, settings.idle_s).head_start()


def execute(command: Coroutine[Any, Any, int | None], *, server: bool = False, service: str = "") -> NoReturn:
    """Runs a command and exits with its status. A server's log has times, and a service's may be JSON."""
    import uvloop

    from evalfacts.cli import terminal

    terminal.prepare(full_log=server or debugging())
    # Caught here, because Typer would turn a closed pipe into status 1, which means "fail".
    with plain_errors(), closing(command):
        if service:
            from evalfacts.runtime.monitoring.logs import start_log
            from evalfacts.settings import Settings

            start_log(service, Settings.from_environment().log_format, debugging=debugging())
        sys.exit(int(uvloop.run(command) or 0))


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except Exception as error:
        import traceback

        from evalfacts.cli import terminal

        if debugging():
            terminal.say(traceback.format_exc())
        message = str(error)
        if isinstance(error, UnicodeEncodeError) and error.encoding == "utf-8":
            # An argument or a variable had bytes that Python could only keep as surrogates.
            message = f"{error.object[:80]!a} is not UTF-8 text."
        elif not isinstance(error, Refused):
            first_line = message.partition("\n")[0][:300]
            message = f"{type(error).__name__}: {first_line} ({terminal.DEBUG_HINT})"
        terminal.complain(message)
        sys.exit(int(Exit.NOT_DONE))
