"""Background tasks that outlive their errors."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from evalfacts.errors import Refused
from evalfacts.runtime.faults import cause_of, may_pass

log = logging.getLogger(__name__)

Duty = Callable[[], Coroutine[Any, Any, None]]
T = TypeVar("T")

_CANCEL_AGAIN_S = 2.0

# How often what does not look like an outage is tried, in case it was one.
TRIES = 4


def log_failure(what: str, error: Exception) -> None:
    """One line for an outage, a traceback for a fault of ours."""
    fault = None if isinstance(error, Refused) or may_pass(error) else error
    log.warning("%s failed and will be tried again: %s", what, cause_of(error), exc_info=fault)


async def persist(what: str, action: Callable[[], Awaitable[T]], despite: type[Exception] = Exception) -> T:
    """Tries until it works, or raises an error of another kind than `despite`."""
    delay = 0.1
    while True:
        try:
            return await action()
        except despite as error:
            log_failure(what, error)
        await asyncio.sleep(delay)
        delay = min(2 * delay, 2)


async def through_outages(
    what: str,
    action: Callable[[], Awaitable[T]],
    tries: int = TRIES,
    give_up: Callable[[], bool] = lambda: False,
) -> T:
    """Waits out any outage unless `give_up`, and raises any other error that keeps coming."""
    delay = 0.1
    while True:
        try:
            return await action()
        except Exception as error:
            if may_pass(error):
                if give_up():
                    raise
                log_failure(what, error)
            elif not (tries := tries - 1):
                raise
        await asyncio.sleep(delay)
        delay = min(2 * delay, 2)


def every(seconds: float, what: str, action: Callable[[], Awaitable[object]]) -> Duty:
    async def duty() -> None:
        while True:
            await persist(what, action)
            await asyncio.sleep(seconds)

    return duty


def poll_interval(usual_s: float, pollers: int) -> float:
    """Longer where many poll, or the more they had to wait, the more they would hold each other up."""
    return usual_s * min(max(1, pollers / 16), 8)


async def wait_for(event: asyncio.Event, seconds: float) -> bool:
    """Waits until the event is set or the time is up, and clears it. Returns whether it was set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    was_set = event.is_set()
    event.clear()
    return was_set


async def cancel(tasks: Iterable[asyncio.Task[Any]]) -> None:
    tasks = list(tasks)
    # Again until it works: under Python 3.11, `wait_for` drops a cancellation that comes with its result.
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=_CANCEL_AGAIN_S)
    await asyncio.gather(*tasks, return_exceptions=True)
