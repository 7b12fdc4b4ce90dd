"""The kinds of agent. Each is one module, registered under its name in AgentConfig's `kind`."""

import asyncio

from evalfacts.client.api import Api
from evalfacts.runtime.functions import NO_FUNCTIONS, Importer
from evalfacts.v1.planner_pb2 import Plan
from evalfacts.v1.suite_pb2 import AgentConfig, Preflight, Problem
from evalfacts_executor.agents.base import Agent, Try
from evalfacts_executor.agents.grpc import Grpc
from evalfacts_executor.agents.http import Http
from evalfacts_executor.agents.openai import OpenAi
from evalfacts_executor.agents.python import Python
from evalfacts_executor.agents.recorded import Recorded

__all__ = ["Agent", "Try", "check_agent", "open_agent"]

_KINDS: dict[str | None, type[Agent]] = {
    "openai": OpenAi,
    "http": Http,
    "grpc": Grpc,
    "python": Python,
    "recorded": Recorded,
}


def open_agent(plan: Plan, api: Api, stop_waiting: asyncio.Event, importer: Importer = NO_FUNCTIONS) -> Agent:
    return _KINDS[plan.content.suite.agent.WhichOneof("kind")](plan, api, stop_waiting, importer)


async def check_agent(config: AgentConfig, importer: Importer = NO_FUNCTIONS) -> Preflight:
    """Never calls the agent."""
    if kind := _KINDS.get(config.WhichOneof("kind")):
        return await kind.check(config, importer)
    return Preflight(problems=[Problem(field="agent", message=f"give one of {', '.join(map(str, _KINDS))}")])
