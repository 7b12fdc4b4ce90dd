"""Planted regressions, each attributed to its cause."""

import dataclasses

import pytest

from evalfacts import limits
from evalfacts.v1.judge_pb2 import STATUS_VIOLATED, Override, OverrideJudgmentsRequest
from evalfacts_judge import judging
from evalfacts_judge.checkers import CHECKERS
from evalfacts_judge.decision import decided
from tests.support.mock_server import chat, verdict
from tests.support.runs import NO_LEAK, OK, POLITE, SAYS_OK, attempts_of, run_suite, settled, suite_for


@pytest.fixture
async def agent(serve):
    return await serve(lambda call: OK)


@pytest.fixture
async def judge(serve):
    return await serve(verdict)


@pytest.fixture
def run(api, agent, judge):
    async def run(model="judge-1", criteria=(SAYS_OK, POLITE), n=6, **fields):
        suite = suite_for(agent, judge, criteria=criteria, n=n, **fields)
        suite.judge.model = model
        return await run_suite(api, suite, cases=2)

    return run


def for_c1(reply):
    return lambda call: reply if call.body["case_id"] == "c1" else OK


def harsh_on_c1(call):
    return verdict(call, "VIOLATED" if "question 1" in call.text else "FOLLOWED")


def only_case(comparison):
    (case,) = comparison["changed_cases"]
    assert case["id"] == "c1"
    return case


async def test_other_answers_are_the_agents_doing(run, compare, agent):
    baseline = await run()
    agent.script = for_c1({"answer": "no"})
    comparison = await compare(baseline, await run())
    case = only_case(comparison)
    assert (comparison["verdict"], case["cause"], case["significant"]) == ("regressed", "agent", True)
    assert (case["criterion_ids"], case["run"]["attempt"]["status"]) == (["says-ok"], "VIOLATED")
    assert [case[side]["attempt"]["answer"] for side in ("baseline", "run")] == ["ok", "no"]
    assert case["next_command"] == f"evalfacts show {case['run']['attempt']['id'][:12]}"


@pytest.mark.parametrize("model", ["judge-1", "judge-2"])
async def test_another_verdict_on_the_same_answer_is_the_judges_doing(run, compare, agent, judge, model):
    agent.script = lambda call: {**OK, "metadata": {"request": call.number}}
    baseline = await run()
    judge.script = harsh_on_c1
    comparison = await compare(baseline, await run(model))
    assert (only_case(comparison)["cause"], comparison["confounded"]) == ("judge", model == "judge-2")
    command = f"evalfacts rejudge {baseline.run.id} --set judge.model=judge-2"
    assert comparison["rejudge_command"] == (command if model == "judge-2" else "")


async def test_another_verdict_from_a_new_version_is_the_checkers_doing(run, compare, monkeypatch):
    baseline = await run()
    version = CHECKERS["contains"].version + 1
    strict = dataclasses.replace(
        CHECKERS["contains"], version=version, decide=lambda *_: decided(False, "No.")
    )
    monkeypatch.setitem(CHECKERS, "contains", strict)
    monkeypatch.setitem(
        judging._CHECKERS, "contains", judging._CHECKERS["contains"]._replace(version=str(version))
    )
    comparison = await compare(baseline, await run())
    assert [case["cause"] for case in comparison["changed_cases"]] == ["checker"] * 2
    assert [(each["kind"], each["name"], each["role"]) for each in comparison["differences"]] == [
        ("checker", "contains", "confound")
    ]
    assert comparison["rejudge_command"] == f"evalfacts rejudge {baseline.run.id}"


async def test_lost_calls_are_infrastructure_and_no_regression(run, compare, agent):
    baseline = await run(policy={"max_replacements": 0})
    agent.script = for_c1({"status": "failed", "error_code": "chat_overloaded"})
    comparison = await compare(baseline, await run(policy={"max_replacements": 0}))
    case = only_case(comparison)
    assert (case["cause"], case["direction"], case["run"]["attempt"]) == ("infrastructure", "undecided", None)
    assert "infrastructure_error_code" in case["explanation"]
    assert (comparison["verdict"], comparison["gate"]) == ("inconclusive", "pending")
    assert (comparison["delta_low"], comparison["delta_high"]) == (-0.5, 0)


async def test_a_judge_that_decides_nothing_is_named_and_the_gate_has_no_answer(run, compare, judge):
    baseline = await run()
    judge.script = lambda call: chat("Hmm.") if "question 1" in call.text else verdict(call)
    comparison = await compare(baseline, report := await run())
    case = only_case(comparison)
    assert (case["cause"], case["next_command"]) == ("judge", f"evalfacts rejudge {report.run.id}")
    assert comparison["gate"] == "pending"


async def test_a_new_judge_with_new_answers_is_not_settled(run, compare, agent, judge):
    baseline = await run()
    agent.script, judge.script = for_c1({"answer": "ok then"}), harsh_on_c1
    comparison = await compare(baseline, await run("judge-2"))
    case = only_case(comparison)
    assert (case["cause"], case["next_command"]) == ("unsettled", comparison["rejudge_command"])


