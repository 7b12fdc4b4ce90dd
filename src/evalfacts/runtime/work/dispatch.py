"""A worker of the executor or the judge: holds a lease, finds jobs, and gives each a loop."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from google.protobuf.message import DecodeError
from nats.aio.msg import Msg

from evalfacts.runtime.events.bus import advanced_subject
from evalfacts.runtime.faults import may_pass
from evalfacts.runtime.monitoring.logs import current_run
from evalfacts.runtime.service import Runtime
from evalfacts.runtime.tasks import TRIES, Duty, cancel, every, log_failure, persist, wait_for
from evalfacts.runtime.work.job import Job
from evalfacts.runtime.work.job_loop import JobLoop
from evalfacts.runtime.work.lease import Lease
from evalfacts.runtime.work.set_aside import SetAside
from evalfacts.runtime.work.shares import Share, Shares
from evalfacts.v1.events_pb2 import Advanced

_POLL_S = 1.0


class Dispatcher:
    def __init__(
        self,
        runtime: Runtime,
        find_jobs: Callable[[Runtime], Awaitable[Sequence[str]]],
        open_job: Callable[[Runtime, str], Awaitable[Job[Any, Any]]],
        reap_orphans: Callable[[Runtime], Awaitable[None]],
        set_aside: SetAside,
    ) -> None:
        """A job's id starts with its run's."""
        settings = runtime.settings
        self._runtime, self._set_aside = runtime, set_aside
        self._find_jobs, self._open_job = partial(find_jobs, runtime), partial(open_job, runtime)
        self._lease = Lease(runtime.db, settings.pools, settings.lease_s)
        self._shares = Shares(settings.max_calls)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._failed_opens: Counter[str] = Counter()
        self._look = asyncio.Event()
        reap = partial(self._lease.reap_expired, partial(reap_orphans, runtime))
        reaper = every(settings.lease_s / 12, "reaping lost work", reap)
        self.duties: Sequence[Duty] = (self._dispatch, self._lease.keep, reaper)

    async def _dispatch(self) -> None:
        runtime, shares = self._runtime, self._shares
        # The service's own events tell each replica that there is new work, or room for more calls.
        for pool in runtime.settings.pools:
            await runtime.bus.listen(advanced_subject(runtime.name, pool), self._hear)
        try:
            await persist("taking a lease", self._lease.renew)
            while not shares.draining:
                for job_id in () if shares.resting else await persist("looking for work", self._find_jobs):
                    if job_id not in self._tasks and not shares.draining:
                        shares.of[job_id] = Share()
                        self._tasks[job_id] = asyncio.create_task(self._serve(job_id))
                await wait_for(self._look, _POLL_S)
            await asyncio.Future()
        finally:
            await cancel(self._tasks.values())

    async def _hear(self, message: Msg) -> None:
        if self._shares.resting:
            return
        with suppress(DecodeError):
            run_id = Advanced.FromString(message.data).run_id
            shares = [share for job_id, share in self._shares.of.items() if job_id.startswith(run_id)]
            for share in shares:
                # Each replica hears of every other's steps. A full one would only queue for the job's lock.
                if not share.calls or self._shares.room_for(share):
                    share.news.set()
            if not shares:  # A job that ends, as for a newer one of its run, looks again itself.
                self._look.set()

    async def _serve(self, job_id: str) -> None:
        current_run.set(job_id.partition("-")[0])
        try:
            job = await self._open_job(job_id)
            del self._failed_opens[job_id]
            try:
                await JobLoop(job_id, job, self._lease, self._shares, self._set_aside).run()
            finally:
                await job.close()
            self._look.set()  # in case work came while the loop was ending
        except Exception as error:
            self._failed_opens[job_id] += not may_pass(error)
            if self._failed_opens[job_id] < TRIES:
                log_failure(f"taking up {job_id}", error)
            else:
                del self._failed_opens[job_id]
                await self._set_aside.job(job_id, "taking up the work", error)
        finally:
            del self._tasks[job_id], self._shares.of[job_id]

    async def rest(self, resting: bool) -> None:
        """Leaves new work to the other replicas, or takes its share again."""
        if resting != self._shares.resting and not self._shares.draining:
            self._lease.pools = () if resting else self._runtime.settings.pools
            self._shares.rest(resting)
            self._look.set()
            await persist("renewing the lease", self._lease.renew)

    async def drain(self) -> None:
        """Takes no more work, and returns when every open call has finished and is stored."""
        self._shares.drain()
        try:
            await self._lease.retire()
            await asyncio.gather(*self._tasks.values())
            await self._lease.release()
        except Exception as error:
            log_failure("giving up the lease", error)
            await asyncio.gather(*self._tasks.values())
