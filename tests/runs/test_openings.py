"""Requests to the judge are read back as they were sent, though their shared opening is stored once."""

import asyncpg
import pytest

from evalfacts.local.session import admin_url
from tests.support.mock_server import verdict
from tests.support.runs import OK, POLITE, judgments_of, run_suite, suite_for

BY_CASE = {"id": "polite", "text": 'Answers 「{{input}}」, and never says {"role":"user".'}
TWO = [POLITE, {"id": "brief", "text": "Is brief."}]


@pytest.mark.parametrize(("criteria", "calls"), [([POLITE], 40), ([BY_CASE], 40), (TWO, 80)])
async def test_each_request_is_read_back_whole(api, serve, criteria, calls):
    judge = await serve(verdict)
    suite = suite_for(await serve(lambda _: {"answer": '{"role":"user" 你好'}), judge, criteria=criteria, n=2)
    suite.judge.criteria_per_call = 1
    report = await run_suite(api, suite, 20)
    stored = [
        call.request
        for each in await judgments_of(api, report.evaluation.id, calls=True)
        for call in each.calls
    ]
    assert len(stored) == calls
    assert sorted(stored) == sorted(call.text for call in judge.calls)


async def test_long_instructions_are_stored_once_and_still_fill_a_page(api, serve, stack):
    suite = suite_for(await serve(lambda _: OK), await serve(verdict), criteria=[POLITE], n=300)
    suite.judge.instructions = "Mind the rules. " * 1000
    evaluation_id = (await run_suite(api, suite)).evaluation.id
    # Together they are past the size of one gRPC message.
    sets = await judgments_of(api, evaluation_id, calls=True)
    assert sum(suite.judge.instructions in each.calls[0].request for each in sets) == 300
    admin = await asyncpg.connect(admin_url(stack))
    query = """select (select max(length(calls)) from judge.judgment_sets where evaluation_id = $1),
                      (select count(*) from judge.openings where evaluation_id = $1)"""
    longest, openings = await admin.fetchrow(query, evaluation_id)
    await admin.close()
    assert longest < 1000 and openings == 1
