"""`verify`: checks a bundle against itself. It needs no server."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from evalfacts import limits
from evalfacts.client.bundle import members
from evalfacts.client.bundle.members import MANIFEST, Item, Member
from evalfacts.client.bundle.reader import Bundle, open_bundle
from evalfacts.errors import Fault, Refused
from evalfacts.rules.canonical import canonical_json, content_hash, plan_id
from evalfacts.v1.audit_pb2 import BundleSummary, ReplayedRow
from evalfacts.v1.executor_pb2 import OUTCOME_PRODUCT, Attempt, Run
from evalfacts.v1.judge_pb2 import Evaluation, JudgmentSet
from evalfacts.v1.planner_pb2 import Plan
from evalfacts.v1.results_pb2 import RESULT_UNSPECIFIED, Result
from evalfacts_aggregator.audit.invariants import attempt_faults, judgment_faults
from evalfacts_aggregator.audit.ledger import Ledger
from evalfacts_aggregator.audit.mismatches import Mismatches, TooMany
from evalfacts_aggregator.audit.replay import UNFIT_FACTS, Replay, summary

Numbered = TypeVar("Numbered", Attempt, JudgmentSet)


@dataclass
class Verification:
    summary: BundleSummary
    # The run's verdict in its current evaluation, as recomputed.
    result: Result.ValueType = RESULT_UNSPECIFIED
    mismatches: list[Fault] = field(default_factory=list)


def verify(path: Path, digest: str = "") -> Verification:
    """Raises Refused for a file that is no readable bundle."""
    mismatches = Mismatches()
    with open_bundle(path, mismatches.add) as bundle, Ledger() as ledger, suppress(TooMany):
        outcome = Verification(BundleSummary(run_id=bundle.run_id, digest=bundle.digest))
        outcome.mismatches = mismatches.found
        if digest and digest != bundle.digest:
            mismatches.add(MANIFEST, f"the digest is not {digest}")
        _Checks(bundle, ledger, mismatches).check(outcome)
    return outcome


class _Checks:
    def __init__(self, bundle: Bundle, ledger: Ledger, mismatches: Mismatches) -> None:
        self._bundle, self._ledger, self._mismatches = bundle, ledger, mismatches
        self._fault = mismatches.add
        self._unread = bundle.names | bundle.hashes.keys()

    def _read(self, member: Member[Item]) -> Iterator[Item]:
        self._unread.discard(member.name)
        return self._bundle.read(member)

    def _few(self, member: Member[Item]) -> list[Item]:
        """For the members that are held in memory."""
        items, size = [], 0
        for item in self._read(member):
            items.append(item)
            size += item.ByteSize()
            if len(items) > limits.BUNDLE_MEMBERS or size > limits.BUNDLE_LINE_BYTES:
                raise Refused(f"The bundle's {member.name} is too large.", reason="BAD_BUNDLE")
        if not items:
            self._fault(member.name, "is empty")
        return items

    def _faults(self, member: Member[Item], causes: Iterable[str]) -> None:
        for cause in causes:
            self._fault(member.name, cause)

    def check(self, outcome: Verification) -> None:
        runs, evaluations = self._few(members.RUN), self._few(members.EVALUATIONS)
        plans = {plan.id: plan for plan in self._few(members.PLANS)}
        if [run.id for run in runs] != [self._bundle.run_id]:
            self._fault(members.RUN.name, "does not hold the one run that the manifest names")
        if self._is_unusable(runs, evaluations, plans):
            return
        run = runs[0]
        outcome.summary = summary(run, evaluations, self._bundle.digest)
        self._attempts(run, plans[run.plan_id])
        for number, evaluation in enumerate(evaluations, start=1):
            is_last = number == len(evaluations)
            if (evaluation.number, evaluation.run_id, evaluation.superseded) != (number, run.id, not is_last):
                self._fault(members.EVALUATIONS.name, "is out of place: one is missing or added", evaluation)
            # The first evaluation is by the run's own plan, whose cases the ledger has.
            if number > 1 or evaluation.plan_id != run.plan_id:
                self._ledger.next_evaluation()
                self._plan(run, plans[evaluation.plan_id])
            outcome.result = self._evaluation(run, evaluation, plans[evaluation.plan_id])
        for name in sorted(self._unread):
            self._fault(name, "is no part of this run's bundle")

    def _is_unusable(self, runs: list[Run], evaluations: list[Evaluation], plans: dict[str, Plan]) -> bool:
        wanted = {run.plan_id for run in runs} | {evaluation.plan_id for evaluation in evaluations}
        self._faults(members.PLANS, (f"plan {name} is missing" for name in sorted(wanted - plans.keys())))
        self._faults(members.PLANS, (f"plan {name} is not used" for name in sorted(plans.keys() - wanted)))
        return not (runs and evaluations) or bool(wanted - plans.keys())

    def _plan(self, run: Run, plan: Plan) -> None:
        """Also puts its cases in the ledger."""
        content, member = plan.content, members.cases(plan.id)
        due_id = plan_id(run.project, plan.hash, *plan.import_path)
        if (plan.hash, plan.id) != (content_hash(content), due_id):
            self._fault(members.PLANS.name, "does not have the content that its hash and id stand for", plan)
        if run.plan_id not in (plan.id, content.rejudge_of_plan_id) or content.planned != run.planned:
            self._fault(members.PLANS.name, "is not a plan of this run", plan)
        digest = hashlib.sha256()
        for case in self._read(member):
            digest.update(canonical_json(case) + b"\n")
            self._ledger.add_case(case)
        if digest.hexdigest() != content.cases_hash:
            self._fault(member.name, "these are not the cases that the plan froze")

    def _in_sequence(self, member: Member[Numbered], noun: str, last: int) -> Iterator[Numbered]:
        def missing(first: int, end: int) -> None:
            if first < end:
                span = f"{first}" if end == first + 1 else f"{first} to {end - 1}"
                self._fault(member.name, f"no {noun} has the sequence number {span}")

        due = 1
        for item in self._read(member):
            if due <= item.sequence <= last:
                missing(due, item.sequence)
                due = item.sequence + 1
            else:
                self._fault(member.name, "is out of sequence", item)
            yield item
        missing(due, last + 1)

    def _attempts(self, run: Run, plan: Plan) -> None:
        self._plan(run, plan)
        agent = plan.content.suite.agent
        for attempt in self._in_sequence(members.ATTEMPTS, "attempt", run.last_sequence):
            if attempt.run_id != run.id:
                self._fault(members.ATTEMPTS.name, "is of another run", attempt)
            self._ledger.add_attempt(attempt)
            if attempt.outcome == OUTCOME_PRODUCT and agent.HasField("recorded"):
                self._ledger.add_answer(attempt)
        self._faults(members.ATTEMPTS, attempt_faults(self._ledger, run))
        if agent.HasField("recorded"):
            slots = (ReplayedRow(case_index=index, slot=slot) for index, slot in self._ledger.slots())
            self._mismatches.compare(members.ROWS.name, self._rows(), slots, attrgetter("case_index", "slot"))
        if agent.snapshot_blocks_hash:
            deque(self._read(members.BLOCKS), maxlen=0)

    def _rows(self) -> Iterator[ReplayedRow]:
        """Only their slots."""
        for replayed in self._read(members.ROWS):
            if attempt_id := self._ledger.contradicted_by(replayed):
                self._fault(members.ATTEMPTS.name, f"the answer of attempt {attempt_id} is not its row's")
            yield ReplayedRow(case_index=replayed.case_index, slot=replayed.slot)

    def _evaluation(self, run: Run, evaluation: Evaluation, plan: Plan) -> Result.ValueType:
        member = members.judgments(evaluation)
        for judged in self._in_sequence(member, "judgment set", evaluation.last_sequence):
            self._ledger.add_set(judged)
        self._faults(member, judgment_faults(self._ledger, run, evaluation))

        def compare(member: Member[Item], computed: Iterable[Item], *key: str) -> None:
            self._mismatches.compare(member.name, self._read(member), computed, attrgetter(*key))

        replay = Replay(self._ledger, plan.content)
        try:
            results = (result for result in replay.attempt_results() if result is not None)
            compare(members.attempt_results(evaluation), results, "case_index", "slot", "attempt_id")
            compare(members.case_results(evaluation), self._ledger.case_results(), "index")
            report = replay.report(run, evaluation)
        except UNFIT_FACTS as error:
            self._fault(member.name, f"no verdict can be computed from these facts ({error})")
            return RESULT_UNSPECIFIED
        # `settled` is the same in all, so a report is compared with the first line and no other.
        compare(members.report(evaluation), [report], "settled")
        return report.result
