"""Keeps a service up to date with the runs that other services advance."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import product

from google.protobuf.message import DecodeError
from google.protobuf.timestamp_pb2 import Timestamp
from nats.aio.msg import Msg
from nats.errors import Error as NatsError

from evalfacts.client.api import Api, pages
from evalfacts.rules.roles import ALL_PROJECTS
from evalfacts.runtime.events import bookmarks
from evalfacts.runtime.events.bus import advanced_subject
from evalfacts.runtime.faults import Stop, cause_of, describe, is_gone, report_set_aside
from evalfacts.runtime.monitoring import metrics
from evalfacts.runtime.monitoring.logs import current_run
from evalfacts.runtime.service import Runtime
from evalfacts.runtime.storage.database import to_timestamp
from evalfacts.runtime.tasks import cancel, persist, through_outages
from evalfacts.v1.events_pb2 import Advanced
from evalfacts.v1.executor_pb2 import ListRunsRequest
from evalfacts.v1.judge_pb2 import ListEvaluationsRequest

log = logging.getLogger(__name__)

_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
_RECONCILE_S = 2
# The newest runs, which a starting service catches up with at once. The others follow one by one.
_AT_START = 20
# A change can commit this long after the time that it was stamped with.
_COMMIT_LAG = timedelta(seconds=60)
_BOOKMARK_S = 15.0
# How long a run that was set aside is left alone. Its facts stay with their owners.
_ASIDE_S = 30.0

# Reads a run's facts past the service's own cursor, given the project and run. Returns the seconds for
# which to let more gather, or None if it has left some for its next turn.
CatchUp = Callable[[str, str], Awaitable[float | None]]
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

    def __init__(
        self, runtime: Runtime, sources: Sequence[str], catch_up: CatchUp, stop: Stop | None = None
    ) -> None:
        """`stop` tells whoever waits for a run that it cannot be caught up with."""
        self._stop = stop
        self._ended = False
        self._runtime = runtime
        self._group = runtime.name
        self._sources = sources
        self._catch_up = catch_up
        self._due: dict[tuple[str, str], list[Msg]] = {}
        self._tasks: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._behind_since: dict[tuple[str, str], float] = {}
        self._room = asyncio.Semaphore(4)
        self._newest = datetime.min.replace(tzinfo=UTC)
        self._seen: set[Change] = set()
        self._history: asyncio.Queue[tuple[str, str]] = asyncio.Queue()

    async def follow(self) -> None:
        # Apart, so that the reconciler does the work while NATS refuses a subscription.
        subjects = product(self._sources, self._runtime.settings.pools)
        subscribing = asyncio.create_task(self._subscribe([advanced_subject(*each) for each in subjects]))
        revisiting = asyncio.create_task(self._revisit())
        marking = asyncio.create_task(self._keep_bookmark())
        try:
            self._newest = await persist(
                f"reading the {self._group}'s bookmark", partial(bookmarks.read, self._runtime)
            )
            while True:
                await persist(f"reconciling the {self._group}", self._reconcile)
                await asyncio.sleep(_RECONCILE_S)
        finally:
            self._ended = True
            await cancel([subscribing, revisiting, marking, *self._tasks.values()])

    async def gauges(self) -> list[metrics.Reading]:
        now = time.monotonic()
        return [(metrics.PROJECTION_LAG, now - min(self._behind_since.values(), default=now), [self._group])]

    async def _subscribe(self, subjects: Sequence[str]) -> None:
        for subject in subjects:
            subscribe = partial(self._runtime.bus.consume, self._group, subject, self._receive)
            await persist(f"subscribing to {subject}", subscribe)

    async def _receive(self, message: Msg) -> None:
        try:
            event = Advanced.FromString(message.data)
            if not (_NAME.fullmatch(event.project) and _NAME.fullmatch(event.run_id)):
                raise DecodeError
        except DecodeError as error:
            report_set_aside("message", f"reading an event on {message.subject}", error)
            with suppress(NatsError):
                await message.term()
        else:
            self._schedule((event.project, event.run_id), [message])

    async def _reconcile(self) -> None:
        api, pools = self._runtime.api(ALL_PROJECTS), self._runtime.settings.pools
        since = to_timestamp(self._newest - _COMMIT_LAG)
        changes = {change for source in self._sources async for change in _CHANGES[source](api, pools, since)}
        news = sorted(changes - self._seen, key=lambda change: change[2], reverse=True)
        self._newest = max([self._newest, *(when for *_, when in news[:1])])
        # The first look can find every run that there ever was, and live ones must not queue behind them all.
        for rank, run in enumerate(dict.fromkeys(change[:2] for change in news)):
            if self._seen or rank < _AT_START:
                self._schedule(run, [])
            else:
                self._history.put_nowait(run)
        self._seen = changes

    async def _revisit(self) -> None:
        while True:
            self._schedule(run := await self._history.get(), [])
            await asyncio.wait([self._tasks[run]], timeout=_RECONCILE_S)

    async def _keep_bookmark(self) -> None:
        what = f"moving the {self._group}'s bookmark"
        # A change, and a time by which all up to it were scheduled.
        mark: tuple[datetime, float] | None = None
        while True:
            await asyncio.sleep(_BOOKMARK_S)
            # A run that is set aside holds the bookmark back.
            if mark and all(since > mark[1] for since in self._behind_since.values()):
                await persist(what, partial(bookmarks.advance, self._runtime, mark[0]))
                mark = None
            if not mark and self._seen and self._history.empty():
                mark = self._newest, time.monotonic()

    def _schedule(self, run: tuple[str, str], messages: list[Msg]) -> None:
        self._due.setdefault(run, []).extend(messages)
        # Events still come while the process shuts down. Another replica gets them again.
        if run not in self._tasks and not self._ended:
            self._behind_since[run] = time.monotonic()
            self._tasks[run] = asyncio.create_task(self._work(run))

    async def _work(self, run: tuple[str, str]) -> None:
        current_run.set(run[1])
        what, is_aside = f"catching the {self._group} up with run {run[1]}", False
        while (messages := self._due.pop(run, None)) is not None:
            started = time.monotonic()
            try:
                pause_s = await through_outages(what, partial(self._read, run))
            except Exception as error:
                if not is_aside:
                    report_set_aside("projection", what, error)
                if self._stop:
                    await persist(what, partial(self._stop, run[1], describe(what, error)))
                is_aside, pause_s = True, _ASIDE_S
                self._due.setdefault(run, [])
            else:
                is_aside, self._behind_since[run] = False, started
            with suppress(NatsError):
                for message in messages:
                    await message.ack()
            await asyncio.sleep(pause_s)
        del self._tasks[run], self._behind_since[run]

    async def _read(self, run: tuple[str, str]) -> float:
        while True:
            try:
                # The semaphore is fair, so runs take turns.
                async with self._room:
                    pause_s = await self._catch_up(*run)
            except Exception as error:
                if not is_gone(error):
                    raise
                log.info("An event names a run that is not there: %s", cause_of(error))
                return 0
            if pause_s is not None:
                return pause_s
