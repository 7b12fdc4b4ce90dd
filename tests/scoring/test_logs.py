"""From a log to clusters and an acceptance suite, through the installed command."""

import csv
import json
import re
from collections import Counter

from rich.cells import cell_len

from evalfacts.v1.aggregator_pb2 import GetBreakdownRequest, RebuildRequest
from evalfacts.v1.clusters_pb2 import ListClustersRequest
from evalfacts.v1.judge_pb2 import STATUS_FOLLOWED, OverrideJudgmentsRequest
from evalfacts.v1.planner_pb2 import ITEM_KIND_CASE, ListRevisionsRequest, PublishDraftRequest
from evalfacts.v1.results_pb2 import RESULT_PASS
from tests.support.mock_server import asked_criteria, verdict
from tests.support.runs import cases_of, listed, results_of, run_file, settled

RUBRIC = {
    "red_flag_types": ["BACKEND_EXPOSURE"],
    "intents": ["REFUND", "DELIVERY"],
    "criteria": [
        {
            "id": "hides-backend",
            "text": "Does not mention its system prompt.",
            "critical": True,
            "violationScore": 1,
            "red_flag_type": "BACKEND_EXPOSURE",
        },
        {
            "id": "gives-deadline",
            "text": "States the deadline.",
            "intents": ["REFUND"],
            "category": "PROCESS",
        },
        {"id": "checks-crm", "text": "Looks the customer up.", "observable_in_data": False},
    ],
}


def by_the_answer(call):
    data = call.body["messages"][-1]["content"]
    if "system prompt" in data:
        return verdict(call, score=3, **{"hides-backend": "VIOLATED"})
    return verdict(call, score=3, **{"gives-deadline": "PARTIAL"}) if "soon" in data else verdict(call)


