"""Keeps a service up to date with the runs that other services advance."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import product

from google.protobuf.message import DecodeError
from google.protobuf.timestamp_pb2 import Timestamp
from nats.aio.msg import Msg
from nats.errors import Error as NatsError

from evalfacts.client.api import ALL_PROJECTS, Api, pages
from evalfacts.errors import Refused
from evalfacts.runtime.bus import advanced_subject
from evalfacts.runtime.database import to_timestamp
from evalfacts.runtime.service import Runtime
from evalfacts.runtime.tasks import cancel, log_failure, persist
from evalfacts.v1.events_pb2 import Advanced
from evalfacts.v1.executor_pb2 import ListRunsRequest
from evalfacts.v1.judge_pb2 import ListEvaluationsRequest

log = logging.getLogger(__name__)

_RECONCILE_S = 2
# A change can commit this long after the time that it was stamped with.
_COMMIT_LAG = timedelta(seconds=60)

# Reads a run's facts past the service's own cursor, given the project and run; returns how many there were.
CatchUp = Callable[[str, str], Awaitable[int]]
# A project, one of its runs, and when that changed.
Change = tuple[str, str, datetime]


async def _executor_changes(api: Api, pools: Sequence[str], since: Timestamp) -> AsyncIterator[Change]:
    async for page in pages(api.executor.ListRuns, ListRunsRequest(pools=pools, updated_after=since)):
        for run in page.runs:
            yield run.project, run.id, run.update_time.ToDatetime(UTC)


async def _judge_changes(api: Api, pools: Sequence[str], since: Timestamp) -> AsyncIterator[Change]:
    async for page in pages(
        api.judge.ListEvaluations, ListEvaluationsRequest(pools=pools, updated_after=since)
    ):
        for evaluation in page.evaluations:
            yield evaluation.project, evaluation.run_id, evaluation.update_time.ToDatetime(UTC)


_CHANGES = {"executor": _executor_changes, "judge": _judge_changes}


class Follower:
    """Events say which run to catch up with. The reconciler asks the owners, in case an event was lost."""

    def __init__(self, runtime: Runtime, sources: Sequence[str], catch_up: CatchUp) -> None:
        self._runtime = runtime
        self._group = runtime.name
        self._sources = sources
        self._catch_up = catch_up
        self._due: dict[tuple[str, str], list[Msg]] = {}
        self._tasks: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._room = asyncio.Semaphore(4)
        self._newest = datetime.fromisoformat("2000-01-01T00:00Z")
        self._seen: set[Change] = set()

    async def follow(self) -> None:
        try:
            for source, pool in product(self._sources, self._runtime.settings.pools):
                subject = advanced_subject(source, pool)
                subscribe = partial(self._runtime.bus.consume, self._group, subject, self._receive)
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
        api, pools = self._runtime.api(ALL_PROJECTS), self._runtime.settings.pools
        since = to_timestamp(self._newest - _COMMIT_LAG)
        changes = {change for source in self._sources async for change in _CHANGES[source](api, pools, since)}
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
            await asyncio.sleep(min(0.3, 0.002 * count))
        del self._tasks[run]
