"""The preflight that only the executor and the judge can do: they have the network and the credentials."""

import asyncio
import re
from collections.abc import Awaitable

from evalfacts import limits
from evalfacts.client.api import Api
from evalfacts.v1.executor_pb2 import CheckAgentRequest
from evalfacts.v1.judge_pb2 import CheckRubricRequest
from evalfacts.v1.suite_pb2 import AgentConfig, Criterion, JudgeConfig, Preflight, PreflightCheck
from evalfacts_planner.faults import Faults
from evalfacts_planner.spool import Spool

_INDEX = re.compile(r"criteria\[(\d+)\]")
_TIMEOUT_S = 60


class DistinctChecks:
    """The criteria that a program decides: the first with each check."""

    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self._seen: set[int] = set()

    def add(self, place: str, owner: str, criterion: Criterion) -> None:
        if (
            criterion.HasField("check")
            and (key := hash(criterion.check.SerializeToString())) not in self._seen
        ):
            self._seen.add(key)
            self.spool.append((place, owner, criterion.SerializeToString()))


async def check_remotely(
    api: Api, agent: AgentConfig | None, judge: JudgeConfig | None, checks: DistinctChecks
) -> list[PreflightCheck]:
    """The checks that passed. Refuses if any did not."""
    calls: list[Awaitable[Preflight]] = [_check_rubric(api, judge, checks)]
    if agent is not None:
        calls.insert(0, api.executor.CheckAgent(CheckAgentRequest(agent=agent), timeout=_TIMEOUT_S))
    faults = Faults()
    passed: dict[tuple[str, str], PreflightCheck] = {}
    # Both end before either's error is raised, since the spool closes with the caller.
    for answer in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(answer, BaseException):
            raise answer
        for problem in answer.problems:
            faults.add(problem.field, problem.message)
        passed |= {(check.name, check.detail): check for check in answer.checks}
    faults.refuse("The suite failed preflight", "PREFLIGHT_FAILED", "FAILED_PRECONDITION")
    return list(passed.values())


async def _check_rubric(api: Api, judge: JudgeConfig | None, checks: DistinctChecks) -> Preflight:
    total = Preflight()
    if judge is not None and not checks.spool:
        return await api.judge.CheckRubric(CheckRubricRequest(judge=judge), timeout=_TIMEOUT_S)
    async for batch in checks.spool.batches():
        for first in range(0, len(batch), limits.CRITERIA):
            part = batch[first : first + limits.CRITERIA]
            request = CheckRubricRequest(
                criteria=[Criterion.FromString(body) for _, _, body in part], judge=judge
            )
            answer = await api.judge.CheckRubric(request, timeout=_TIMEOUT_S)
            judge = None
            for problem in answer.problems:
                if match := _INDEX.match(problem.field):
                    place, owner, _ = part[int(match[1])]
                    problem.field = place + problem.field[match.end() :]
                    problem.message = f"in {owner}, {problem.message}" if owner else problem.message
            total.MergeFrom(answer)
    return total
