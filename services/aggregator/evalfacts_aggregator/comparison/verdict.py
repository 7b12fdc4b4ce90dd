"""The verdict of a comparison, and the gate. In each, the first line that holds decides."""

from collections.abc import Mapping
from typing import NamedTuple

from evalfacts.client.words import count
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.compare_pb2 import (
    COMPARISON_VERDICT_IMPROVED,
    COMPARISON_VERDICT_INCONCLUSIVE,
    COMPARISON_VERDICT_REGRESSED,
    Comparison,
    ComparisonVerdict,
    Estimate,
)
from evalfacts.v1.executor_pb2 import RUN_STATE_SEALED
from evalfacts.v1.results_pb2 import RESULT_FAIL, RESULT_PASS, RESULT_PENDING, Result
from evalfacts_aggregator.comparison import statistics
from evalfacts_aggregator.comparison.statistics import ALPHA, Pair, Pairs


class Findings(NamedTuple):
    # None when there is nothing to compare.
    estimate: Estimate | None
    # What the next two count: cases or, unpaired, intents.
    unit: str = "case"
    fallen: int = 0
    newly_hit: int = 0
    # Whether the undecided attempts could fall so that the rates show a regression.
    could_regress: bool = False


def paired_findings(pairs: Pairs, p_values: Mapping[Pair, float], newly_hit: int = 0) -> Findings:
    if not pairs:
        return Findings(None)
    could_regress = any(rate.undecided for pair in pairs for rate in pair) and (
        could_fall(pairs) or statistics.could_lie_below_zero(pairs)
    )
    return Findings(statistics.paired(pairs), "case", fallen(pairs, p_values), newly_hit, could_regress)


def fallen(pairs: Pairs, p_values: Mapping[Pair, float]) -> int:
    return sum(cases for pair, cases in pairs.items() if pair.delta < 0 and p_values[pair] <= ALPHA)


def could_fall(pairs: Pairs) -> bool:
    worst = statistics.at_worst(pairs)
    return fallen(worst, statistics.holm(worst)) > 0


def comparison_verdict(findings: Findings, *, confounded: bool) -> tuple[ComparisonVerdict.ValueType, str]:
    estimate, signs = findings.estimate, []
    if findings.newly_hit:
        where = f" in {count(findings.newly_hit, 'case')}" * (findings.unit == "case")
        signs.append(f"a red line that was clean is now hit{where}")
    if findings.fallen:
        signs.append(f"{count(findings.fallen, findings.unit)} fell significantly")
    if estimate and estimate.interval.high < 0:
        signs.append("the pass rate fell by more than chance explains")
    if signs:
        said = ", and ".join(signs)
        return COMPARISON_VERDICT_REGRESSED, f"{said[0].upper()}{said[1:]}."
    if not estimate:
        why = "The two have no unchanged case in common."
    elif estimate.interval.low > 0 and confounded:
        why = "The pass rate rose, but the comparison is confounded."
    elif findings.could_regress:
        why = "The undecided attempts could still make it a regression."
    elif estimate.interval.low > 0:
        return COMPARISON_VERDICT_IMPROVED, "The pass rate rose by more than chance explains."
    elif estimate.HasField("detectable"):
        size = f"{100 * estimate.detectable:.{0 if estimate.detectable >= 0.1 else 1}f}"
        why = f"No change is shown. These cases and attempts could have shown one of about {size} points."
    else:
        why = "There are too few cases and decided attempts to show a change of any size."
    return COMPARISON_VERDICT_INCONCLUSIVE, why


def gate(comparison: Comparison, run: Report) -> tuple[Result.ValueType, str]:
    if comparison.verdict == COMPARISON_VERDICT_REGRESSED:
        return RESULT_FAIL, "The run regressed."
    if run.red_line_hits:
        return RESULT_FAIL, f"{count(run.red_line_hits, 'attempt')} hit a red line."
    if comparison.confounded:
        return RESULT_PENDING, "The comparison is confounded."
    if comparison.undecided_could_regress:
        return RESULT_PENDING, "Undecided attempts could turn out a regression or a red-line hit."
    # With few cases no result at all would be significant, and that must not read as green.
    if not run.settled or run.run.state != RUN_STATE_SEALED:
        return RESULT_PENDING, "The run is not finished."
    if not run.passed + run.failed:
        return RESULT_PENDING, "No attempt of the run is decided."
    return RESULT_PASS, "No regression is shown, and no red line was hit."
