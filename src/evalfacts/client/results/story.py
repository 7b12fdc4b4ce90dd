"""Everything that is stored about one attempt, gathered from the four services."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from google.protobuf.timestamp_pb2 import Timestamp

from evalfacts.client.api import Api, pages
from evalfacts.client.results.attempts import case_of
from evalfacts.client.results.report import evaluations_of
from evalfacts.v1.aggregator_pb2 import ListAttemptResultsRequest
from evalfacts.v1.executor_pb2 import Attempt, GetAttemptRequest, GetRunRequest, Run
from evalfacts.v1.judge_pb2 import Evaluation, JudgeCall, Judgment, JudgmentSet, ListJudgmentsRequest
from evalfacts.v1.planner_pb2 import GetPlanRequest, Plan, PlanCase
from evalfacts.v1.results_pb2 import AttemptResult

Standing = Literal["in_effect", "superseded", "unbound"]


@dataclass(frozen=True)
class Judging:
    """What one evaluation made of the attempt."""

    evaluation: Evaluation
    # Oldest first.
    sets: Sequence[JudgmentSet]
    result: AttemptResult | None
    # As this evaluation's plan has it. A rejudge may change its fields.
    case: PlanCase
    # When the result was last computed, if that is known.
    aggregate_time: Timestamp | None = None

    def calls(self) -> list[JudgeCall]:
        return [call for each in self.sets for call in each.calls]

    def judgments(self) -> Iterator[tuple[Standing, Judgment]]:
        """Each judgment once, though every set repeats those still in effect. The newest set comes first."""
        seen = set()
        for age, each in enumerate(reversed(self.sets)):
            bound: Standing = "superseded" if age else "in_effect"
            groups: dict[Standing, Sequence[Judgment]] = {bound: each.judgments, "unbound": each.unbound}
            for standing, judgments in groups.items():
                for judgment in judgments:
                    if (key := judgment.SerializeToString(deterministic=True)) not in seen:
                        seen.add(key)
                        yield standing, judgment


@dataclass(frozen=True)
class Story:
    attempt: Attempt
    run: Run
    plan: Plan
    case: PlanCase
    replaced: Attempt | None
    # Oldest first, so the last is current.
    judgings: Sequence[Judging]


async def gather_story(api: Api, attempt_id: str) -> Story:
    attempt = await api.executor.GetAttempt(GetAttemptRequest(attempt_id=attempt_id))
    run = await api.executor.GetRun(GetRunRequest(run_id=attempt.run_id))
    plan = await api.planner.GetPlan(GetPlanRequest(plan_id=run.plan_id))
    replaced = None
    if attempt.replaces_attempt_id:
        replaced = await api.executor.GetAttempt(GetAttemptRequest(attempt_id=attempt.replaces_attempt_id))
    judgings = [await _judging(api, each, attempt) for each in await evaluations_of(api, run.id)]
    return Story(attempt, run, plan, await case_of(api, plan.id, attempt), replaced, judgings)


async def _judging(api: Api, evaluation: Evaluation, attempt: Attempt) -> Judging:
    request = ListJudgmentsRequest(evaluation_id=evaluation.id, attempt_ids=[attempt.id], calls=True)
    sets = [each async for page in pages(api.judge.ListJudgments, request) for each in page.sets]
    results = await api.aggregator.ListAttemptResults(
        ListAttemptResultsRequest(
            run_id=attempt.run_id, evaluation_id=evaluation.id, attempt_ids=[attempt.id], with_times=True
        )
    )
    case = await case_of(api, evaluation.plan_id, attempt)
    result = next(iter(results.attempts), None)
    return Judging(evaluation, sets, result, case, results.aggregate_times.get(attempt.id))
