from dataclasses import replace

import pytest

from evalfacts.client.documents import attempt_document, report_document
from evalfacts.client.suites import SuiteFile
from evalfacts.local.session import connect
from evalfacts.v1.executor_pb2 import StartRunRequest
from tests.rejudge.shop import Shop
from tests.support import runs
from tests.support.mock_server import verdict


class QuickShop(Shop):
    """Runs and lists in this process, since each command takes a second to start."""

    def __init__(self, settings, *parts):
        super().__init__(*parts)
        self.settings = settings

    async def run(self, **changes):
        file = SuiteFile.read(self.cli.cwd / self.write(**changes))
        # Its workers are gone afterwards, as a command's are.
        async with connect(self.settings, work=True) as session:
            api = session.api
            plan = await file.plan(api)
            run = await api.executor.StartRun(StartRunRequest(plan_id=plan.id))
            return report_document(await runs.settled(api, run.id), await runs.cases_of(api, run.id))

    async def attempts(self):
        async with connect(self.settings, work=False) as session:
            results = {each.attempt_id: each for each in await runs.results_of(session.api, "latest")}
            attempts = await runs.attempts_of(session.api, "latest")
        return {each.case_id: attempt_document(each, results.get(each.id)) for each in attempts}


@pytest.fixture
async def shop(stack, project, cli, serve):
    agent = await serve(lambda call: {"answer": f"ok, {call.body['input']}"})
    return QuickShop(replace(stack, project=project), cli, agent, await serve(verdict))
