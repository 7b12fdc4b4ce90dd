"""The tests and intervals of a comparison. Each holds however the undecided attempts fall."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from math import fsum, sqrt
from typing import NamedTuple

import numpy
from scipy import special  # a third of the time that scipy.stats takes to import

from evalfacts.v1.compare_pb2 import Estimate
from evalfacts.v1.results_pb2 import Interval

ALPHA = 0.05
_TAIL = ALPHA / 2
# A change of this many half-widths of the interval is found four times in five.
_DETECTABLE = float(1 + special.ndtri(0.8) / special.ndtri(1 - _TAIL))


class Rate(NamedTuple):
    """Attempts: the rest of the total is undecided."""

    passed: int
    failed: int
    total: int

    @property
    def undecided(self) -> int:
        return self.total - self.passed - self.failed

    def lowest(self) -> "Rate":
        return Rate(self.passed, self.total - self.passed, self.total)

    def highest(self) -> "Rate":
        return Rate(self.total - self.failed, self.failed, self.total)


class Pair(NamedTuple):
    before: Rate
    after: Rate

    @property
    def delta(self) -> float:
        # One division, so that equal differences are equal floats.
        (was, _, was_of), (now, _, now_of) = self
        return (now * was_of - was * now_of) / (was_of * now_of)

    def worst(self) -> "Pair":
        return Pair(self.before.highest(), self.after.lowest())

    def best(self) -> "Pair":
        return Pair(self.before.lowest(), self.after.highest())

    def nearest(self) -> "Pair | None":
        """As near to no change as the undecided attempts can bring it. None if they can reach that."""
        worst, best = self.worst(), self.best()
        return best if best.delta < 0 else worst if worst.delta > 0 else None


# How many cases have each pair of results. Runs of any size have few distinct ones.
Pairs = Mapping[Pair, int]


@lru_cache(maxsize=2**16)
def fisher(pair: Pair) -> float:
    """The two-sided p-value of Fisher's exact test, with the pair as near to no change as it can be."""
    if not (nearest := pair.nearest()):
        return 1.0
    (was, _, was_of), (now, _, now_of) = nearest
    passes = was + now
    possible = numpy.arange(max(0, passes - now_of), min(was_of, passes) + 1)
    cells = numpy.array([possible, was_of - possible, passes - possible, now_of - passes + possible])
    chances = special.softmax(-special.gammaln(cells + 1).sum(axis=0))
    # The tolerance keeps tables that are exactly as likely.
    return min(1.0, float(chances[chances <= chances[was - possible[0]] * (1 + 1e-7)].sum()))


def holm(pairs: Pairs) -> dict[Pair, float]:
    """Each pair's Fisher p-value, corrected for the number of cases."""
    corrected, remaining, floor = {}, sum(pairs.values()), 0.0
    for p_value, pair in sorted((fisher(pair), pair) for pair in pairs):
        corrected[pair] = floor = max(floor, min(1.0, remaining * p_value))
        remaining -= pairs[pair]
    return corrected


def at_worst(pairs: Pairs) -> Pairs:
    worst: Counter[Pair] = Counter()
    for pair, count in pairs.items():
        worst[pair.worst()] += count
    return worst


def paired(pairs: Pairs) -> Estimate:
    """The mean of the cases' differences, with a paired t interval where there is a variance to use."""
    swapped = {Pair(pair.after, pair.before): count for pair, count in pairs.items()}
    worst, best = at_worst(pairs), at_worst(swapped)
    bounds = Interval(low=_mean(worst), high=0.0 - _mean(best))
    p_value = _p_value(worst) if bounds.low > 0 else _p_value(best) if bounds.high < 0 else 1.0
    interval = Interval(low=_lower_end(pairs), high=0.0 - _lower_end(swapped))
    method = "paired_t" if _varies(worst) or _varies(best) else "exact"
    return _estimate(_mean(pairs), bounds, interval, p_value, method)


def could_lie_below_zero(pairs: Pairs) -> bool:
    """Whether the interval might, once every attempt is decided.

    The worst case is not always the lowest interval, since one deep fall widens it. The lowest has every
    difference as near to one level as it can be.
    """
    if paired(at_worst(pairs)).interval.high < 0:
        return True
    ranges = [(pair.worst().delta, pair.best().delta, count) for pair, count in pairs.items()]
    for level in numpy.linspace(-1, 0, 51):
        mean, error, cases = _moments([(min(max(level, low), high), count) for low, high, count in ranges])
        if error and mean + _t(cases) * error < 0:
            return True
    return False


def _estimate(delta: float, bounds: Interval, interval: Interval, p_value: float, method: str) -> Estimate:
    # The longer arm, since an exact interval can be all on one side of its estimate.
    centre = (bounds.low + bounds.high) / 2
    detectable = _DETECTABLE * max(interval.high - centre, centre - interval.low)
    return Estimate(
        delta=delta,
        bounds=bounds,
        interval=Interval(low=max(-1.0, interval.low), high=min(1.0, interval.high)),
        p_value=p_value,
        detectable=detectable if detectable <= 1 else None,
        method=method,
    )


def _t(cases: int) -> float:
    return float(special.stdtrit(cases - 1, 1 - _TAIL))


def _varies(pairs: Pairs) -> bool:
    return len({pair.delta for pair in pairs}) > 1


def _mean(pairs: Pairs) -> float:
    return _moments([(pair.delta, count) for pair, count in pairs.items()])[0]


