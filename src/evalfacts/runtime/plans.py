"""Plans never change, so a process keeps the parts that it has read."""

from collections.abc import Iterable

from cachetools import LRUCache

from evalfacts import limits
from evalfacts.client.api import Api
from evalfacts.errors import not_found
from evalfacts.v1.planner_pb2 import GetPlanRequest, ListPlanCasesRequest, Plan, PlanCase

# Roughly what a cached message costs beyond its bytes.
_OVERHEAD = 600


class Plans:
    """A plan's id covers its project, and callers take the id from a run that they may read."""

    def __init__(self) -> None:
        self._plans: LRUCache[str, Plan] = LRUCache(32 * limits.MIB, lambda plan: plan.ByteSize() + _OVERHEAD)
        self._cases: LRUCache[tuple[str, int], PlanCase] = LRUCache(
            128 * limits.MIB, lambda case: case.ByteSize() + _OVERHEAD
        )

    async def plan(self, api: Api, plan_id: str) -> Plan:
        if (plan := self._plans.get(plan_id)) is None:
            plan = self._plans[plan_id] = await api.planner.GetPlan(GetPlanRequest(plan_id=plan_id))
        return plan

    async def cases(self, api: Api, plan_id: str, indexes: Iterable[int]) -> dict[int, PlanCase]:
        """Cases are wanted in the plan's order, so a miss reads a page ahead."""
        found = {}
        for index in sorted(set(indexes)):
            if (plan_id, index) not in self._cases:
                page = await api.planner.ListPlanCases(
                    ListPlanCasesRequest(plan_id=plan_id, first_index=index)
                )
                if not page.cases:
                    raise not_found("case", f"{plan_id}[{index}]")
                for case in page.cases:
                    self._cases[plan_id, case.index] = case
            found[index] = self._cases[plan_id, index]
        return found
