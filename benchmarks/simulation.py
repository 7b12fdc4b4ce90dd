"""How often a comparison calls a change where there is none, and how often it finds a 10-point drop."""

import argparse
import random
from collections import Counter

from evalfacts.v1.compare_pb2 import COMPARISON_VERDICT_IMPROVED, COMPARISON_VERDICT_REGRESSED
from evalfacts_aggregator.comparison.statistics import Pair, Rate, holm
from evalfacts_aggregator.comparison.verdict import comparison_verdict, paired_findings

SHAPES = [(cases, n) for cases in (20, 200) for n in (1, 3, 10)]
# Each case has its own chance of passing, from this beta distribution. Most are easy, and the mean is 0.8.
ALPHA, BETA = 2, 0.5


def simulate(cases: int, n: int, drop: float, comparisons: int = 1000, seed: int = 0) -> tuple[float, float]:
    """The shares that come out improved and regressed, when every case's chance shrinks in proportion."""
    chance, verdicts = random.Random(seed), Counter()
    kept = 1 - drop * (ALPHA + BETA) / ALPHA

    def attempts(rate: float) -> Rate:
        passed = sum(chance.random() < rate for _ in range(n))
        return Rate(passed, n - passed, n)

    for _ in range(comparisons):
        rates = [chance.betavariate(ALPHA, BETA) for _ in range(cases)]
        pairs = Counter(Pair(attempts(rate), attempts(rate * kept)) for rate in rates)
        verdicts[comparison_verdict(paired_findings(pairs, holm(pairs)), confounded=False)[0]] += 1
    return verdicts[COMPARISON_VERDICT_IMPROVED] / comparisons, verdicts[
        COMPARISON_VERDICT_REGRESSED
    ] / comparisons


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.simulation", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    print("| Cases | N | No change: `improved` | No change: `regressed` | 10-point drop: `regressed` |")
    print("|---|---|---|---|---|")
    for cases, n in SHAPES:
        (improved, regressed), (_, found) = (simulate(cases, n, drop, seed=seed) for drop in (0, 0.1))
        print(f"| {cases} | {n} | {improved:.1%} | {regressed:.1%} | {found:.1%} |", flush=True)
    print("The target is at most 5% in each column of no change.")


if __name__ == "__main__":
    main()
