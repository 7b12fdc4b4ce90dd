"""pass^k, pass@k, the pass rate's interval, and compliance."""

from collections.abc import Mapping
from math import sqrt
from statistics import NormalDist

from evalfacts.v1.results_pb2 import Interval

MAX_K = 1000
_Z = NormalDist().inv_cdf(0.975)

# How many cases have each N and number of passes.
Passes = Mapping[tuple[int, int], int]


def pass_hat_k(cases: Passes) -> list[float]:
    """For k = 1, 2, …: the mean over cases of C(passes, k) / C(N, k)."""
    if not cases:
        return []
    sums = [0.0] * min(MAX_K, *(n for n, _ in cases))
    for (n, passes), count in sorted(cases.items()):
        chance = 1.0
        for drawn in range(min(len(sums), passes)):
            chance *= (passes - drawn) / (n - drawn)
            sums[drawn] += count * chance
    total = sum(cases.values())
    return [each / total for each in sums]


def pass_at_k(cases: Passes) -> list[float]:
    """For k = 1, 2, …: the mean over cases of 1 − C(N − passes, k) / C(N, k)."""
    return [
        1 - chance for chance in pass_hat_k({(n, n - passes): count for (n, passes), count in cases.items()})
    ]


def bounds(passed: int, failed: int, planned: int) -> tuple[float, float]:
    """Over all planned. A rate over decided attempts is biased: checkers fail at once, passes wait."""
    return passed / planned, (planned - failed) / planned


def compliance_rate(followed: int, partial: int, violated: int) -> float | None:
    """Of all the statuses, only these three are ever in a denominator."""
    return followed / assessed if (assessed := followed + partial + violated) else None


def interval(low_rate: float, high_rate: float, units: int) -> Interval:
    """Wilson's 95% interval around a rate that is known to lie between two bounds.

    For a pass rate the unit is the case, because a case's attempts tend to pass or fail together.
    """

    def end(rate: float, sign: int) -> float:
        spread = _Z * sqrt(rate * (1 - rate) / units + _Z**2 / (4 * units**2))
        return (rate + _Z**2 / (2 * units) + sign * spread) / (1 + _Z**2 / units)

    return Interval(
        low=min(low_rate, max(0.0, end(low_rate, -1))), high=max(high_rate, min(1.0, end(high_rate, 1)))
    )
