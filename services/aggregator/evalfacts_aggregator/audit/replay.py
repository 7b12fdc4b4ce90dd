"""One evaluation's verdicts, from a ledger of facts and by the service's own fold."""

from collections.abc import Iterator, Sequence

from google.protobuf.field_mask_pb2 import FieldMask

from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.audit_pb2 import BundleSummary
from evalfacts.v1.executor_pb2 import RUN_STATE_SEALED, Run
from evalfacts.v1.judge_pb2 import Evaluation
from evalfacts.v1.planner_pb2 import PlanContent
from evalfacts.v1.results_pb2 import AttemptResult
from evalfacts_aggregator.audit.ledger import Ledger
from evalfacts_aggregator.projecting.projection import Projection
from evalfacts_aggregator.reporting.report import make_report

# What the fold, which trusts the services, may raise for facts that are from anywhere.
UNFIT_FACTS = (ArithmeticError, LookupError, ValueError)
# What a bundle keeps of a report. The rest is wording, or state, or may differ in its last digit elsewhere.
_VERDICT = FieldMask(
    paths=[
        *("result", "planned", "judged", "passed", "failed", "cases", "red_line_hits", "criteria"),
        *("pass_rate", "pass_rate_upper", "pass_hat_k", "pass_at_k", "not_counted", "pending_causes"),
    ]
)


class Replay:
    """Read `attempt_results` to the end first. The ledger then has the cases' results."""

    def __init__(self, ledger: Ledger, plan: PlanContent) -> None:
        self._ledger, self._plan = ledger, plan
        self._projection = Projection(plan.suite, {})

    def attempt_results(self) -> Iterator[AttemptResult | None]:
        """None stands for work that gave no result, so that a server can pause between any two steps."""
        projection = self._projection
        for planned, entries in self._ledger.by_case():
            if planned is None:
                continue
            projection.add_case(planned)
            for entry in entries:
                result = None
                for attempt in entry.listings:
                    projection.add_attempt(attempt)
                for judged in entry.sets if entry.listings else ():
                    result = projection.add_judgments(judged, planned.case, result)
                yield result
            (state,) = projection.decide_cases()
            self._ledger.add_case_result(state.result)
            projection.cases.clear()
            yield None

    def whole_report(self, run: Run, evaluation: Evaluation) -> Report:
        return make_report(self._plan, run, evaluation, self._projection.counts(), {}, caught_up=True)

    def report(self, run: Run, evaluation: Evaluation) -> Report:
        kept = Report()
        _VERDICT.MergeMessage(self.whole_report(run, evaluation), kept)
        return kept


def summary(run: Run, evaluations: Sequence[Evaluation], digest: str) -> BundleSummary:
    return BundleSummary(
        run_id=run.id,
        digest=digest,
        attempts=run.last_sequence,
        evaluations=len(evaluations),
        complete=run.state == RUN_STATE_SEALED and evaluations[-1].attempts_done >= run.last_sequence,
    )
