"""Puts a comparison together from two sides."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence

from evalfacts import limits
from evalfacts.errors import invalid
from evalfacts.rules.pages import page_size, page_start
from evalfacts.v1 import compare_pb2 as pb
from evalfacts_aggregator.comparison import breakdown, comparability, statistics, verdict
from evalfacts_aggregator.comparison.diagnosis import CaseFacts, Inquiry
from evalfacts_aggregator.comparison.measures import measures
from evalfacts_aggregator.comparison.pairing import Change, Pairing, new_red_lines, pair_cases
from evalfacts_aggregator.comparison.side import Side
from evalfacts_aggregator.comparison.statistics import ALPHA, Pair, Rate

_PAGE_SIZE = 20
# Bounds the attempts that are read for one page, and with them the page's size.
_PAGE_ATTEMPTS = 4000


class Comparer:
    """Compares once, in time that grows with the runs. A page then costs only its own cases."""

    def __init__(self, baseline: Side, run: Side, case_ids: Iterable[str]) -> None:
        self._baseline, self._run = baseline, run
        self._summary, self._changes = _summarise(baseline, run, set(case_ids))

    async def page(self, request: pb.CompareRunsRequest) -> pb.Comparison:
        """Takes only the paging from the request."""
        size, first = page_size(request, _PAGE_SIZE, limits.DIAGNOSED_CASES), page_start(request)
        comparison, attempts = pb.Comparison(), 0
        comparison.CopyFrom(self._summary)
        page = comparison.changed_cases
        for outcome, p_value, old_place, place in self._changes[first : first + size]:
            case = page.add(
                baseline=self._baseline.cases[old_place],
                run=self._run.cases[place],
                direction=outcome.direction,
                p_value=p_value,
                significant=p_value <= ALPHA,
                new_red_lines=outcome.new_red_lines,
            )
            attempts += sum(min(each.n, limits.DIAGNOSED_ATTEMPTS) for each in (case.baseline, case.run))
            if attempts >= _PAGE_ATTEMPTS:
                break
        if first + len(page) < len(self._changes):
            comparison.next_page_token = f"{first + len(page):x}"
        if page:
            await self._diagnose(page)
        return comparison

    async def _diagnose(self, page: Sequence[pb.ChangedCase]) -> None:
        baseline, run, summary = self._baseline, self._run, self._summary
        before, after = await asyncio.gather(
            baseline.evidence([case.baseline.index for case in page]),
            run.evidence([case.run.index for case in page]),
        )
        judging = comparability.judging_differences(summary.differences)
        for case in page:
            old = CaseFacts(baseline, case.baseline, before.get(case.baseline.index, ()))
            new = CaseFacts(run, case.run, after.get(case.run.index, ()))
            case.diagnosis.CopyFrom(Inquiry(case, old, new, judging, summary.rejudge_command).diagnosis())


def _summarise(baseline: Side, run: Side, wanted: set[str]) -> tuple[pb.Comparison, list[Change]]:
    old, new = baseline.report, run.report
    if wanted and (unknown := wanted - {case.id for case in run.cases}):
        raise invalid("case_ids", f"the run has no case {min(unknown)[:200]!r}")
    pairing = pair_cases(baseline.cases, run.cases, new_red_lines(baseline, run))
    paired = not breakdown.is_unpaired(baseline, run, len(run.cases) - len(pairing.added))
    group_p_values: Mapping[Pair, float] = {}
    if paired:
        pairs = pairing.pairs()
        p_values = statistics.holm(pairs)
        newly_hit = sum(len(cases) for outcome, cases in pairing.outcomes.items() if outcome.new_red_lines)
        findings = verdict.paired_findings(pairs, p_values, newly_hit)
    else:
        pairing, p_values = Pairing(), {}
        pairs = pairing.pairs()
        findings, group_p_values = breakdown.unpaired_findings(baseline, run)
    differences = comparability.plan_differences(baseline, run, pairing, paired=paired)
    rules = {name: pair for name, pair in breakdown.by_rule(old, new).items() if pair.delta}
    red_lines = frozenset(rule.id for rule in new.criteria if rule.red_flag_type)
    comparison = pb.Comparison(
        baseline=_compared_run(baseline, [(pair.before, count) for pair, count in pairs.items()]),
        run=_compared_run(run, [(pair.after, count) for pair, count in pairs.items()]),
        paired=paired,
        cases_compared=pairs.total() if paired else len(baseline.cases) + len(run.cases),
        estimate=findings.estimate,
        confounded=any(each.role == pb.DIFFERENCE_ROLE_CONFOUND for each in differences),
        undecided_could_regress=findings.could_regress or _could_hit_red_line(run),
        experiment_variable=run.plan.suite.experiment_variable,
        differences=differences[: limits.PAGE_ITEMS],
        rejudge_command=comparability.rejudge_command(baseline, run, differences),
        added=_ids(pairing.added),
        removed=_ids(pairing.removed),
        edited=_ids(pairing.edited),
        measures=measures(old, new),
        intents=breakdown.rate_changes(breakdown.by_intent(old, new), group_p_values),
        rules=breakdown.rate_changes(rules, group_p_values, red_lines),
        worse_count=_count(pairing, pb.DIRECTION_WORSE),
        better_count=_count(pairing, pb.DIRECTION_BETTER),
        undecided_count=_count(pairing, pb.DIRECTION_UNDECIDED),
    )
    comparison.verdict, comparison.reason = verdict.comparison_verdict(
        findings, confounded=comparison.confounded
    )
    comparison.gate, comparison.gate_reason = verdict.gate(comparison, new)
    changes = pairing.changed(p_values)
    return comparison, [each for each in changes if not wanted or run.cases[each.place].id in wanted]


def _compared_run(side: Side, rates: list[tuple[Rate, int]]) -> pb.ComparedRun:
    """`rates` are those of its paired cases, counted. With none, the rates are the whole run's."""
    report = side.report
    rates = rates or [(Rate(report.passed, report.failed, report.planned), 1)]
    cases = sum(count for _, count in rates)
    return pb.ComparedRun(
        run_id=report.run.id,
        evaluation_id=report.evaluation.id,
        suite=report.run.suite,
        result=report.result,
        pass_rate=sum(count * rate.passed / rate.total for rate, count in rates) / cases,
        pass_rate_upper=sum(count * rate.highest().passed / rate.total for rate, count in rates) / cases,
        undecided=report.planned - report.passed - report.failed,
        red_line_hits=report.red_line_hits,
        case_count=len(side.cases),
    )


def _could_hit_red_line(side: Side) -> bool:
    report = side.report
    red_lines = [rule for rule in report.criteria if rule.red_flag_type and not rule.not_assessable]
    return any(rule.pending or report.judged < report.planned for rule in red_lines)


def _ids(ids: list[str]) -> pb.CaseIds:
    return pb.CaseIds(count=len(ids), ids=ids[: limits.PAGE_ITEMS])


def _count(pairing: Pairing, direction: pb.Direction.ValueType) -> int:
    return sum(len(cases) for outcome, cases in pairing.outcomes.items() if outcome.direction == direction)
