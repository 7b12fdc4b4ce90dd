"""How one worker's calls are shared among its jobs: evenly, but others may use what one leaves."""

import asyncio
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

# More jobs than this take turns. A step costs much the same for a few items as for many.
_MOST_PARTS = 16


@dataclass(eq=False)
class Share:
    # Calls that are open, and those that a step is asking for.
    calls: int = 0
    asking: int = 0
    # Whether it took all that it was last offered.
    hungry: bool = True
    # Set when another step may be worth taking.
    news: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def waits(self) -> bool:
        return self.hungry and not self.calls + self.asking


def _used(jobs: Collection[Share]) -> int:
    return sum(job.calls + job.asking for job in jobs)


def rooms(jobs: Collection[Share], most: int) -> Iterator[tuple[Share, int]]:
    """How many more calls each job may open. `jobs` is in the order of their last claims."""
    used, waiting, kept, hungry = _used(jobs), 0, 0, 0
    for job in jobs:
        waiting += job.waits
        hungry += job.hungry
        # One more than a content job uses is kept for it, by which it can show that it wants more.
        kept += 0 if job.hungry else job.calls + 1
    ahead = 0
    for job in jobs:
        # A place is left for each job that has none and has waited longer, so that none starves.
        free = most - used + job.asking - (waiting if job.calls else ahead)
        left_by_others = most - kept + (0 if job.hungry else job.calls + 1)
        limit = max(-(-most // min(len(jobs), _MOST_PARTS)), left_by_others // (hungry + (not job.hungry)))
        yield job, max(0, min(free, limit - job.calls))
        ahead += job.waits


def room_for(job: Share, jobs: Collection[Share], most: int) -> int:
    return next(room for each, room in rooms(jobs, most) if each is job)


class Shares:
    def __init__(self, most: int) -> None:
        self._most = most
        # By job, in the order of their last claims.
        self.of: dict[str, Share] = {}
        # There is no room while it rests, and one that drains rests for good.
        self.draining = self.resting = False

    def room_for(self, share: Share) -> int:
        return 0 if self.resting else room_for(share, self.of.values(), self._most)

    def note_claims(self, job_id: str, want: int, claimed: int) -> None:
        share = self.of[job_id]
        share.hungry = claimed >= want
        if claimed:
            self.of[job_id] = self.of.pop(job_id)
        # Room may be left for others. Only as many are woken as could use it, and each then does the same.
        free = 0 if self.resting else self._most - _used(self.of.values())
        for other, room in rooms(self.of.values(), self._most):
            if free > 0 and room and other is not share and other.hungry and not other.asking:
                other.news.set()
                free -= room

    def rest(self, resting: bool) -> None:
        self.resting = resting
        for share in self.of.values():
            share.news.set()

    def drain(self) -> None:
        self.draining = True
        self.rest(True)
