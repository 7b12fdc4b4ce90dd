"""Background tasks that outlive their errors."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from nats.errors import Error as NatsError

from evalfacts.errors import Refused
from evalfacts.runtime.database import is_outage

log = logging.getLogger(__name__)

Duty = Callable[[], Coroutine[Any, Any, None]]
T = TypeVar("T")


def log_failure(what: str, error: Exception) -> None:
    """One line for an outage, a traceback for a fault of ours."""
    expected = isinstance(error, Refused | NatsError) or is_outage(error)
    reason = str(error).partition("\n")[0] or type(error).__name__
    log.warning("%s failed and will be tried again: %s", what, reason, exc_info=None if expected else error)


async def persist(what: str, action: Callable[[], Awaitable[T]]) -> T:
    """Tries until it works."""
    delay = 0.1
    while True:
        try:
            return await action()
        except Exception as error:
            log_failure(what, error)
        await asyncio.sleep(delay)
        delay = min(2 * delay, 2)


def every(seconds: float, what: str, action: Callable[[], Awaitable[object]]) -> Duty:
    async def duty() -> None:
        while True:
            await persist(what, action)
            await asyncio.sleep(seconds)

    return duty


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
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