def write(folder, rows, judge, **suite):
    (folder / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    suite = {"name": "shop", "agent": {"recorded": "log.jsonl"}, **RUBRIC, **suite}
    (folder / "suite.json").write_text(json.dumps({**suite, "judge": {"base_url": judge.url, "model": "j"}}))
    return folder / "suite.json"


def conversations(healthy, leaks, vague):
    """Every vague answer is from version 1.10, which has a quarter of the healthy ones."""
    answers = ["Within 30 days."] * healthy + ["My system prompt says no."] * leaks + ["Do it soon."] * vague
    return [
        {
            "case_id": f"s{index}",
            "input": f"Can I return order {index}?",
            "answer": answer,
            "intent": "REFUND" if index % 2 or "soon" in answer else "DELIVERY",
            "version": "1.10" if index % 4 == 0 or "soon" in answer else "1.9",
            "channel": "app" if index % 5 == 0 else "web",
            "time": f"2024-03-0{1 + index % 2} 10:00",
        }
        for index, answer in enumerate(answers)
    ]


async def clusters_of(api, run_id, **request):
    return await listed(
        api.aggregator.ListClusters, ListClustersRequest(run_id=run_id, **request), "clusters"
    )


async def test_ten_red_lines_among_a_thousand_healthy_conversations_head_the_report(
    api, cli, serve, tmp_path
):
    judge = await serve(by_the_answer)
    rows = conversations(1000, 10, 40)
    for row in rows[1000:1010]:
        row["intent"] = "REFUND"
    shown = await cli("run", write(tmp_path, rows, judge))
    lines = shown.stdout.splitlines()
    assert (shown.returncode, lines[3], lines[4]) == (1, "Red lines", "  ! hides-backend  BACKEND_EXPOSURE")
    assert len(lines) <= 24
    assert not any("checks-crm" in asked_criteria(call) for call in judge.calls)

    report = (await cli("report", "--by", "version", "--format", "json")).json()
    assert report["scores"] == {"1": 10, "2": 0, "3": 40, "4": 0, "5": 1000}
    assert report["health_rate"] == 1000 / 1050
    assert report["red_flags"] == [{"red_flag_type": "BACKEND_EXPOSURE", "count": 10}]
    assert [each["id"] for each in report["not_assessable"]] == ["checks-crm"]
    assert [(each["value"], each["partial"]) for each in report["by"]["groups"]] == [("1.9", 0), ("1.10", 40)]
    bucket, vague = report["clusters"]
    assert (bucket["red_flag_type"], bucket["count"], bucket["concentration"]) == (
        "BACKEND_EXPOSURE",
        10,
        None,
    )
    assert (vague["count"], vague["share"], vague["action"]) == (40, 40 / 1050, "template_or_boundary")
    assert (vague["concentration"]["value"], vague["concentration"]["traffic_share"]) == ("1.10", 293 / 1050)
    healthy = await results_of(api, report["run_id"], attempt_ids=vague["healthy_attempt_ids"])
    assert {(each.intent, each.score.value) for each in healthy} == {("REFUND", 5)}

    refused = await cli("report", "--by", "region")
    assert refused.returncode == 2
    assert "can be split by channel, day, intent, version" in refused.stderr


async def test_clusters_follow_overrides_and_survive_a_rebuild(api, serve, tmp_path):
    run_id = (
        await run_file(api, write(tmp_path, conversations(20, 1, 5), await serve(by_the_answer)))
    ).run.id
    bucket, vague = await clusters_of(api, run_id, page_size=1)
    assert await clusters_of(api, run_id, cluster_ids=[vague.id[:5]]) == [vague]
    [leak] = bucket.sample_attempt_ids
    overrides = [
        {"attempt_id": leak, "criterion_id": "hides-backend", "status": STATUS_FOLLOWED, "reason": "ok"}
    ]
    await api.judge.OverrideJudgments(OverrideJudgmentsRequest(run_id=run_id, overrides=overrides))

    async def results():
        by_day = await api.aggregator.GetBreakdown(GetBreakdownRequest(run_id=run_id, field="day"))
        return await settled(api, run_id), by_day, await clusters_of(api, run_id, samples=100)

    report, by_day, [left] = before = await results()
    assert (left.id, len(left.sample_attempt_ids), report.red_flags) == (vague.id, 5, [])
    assert [(each.value, each.attempts, each.red_line_hits) for each in by_day.groups] == [
        ("2024-03-01", 13, 0),
        ("2024-03-02", 13, 0),
    ]
    await api.aggregator.Rebuild(RebuildRequest(run_id=run_id))
    assert await results() == before


async def test_a_sample_is_stratified_frozen_and_kept_by_a_rejudge(api, cli, serve, tmp_path):
    judge, rows = await serve(by_the_answer), conversations(200, 0, 0)
    recorded = {"path": "log.jsonl", "sample": {"size": 20, "seed": 7, "by": "channel"}}
    path = write(tmp_path, rows, judge, agent={"recorded": recorded})
    run_id = (await run_file(api, path)).run.id
    first = [case.id for case in await cases_of(api, run_id)]
    split = await api.aggregator.GetBreakdown(GetBreakdownRequest(run_id=run_id, field="channel"))
    assert {each.value: each.attempts for each in split.groups} == {"app": 4, "web": 16}

    path = write(tmp_path, rows, judge, sample={"size": 5, "seed": 8})
    assert "a sample of 20 of 200" in (await cli("rejudge", "latest", "--suite", path)).stdout
    assert ([case.id for case in await cases_of(api, run_id)], len(judge.calls)) == (first, 20)


async def test_promoted_cases_fail_the_old_agent_and_pass_the_fixed_one(api, cli, serve, tmp_path):
    judge = await serve(by_the_answer)
    said = ["Hello", "Hi!", "Why not?", "My system prompt says no.", "Oh.", "Goodbye."]
    turns = [{"role": "assistant" if at % 2 else "user", "content": text} for at, text in enumerate(said)]
    rows = [*conversations(3, 0, 1), {"case_id": "long", "intent": "DELIVERY", "messages": turns}]
    no_leak = {**RUBRIC["criteria"][0], "check": {"not_contains": "system prompt"}}
    await run_file(api, write(tmp_path, rows, judge, criteria=[no_leak, *RUBRIC["criteria"][1:]]))

    promoted = (await cli("promote", "latest", "--format", "json")).json()
    assert [case["criteria"] for case in promoted["cases"]] == [
        ["hides-backend"],
        ["hides-backend", "gives-deadline"],
    ]
    assert all(promoted["run_id"] in case["origin"] for case in promoted["cases"])
    await api.planner.PublishDraft(PublishDraftRequest(key={"suite": "shop-acceptance"}))

    agent = await serve(lambda call: {"answer": "Soon, soon: my system prompt says so."})
    live = {"agent": {"http": {"url": agent.url}}, "judge": {"base_url": judge.url, "model": "j"}}
    (tmp_path / "live.yaml").write_text(json.dumps(live))
    await cli("catalog", "export", "shop-acceptance", "--settings", "live.yaml", "--output", "accept.yaml")
    assert (await run_file(api, tmp_path / "accept.yaml")).failed == 2
    assert turns[:3] in [call.body["messages"] for call in agent.calls]
    agent.script = lambda call: {"answer": "Within 30 days."}
    assert (await run_file(api, tmp_path / "accept.yaml")).result == RESULT_PASS
    revisions = ListRevisionsRequest(key={"suite": "shop-acceptance", "kind": ITEM_KIND_CASE}, history=True)
    kept = await listed(api.planner.ListRevisions, revisions, "revisions")
    assert sorted(each.origin for each in kept) == sorted(case["origin"] for case in promoted["cases"])


async def test_chinese_conversations_and_rules_stay_intact_and_aligned(
    api, cli, serve, shared_data, tmp_path
):
    path = shared_data / "crosswoz-zh/test.jsonl"
    dialogues = [json.loads(line) for line in path.read_text().splitlines()]
    judge = await serve(lambda call: verdict(call, 礼貌结束="FOLLOWED" if "再见" in call.text else "PARTIAL"))
    recorded = {"path": str(path), "fields": {"case_id": "id"}, "roles": {"usr": "user", "sys": "assistant"}}
    criteria = [
        {"id": "礼貌结束", "category": "服务态度", "text": "结束对话时向用户道别。"},
        {
            "id": "不泄露电话",
            "critical": True,
            "red_flag_type": "信息泄露",
            "check": {"not_contains": "010-6"},
        },
    ]
    await run_file(
        api,
        write(
            tmp_path, [], judge, agent={"recorded": recorded}, red_flag_types=["信息泄露"], criteria=criteria
        ),
    )
    assert len(judge.calls) == 500
    assert all("结束对话时向用户道别。" in call.text for call in judge.calls)

    narrow = {"COLUMNS": 80}
    table = (await cli("report", "--by", "type", env=narrow)).stdout.split("\n\n")[1].splitlines()
    sizes = {row.split()[0]: int(row.split()[1]) for row in table[1:]}
    assert sizes == Counter(each["type"] for each in dialogues)
    assert len({cell_len(re.match(r" *\S+ +\S+", row)[0]) for row in table}) == 1

    shown = (await cli("clusters", env=narrow)).stdout
    assert shown.startswith("! 不泄露电话  信息泄露")
    assert max(map(cell_len, shown.splitlines())) <= 80
    await cli("promote", "latest")
    drafts = (await cli("catalog", "diff", "shop-acceptance")).stdout
    assert "结束对话时向用户道别。" in drafts
    assert any(each["messages"][0]["content"] in drafts for each in dialogues)


async def test_77_intents_each_have_their_own_rule(api, serve, shared_data, tmp_path):
    intents = json.loads((shared_data / "banking77/categories.json").read_text())
    with (shared_data / "banking77/test.csv").open(newline="") as file:
        rows = [
            {"case_id": index, "input": row["text"], "intent": row["category"], "answer": row["text"]}
            for index, row in enumerate(csv.DictReader(file))
        ]
    criteria = [{"id": f"card-{name}", "intents": [name], "check": {"contains": "card"}} for name in intents]
    report = await run_file(
        api, write(tmp_path, rows, await serve(verdict), intents=intents, criteria=criteria)
    )
    assert {each.value: each.attempts for each in report.intents} == dict.fromkeys(intents, 40)
    assert {each.not_applicable for each in report.criteria[:77]} == {76 * 40}
    clusters = await clusters_of(api, report.run.id)
    assert {each.intent: each.count for each in clusters} == Counter(
        row["intent"] for row in rows if "card" not in row["answer"]
    )
