"""The planner's wiring. It only answers calls, and has no background duties."""

from evalfacts.runtime.service import Runtime, Service
from evalfacts.v1.planner_pb2 import DESCRIPTOR
from evalfacts_planner.rpc import PlannerRpc


def build(runtime: Runtime) -> Service:
    return Service(DESCRIPTOR.services_by_name["Planner"], PlannerRpc(runtime))
