"""Keeps a service up to date with the runs that other services advance."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from google.protobuf.message import DecodeError
from nats.aio.msg import Msg
from nats.errors import Error as NatsError

from evalfacts.errors import Refused
from evalfacts.runtime.bus import Bus
from evalfacts.runtime.tasks import cancel, log_failure, persist
from evalfacts.v1.events_pb2 import Advanced

log = logging.getLogger(__name__)

_RECONCILE_S = 2
# A change can commit this long after the time that it was stamped with.
_COMMIT_LAG = timedelta(seconds=60)

# Reads a run's facts past the service's own cursor, given the project and run; returns how many there were.
CatchUp = Callable[[str, str], Awaitable[int]]
# The project, run and time of each change after a time.
Changes = Callable[[datetime], AsyncIterator[tuple[str, str, datetime]]]


class Follower:
    """Events say which run to catch up with. The reconciler asks the owners, in case an event was lost."""

    def __init__(self, group: str, catch_up: CatchUp, changes: Changes) -> None:
        self._group = group
        self._catch_up = catch_up
        self._changes = changes
        self._due: dict[tuple[str, str], list[Msg]] = {}
        self._tasks: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._room = asyncio.Semaphore(4)
        self._newest = datetime.fromisoformat("2000-01-01T00:00Z")
        self._seen: set[tuple[str, str, datetime]] = set()

    async def follow(self, bus: Bus, subjects: Iterable[str]) -> None:
        try:
            for subject in subjects:
                subscribe = partial(bus.consume, self._group, subject, self._receive)
                await persist(f"subscribing to {subject}", subscribe)
            while True:
                await persist(f"reconciling the {self._group}", self._reconcile)
                await asyncio.sleep(_RECONCILE_S)
        finally:
            await cancel(self._tasks.values())

    async def _receive(self, message: Msg) -> None:
        try:
            event = Advanced.FromString(message.data)
        except DecodeError:
            log.error("A message on %s is not an Advanced event and is set aside", message.subject)
            await message.term()
        else:
            self._schedule((event.project, event.run_id), [message])

    async def _reconcile(self) -> None:
        changes = {change async for change in self._changes(self._newest - _COMMIT_LAG)}
        for project, run_id, time in changes - self._seen:
            self._newest = max(self._newest, time)
            self._schedule((project, run_id), [])
        self._seen = changes

    def _schedule(self, run: tuple[str, str], messages: list[Msg]) -> None:
        self._due.setdefault(run, []).extend(messages)
        if run not in self._tasks:
            self._tasks[run] = asyncio.create_task(self._work(run))

    async def _work(self, run: tuple[str, str]) -> None:
        delay = 0.1
        while (messages := self._due.pop(run, None)) is not None:
            try:
                async with self._room:
                    count = await self._catch_up(*run)
            except Exception as error:
                if not (isinstance(error, Refused) and error.code in ("NOT_FOUND", "INVALID_ARGUMENT")):
                    log_failure(f"catching the {self._group} up with run {run[1]}", error)
                    self._due.setdefault(run, [])  # the messages will be delivered again
                    await asyncio.sleep(delay := min(2 * delay, 5))
                    continue
                log.info("An event for run %s is set aside: %s", run[1], error)
                count = 0
            with suppress(NatsError):
                for message in messages:
                    await message.ack()
            # The first fact is read at once; a stream of them is read in batches.
            await asyncio.sleep(min(0.1, 0.003 * count))
        del self._tasks[run]
