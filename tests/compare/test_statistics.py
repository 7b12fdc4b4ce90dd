"""The statistics and the verdict, against SciPy's own tests and against every way that attempts can fall."""

from collections import Counter
from itertools import product
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.simulation import simulate
from evalfacts.v1.compare_pb2 import COMPARISON_VERDICT_IMPROVED as IMPROVED
from evalfacts.v1.compare_pb2 import COMPARISON_VERDICT_INCONCLUSIVE as INCONCLUSIVE
from evalfacts.v1.compare_pb2 import COMPARISON_VERDICT_REGRESSED as REGRESSED
from evalfacts_aggregator.comparison.statistics import Pair, Rate, fisher, holm, paired, unpaired
from evalfacts_aggregator.comparison.verdict import comparison_verdict, paired_findings


def pair(before, after, n=10, undecided=0):
    return Pair(Rate(before, n - before, n), Rate(after, n - after - undecided, n))


def findings(pairs):
    return paired_findings(Counter(pairs), holm(Counter(pairs)))


def verdict(pairs, confounded=False):
    return comparison_verdict(findings(pairs), confounded=confounded)[0]


@st.composite
def rates(draw, most=12, undecided=0):
    total = draw(st.integers(1, most))
    passed = draw(st.integers(0, total))
    return Rate(passed, total - passed - draw(st.integers(0, min(undecided, total - passed))), total)


@given(rates(200), rates(200))
def test_fishers_test_agrees_with_scipy(before, after):
    assert fisher(Pair(before, after)) == pytest.approx(stats.fisher_exact([before[:2], after[:2]]).pvalue)


@given(st.lists(st.builds(Pair, rates(), rates()), max_size=30))
def test_the_interval_and_p_value_agree_with_scipys_paired_t_test(pairs):
    pairs += [pair(1, 2), pair(5, 3)]
    expected = stats.ttest_rel(*([each[side].passed / each[side].total for each in pairs] for side in (1, 0)))
    low, high = expected.confidence_interval()
    found = paired(Counter(pairs))
    assert (found.interval.low, found.interval.high) == pytest.approx((max(low, -1), min(high, 1)))
    assert found.p_value == pytest.approx(expected.pvalue)


def test_holm_steps_down_and_keeps_the_order():
    first, second = fisher(pair(10, 0)), fisher(pair(10, 2))
    corrected = holm({pair(10, 0): 2, pair(10, 2): 1, pair(5, 5): 7})
    assert corrected == pytest.approx({pair(10, 0): 10 * first, pair(10, 2): 8 * second, pair(5, 5): 1})


def test_one_case_that_collapses_is_found_among_hundreds_that_improve():
    assert verdict([pair(8, 9)] * 250 + [pair(8, 10)] * 250) == IMPROVED
    assert verdict([pair(8, 9)] * 250 + [pair(8, 10)] * 250 + [pair(10, 0)]) == REGRESSED


def test_a_confounded_comparison_can_regress_and_cannot_improve():
    assert verdict([pair(2, 9), pair(3, 9)] * 5, confounded=True) == INCONCLUSIVE
    assert verdict([pair(9, 2), pair(9, 3)] * 5, confounded=True) == REGRESSED


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([pair(0, 1, n=1)], INCONCLUSIVE),
        ([pair(1, 0, n=1)] * 2, INCONCLUSIVE),
        ([pair(10, 9)], INCONCLUSIVE),
        ([pair(10, 10)], INCONCLUSIVE),
        ([pair(1, 1, n=1)] * 200, INCONCLUSIVE),
        ([pair(2, 3), pair(1, 2)], INCONCLUSIVE),
        ([pair(10, 0)], REGRESSED),
        ([pair(0, 10)], IMPROVED),
        ([pair(1, 0, n=1)] * 5, REGRESSED),
        ([pair(0, 1, n=1)] * 20, IMPROVED),
    ],
)
def test_one_case_or_no_variance_is_judged_by_the_attempts(pairs, expected):
    estimate = findings(pairs).estimate
    assert (verdict(pairs), estimate.method) == (expected, "exact")
    assert -1 <= estimate.interval.low <= estimate.delta <= estimate.interval.high <= 1
    assert estimate.interval.low < estimate.interval.high
    assert (estimate.p_value < 0.05) == (expected != INCONCLUSIVE)


def test_an_inconclusive_verdict_says_what_could_have_been_shown():
    few, many = ([pair(5, 7), pair(7, 5)] * count for count in (10, 1000))
    assert "about 14 points" in comparison_verdict(findings(few), confounded=False)[1]
    assert "about 1.3 points" in comparison_verdict(findings(many), confounded=False)[1]
    assert "too few" in comparison_verdict(findings([pair(1, 1, n=1)]), confounded=False)[1]


