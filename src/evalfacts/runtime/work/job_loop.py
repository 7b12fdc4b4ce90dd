"""One job in one worker: store a batch of results, claim more work, do it.

Results that finish during a step form the next one's batch.
"""

import asyncio
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

from evalfacts.runtime.faults import describe, may_pass
from evalfacts.runtime.tasks import TRIES, log_failure, poll_interval, through_outages, wait_for
from evalfacts.runtime.work.job import Job, Work
from evalfacts.runtime.work.lease import Lease
from evalfacts.runtime.work.set_aside import SetAside
from evalfacts.runtime.work.shares import Shares

_POLL_S = 1.0
# Items start so many at a time. If all ended together, the worker would be idle while they are stored.
_WAVE = 64
# How often a job that was set aside tries to store the results that it still has.
_ASIDE_S = 5.0


class JobLoop:
    def __init__(
        self, job_id: str, job: Job[Any, Any], lease: Lease, shares: Shares, set_aside: SetAside
    ) -> None:
        self._id, self._job, self._lease, self._set_aside = job_id, job, lease, set_aside
        self._shares, self._share = shares, shares.of[job_id]
        self._tasks = asyncio.TaskGroup()
        # From its claim until its result is stored, an item is in `_open`.
        self._open: dict[Hashable, Any] = {}
        self._finished: dict[Hashable, Any] = {}

    async def run(self) -> None:
        job, shares, share = self._job, self._shares, self._share
        # A step whose reply was lost may have claimed work, so after an error or a quiet spell, recover.
        recover, faults = True, 0
        async with self._tasks:
            while True:
                if shares.draining:
                    job.hurry()
                holder, batch = self._lease.holder, dict(self._finished)
                share.asking = want = shares.room_for(share)
                try:
                    step = await job.step(holder, list(batch.values()), share.calls, want, recover)
                except Exception as error:
                    recover, share.asking = True, 0
                    if may_pass(error) or (faults := faults + 1) < TRIES:
                        log_failure(f"storing the results of {self._id}", error)
                        await asyncio.sleep(0.5 if may_pass(error) else 0.1 * faults)
                    elif batch and await self._store_singly(batch):
                        faults = 0
                    else:
                        await self._set_aside.job(self._id, "storing results and claiming work", error)
                        # Open items stay here, since a new loop would recover them and do them again.
                        if not share.calls and (shares.draining or not self._open):
                            return
                        await wait_for(share.news, _ASIDE_S)
                    continue
                faults = share.asking = 0
                for key in batch:
                    del self._finished[key], self._open[key]
                if claims := {key: claim for key, claim in step.claims.items() if key not in self._open}:
                    self._open.update(claims)
                    share.calls += len(claims)
                    self._tasks.create_task(self._start(holder, claims))
                shares.note_claims(self._id, want, len(claims))
                if not self._open and (shares.draining or not step.active):
                    return
                poll_s = poll_interval(_POLL_S, len(shares.of))
                recover = not await wait_for(share.news, min(step.retry_in or poll_s, poll_s))

    async def _start(self, holder: str, claims: Mapping[Hashable, Any]) -> None:
        prepare = partial(self._job.prepare, list(claims.values()), partial(self._lease.holds, holder))
        try:
            works = await through_outages("preparing work", prepare, give_up=self._is_draining)
        except Exception as error:
            is_our_fault = not may_pass(error)
            for key, claim in claims.items():
                if is_our_fault and len(claims) > 1:  # One item may be to blame.
                    self._tasks.create_task(self._start(holder, {key: claim}))
                    continue
                if is_our_fault:  # The job first, or the item would be claimed again at once.
                    await self._set_aside.job(self._id, "preparing the work", error)
                self._tasks.create_task(self._hand_back(key, describe("preparing the work", error)))
            return
        for number, (key, work) in enumerate(zip(claims, works, strict=True), 1):
            self._tasks.create_task(self._do(key, work))
            if number % _WAVE == 0:
                await asyncio.sleep(0)

    async def _do(self, key: Hashable, work: Work[Any]) -> None:
        try:
            result = await work()
        except Exception as error:
            what = "doing the work"
            try:
                result = await self._stand_in(key, describe(what, error))
            except Exception:
                await self._set_aside.job(self._id, what, error)
                await self._hand_back(key, describe(what, error))
                return
            self._set_aside.item(key, what, error)
        self._finish(key, result)

    def _finish(self, key: Hashable, result: Any) -> None:
        self._finished[key] = result
        self._share.calls -= 1
        self._share.news.set()

    async def _hand_back(self, key: Hashable, cause: str) -> None:
        self._finish(key, await self._job.write_off(self._open[key], cause, begun=False))

    async def _stand_in(self, key: Hashable, cause: str) -> Any:
        write_off = partial(self._job.write_off, self._open[key], cause, begun=True)
        return await through_outages("writing off an item", write_off, tries=1, give_up=self._is_draining)

    async def _store_singly(self, batch: Mapping[Hashable, Any]) -> bool:
        """Stores stand-ins for the results that spoil a batch. Returns whether all is then stored."""

        async def store(*results: Any) -> None:
            step = partial(self._job.step, self._lease.holder, results, self._share.calls, 0, False)
            await through_outages(f"storing a result of {self._id}", step, tries=1)

        try:
            await store()  # If nothing can be stored, the results are not to blame and are kept.
            for key, result in batch.items():
                try:
                    await store(result)
                except Exception as error:
                    await store(await self._stand_in(key, describe("storing the result", error)))
                    self._set_aside.item(key, "storing the result", error)
                del self._finished[key], self._open[key]
        except Exception:
            return False
        return True

    def _is_draining(self) -> bool:
        """A worker that is leaving waits out an outage only to store what it has."""
        return self._shares.draining
