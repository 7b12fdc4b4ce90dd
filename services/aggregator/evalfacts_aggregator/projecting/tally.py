"""The counts behind a report. Each attempt and case adds its keys, and takes them back if it changes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from evalfacts.rules.dimensions import INTENT, is_version
from evalfacts.rules.rubric import UNMET, is_observable
from evalfacts.v1.judge_pb2 import STATUS_FOLLOWED, STATUS_PENDING
from evalfacts.v1.results_pb2 import RESULT_PENDING, AttemptResult, CaseResult
from evalfacts.v1.suite_pb2 import Criterion
from evalfacts_aggregator.rules.clusters import cluster_id, is_clustered

# A kind, then what is counted.
Key = tuple[Any, ...]
Tally = Counter[Key]

ATTEMPTS = "attempts"  # result
HITS = "red_line_hits"
CASES = "cases"  # result
PASSES = "passes"  # N, passes
FINDINGS = "findings"  # criterion, red flag type, advisory, category, observable, status
RED_FLAGS = "red_flags"  # type
CLUSTERS = "clusters"  # red flag type, intent, criterion, status, whether the score is below 3
VALUES = "values"  # field, value
DROPPED = "dropped"  # a field that had too many values
PENDING = "pending"  # cause
FUNCTIONS = "functions"  # a Python checker, the version of its source
NOT_COUNTED = "not_counted"  # the rule that classified the attempt
OPEN_RED_LINES = "open_red_lines"  # judged attempts with a pending red line
SPEND = "spend"  # agent or judge, a figure
LATENCY = "latency"  # agent or judge, a bucket of the histogram

# A field, and an attempt's value of it.
Label = tuple[str, str]
# Every attempt has this field, with no value.
ALL = ""
# What is counted `by` a field.
OUTCOME = "outcome"  # counts to N, result, score or 0, red-line hit
FOLLOWED = "followed"
MISSED = "missed"  # criterion, status


def by(field: str) -> str:
    """A kind for each field, so that one can be read alone. It counts a value, then one of the above."""
    return f"by {field}"


def versions_of(cluster_id: str) -> str:
    """A kind for each cluster. It counts a field and its value."""
    return f"versions {cluster_id}"


# The kinds that a verdict needs. They stay few, whatever the size of the run and its rubric.
SUMMARY = (ATTEMPTS, HITS, CASES, PENDING)
FIELDS = (VALUES, DROPPED)
REPORT = (
    *SUMMARY,
    *FIELDS,
    OPEN_RED_LINES,
    SPEND,
    LATENCY,
    PASSES,
    FINDINGS,
    RED_FLAGS,
    FUNCTIONS,
    NOT_COUNTED,
    by(ALL),
    by(INTENT),
)

NOTHING_APPLIED = "no_criterion_applied"


def count_attempt(
    tally: Tally, criteria: Sequence[Criterion], attempt: AttemptResult, labels: Sequence[Label], times: int
) -> None:
    """Adds so many attempts like this one to the tally. A negative number takes them back."""
    counts, result, score = attempt.counts, attempt.result, attempt.score.value
    flags = list(attempt.red_flag_types)
    if not counts and not flags:
        labels = ()
    keys: list[Key] = [(RED_FLAGS, flag) for flag in flags]
    keys += [(ATTEMPTS, result)] * counts + [(HITS,)] * bool(flags)
    keys += [(OPEN_RED_LINES,)] * attempt.red_line_undecided
    in_groups: list[Key] = [(OUTCOME, counts, result, score, bool(flags))]
    followed, undecided = 0, False
    for rule, finding in zip(criteria, attempt.reference_basis, strict=True):
        status = finding.status
        if counts or status in UNMET:
            keys.append(
                (
                    FINDINGS,
                    rule.id,
                    rule.red_flag_type,
                    rule.advisory,
                    rule.category,
                    is_observable(rule),
                    status,
                )
            )
        if status == STATUS_PENDING:
            undecided = undecided or not rule.advisory
            keys.append((PENDING, finding.cause))
        elif status == STATUS_FOLLOWED:
            followed += counts and not rule.advisory
        elif status in UNMET and not rule.advisory:
            in_groups.append((MISSED, rule.id, status))
            if is_clustered(rule, score):
                keys += _cluster_keys((rule.red_flag_type, attempt.intent, rule.id), status, score, labels)
    if counts and result == RESULT_PENDING and not undecided:
        keys.append((PENDING, NOTHING_APPLIED))
    for field, value in labels:
        kind = by(field)
        keys += [(kind, value, *key) for key in in_groups]
        tally[kind, value, FOLLOWED] += times * followed
    for key in keys:
        tally[key] += times


def _cluster_keys(
    cluster: tuple[str, str, str], status: int, score: int, labels: Sequence[Label]
) -> list[Key]:
    kind = versions_of(cluster_id(*cluster))
    return [
        (CLUSTERS, *cluster, status, score < 3),
        *((kind, *label) for label in labels if is_version(label[0])),
    ]


def case_keys(case: CaseResult) -> Iterator[Key]:
    yield CASES, case.result
    yield PASSES, case.n, case.passed


def of_kind(tally: Tally, kind: str) -> dict[Key, int]:
    return {key[1:]: count for key, count in tally.items() if key[0] == kind and count}
