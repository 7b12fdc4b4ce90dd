"""Which cases are compared, and how the changed ones are paged."""

import json
from unittest.mock import Mock

import pytest

from evalfacts import limits
from evalfacts.actions import comparing
from evalfacts.actions.running import start_run
from evalfacts.client.suites import SuiteFile
from evalfacts.errors import Refused
from evalfacts.v1.aggregator_pb2 import RebuildRequest
from evalfacts.v1.audit_pb2 import ExportRunRequest
from evalfacts.v1.compare_pb2 import CompareRunsRequest
from evalfacts.v1.suite_pb2 import Case
from evalfacts_aggregator.comparison import compare as comparer
from tests.support.runs import OK, run_suite, settled, suite_for


@pytest.fixture
def score(session, tmp_path):
    """`await score(rows)` runs a log."""

    async def score(rows):
        (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
        leak = {
            "id": "no-leak",
            "critical": True,
            "red_flag_type": "LEAK",
            "check": {"not_contains": "secret"},
        }
        suite = {
            "name": "logs",
            "agent": {"recorded": "log.jsonl"},
            "intents": ["EASY", "HARD"],
            "red_flag_types": ["LEAK"],
            "criteria": [{"id": "says-ok", "check": {"contains": "ok"}}, leak],
        }
        (tmp_path / "suite.json").write_text(json.dumps(suite))
        plan = await SuiteFile.read(tmp_path / "suite.json", ()).plan(session.api)
        return await settled(session.api, (await start_run(session, plan, {}, False, print)).id)

    return score


def log(prefix, **intents):
    """Each intent's passes and conversations."""
    return [
        {
            "case_id": f"{prefix}-{intent}-{at}",
            "input": "Hi",
            "answer": "ok" if at < passed else "no",
            "intent": intent,
        }
        for intent, (passed, total) in intents.items()
        for at in range(total)
    ]


async def test_added_removed_and_edited_cases_are_listed_and_left_out(api, serve, compare):
    agent = await serve(lambda call: OK)
    names = ["same", "retagged", "reworded", "refielded", "gone"]
    baseline = await run_suite(api, suite_for(agent), [Case(id=name, input="Hi") for name in names])
    agent.script = lambda call: OK if call.body["case_id"] in names[:2] else {"answer": "no"}
    cases = [
        Case(id="new", input="Hi"),
        Case(id="refielded", input="Hi", fields={"expected": "1"}),
        Case(id="reworded", input="Hello"),
        Case(id="retagged", input="Hi", tags=["smoke"], n=3),
        Case(id="same", input="Hi"),
    ]
    comparison = await compare(baseline, await run_suite(api, suite_for(agent, name="renamed"), cases))
    listed = [comparison[kind]["ids"] for kind in ("added", "removed", "edited")]
    assert listed == [["new"], ["gone"], ["refielded", "reworded"]]
    assert (comparison["cases_compared"], comparison["delta"], comparison["gate"]) == (2, 0, "pass")


async def test_tokens_and_cost_are_compared_by_the_attempt(api, serve, compare):
    reports, prices = [], {"agent": {"input": 2, "output": 10}}
    for n, tokens in (1, 100), (3, 300):
        agent = await serve(
            lambda call, tokens=tokens: {**OK, "usage": {"input_tokens": tokens, "output_tokens": 20}}
        )
        reports.append(await run_suite(api, suite_for(agent, n=n, prices=prices)))
    measures = {
        each["name"]: (each["baseline"], each["run"]) for each in (await compare(*reports))["measures"]
    }
    assert measures["agent.tokens_per_attempt"] == (120, 320)
    assert measures["agent.cost_per_1000_attempts"] == pytest.approx((0.4, 0.8))
    assert min(measures["agent.latency_p95"]) > 0


async def test_runs_with_no_case_in_common_cannot_pass_the_gate(api, serve, compare):
    suite = suite_for(await serve(lambda call: OK))
    comparison = await compare(*[await run_suite(api, suite, [Case(id=name, input="Hi")]) for name in "ab"])
    assert (comparison["verdict"], comparison["delta"], comparison["gate"]) == (
        "inconclusive",
        None,
        "pending",
    )


async def test_a_paused_run_cannot_pass_the_gate(api, serve, compare):
    agent = await serve(lambda call: OK)
    baseline = await run_suite(api, suite_for(agent))
    agent.script = lambda call: 401
    comparison = await compare(baseline, report := await run_suite(api, suite_for(agent)))
    (case,) = comparison["changed_cases"]
    assert (comparison["gate"], case["cause"]) == ("pending", "infrastructure")
    assert case["next_command"] == f"evalfacts resume {report.run.id}"


async def test_recorded_cases_pair_by_id_alone(score, compare):
    rows = log("a", EASY=(0, 10))
    comparison = await compare(
        await score(rows), await score([{**row, "input": "Yo", "answer": "ok"} for row in rows])
    )
    assert (comparison["paired"], comparison["cases_compared"], comparison["verdict"]) == (
        True,
        10,
        "improved",
    )


async def test_logs_are_unpaired_once_they_share_fewer_than_half(score, compare):
    baseline = await score(log("a", EASY=(10, 10)))
    half, fewer = [await score(log("a", EASY=(at, at)) + log("b", EASY=(0, 10 - at))) for at in (5, 4)]
    assert [(await compare(baseline, report))["paired"] for report in (half, fewer)] == [True, False]


async def test_unpaired_logs_are_compared_by_intent_and_rule(score, compare):
    baseline = await score(log("a", EASY=(40, 40), HARD=(5, 10)))
    fell = await compare(baseline, await score(log("b", EASY=(20, 40), HARD=(5, 10))))
    assert (fell["verdict"], fell["method"], fell["added"]["count"]) == ("regressed", "unpaired", 0)
    assert [(each["name"], each["significant"]) for each in fell["intents"]] == [
        ("EASY", True),
        ("HARD", False),
    ]
    assert [(each["name"], each["run"]["met"]) for each in fell["rules"]] == [("says-ok", 25)]
    leaked = await compare(
        baseline, await score([*log("c", EASY=(40, 40)), {"input": "Hi", "answer": "ok secret"}])
    )
    assert (leaked["verdict"], "red line" in leaked["reason"]) == ("regressed", True)


async def test_harder_traffic_is_no_regression(score, compare):
    baseline = await score(log("a", EASY=(50, 50), HARD=(2, 10)))
    comparison = await compare(baseline, await score(log("b", EASY=(10, 10), HARD=(10, 50))))
    assert (comparison["verdict"], comparison["delta"]) == ("inconclusive", 0)


async def test_changed_cases_are_paged_chosen_and_the_same_after_a_rebuild(api, score, compare, monkeypatch):
    baseline, report = await score(log("a", EASY=(7, 7))), await score(log("a", EASY=(0, 7)))
    whole = await compare(baseline, report)
    await api.aggregator.Rebuild(RebuildRequest(run_id=baseline.run.id))
    monkeypatch.setattr(limits, "DIAGNOSED_CASES", 3)
    assert (len(whole["changed_cases"]), await compare(baseline, report)) == (7, whole)
    assert (await compare(baseline, report, 5))["changed_cases"] == whole["changed_cases"][:5]
    assert (await compare(baseline, report, case_ids=["a-EASY-6"]))["changed_cases"] == whole[
        "changed_cases"
    ][6:]
    for fault in ({"page_size": -1}, {"page_token": "?"}, {"case_ids": ["nope"]}):
        with pytest.raises(Refused, match=next(iter(fault))):
            await api.aggregator.CompareRuns(
                CompareRunsRequest(baseline_run_id="latest", run_id="latest", **fault)
            )


async def test_more_pages_do_not_compare_or_read_the_runs_again(api, score, monkeypatch, tmp_path):
    reports = await score(log("a", EASY=(7, 7))), await score(log("a", EASY=(0, 7)))
    baseline, run = (comparing.Stored(report.run.id) for report in reports)
    parts = api.aggregator.ExportRun(ExportRunRequest(run_id=baseline.run_id))
    (path := tmp_path / "base.zip").write_bytes(b"".join([part.data async for part in parts]))
    bundled = comparing.named(str(path))
    path.unlink()
    whole = await comparing.compare(api, baseline, run, 0)
    monkeypatch.setattr(limits, "DIAGNOSED_CASES", 1)
    monkeypatch.setattr(comparer, "pair_cases", pairings := Mock(wraps=comparer.pair_cases))
    assert (await comparing.compare(api, baseline, run, 0), pairings.call_count) == (whole, 2)
    offline = await comparing.compare(api, bundled, run, 0)
    assert (offline, len(offline.changed_cases), pairings.call_count) == (whole, 7, 3)
