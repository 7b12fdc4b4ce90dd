"""A bundle's files, and the message that each has on a line."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from google.protobuf.message import Message

from evalfacts.v1.agent_pb2 import Source
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.audit_pb2 import ReplayedRow
from evalfacts.v1.executor_pb2 import Attempt, Run
from evalfacts.v1.judge_pb2 import Evaluation, JudgmentSet
from evalfacts.v1.planner_pb2 import Plan, PlanCase
from evalfacts.v1.results_pb2 import AttemptResult, CaseResult

FORMAT = "evalfacts-bundle"
# A new field needs no new version. With a new one, the reader must still read every earlier one.
VERSION = 1
MANIFEST = "manifest.json"

Item = TypeVar("Item", bound=Message)


@dataclass(frozen=True)
class Member(Generic[Item]):
    name: str
    type: type[Item]


RUN = Member("run.jsonl", Run)
ATTEMPTS = Member("attempts.jsonl", Attempt)
ROWS = Member("recorded_rows.jsonl", ReplayedRow)
BLOCKS = Member("snapshot_blocks.jsonl", Source)
PLANS = Member("plans.jsonl", Plan)
EVALUATIONS = Member("evaluations.jsonl", Evaluation)


def cases(plan_id: str) -> Member[PlanCase]:
    return Member(f"plans/{plan_id}/cases.jsonl", PlanCase)


def judgments(evaluation: Evaluation) -> Member[JudgmentSet]:
    return Member(f"evaluations/{evaluation.number}/judgments.jsonl", JudgmentSet)


def attempt_results(evaluation: Evaluation) -> Member[AttemptResult]:
    return Member(f"evaluations/{evaluation.number}/attempt_results.jsonl", AttemptResult)


def case_results(evaluation: Evaluation) -> Member[CaseResult]:
    return Member(f"evaluations/{evaluation.number}/case_results.jsonl", CaseResult)


def report(evaluation: Evaluation) -> Member[Report]:
    return Member(f"evaluations/{evaluation.number}/report.jsonl", Report)
