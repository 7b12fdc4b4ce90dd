"""A suite file as pytest tests: one for each case, and one run for all that are selected."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from evalfacts.client.api import pages
from evalfacts.client.suites import SuiteFile
from evalfacts.client.words.failures import Failures
from evalfacts.errors import Refused
from evalfacts.local.locks import locked
from evalfacts.local.session import Session
from evalfacts.rules.case_ids import normalise_case
from evalfacts.sdk import operations
from evalfacts.sdk.background import Caller
from evalfacts.v1.planner_pb2 import ListPlanCasesRequest
from evalfacts.v1.suite_pb2 import Case, Mode


class Outcome(NamedTuple):
    run_id: str
    # For each case that ran, why it is not green, or "" if it passed.
    failures: dict[str, str]
    # Why there is no run to speak of.
    error: str = ""


_OUTCOMES = pytest.StashKey[dict[Path, Outcome]]()
# Stands until the run returns. If it never does, the next test must not pay for it again.
_CUT_SHORT = Outcome("", {}, "The suite's run was cut short in another test. See: evalfacts runs")


class SuiteTests(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            cases = _cases(file := SuiteFile.read(self.path))
        except Refused as refusal:
            raise self.CollectError(str(refusal)) from None
        if not cases:
            raise self.CollectError(f"{self.path.name} has no cases.")
        for case in cases:
            test = CaseTest.from_parent(self, name=case.id)
            test.mode = file.suite.mode
            test.extra_keyword_matches.update(case.tags)
            yield test


def _cases(file: SuiteFile) -> list[Case]:
    """Where the file tells, nothing is started: the agent may be down while other tests are run."""
    cases, repeats = [case for request in file.requests() for case in request.cases], Counter[str]()
    for case in cases:
        normalise_case(case, repeats)

    async def planned(session: Session, _: Caller) -> list[Case]:
        request = ListPlanCasesRequest(plan_id=(await file.plan(session.api)).id)
        found = pages(session.api.planner.ListPlanCases, request)
        return [each.case async for page in found for each in page.cases]

    from_plan = file.suite.HasField("sample") or (not cases and file.suite.agent.HasField("recorded"))
    return operations.connected(planned, work=False) if from_plan else cases


class CaseTest(pytest.Item):
    mode: Mode.ValueType

    def setup(self) -> None:
        outcomes = self.config.stash.setdefault(_OUTCOMES, {})
        if self.path not in outcomes:
            outcomes[self.path] = _CUT_SHORT
            is_worker = hasattr(self.config, "workerinput")
            outcomes[self.path] = _shared(self.config, self.path, self._run) if is_worker else self._run()
        self._outcome = outcomes[self.path]
        if self._outcome.error:
            pytest.fail(self._outcome.error, pytrace=False)
        self.user_properties.append(("evalfacts_run_id", self._outcome.run_id))

    def runtest(self) -> None:
        missing = "The run has no such case. Did the suite change?"
        if failure := self._outcome.failures.get(self.name, missing):
            pytest.fail(failure, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def _run(self) -> Outcome:
        selected = [
            test.name for test in self.session.items if isinstance(test, CaseTest) and test.path == self.path
        ]
        try:
            report = operations.run(self.path, cases=selected)
            failures = Failures(report.document)
            failures.add(report.attempts if failures.cases else [])
            return Outcome(report.run_id, failures.messages(self.mode))
        except Refused as refusal:
            return Outcome("", {}, str(refusal))


def _shared(config: Any, suite: Path, run: Callable[[], Outcome]) -> Outcome:
    """Each xdist worker knows all the selected tests. The first to need the run makes it; the rest wait."""
    if not config.option.basetemp:
        return Outcome("", {}, "Workers on other machines would each run the suite. Use -n, or no xdist.")
    # A local worker's folder lies in one that all of them share.
    name = hashlib.sha256(f"{config.workerinput['testrunuid']}{suite}".encode(errors="replace")).hexdigest()
    with locked(path := Path(config.option.basetemp).parent / f"evalfacts-{name}.json"):
        if not path.read_text():
            path.write_text(json.dumps(_CUT_SHORT))
            path.write_text(json.dumps(run()))
        return Outcome(*json.loads(path.read_text()))
