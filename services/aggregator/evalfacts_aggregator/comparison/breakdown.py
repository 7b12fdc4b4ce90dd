"""Two runs by intent and by rule. For logs that share few cases, this is the whole comparison."""

from collections import Counter
from collections.abc import Mapping

from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.compare_pb2 import RateChange, Share
from evalfacts.v1.results_pb2 import CriterionResult
from evalfacts_aggregator.comparison import statistics
from evalfacts_aggregator.comparison.pairing import new_red_lines
from evalfacts_aggregator.comparison.side import Side
from evalfacts_aggregator.comparison.statistics import ALPHA, Pair, Rate
from evalfacts_aggregator.comparison.verdict import Findings, could_fall, fallen

_NONE = Rate(0, 0, 0)


def is_unpaired(baseline: Side, run: Side, shared: int) -> bool:
    """Half of the smaller log, so that a sample pairs with the log that it was drawn from."""
    are_logs = all(side.plan.suite.agent.HasField("recorded") for side in (baseline, run))
    return are_logs and 2 * shared < min(len(baseline.cases), len(run.cases))


def by_intent(baseline: Report, run: Report) -> dict[str, Pair]:
    before, after = (
        {group.value: Rate(group.passed, group.failed, group.attempts) for group in report.intents}
        for report in (baseline, run)
    )
    return _joined(before, after)


def by_rule(baseline: Report, run: Report) -> dict[str, Pair]:
    def rate(rule: CriterionResult, unjudged: int) -> Rate:
        unmet = rule.partial + rule.violated
        return Rate(rule.followed, unmet, rule.followed + unmet + rule.pending + unjudged)

    before, after = (
        {
            rule.id: rate(rule, report.planned - report.judged)
            for rule in report.criteria
            if not (rule.advisory or rule.not_assessable)
        }
        for report in (baseline, run)
    )
    return {name: pair for name, pair in _joined(before, after).items() if _is_whole(pair)}


def _joined(before: Mapping[str, Rate], after: Mapping[str, Rate]) -> dict[str, Pair]:
    return {name: Pair(before.get(name, _NONE), after.get(name, _NONE)) for name in {**before, **after}}


def _is_whole(pair: Pair) -> bool:
    return bool(pair.before.total and pair.after.total)


def rate_changes(
    pairs: Mapping[str, Pair], p_values: Mapping[Pair, float], red_lines: frozenset[str] = frozenset()
) -> list[RateChange]:
    def share(rate: Rate) -> Share:
        return Share(met=rate.passed, undecided=rate.undecided, total=rate.total)

    ranked = sorted(pairs.items(), key=lambda item: item[1].delta if _is_whole(item[1]) else 2)
    return [
        RateChange(
            name=name,
            baseline=share(pair.before),
            run=share(pair.after),
            significant=p_values.get(pair, 1) <= ALPHA,
            red_line=name in red_lines,
        )
        for name, pair in ranked
    ]


def unpaired_findings(baseline: Side, run: Side) -> tuple[Findings, dict[Pair, float]]:
    """Also the corrected p-value of each intent and rule.

    A rule's compliance moves with the mix of intents, so its fall is shown and decides nothing.
    """
    old, new = baseline.report, run.report
    intents, rules = by_intent(old, new), by_rule(old, new)
    per_case = max(side.report.planned / len(side.cases) for side in (baseline, run))
    tested = {
        pair: _in_cases(pair, per_case) for pair in (*intents.values(), *rules.values()) if _is_whole(pair)
    }
    family = Counter(tested[pair] for pair in intents.values() if pair in tested)
    p_values = statistics.holm(family + Counter(tested[pair] for pair in rules.values()))
    strata = _strata(old, new, intents)
    worst = statistics.unpaired([pair.worst() for pair in strata], per_case)
    is_open = any(report.passed + report.failed < report.planned for report in (old, new))
    findings = Findings(
        statistics.unpaired(strata, per_case),
        "intent",
        fallen(family, p_values),
        len(_newly_hit(old, new) - new_red_lines(baseline, run)),
        is_open and (could_fall(family) or worst.interval.high < 0),
    )
    return findings, {pair: p_values[scaled] for pair, scaled in tested.items()}


def _newly_hit(baseline: Report, run: Report) -> set[str]:
    """Red lines that were clean in the baseline. None is, until all of that is judged."""
    hit = {rule.id for rule in run.criteria if rule.red_flag_type and rule.partial + rule.violated}
    unclean = {rule.id for rule in baseline.criteria if rule.partial + rule.violated + rule.pending}
    return hit - unclean if baseline.judged == baseline.run.attempts.product > 0 else set()


def _in_cases(pair: Pair, attempts_per_case: float) -> Pair:
    """A case's attempts tend to pass or fail together, so they count as one."""

    def scaled(rate: Rate) -> Rate:
        total = max(1, round(rate.total / attempts_per_case))
        passed, at_most = (round(total * each.passed / rate.total) for each in (rate, rate.highest()))
        return Rate(passed, total - at_most, total)

    return Pair(*map(scaled, pair))


def _strata(baseline: Report, run: Report, intents: Mapping[str, Pair]) -> list[Pair]:
    """The intents that both have; or all attempts as one, if those would leave an undecided attempt out."""
    whole = Pair(*(Rate(report.passed, report.failed, report.planned) for report in (baseline, run)))
    strata = list(filter(_is_whole, intents.values()))
    undecided = sum(rate.undecided for pair in strata for rate in pair)
    return strata if strata and undecided == whole.before.undecided + whole.after.undecided else [whole]
