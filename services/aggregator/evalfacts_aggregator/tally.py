"""The counts behind a report. Each attempt and case adds its keys, and takes them back if it changes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from evalfacts.rules.rubric import UNMET
from evalfacts.v1.judge_pb2 import STATUS_PENDING
from evalfacts.v1.results_pb2 import RESULT_PENDING, AttemptResult, CaseResult
from evalfacts.v1.suite_pb2 import Criterion

# A kind, then what is counted.
Key = tuple[Any, ...]
Tally = Counter[Key]

ATTEMPTS = "attempts"  # result
HITS = "red_line_hits"
CASES = "cases"  # result
PASSES = "passes"  # N, passes
FINDINGS = "findings"  # criterion, red flag type, advisory, status
PENDING = "pending"  # cause
NOT_COUNTED = "not_counted"  # the rule that classified the attempt

# The kinds that a verdict needs. They stay few, whatever the size of the run and its rubric.
SUMMARY = (ATTEMPTS, HITS, CASES, PENDING)

NOTHING_APPLIED = "no_criterion_applied"


def attempt_keys(criteria: Sequence[Criterion], attempt: AttemptResult) -> Iterator[Key]:
    if attempt.counts:
        yield ATTEMPTS, attempt.result
    if attempt.red_flag_types:
        yield (HITS,)
    undecided = False
    for criterion, finding in zip(criteria, attempt.reference_basis, strict=True):
        if attempt.counts or finding.status in UNMET:
            yield FINDINGS, criterion.id, criterion.red_flag_type, criterion.advisory, finding.status
        if finding.status == STATUS_PENDING:
            undecided = undecided or not criterion.advisory
            yield PENDING, finding.cause
    if attempt.counts and attempt.result == RESULT_PENDING and not undecided:
        yield PENDING, NOTHING_APPLIED


def case_keys(case: CaseResult) -> Iterator[Key]:
    yield CASES, case.result
    yield PASSES, case.n, case.passed


def of_kind(tally: Tally, kind: str) -> dict[Key, int]:
    return {key[1:]: count for key, count in tally.items() if key[0] == kind and count}
