import asyncio
from dataclasses import replace

import pytest

from evalfacts.errors import Refused
from evalfacts.v1.changes_pb2 import GetChangesRequest
from evalfacts.v1.judge_pb2 import EVALUATOR_KIND_MODEL, Override, OverrideJudgmentsRequest
from evalfacts_judge.checkers import CHECKERS
from tests.rejudge.calls import basis_of, override, rejudge
from tests.support import runs
from tests.support.mock_server import verdict
from tests.support.runs import POLITE
from tests.support.waiting import until


class HeldJudge:
    def __init__(self):
        self.asked, self.released = asyncio.Event(), asyncio.Event()

    async def __call__(self, call):
        self.asked.set()
        await self.released.wait()
        return verdict(call)


async def start(api, serve, script=verdict, **fields):
    agent, judge = await serve(lambda call: runs.OK), await serve(script)
    run = await runs.start_run(api, runs.suite_for(agent, judge, criteria=[POLITE, runs.SAYS_OK], **fields))
    (attempt,) = await until(lambda: runs.attempts_of(api, run.id))
    return run, attempt.id


async def polite(api, run):
    await runs.settled(api, run.id)
    return basis_of((await runs.results_of(api, run.id))[0])["polite"]


async def test_of_two_reviewers_one_wins_and_a_late_model_displaces_neither(api, serve):
    run, attempt = await start(api, serve, judge := HeldJudge())
    await judge.asked.wait()
    words = ("PARTIAL", "VIOLATED")
    tries = (override(api, run, attempt, "polite", word) for word in words)
    outcomes = dict(zip(words, await asyncio.gather(*tries, return_exceptions=True), strict=True))
    (winner,) = (word for word in words if isinstance(outcomes[word], str))
    (told,) = (each for each in outcomes.values() if isinstance(each, Refused))
    assert told.code == "ABORTED" and f"now {winner}" in str(told) and outcomes[winner] in str(told)

    judge.released.set()
    assert await polite(api, run) == winner
    (late,) = (await runs.judgments_of(api, run.id))[-1].unbound
    assert late.evaluator_kind == EVALUATOR_KIND_MODEL


async def test_an_override_made_before_any_judgment_outlives_a_rejudge_and_is_not_replaced_unseen(api, serve):
    run, attempt = await start(api, serve, judge := HeldJudge())
    await override(api, run, attempt, "polite", "PARTIAL")
    await rejudge(api, run, all=True)
    with pytest.raises(Refused, match="now PARTIAL"):
        await override(api, run, attempt, "polite", "VIOLATED")
    judge.released.set()
    assert await polite(api, run) == "PARTIAL"


async def test_a_binding_that_is_no_longer_in_effect_is_refused(api, serve):
    run, attempt = await start(api, serve)
    await runs.settled(api, run.id)
    await rejudge(api, run, all=True)
    await runs.settled(api, run.id)
    with pytest.raises(Refused, match="b1-0 is not in effect"):
        await override(api, run, attempt, "polite", "VIOLATED", binding_id="b1-0")


async def test_every_override_that_is_not_allowed_is_named_and_none_is_applied(api, serve):
    run, attempt = await start(api, serve, citations={"support": False})
    before = await runs.settled(api, run.id)
    faults = {
        "says-ok": "decided by a program",
        "citation_integrity": "decided by a program",
        "polite": "overridden twice",
        "intent": "did not choose the intent",
        "nope": "These can be overridden: polite",
    }
    overrides = [
        Override(attempt_id=attempt, criterion_id=name, status="STATUS_VIOLATED", reason="Because\0.")
        for name in ("polite", *faults)
    ]
    with pytest.raises(Refused) as refused:
        await api.judge.OverrideJudgments(OverrideJudgmentsRequest(run_id=run.id, overrides=overrides))
    for index, (fault, cause) in enumerate(zip(refused.value.faults, faults.values(), strict=True), start=1):
        assert fault.place == f"overrides[{index}]" and cause in fault.cause
    assert await runs.report_of(api, run.id) == before

    repeated = OverrideJudgmentsRequest(request_id="once", run_id=run.id, overrides=overrides[:1])
    assert await api.judge.OverrideJudgments(repeated) == await api.judge.OverrideJudgments(repeated)
    assert await polite(api, run) == "VIOLATED"


async def test_a_new_version_of_a_checker_is_named(api, serve, monkeypatch):
    run, _ = await start(api, serve)
    await runs.settled(api, run.id)
    old = CHECKERS["contains"]
    monkeypatch.setitem(CHECKERS, "contains", replace(old, version=old.version + 1))
    await rejudge(api, run)
    await runs.settled(api, run.id)

    (difference,) = (await api.aggregator.GetChanges(GetChangesRequest(run_id=run.id))).differences
    assert (difference.name, difference.detail) == ("contains", f"{old.version} → {old.version + 1}")