def _moments(values: Sequence[tuple[float, int]]) -> tuple[float, float, int]:
    """The mean of counted values, its standard error, and their number."""
    cases = sum(count for _, count in values)
    if len({value for value, _ in values}) == 1:
        return values[0][0], 0.0, cases
    # Rounded, so that rises and falls that cancel give zero.
    mean = round(fsum(value * count for value, count in values) / cases, 15) + 0.0
    squares = fsum((value - mean) ** 2 * count for value, count in values)
    return mean, sqrt(squares / (cases - 1) / cases), cases


def _p_value(decided: Pairs) -> float:
    mean, error, cases = _moments([(pair.delta, count) for pair, count in decided.items()])
    if error:
        return float(2 * special.stdtr(cases - 1, -abs(mean) / error))
    return fisher(Pair(*(_pooled(decided, side) for side in (0, 1))))


def _pooled(pairs: Pairs, side: int) -> Rate:
    return Rate(*(sum(pair[side][part] * count for pair, count in pairs.items()) for part in range(3)))


def _lower_end(pairs: Pairs) -> float:
    """No way for the undecided attempts to fall gives an interval that starts below this."""
    ranges = [(pair.worst().delta, pair.best().delta, count) for pair, count in pairs.items()]
    ends = []
    if bounds := list(_t_bounds(ranges)):
        ends.append(max(bounds))
    if max(low for low, _, _ in ranges) <= min(high for _, high, _ in ranges):
        ends.append(_exact_lower_end(at_worst(pairs)))
    return min(ends)


def _t_bounds(ranges: Sequence[tuple[float, float, int]]) -> Iterator[float]:
    """Lower bounds for the start of the t interval, over all differences within these ranges.

    Taking each at its lowest is not enough: a case far above the others widens the interval by more than it
    lifts it. For any centre c and scale s, the standard error is at most (Σ(d - c)² / (n(n - 1)s) + s) / 2,
    which can be maximised case by case. The bound is exact once c and s are those of the values chosen.
    """
    chosen = [(low, count) for low, _, count in ranges]
    centre, scale, cases = _moments(chosen)
    if cases == 1 or not (scale or any(low < high for low, high, _ in ranges)):
        return
    t, scale = _t(cases), scale or max(high - low for low, high, _ in ranges) / cases

    def share(value: float) -> float:
        return value / cases - t * (value - centre) ** 2 / (2 * cases * (cases - 1) * scale)

    for _ in range(8):
        chosen = [(min(low, high, key=share), count) for low, high, count in ranges]
        yield fsum(share(value) * count for value, count in chosen) - t * scale / 2
        centre, error, _ = _moments(chosen)
        if error == scale:
            return
        scale = error or scale / 4


def _exact_lower_end(decided: Pairs) -> float:
    """With one case, or one difference in all, a t interval is a point. The attempts still say something.

    This is Newcombe's interval over the pooled attempts, from Clopper and Pearson's limits.
    """
    before, after = _pooled(decided, 0), _pooled(decided, 1)
    if sum(decided.values()) > 1 and not any(pair.delta for pair in decided):
        # Nothing moved: the largest share of attempts that could move and not be seen.
        return float(_TAIL ** (1 / min(before.total, after.total))) - 1
    return _mean(decided) - sqrt(
        _room(after.passed, after.total) ** 2 + _room(before.failed, before.total) ** 2
    )


def _room(count: int, total: int) -> float:
    """How far below a share its exact lower limit is."""
    return count / total - float(special.betaincinv(count, total - count + 1, _TAIL)) if count else 0.0


def unpaired(strata: Sequence[Pair], attempts_per_case: float) -> Estimate:
    """The difference within each stratum, with Mantel and Haenszel's weights: another mix is no change.

    A case's attempts count as one observation.
    """
    sizes = [1 / (1 / pair.before.total + 1 / pair.after.total) for pair in strata]
    total = sum(sizes)
    weighted = [(pair, size / total) for pair, size in zip(strata, sizes, strict=True)]
    bounds = Interval(
        low=fsum(weight * pair.worst().delta for pair, weight in weighted),
        high=fsum(weight * pair.best().delta for pair, weight in weighted),
    )
    error = sqrt(fsum(weight**2 * _variance(pair, attempts_per_case) for pair, weight in weighted))
    # Their correction for continuity, without which two passes against two fails would be significant.
    half_step = attempts_per_case / total / 2
    reach = float(special.ndtri(1 - _TAIL)) * error + half_step
    p_value = float(2 * special.ndtr(-max(bounds.low - half_step, -bounds.high - half_step, 0) / error))
    delta = fsum(weight * pair.delta for pair, weight in weighted)
    interval = Interval(low=bounds.low - reach, high=bounds.high + reach)
    return _estimate(delta, bounds, interval, p_value, "unpaired")


def _variance(pair: Pair, attempts_per_case: float) -> float:
    """Of a stratum's difference. A side varies at least as the two together do.

    By its own rate alone, a small log that happened to pass throughout would seem certain.
    """

    def spread(rate: Rate) -> float:
        """The most that undecided attempts allow, with a pass and a fail added so that it is not 0."""
        cases = rate.total / attempts_per_case
        share = min(max(0.5, rate.passed / rate.total), 1 - rate.failed / rate.total)
        share = (share * cases + 1) / (cases + 2)
        return share * (1 - share)

    together = spread(Rate(*map(sum, zip(*pair, strict=True))))
    return sum(max(spread(rate), together) * attempts_per_case / rate.total for rate in pair)