def fallings(pairs):
    def ways(rate):
        passes = range(rate.passed, rate.total - rate.failed + 1)
        return [Rate(passed, rate.total - passed, rate.total) for passed in passes]

    return product(*([Pair(*both) for both in product(*map(ways, each))] for each in pairs))


# The last case is so far above the others that passing more widens the interval past zero.
OUTLIER = [pair(0, 1), pair(0, 1), pair(0, 1), pair(0, 2, undecided=8)]


@example(OUTLIER[:3], OUTLIER[3:])
@example([pair(10, 9), pair(10, 9), pair(10, 8), pair(10, 9)], [pair(3, 0, n=3, undecided=3)])
@given(
    st.lists(st.builds(Pair, rates(4), rates(4)), max_size=2).map(lambda pairs: pairs * 4),
    st.lists(st.builds(Pair, rates(6, undecided=1), rates(6, undecided=2)), min_size=1, max_size=3),
)
def test_a_verdict_holds_however_the_undecided_attempts_fall(decided, undecided):
    whole, said = findings(decided + undecided), verdict(decided + undecided)
    for fallen in fallings(undecided):
        pairs = [*decided, *fallen]
        estimate = findings(pairs).estimate
        assert said in (INCONCLUSIVE, verdict(pairs))
        assert verdict(pairs) != REGRESSED or said == REGRESSED or whole.could_regress
        assert whole.estimate.bounds.low - 1e-9 <= estimate.delta <= whole.estimate.bounds.high + 1e-9
        if estimate.method == "paired_t":
            assert whole.estimate.interval.low - 1e-9 <= estimate.interval.low
            assert estimate.interval.high <= whole.estimate.interval.high + 1e-9


def test_the_worst_case_alone_does_not_decide():
    assert verdict([each.worst() for each in OUTLIER]) == IMPROVED
    assert verdict(OUTLIER) == INCONCLUSIVE


def test_a_few_undecided_attempts_do_not_hide_a_clear_change():
    assert verdict([pair(3, 8), pair(4, 8, undecided=1)] * 10) == IMPROVED
    assert verdict([pair(8, 3), pair(8, 4, undecided=1)] * 10) == REGRESSED


def test_another_mix_of_intents_is_no_change():
    easy = Pair(Rate(810, 90, 900), Rate(90, 10, 100))
    hard = Pair(Rate(50, 50, 100), Rate(450, 450, 900))
    estimate = unpaired([easy, hard], 1)
    assert estimate.delta == 0
    assert estimate.interval.low < 0 < estimate.interval.high


@pytest.mark.parametrize(("large", "small"), [(2, 2), (20, 20), (200, 2), (200, 5), (200, 20)])
def test_two_logs_of_one_agent_seldom_differ_whatever_their_sizes(large, small):
    def rose(was, now):
        return (
            unpaired([Pair(Rate(was, large - was, large), Rate(now, small - now, small))], 1).interval.low > 0
        )

    rises = [[rose(was, now) for now in range(small + 1)] for was in range(large + 1)]
    for percent in range(1, 100):
        before, after = (stats.binom.pmf(range(size + 1), size, percent / 100) for size in (large, small))
        assert before @ rises @ after <= 0.025


def test_a_small_log_without_a_failure_is_no_proof_of_a_rise():
    baseline = Rate(900, 100, 1000)
    assert unpaired([Pair(baseline, Rate(20, 0, 20))], 1).interval.low < 0
    assert unpaired([Pair(baseline, Rate(60, 0, 60))], 1).interval.low > 0


@pytest.mark.parametrize(("cases", "n"), [(20, 1), (20, 10), (200, 1), (200, 10)])
def test_an_agent_compared_with_itself_seldom_changes_and_the_docs_say_how_seldom(cases, n):
    improved, regressed = simulate(cases, n, drop=0)
    assert 0 < improved <= 0.05
    assert 0 < regressed <= 0.05
    docs = (Path(__file__).parents[2] / "docs/ci.md").read_text()
    assert f"| {cases} | {n} | {improved:.1%} | {regressed:.1%} |" in docs


def test_where_a_total_fall_is_not_shown_no_smaller_change_is_called_detectable():
    for before, after in (1, 1), (3, 1), (10, 1), (3, 2):
        estimate = paired({Pair(Rate(before, 0, before), Rate(0, after, after)): 1})
        assert estimate.interval.high < 0 or not estimate.HasField("detectable")
