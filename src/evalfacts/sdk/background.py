"""Runs the client's coroutines on a thread of their own, so that the caller's thread may have any loop.

gRPC wants one event loop for the life of a process. Everything that the user sees or supplies stays on the
calling thread: notices reach the right notebook cell, and a callback may call the client again.
"""

import asyncio
import sys
import threading
from collections.abc import Callable, Coroutine
from queue import SimpleQueue
from typing import Any, TypeVar

import uvloop

from evalfacts.client.words import printable
from evalfacts.errors import Refused

Value = TypeVar("Value")

_loop = uvloop.new_event_loop()
_thread = threading.Thread(target=_loop.run_forever, name="evalfacts", daemon=True)
_thread.start()


class Caller:
    """A coroutine's way back to the thread that waits for it."""

    def __init__(self) -> None:
        # What to call on that thread; None when the coroutine has ended.
        self.inbox: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self.interrupted = False
        self._stop: asyncio.Event | None = None

    def say(self, text: str) -> None:
        self.inbox.put(lambda: print(printable(text), file=sys.stderr))

    def stop_request(self) -> asyncio.Event:
        """From now on the first interrupt only sets this event, and a second one cancels the coroutine."""
        self._stop = asyncio.Event()
        return self._stop

    def interrupt(self, task: asyncio.Task[Any]) -> None:
        if self._stop and not self._stop.is_set():
            self._stop.set()
        else:
            task.cancel()


def call(operation: Callable[[Caller], Coroutine[Any, Any, Value]]) -> Value:
    """Whatever interrupts the wait, such as Ctrl-C, is raised again once the coroutine has ended."""
    if not _thread.is_alive():
        message = "evalfacts cannot be used after a fork. Start processes with the `spawn` method."
        raise Refused(message, reason="FORKED", code="FAILED_PRECONDITION")
    caller, tasks = Caller(), list[asyncio.Task[Value]]()

    def start() -> None:
        tasks.append(_loop.create_task(operation(caller)))
        tasks[0].add_done_callback(lambda _: caller.inbox.put(None))

    _loop.call_soon_threadsafe(start)
    interruption: BaseException | None = None
    while True:
        try:
            while delivery := caller.inbox.get():
                delivery()
            break
        except BaseException as error:
            interruption, caller.interrupted = interruption or error, True
            if tasks and tasks[0].done():
                break
            _loop.call_soon_threadsafe(lambda: caller.interrupt(tasks[0]))
    if interruption:
        raise interruption from None if tasks[0].cancelled() else tasks[0].exception()
    try:
        return tasks[0].result()
    except Refused as refusal:
        raise refusal.with_traceback(None) from None
