"""The parts of a comparison in words, for the terminal and for Markdown alike."""

from collections.abc import Iterator, Sequence

from google.protobuf.message import Message

from evalfacts.client.words import percent, status_word, tally
from evalfacts.v1.compare_pb2 import (
    CAUSE_UNSETTLED,
    DIFFERENCE_ROLE_NEUTRAL,
    DIRECTION_BETTER,
    ChangedCase,
    Comparison,
    Measure,
    PlanDifference,
    RateChange,
    Share,
    ShownAttempt,
)
from evalfacts.v1.results_pb2 import CaseResult

_IDS_SHOWN = 3
_ILLUSTRATED = 3


def word(message: Message, field: str) -> str:
    """An enum field whose values end in one word, as that word."""
    values = message.DESCRIPTOR.fields_by_name[field].enum_type
    assert values
    return str(values.values_by_number[getattr(message, field)].name).rpartition("_")[2].lower()


def names(comparison: Comparison) -> tuple[str, str]:
    """The baseline's and the run's."""
    baseline, run = comparison.baseline, comparison.run
    if baseline.run_id == run.run_id:
        return baseline.evaluation_id, run.evaluation_id
    return baseline.run_id, run.run_id


def _points(difference: float) -> str:
    """Only zero is shown as zero, since the verdict turns on the sign."""
    if not difference:
        return "0"
    return f"{100 * difference:+.1f}" if abs(difference) >= 0.001 else f"{100 * difference:+.1g}"


def _between(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def pass_rates(comparison: Comparison) -> str:
    runs = comparison.baseline, comparison.run
    return " → ".join(_between(percent(run.pass_rate), percent(run.pass_rate_upper)) for run in runs)


def difference(comparison: Comparison) -> str:
    bounds = comparison.estimate.bounds
    by_intent = not comparison.paired and len(comparison.intents) > 1
    return f"{_between(_points(bounds.low), _points(bounds.high))} points" + " within intents" * by_intent


def interval(comparison: Comparison) -> str:
    ends, p_value = comparison.estimate.interval, comparison.estimate.p_value
    chance = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    return f"95% interval {_points(ends.low)} to {_points(ends.high)}, {chance}"


def basis(comparison: Comparison) -> Iterator[str]:
    """What the estimate rests on, and what it leaves out."""
    baseline, run = comparison.baseline, comparison.run
    if comparison.paired:
        yield f"{comparison.cases_compared:,} paired by id"
    else:
        sizes = f"{baseline.case_count:,} and {run.case_count:,}"
        yield f"{sizes}, unpaired: the logs share fewer than half, so they are compared by intent and rule"
    for name in ("added", "removed", "edited"):
        if (cases := getattr(comparison, name)).count:
            ids = ", ".join(each[:40] for each in cases.ids[:_IDS_SHOWN]) + ", …" * (cases.count > _IDS_SHOWN)
            yield f"{cases.count:,} {name} and left out: {ids}"
    if baseline.undecided or run.undecided:
        yield f"undecided attempts: {baseline.undecided:,} → {run.undecided:,}"


def moved_measures(comparison: Comparison) -> list[tuple[str, str, str]]:
    """The name and both values of each figure that does not read the same in both."""

    def value(measure: Measure, side: str) -> str:
        number = getattr(measure, side)
        if not measure.HasField(side):  # type: ignore[arg-type]
            return "none"
        if measure.unit == "rate":
            return percent(number)
        if measure.unit == "cost":
            return f"{number:,.2f}" if number >= 1 else f"{number:.3g}"
        return f"{number:,.0f}" + " ms" * (measure.unit == "ms")

    rows = []
    for measure in filter(_is_more_than_jitter, comparison.measures):
        group, _, name = measure.name.partition(".")
        label = f"red flag {name}" if group == "red_flags" else f"{group} {name}".replace("_", " ").strip()
        rows.append((label, value(measure, "baseline"), value(measure, "run")))
    return [row for row in rows if row[1] != row[2]]


def _is_more_than_jitter(measure: Measure) -> bool:
    return measure.unit != "ms" or abs(measure.run - measure.baseline) > max(10, measure.baseline / 10)


def share(part: Share) -> str:
    if not part.total:
        return "none"
    rates = _between(percent(part.met / part.total), percent((part.met + part.undecided) / part.total))
    return f"{rates} of {part.total:,}"


def rate_changes(comparison: Comparison, most: int) -> list[tuple[str, RateChange]]:
    """Significant ones first. A paired comparison has its cases to show, and so names only a few rules."""
    groups = {"intent": comparison.intents, "rule": comparison.rules}
    if comparison.paired:
        groups, most = {"rule": comparison.rules}, 3
    return [
        (kind, change)
        for kind, changes in groups.items()
        for change in sorted(changes, key=lambda each: not each.significant)[:most]
    ]


def plan_difference(each: PlanDifference) -> tuple[str, str]:
    """Its role, and what it is."""
    found = each.difference
    role = "no confound" if each.role == DIFFERENCE_ROLE_NEUTRAL else word(each, "role")
    parts = [found.kind * (found.kind != "suite"), found.name, found.change * (found.change != "changed")]
    return role, " ".join(filter(None, parts)) + f": {found.detail}" * bool(found.detail)


def changed_counts(comparison: Comparison) -> str:
    return tally(
        worse=comparison.worse_count, undecided=comparison.undecided_count, better=comparison.better_count
    )


def not_shown(comparison: Comparison) -> int:
    total = comparison.worse_count + comparison.undecided_count + comparison.better_count
    return total - len(comparison.changed_cases) if comparison.next_page_token else 0


def passes(case: CaseResult) -> str:
    undecided = case.n - case.passed - case.failed
    return f"{case.passed:,}/{case.n:,}" + f" ({undecided:,} undecided)" * bool(undecided)


def cause(case: ChangedCase) -> str:
    return "not settled" if case.diagnosis.cause == CAUSE_UNSETTLED else word(case.diagnosis, "cause")


def remark(case: ChangedCase) -> str:
    if case.new_red_lines:
        return f"new red line: {', '.join(case.new_red_lines)}"
    return ", ".join([*case.diagnosis.criterion_ids[:_IDS_SHOWN], *["significant"] * case.significant])


def illustrated(cases: Sequence[ChangedCase], *, every: bool) -> Sequence[ChangedCase]:
    """The cases whose attempts are shown: the worst of each cause."""
    first: dict[int, ChangedCase] = {}
    for case in cases:
        if case.direction != DIRECTION_BETTER or not first:
            first.setdefault(case.diagnosis.cause, case)
    return cases if every else list(first.values())[:_ILLUSTRATED]


def judgment(attempt: ShownAttempt) -> str:
    finding = attempt.finding
    return f"{status_word(finding.status)}: {finding.note}" if attempt.HasField("finding") else ""


def next_step(comparison: Comparison, suite: str) -> tuple[str, str]:
    """Words and a command. `suite` stands in for SUITE."""
    run = comparison.run
    if comparison.rejudge_command:
        step, command = "Judge both alike, and compare again", comparison.rejudge_command
    elif comparison.confounded and comparison.cases_compared and run.run_id != comparison.baseline.run_id:
        step, command = "Run again without the confounds, or name them in experiment_variable", ""
    elif comparison.changed_cases:
        diagnosis = comparison.changed_cases[0].diagnosis
        step, command = diagnosis.next_step, diagnosis.next_command
    else:
        step, command = "", f"evalfacts {'report' if comparison.paired else 'clusters'} {run.run_id}"
    return step, with_suite(command, suite)


def with_suite(command: str, suite: str) -> str:
    return command.replace(" SUITE", f" {suite}", 1)
