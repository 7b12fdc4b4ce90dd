"""What a person overrides in an attempt that the judge has not come to yet."""

import asyncio
from collections.abc import Mapping

from sqlalchemy.ext.asyncio import AsyncConnection

from evalfacts import limits
from evalfacts.client.api import Api
from evalfacts.rules.bindings import is_persons
from evalfacts.v1.executor_pb2 import BatchGetAttemptsRequest
from evalfacts.v1.judge_pb2 import Evaluation, JudgmentSet
from evalfacts.v1.planner_pb2 import Plan, PlanCase
from evalfacts_judge import judgment_sets
from evalfacts_judge.bindings import Inherited, basis_of, with_standing
from evalfacts_judge.judging import Judging


async def pencil_in(
    connection: AsyncConnection,
    api: Api,
    evaluation: Evaluation,
    plan: Plan,
    cases: Mapping[int, PlanCase],
    sets: Mapping[str, JudgmentSet],
) -> None:
    """Fills the sets as if there were no model, for an override to be checked against.

    That shows which rules apply, which earlier overrides still hold, and the basis by which a new one
    outlives a rejudge.
    """
    ids, modelless = list(sets), Plan()
    modelless.CopyFrom(plan)
    modelless.content.suite.ClearField("judge")
    judging = Judging(modelless, api, asyncio.Event())
    while ids:
        request = BatchGetAttemptsRequest(attempt_ids=ids[: limits.PAGE_ITEMS])
        attempts = (await api.executor.BatchGetAttempts(request)).attempts
        inherited = await judgment_sets.inherited(connection, evaluation, ids[: len(attempts)])
        del ids[: len(attempts)]
        for attempt in attempts:
            new = sets[attempt.id]
            earlier, dormant = inherited.get(attempt.id, Inherited())
            people = [*dormant, *filter(is_persons, with_standing(earlier, new))]
            bindings = {basis_of(judgment): judgment.binding_id for judgment in people}
            judged = await judging.judge(attempt, cases[new.case_index].case, traceparent="", earlier=people)
            for judgment in filter(is_persons, judged.judgments):
                judgment.binding_id = bindings[basis_of(judgment)]
            new.ClearField("judgments")
            new.judgments.extend(judged.judgments)


def rub_out(new: JudgmentSet) -> None:
    """Leaves what people have said in this evaluation. The rest is the judge's to store."""
    said = [each for each in new.judgments if is_persons(each) and not each.reused_from_evaluation_id]
    new.ClearField("judgments")
    new.judgments.extend(said)
