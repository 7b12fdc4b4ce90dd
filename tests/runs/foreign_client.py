"""From a suite to a report with only stubs generated from proto/. Arguments: four addresses, the agent's."""

import sys

import grpc

from evalfacts.v1 import (
    aggregator_pb2,
    aggregator_pb2_grpc,
    executor_pb2,
    executor_pb2_grpc,
    planner_pb2,
    planner_pb2_grpc,
)

*addresses, url = sys.argv[1:]
to_planner, to_executor, _, to_aggregator = map(grpc.insecure_channel, addresses)
planner = planner_pb2_grpc.PlannerStub(to_planner)
aggregator = aggregator_pb2_grpc.AggregatorStub(to_aggregator)

suite = {
    "name": "foreign",
    "n": 3,
    "agent": {"http": {"url": url}},
    "criteria": [{"id": "right", "check": {"kind": "contains", "value": "{{expected}}"}}],
}
cases = [{"input": "Ready?", "fields": {"expected": "ok"}}]
applied = planner.ApplySuite(iter([planner_pb2.ApplySuiteRequest(suite=suite, cases=cases)]))
plan = planner.CreatePlan(planner_pb2.CreatePlanRequest(suite_revision_id=applied.suite_revision_id))
run = executor_pb2_grpc.ExecutorStub(to_executor).StartRun(executor_pb2.StartRunRequest(plan_id=plan.id))
*_, last = aggregator.WatchRun(aggregator_pb2.WatchRunRequest(run_id=run.id))
report = aggregator.GetReport(aggregator_pb2.GetReportRequest(run_id=run.id))
print(last.WhichOneof("event"), report.passed, report.pass_rate, planner_pb2.__file__)
