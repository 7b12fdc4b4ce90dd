"""Short ways to send suites to the planner."""

import json

from evalfacts.client.api import pages
from evalfacts.v1 import planner_pb2 as pb
from evalfacts.v1.suite_pb2 import Suite
from tests.support.refusals import refusal_of

RIGHT = {"id": "right", "check": {"kind": "contains", "value": "{{expected}}"}}
RECORDED = {"recorded": {"name": "log.jsonl"}}


def case(name, expected="yes", **more):
    return {"id": name, "input": f"question {name}", "fields": {"expected": expected}, **more}


def row(case_id, answer="yes", question="question", **metadata):
    return {
        "case_id": case_id,
        "messages": [{"role": "user", "content": question}] if question else [],
        "reply": {"answer": answer, "metadata_json": json.dumps({"expected": "yes", **metadata})},
    }


async def faults(call):
    return dict((await refusal_of(call)).faults)


class Planner:
    def __init__(self, api, server):
        self.rpc = api.planner
        self.server = server
        self.judge = {"base_url": server.url, "model": "judge"}

    def suite(self, **settings):
        agent = {"http": {"url": self.server.url}}
        return Suite(**{"name": "shop", "agent": agent, "criteria": [RIGHT], **settings})

    async def apply(self, cases=None, *, rows=(), blocks=(), request_id="", note="", **settings):
        cases = [case("a")] if cases is None and not rows else cases or []
        stream = [pb.ApplySuiteRequest(suite=self.suite(**settings), request_id=request_id, note=note)]
        for kind, items in (("rows", rows), ("cases", cases), ("blocks", blocks)):
            stream += [
                pb.ApplySuiteRequest(**{kind: items[at : at + 500]}) for at in range(0, len(items), 500)
            ]
        return await self.rpc.ApplySuite(iter(stream))

    async def freeze(self, applied, **options):
        return await self.rpc.CreatePlan(
            pb.CreatePlanRequest(suite_revision_id=applied.suite_revision_id, **options)
        )

    async def plan(self, cases=None, **settings):
        return await self.freeze(await self.apply(cases, **settings))

    async def cases(self, plan):
        request = pb.ListPlanCasesRequest(plan_id=plan.id)
        return [entry async for page in pages(self.rpc.ListPlanCases, request) for entry in page.cases]

    async def counts(self, plan):
        return {entry.case.id: (entry.case.n, entry.case.k) for entry in await self.cases(plan)}

    async def rows(self, plan, *slots):
        wanted = [pb.Slot(case_index=index, slot=slot) for index, slot in slots]
        request = pb.BatchGetRecordedRowsRequest(plan_id=plan.id, slots=wanted)
        return (await self.rpc.BatchGetRecordedRows(request)).rows