async def test_a_new_judge_does_not_excuse_what_a_checker_found(run, compare, agent):
    baseline = await run()
    agent.script = for_c1({"answer": "no"})
    assert only_case(await compare(baseline, await run("judge-2")))["cause"] == "agent"


async def test_two_causes_in_one_case_are_both_told(run, compare, agent, judge):
    baseline = await run()
    answers = iter(["ok", "no"] * 3)
    agent.script = lambda call: {"answer": next(answers)} if call.body["case_id"] == "c1" else OK
    judge.script = harsh_on_c1
    case = only_case(await compare(baseline, await run()))
    assert case["cause"] == "unsettled"
    assert "same answer" in case["explanation"]
    assert "answers differ" in case["explanation"]


async def test_a_check_of_metadata_that_moved_is_the_agents_doing(run, compare, agent):
    criteria = [{"id": "solved", "check": {"kind": "equals", "value": "1", "field": "metadata.reward"}}]
    agent.script = lambda call: {**OK, "metadata": {"reward": 1}}
    baseline = await run(criteria=criteria)
    agent.script = lambda call: {**OK, "metadata": {"reward": int(call.body["case_id"] == "c0")}}
    assert only_case(await compare(baseline, await run(criteria=criteria)))["cause"] == "agent"


@pytest.mark.parametrize("rule", ["says-ok", "new-rule"])
async def test_a_changed_or_added_rule_is_the_rubrics_doing(run, compare, rule):
    baseline = await run()
    stricter = {"id": rule, "check": {"kind": "contains", "value": "okay"}}
    comparison = await compare(baseline, await run(criteria=[stricter, POLITE]))
    assert {case["cause"] for case in comparison["changed_cases"]} == {"rubric"}
    assert comparison["rejudge_command"] == f"evalfacts rejudge {baseline.run.id} --suite SUITE"


async def test_an_override_is_the_reviewers_doing(api, run, compare):
    baseline, report = await run(n=1), await run(n=1)
    (attempt,) = (each for each in await attempts_of(api, report.run.id) if each.case_id == "c1")
    override = Override(attempt_id=attempt.id, criterion_id="polite", status=STATUS_VIOLATED, reason="Curt.")
    await api.judge.OverrideJudgments(OverrideJudgmentsRequest(run_id=report.run.id, overrides=[override]))
    assert only_case(await compare(baseline, await settled(api, report.run.id)))["cause"] == "reviewer"


async def test_a_red_line_regresses_only_where_that_one_was_clean(run, compare, agent):
    rude = {**NO_LEAK, "id": "not-rude", "check": {"kind": "not_contains", "value": "fool"}}
    reports = []
    for answer in ("ok secret", "ok secret", "ok fool"):
        agent.script = for_c1({"answer": answer})
        reports.append(await run(criteria=[SAYS_OK, NO_LEAK, rude], n=1))
    known, other = await compare(reports[0], reports[1]), await compare(reports[0], reports[2])
    assert (known["verdict"], known["gate"], known["changed_cases"]) == ("inconclusive", "fail", [])
    assert (other["verdict"], other["delta"], only_case(other)["new_red_lines"]) == (
        "regressed",
        0,
        ["not-rude"],
    )


async def test_a_red_line_that_the_baseline_lacked_was_not_clean(run, compare, agent):
    agent.script = for_c1({"answer": "ok secret"})
    comparison = await compare(
        await run(criteria=[SAYS_OK], n=1), await run(criteria=[SAYS_OK, NO_LEAK], n=1)
    )
    assert (comparison["verdict"], comparison["confounded"], comparison["gate"]) == (
        "inconclusive",
        True,
        "fail",
    )


async def test_an_undecided_red_line_keeps_the_gate_from_passing(run, compare, judge):
    criteria = [SAYS_OK, {**POLITE, "critical": True, "red_flag_type": "LEAK"}]
    baseline = await run(criteria=criteria, n=1)
    judge.script = lambda call: verdict(call, "UNSURE" if "question 1" in call.text else "FOLLOWED")
    comparison = await compare(baseline, await run(criteria=criteria, n=1))
    assert (comparison["undecided_could_regress"], comparison["gate"]) == (True, "pending")


async def test_a_case_with_many_attempts_is_diagnosed_from_its_first(run, compare, agent, monkeypatch):
    baseline = await run(criteria=[SAYS_OK])
    agent.script = lambda call: {"answer": "no"}
    report = await run(criteria=[SAYS_OK])
    monkeypatch.setattr(limits, "DIAGNOSED_ATTEMPTS", 2)
    monkeypatch.setattr(limits, "PAGE_ITEMS", 4)
    explanations = [case["explanation"] for case in (await compare(baseline, report))["changed_cases"]]
    assert ["2 of 2" in each and "first 2" in each for each in explanations] == [True, True]
