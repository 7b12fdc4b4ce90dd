"""A run's report, from its tally."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from evalfacts import limits
from evalfacts.client import words
from evalfacts.rules.dimensions import INTENT
from evalfacts.rules.rubric import is_observable
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.executor_pb2 import RUN_STATE_RUNNING, Run
from evalfacts.v1.judge_pb2 import Evaluation
from evalfacts.v1.planner_pb2 import PlanContent
from evalfacts.v1.results_pb2 import (
    RESULT_EXPLORATORY,
    RESULT_FAIL,
    RESULT_PASS,
    RESULT_PENDING,
    CaseCounts,
    Compliance,
    Count,
    CriterionResult,
)
from evalfacts.v1.suite_pb2 import MODE_EXPLORATORY, Suite
from evalfacts_aggregator.projecting import groups, tally
from evalfacts_aggregator.projecting.spend import spend_of
from evalfacts_aggregator.projecting.tally import Key, Tally, of_kind
from evalfacts_aggregator.rules import rates
from evalfacts_aggregator.rules.gate import gate_decision
from evalfacts_aggregator.rules.verdicts import run_verdict


def make_report(
    plan: PlanContent,
    run: Run,
    evaluation: Evaluation,
    counts: Tally,
    examples: Mapping[Key, str],
    *,
    caught_up: bool,
) -> Report:
    """With only the kinds of tally.SUMMARY, it has the verdict, the pass rate and `pending_causes`."""
    passed, failed = counts[tally.ATTEMPTS, RESULT_PASS], counts[tally.ATTEMPTS, RESULT_FAIL]
    cases = CaseCounts(
        passed=counts[tally.CASES, RESULT_PASS],
        failed=counts[tally.CASES, RESULT_FAIL],
        exploratory=counts[tally.CASES, RESULT_EXPLORATORY],
    )
    # A case that has not been read yet is pending too.
    cases.pending = plan.case_count - cases.passed - cases.failed - cases.exploratory
    passes = {(n, passes): count for (n, passes), count in of_kind(counts, tally.PASSES).items()}
    low, high = rates.bounds(passed, failed, run.planned)
    hits, fields = counts[(tally.HITS,)], groups.fields_of(counts)
    report = Report(
        run=run,
        evaluation=evaluation,
        caught_up=caught_up,
        settled=caught_up and is_finished(run, evaluation),
        result=run_verdict(cases, hits, exploratory_plan=plan.suite.mode == MODE_EXPLORATORY),
        planned=run.planned,
        judged=passed + failed + counts[tally.ATTEMPTS, RESULT_PENDING],
        passed=passed,
        failed=failed,
        pass_rate=low,
        pass_rate_upper=high,
        pass_rate_interval=rates.interval(low, high, plan.case_count),
        pass_hat_k=rates.pass_hat_k(passes),
        pass_at_k=rates.pass_at_k(passes),
        cases=cases,
        red_line_hits=hits,
        criteria=_criteria(plan.suite, counts),
        not_counted=_commonest(counts, tally.NOT_COUNTED, examples),
        pending_causes=_commonest(counts, tally.PENDING, examples),
        scores=groups.overall(counts).scores,
        scores_matter=plan.judge_calls > 0 or plan.suite.agent.HasField("recorded"),
        red_flags=_commonest(counts, tally.RED_FLAGS, examples),
        categories=_categories(counts),
        intents=groups.groups_by(counts, INTENT) if INTENT in fields else (),
        fields=fields,
        sampled_from=plan.sampled_from,
        spend=spend_of(plan.suite, counts),
    )
    for function, version in sorted(of_kind(counts, tally.FUNCTIONS)):
        report.function_versions[function] = f"{report.function_versions[function]} {version}".lstrip()
    if plan.suite.HasField("gate"):
        report.gate.CopyFrom(gate_decision(plan.suite.gate, report, counts[(tally.OPEN_RED_LINES,)]))
    report.reason = _reason(report, plan.case_count)
    if evaluation.fault and not report.settled:
        report.reason += f" Judging is set aside. {evaluation.fault}"
    return report


def is_finished(run: Run, evaluation: Evaluation) -> bool:
    if evaluation.superseded:
        return True
    return (
        run.state != RUN_STATE_RUNNING
        and not run.open_calls
        and evaluation.attempts_done >= run.last_sequence
    )


def _commonest(counts: Tally, kind: str, examples: Mapping[Key, str]) -> list[Count]:
    found = sorted(of_kind(counts, kind).items(), key=lambda item: (-item[1], item[0]))
    return [Count(name=name, count=count, example=examples.get((kind, name), "")) for (name,), count in found]


def _criteria(suite: Suite, counts: Tally) -> list[CriterionResult]:
    """The suite's criteria in order; then cases' own, red lines first, as many as fit in a page."""
    found = {
        each.id: CriterionResult(
            id=each.id,
            red_flag_type=each.red_flag_type,
            advisory=each.advisory,
            category=each.category,
            not_assessable=not is_observable(each),
            text="" if is_observable(each) else each.text[: limits.NOTE_CHARS],
        )
        for each in suite.criteria
    }
    findings = sorted(of_kind(counts, tally.FINDINGS).items(), key=lambda item: (not item[0][1], item[0]))
    for (name, flag, advisory, category, observable, status), count in findings:
        if name not in found:
            found[name] = CriterionResult(
                id=name,
                red_flag_type=flag,
                advisory=advisory,
                category=category,
                not_assessable=not observable,
            )
        column = words.status_word(status).lower()
        setattr(found[name], column, getattr(found[name], column) + count)
    for result in found.values():
        if (rate := rates.compliance_rate(result.followed, result.partial, result.violated)) is not None:
            result.compliance = rate
    return list(found.values())[: limits.PAGE_ITEMS]


def _categories(counts: Tally) -> list[Compliance]:
    statuses: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for (_, _, advisory, category, _, status), count in of_kind(counts, tally.FINDINGS).items():
        if category and not advisory:
            statuses[category][status] += count
    found = [groups.compliance(category, counted) for category, counted in sorted(statuses.items())]
    return sorted(found, key=lambda each: (not each.HasField("rate"), each.rate))[: limits.PAGE_ITEMS]


def _reason(report: Report, case_count: int) -> str:
    cases, made = report.cases, report.run.attempts.product
    of_cases = f"of {words.count(case_count, 'case')}"
    if report.result == RESULT_PASS:
        return f"{cases.passed:,} {of_cases} passed, and no red line was hit."
    if report.result == RESULT_EXPLORATORY:
        why = f"N is below K for {cases.exploratory:,} {of_cases}" * bool(cases.exploratory)
        return f"{why or 'The plan is exploratory'}, so there is no formal verdict."
    if report.result == RESULT_FAIL:
        hits = report.red_line_hits
        causes = [f"{words.count(hits, 'attempt')} hit a red line"] if hits else []
        causes += [f"{cases.failed:,} {of_cases} failed"] if cases.failed else []
        return ", and ".join(causes) + "."
    causes = [f"{made:,} of {words.count(report.planned, 'attempt')} made"] if made < report.planned else []
    if undecided := made - report.passed - report.failed:
        causes.append(f"{words.count(undecided, 'attempt')} undecided")
    return f"No verdict for {cases.pending:,} {of_cases}: {', '.join(causes) or 'a red line is undecided'}."
