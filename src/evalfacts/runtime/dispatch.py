"""The worker loop of the executor and the judge: store a batch of results, claim more work, do it.

A job (a run, an evaluation) keeps its count of open calls on one row. One `step` locks that row, stores
results and claims work, all in the server, so concurrency holds over any number of replicas and a frozen
process blocks nobody. Results that finish during a step form the next one's batch.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from evalfacts.runtime.lease import Lease
from evalfacts.runtime.tasks import cancel, log_failure, persist, wait_for

Claim = TypeVar("Claim")
Result = TypeVar("Result")

# Does one claimed item, and does not raise.
Work = Callable[[], Coroutine[Any, Any, Result]]

_POLL_S = 1.0


@dataclass(frozen=True)
class Step(Generic[Claim]):
    claims: Mapping[Hashable, Claim]
    # Whether the job still has work that this worker could get.
    active: bool
    # When to ask again, if no result or event comes first.
    retry_in: float | None = None


class Job(Protocol[Claim, Result]):
    async def step(
        self, holder: str, results: Sequence[Result], running: int, want: int, recover: bool
    ) -> Step[Claim]:
        """Stores the results, which may have been stored before, and claims up to `want` items.

        With `recover`, the claims include every item that the holder has open.
        """

    async def prepare(self, holder: str, claims: Sequence[Claim]) -> list[Work[Result]]:
        """Fetches what the claims need, and returns the work to do for each."""

    def hurry(self) -> None:
        """The worker is draining: work that only waits should end now."""

    async def close(self) -> None: ...


class Dispatcher:
    def __init__(
        self,
        lease: Lease,
        max_calls: int,
        find_jobs: Callable[[], Awaitable[Sequence[str]]],
        open_job: Callable[[str], Awaitable[Job[Any, Any]]],
    ) -> None:
        self.lease = lease
        self.draining = False
        self._max_calls = max_calls
        self._find_jobs = find_jobs
        self._open_job = open_job
        self._loops: dict[str, _Loop] = {}
        self._look = asyncio.Event()

    def wake(self, run_id: str) -> None:
        """There may be new work for a run. A job's id starts with its run's."""
        loops = [loop for job_id, loop in self._loops.items() if job_id.startswith(run_id)]
        for loop in loops:
            loop.wake()
        if not any(loop.busy for loop in loops):
            self._look.set()

    def room_for(self, loop: "_Loop") -> int:
        """How many more calls a job may open here. Jobs share the process evenly, so none starves."""
        if self.draining:
            return 0
        free = self._max_calls - sum(other.busy for other in self._loops.values())
        return max(0, min(free, -(-self._max_calls // len(self._loops)) - loop.busy))

    async def run(self) -> None:
        try:
            await persist("taking a lease", self.lease.renew)
            while not self.draining:
                for job_id in await persist("looking for work", self._find_jobs):
                    if job_id not in self._loops and not self.draining:
                        self._loops[job_id] = _Loop(self, self._serve(job_id))
                await wait_for(self._look, _POLL_S)
            await asyncio.Future()
        finally:
            await cancel(loop.task for loop in self._loops.values())

    async def _serve(self, job_id: str) -> None:
        try:
            job = await self._open_job(job_id)
            try:
                await self._loops[job_id].serve(job_id, job)
            finally:
                await job.close()
            self._look.set()  # in case work came while the loop was ending
        except Exception as error:
            log_failure(f"taking up {job_id}", error)
        finally:
            del self._loops[job_id]

    async def drain(self) -> None:
        """Takes no more work, and returns when every open call has finished and is stored."""
        self.draining = True
        for loop in self._loops.values():
            loop.wake()
        try:
            await self.lease.retire()
            await asyncio.gather(*(loop.task for loop in self._loops.values()))
            await self.lease.release()
        except Exception as error:
            log_failure("giving up the lease", error)
            await asyncio.gather(*(loop.task for loop in self._loops.values()))


class _Loop:
    """One job in one process."""

    def __init__(self, dispatcher: Dispatcher, serving: Coroutine[Any, Any, None]) -> None:
        self._dispatcher = dispatcher
        self._changed = asyncio.Event()
        # From its claim until its result is stored, an item is in `_open`.
        self._open: set[Hashable] = set()
        self._finished: dict[Hashable, Any] = {}
        self.task = asyncio.create_task(serving)

    @property
    def busy(self) -> int:
        return len(self._open) - len(self._finished)

    def wake(self) -> None:
        self._changed.set()

    async def serve(self, job_id: str, job: Job[Any, Any]) -> None:
        # A step whose reply was lost may have claimed work, so after an error or a quiet spell, recover.
        recover = True
        async with asyncio.TaskGroup() as calls:
            while True:
                if self._dispatcher.draining:
                    job.hurry()
                holder, batch = self._dispatcher.lease.holder, dict(self._finished)
                try:
                    want = self._dispatcher.room_for(self)
                    step = await job.step(holder, list(batch.values()), self.busy, want, recover)
                except Exception as error:
                    log_failure(f"storing the results of {job_id}", error)
                    recover = True
                    await asyncio.sleep(0.5)
                    continue
                for key in batch:
                    del self._finished[key]
                    self._open.remove(key)
                if claims := {key: claim for key, claim in step.claims.items() if key not in self._open}:
                    self._open.update(claims)
                    calls.create_task(self._start(calls, job, holder, claims))
                if not self._open and (self._dispatcher.draining or not step.active):
                    return
                recover = not await wait_for(self._changed, min(step.retry_in or _POLL_S, _POLL_S))

    async def _start(
        self, calls: asyncio.TaskGroup, job: Job[Any, Any], holder: str, claims: Mapping[Hashable, Any]
    ) -> None:
        works = await persist("preparing work", lambda: job.prepare(holder, list(claims.values())))
        for key, work in zip(claims, works, strict=True):
            calls.create_task(self._do(key, work))

    async def _do(self, key: Hashable, work: Work[Any]) -> None:
        self._finished[key] = await work()
        self._changed.set()
