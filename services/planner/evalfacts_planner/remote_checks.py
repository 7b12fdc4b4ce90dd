"""The preflight that only the executor and the judge can do: they have the network and the credentials."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence

from evalfacts import limits
from evalfacts.client.api import Api
from evalfacts.rules.pages import batched
from evalfacts.rules.rubric import PYTHON, exemption
from evalfacts.rules.template import case_values, fields_named
from evalfacts.v1.executor_pb2 import CheckAgentRequest
from evalfacts.v1.judge_pb2 import CheckRubricRequest, FilledCheck
from evalfacts.v1.suite_pb2 import AgentConfig, Case, Criterion, JudgeConfig, Preflight, PreflightCheck
from evalfacts_planner.faults import Faults, quoted
from evalfacts_planner.spool import Spool

_TIMEOUT_S = 60
# Any text suits these, so trying them with each case would only take time.
_TAKE_ANY_TEXT = {"equals", "contains", "not_contains", "icontains", "not_icontains"}


def can_fail_by_case(criterion: Criterion) -> bool:
    """Whether a case's values could make its check unusable, as an `expected` that is no number would."""
    return criterion.check.kind not in _TAKE_ANY_TEXT and bool(fields_named(criterion.check.value))


class DistinctChecks:
    """What the judge is to try: the first criterion with each check, and the first case with each value."""

    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self.calls_python = False
        self._seen: set[int] = set()

    def add(self, place: str, owner: str, criterion: Criterion) -> None:
        if (
            criterion.HasField("check")
            and (key := hash(criterion.check.SerializeToString())) not in self._seen
        ):
            self._seen.add(key)
            self.calls_python |= criterion.check.kind == PYTHON
            self.spool.append(("criteria", place, owner, criterion.SerializeToString()))

    def add_values(self, place: str, case: Case, criteria: Iterable[Criterion]) -> None:
        for criterion in criteria:
            check, values = criterion.check, case_values(case)
            if exemption(criterion, values, case.intent or None):
                continue
            named = {
                name: values.get(name, "") for name in fields_named(check.value) + fields_named(check.extract)
            }
            body = FilledCheck(check=check, values=named).SerializeToString(deterministic=True)
            if (key := hash(body)) not in self._seen:
                self._seen.add(key)
                owner = f"case {quoted(case.id)}, for criterion {quoted(criterion.id)}"
                self.spool.append(("filled_checks", place, owner, body))


async def check_remotely(
    api: Api,
    agent: AgentConfig | None,
    judge: JudgeConfig | None,
    checks: DistinctChecks,
    import_path: Sequence[str],
) -> list[PreflightCheck]:
    """The checks that passed. Refuses if any did not."""
    calls: list[Awaitable[Preflight]] = [_check_rubric(api, judge, checks, import_path)]
    if agent is not None:
        request = CheckAgentRequest(agent=agent, import_path=import_path)
        calls.insert(0, api.executor.CheckAgent(request, timeout=_TIMEOUT_S))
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


async def _check_rubric(
    api: Api, judge: JudgeConfig | None, checks: DistinctChecks, import_path: Sequence[str]
) -> Preflight:
    total = Preflight()
    if judge is not None and not checks.spool:
        return await api.judge.CheckRubric(CheckRubricRequest(judge=judge), timeout=_TIMEOUT_S)
    async for batch in checks.spool.batches():
        for some in batched(batch, limits.CRITERIA):
            request, judge = CheckRubricRequest(judge=judge, import_path=import_path), None
            origins: dict[str, tuple[str, str]] = {}
            for field, place, owner, body in some:
                items = getattr(request, field)
                origins[f"{field}[{len(items)}]"] = place, owner
                items.add().ParseFromString(body)
            answer = await api.judge.CheckRubric(request, timeout=_TIMEOUT_S)
            for problem in answer.problems:
                if (item := problem.field.partition(".")[0]) in origins:
                    place, owner = origins[item]
                    problem.field = place + problem.field.removeprefix(item)
                    problem.message = f"in {owner}, {problem.message}" if owner else problem.message
            total.MergeFrom(answer)
    return total
