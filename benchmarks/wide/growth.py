"""The rule for a cost that grows faster than its job, and how many readings it takes to tell."""

from collections.abc import Callable
from dataclasses import dataclass, field
from heapq import nlargest

from benchmarks.wide.meter import Reading

# Ten times, and a margin for noise and for sorting.
LIMIT = 13
# A cost below these cannot be told from noise.
_NOISE = {"seconds": 0.05, "cpu_seconds": 0.05, "megabytes": 10}
_NOISE_SHARE = 0.15
# A step whose rounds have taken so long gets the lower number of them.
_ROUNDS, _SLOW_ROUNDS, _SLOW_S = 5, 3, 60

Take = Callable[[], Reading]


@dataclass
class Trial:
    """One step's readings on a tiny input and at sizes S and 10 S, in the order of their rounds."""

    tiny: list[Reading] = field(default_factory=list)
    small: list[Reading] = field(default_factory=list)
    large: list[Reading] = field(default_factory=list)

    @property
    def failure(self) -> str:
        return next((each.failure for each in self.large + self.small + self.tiny if each.failure), "")

    @property
    def first_round(self) -> "Trial":
        return Trial(self.tiny[:1], self.small[:1], self.large[:1])

    def costs(self, measure: str) -> tuple[float, float, float]:
        """On the tiny input, at S and at 10 S.

        Noise only adds time, so the least reading is the truest. But S is the divisor: its second highest
        allows for the spread that was seen there, without letting one slow reading excuse the step. Memory is
        that of the first round, since the services keep the heap that it grew.
        """
        trial = self.first_round if measure == "megabytes" else self
        tiny, small, large = (
            [getattr(reading, measure) for reading in size] for size in (trial.tiny, trial.small, trial.large)
        )
        return min(tiny, default=0), min(nlargest(2, small)), min(large)

    def growth(self, measure: str) -> float:
        """From size S to 10 S. The cost on a tiny input is taken off both, or start-up would hide it."""
        fixed, before, after = self.costs(measure)
        return max(0, after - fixed) / max(before - fixed, _NOISE[measure] + _NOISE_SHARE * fixed)

    def could_be_flagged(self, measure: str) -> bool:
        """If not, its growth is within the limit whatever the tiny input costs."""
        _, before, after = self.costs(measure)
        return after - before > (LIMIT - 1) * _NOISE[measure]

    def flagged(self, by: str) -> bool:
        return bool(self.failure) or max(self.growth(by), self.growth("megabytes")) > LIMIT


def try_step(tiny: Take, small: Take, large: Take, by: str) -> Trial:
    """Takes rounds for as long as its time seems to grow too fast.

    A round has both sizes, so that they meet the machine in one mood, and what a step adds to the two
    databases stays in proportion.
    """
    trial = Trial()
    for number in range(1, _ROUNDS + 1):
        trial.small.append(small())
        trial.large.append(large())
        if trial.could_be_flagged(by) or trial.could_be_flagged("megabytes"):
            trial.tiny.append(tiny())
        slow = number >= _SLOW_ROUNDS and sum(reading.seconds for reading in trial.large) > _SLOW_S
        if trial.failure or trial.growth(by) <= LIMIT or slow:
            break
    return trial
