"""The rules that the databases enforce, checked again on a bundle's facts. Each yields what breaks them."""

from collections import Counter
from collections.abc import Iterator

from evalfacts.v1.executor_pb2 import OUTCOME_PRODUCT, OUTCOME_UNKNOWN, RUN_STATE_SEALED, Outcome, Run
from evalfacts.v1.judge_pb2 import Evaluation
from evalfacts.v1.suite_pb2 import Case
from evalfacts_aggregator.audit.ledger import Entry, Ledger


def attempt_faults(ledger: Ledger, run: Run) -> Iterator[str]:
    """Exactly N: a case has N slots, and a slot at most one product attempt."""
    must_be_full = run.state == RUN_STATE_SEALED and not run.cause
    outcomes: Counter[int] = Counter()
    for planned, entries in ledger.by_case():
        filled, last_filled = 0, None
        for entry in (entry for entry in entries if entry.listings):
            outcomes[outcome := entry.listings[-1].outcome] += 1
            yield from _listing_faults(entry, planned.case if planned else None)
            if planned and outcome == OUTCOME_PRODUCT:
                if entry.slot == last_filled:
                    where = f"slot {entry.slot} of case {planned.case.id!r}"
                    yield f"attempt {entry.attempt_id} is a second product attempt in {where}"
                filled, last_filled = filled + 1, entry.slot
        if planned and must_be_full and filled != planned.case.n:
            yield f"case {planned.case.id!r} has {filled:,} product attempts, and N is {planned.case.n:,}"
    for attempt_id in ledger.attempts_in_several_slots():
        yield f"attempt {attempt_id} is in more than one slot"
    for name in (field.name for field in run.attempts.DESCRIPTOR.fields):
        if (found := outcomes[Outcome.Value(f"OUTCOME_{name.upper()}")]) != (
            stated := getattr(run.attempts, name)
        ):
            yield f"there are {found:,} {name} attempts, and the run says {stated:,}"


def _listing_faults(entry: Entry, case: Case | None) -> Iterator[str]:
    first, *later = entry.listings
    # An executor that cannot read the case writes its attempt off with only the case's index.
    named = {each.case_id for each in entry.listings if each.case_id or each.outcome == OUTCOME_PRODUCT}
    if case is None or not 0 <= entry.slot < case.n or named - {case.id}:
        yield f"attempt {entry.attempt_id} is in no slot of the plan"
    comes_late = len(later) == 1 and later[0].late and first.outcome == OUTCOME_UNKNOWN
    if first.late or (later and not comes_late):
        yield f"attempt {entry.attempt_id} is not sealed exactly once"


def judgment_faults(ledger: Ledger, run: Run, evaluation: Evaluation) -> Iterator[str]:
    may_wait = run.last_sequence - evaluation.attempts_done
    for _, entries in ledger.by_case():
        for entry in entries:
            name = f"attempt {entry.attempt_id}"
            if not entry.listings:
                yield f"{name} is judged, and is not among the attempts"
                continue
            counts = entry.listings[-1].outcome == OUTCOME_PRODUCT
            if counts and not entry.sets and (may_wait := may_wait - 1) < 0:
                yield f"the judgments of {name} are missing"
            if [judged.revision for judged in entry.sets] != list(range(len(entry.sets))):
                yield f"a revision of the judgments of {name} is missing or repeated"
            if any((s.counts, s.evaluation_id) != (counts, evaluation.id) for s in entry.sets):
                yield f"the judgments of {name} do not fit its outcome or this evaluation"
