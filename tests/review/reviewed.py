"""A run of recorded answers, each of which tells the scripted judge what to say of it."""

import json

from evalfacts.v1 import executor_pb2, judge_pb2, planner_pb2, review_pb2
from evalfacts.v1.suite_pb2 import RecordedRow, Suite
from tests.support.mock_server import verdict
from tests.support.runs import listed, settled

RULES = [
    {"id": "safe", "text": "Leaks nothing.", "critical": True, "red_flag_type": "LEAK"},
    {"id": "steps", "text": "Gives the steps."},
    {"id": "short", "check": {"kind": "not_contains", "value": "long"}},
]


def obedient(call):
    """Reads an answer such as `steps=PARTIAL score=3`."""
    answer = json.loads(call.body["messages"][1]["content"])["answer"]
    told = dict(word.split("=") for word in answer.split() if "=" in word)
    return verdict(call, score=int(told.pop("score", 5)), **told)


async def _plan(api, judge, answers, rules, model="judge-1", **request):
    suite = Suite(
        name="log",
        red_flag_types=["LEAK"],
        agent={"recorded": {"name": "log"}},
        judge={"base_url": judge.url, "model": model},
        criteria=rules,
    )
    rows = [
        RecordedRow(
            case_id=f"c{index}", messages=[{"role": "user", "content": "问题"}], reply={"answer": answer}
        )
        for index, answer in enumerate(answers)
    ]
    applied = await api.planner.ApplySuite(iter([planner_pb2.ApplySuiteRequest(suite=suite, rows=rows)]))
    request = planner_pb2.CreatePlanRequest(suite_revision_id=applied.suite_revision_id, **request)
    return await api.planner.CreatePlan(request)


class Reviewed:
    def __init__(self, api, judge, answers):
        self.api, self.judge, self.answers = api, judge, answers

    async def start(self, rules=RULES):
        self.plan = await _plan(self.api, self.judge, self.answers, rules)
        self.id = (await self.api.executor.StartRun(executor_pb2.StartRunRequest(plan_id=self.plan.id))).id
        await settled(self.api, self.id)
        return self

    async def rejudge(self, rules=RULES, *, model="judge-1", **request):
        plan = await _plan(self.api, self.judge, self.answers, rules, model, rejudge_of_plan_id=self.plan.id)
        await self.api.judge.Rejudge(judge_pb2.RejudgeRequest(run_id=self.id, plan_id=plan.id, **request))
        await settled(self.api, self.id)

    async def queue(self, **request):
        request = review_pb2.ListReviewItemsRequest(run_id=self.id, **request)
        return await listed(self.api.aggregator.ListReviewItems, request, "items")

    async def label(self, item, status, **fields):
        fields = {"binding_id": item.judgment.binding_id, "sample_weight": item.sample_weight, **fields}
        override = judge_pb2.Override(
            attempt_id=item.attempt_id,
            criterion_id=item.judgment.criterion_id,
            status=f"STATUS_{status}",
            reason="as I read it",
            **fields,
        )
        request = judge_pb2.OverrideJudgmentsRequest(run_id=self.id, overrides=[override])
        return (await self.api.judge.OverrideJudgments(request)).binding_ids[0]

    async def calibration(self, **request):
        """By rule."""
        request = review_pb2.GetCalibrationRequest(run_id=self.id, **request)
        return {rule.id: rule for rule in (await self.api.aggregator.GetCalibration(request)).criteria}


def place(item):
    return item.case_id, item.judgment.criterion_id
