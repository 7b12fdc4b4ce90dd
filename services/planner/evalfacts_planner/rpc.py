"""The Planner's RPCs."""

from collections.abc import AsyncIterator

from evalfacts.runtime.caller import Caller
from evalfacts.runtime.service import Runtime
from evalfacts.v1 import planner_pb2 as pb
from evalfacts_planner import plan_store
from evalfacts_planner.applying import apply_suite
from evalfacts_planner.planning import create_plan


class PlannerRpc:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._db = runtime, runtime.db

    async def ApplySuite(
        self, stream: AsyncIterator[pb.ApplySuiteRequest], caller: Caller
    ) -> pb.ApplySuiteResponse:
        return await apply_suite(self._db, stream, caller)

    async def CreatePlan(self, request: pb.CreatePlanRequest, caller: Caller) -> pb.Plan:
        return await create_plan(self._runtime, request, caller)

    async def GetPlan(self, request: pb.GetPlanRequest, caller: Caller) -> pb.Plan:
        return await plan_store.get_plan(self._db, caller.project, request.plan_id)

    async def ListPlans(self, request: pb.ListPlansRequest, caller: Caller) -> pb.ListPlansResponse:
        return await plan_store.list_plans(self._db, caller.project, request)

    async def ListPlanCases(
        self, request: pb.ListPlanCasesRequest, caller: Caller
    ) -> pb.ListPlanCasesResponse:
        return await plan_store.list_cases(self._db, caller.project, request)

    async def BatchGetRecordedRows(
        self, request: pb.BatchGetRecordedRowsRequest, caller: Caller
    ) -> pb.BatchGetRecordedRowsResponse:
        return pb.BatchGetRecordedRowsResponse(
            rows=await plan_store.get_rows(self._db, caller.project, request)
        )

    async def BatchGetSnapshotBlocks(
        self, request: pb.BatchGetSnapshotBlocksRequest, caller: Caller
    ) -> pb.BatchGetSnapshotBlocksResponse:
        blocks = await plan_store.get_blocks(self._db, caller.project, request)
        return pb.BatchGetSnapshotBlocksResponse(blocks=blocks)
