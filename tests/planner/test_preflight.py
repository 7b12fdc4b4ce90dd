from evalfacts import limits
from evalfacts.v1 import planner_pb2 as pb
from tests.planner.suites import RIGHT, case, faults
from tests.support.refusals import refusal_of
from tests.support.runs import POLITE

RED = {**RIGHT, "critical": True, "red_flag_type": "LEAK"}
SCOPED = {"criteria": [{**RIGHT, "intents": ["REFUND"]}], "intents": {"REFUND": "", "OTHER": ""}}


def http(**settings):
    return {"agent": {"http": {"url": "http://agent.invalid", **settings}}}


# A change to a good suite, the place of its one fault, and a word of the cause.
MISTAKES = [
    ({"name": ""}, "name", "missing"),
    ({"cases": []}, "cases", "no cases"),
    ({"agent": None}, "agent", "missing"),
    ({"n": 0}, "n", "at least 1"),
    ({"mode": 9}, "mode", "not a value"),
    ({"cases": [case("a", k=0)]}, "cases[0].k", "at least 1"),
    ({"cases": [case("a"), case("a")]}, "cases[1].id", "duplicate"),
    ({"cases": [case("a\0")]}, "cases[0].id", "control"),
    ({"cases": [case("a", input="")]}, "cases[0].input", "no input"),
    ({"cases": [case("a", messages=[{"role": "user"}])]}, "cases[0]", "both"),
    ({"cases": [case("a", "x" * limits.ITEM_BYTES)]}, "cases[0]", "limit"),
    ({"cases": [case("a"), case("b", " ")]}, "cases[1]", "'b' has an empty field 'expected'"),
    ({"cases": [case("a", intent="NEW")]}, "cases[0].intent", "not declared"),
    ({"cases": [case("a", criteria=[RIGHT])]}, "cases[0].criteria[0].id", "in case 'a'"),
    ({"cases": [case("a", criteria=[POLITE])]}, "cases[0].criteria[0]", "no `judge`"),
    ({"criteria": [RIGHT, RIGHT]}, "criteria[1].id", "duplicate"),
    ({"criteria": [{**RIGHT, "id": "completed"}]}, "criteria[0].id", "reserved"),
    ({"criteria": [{**RIGHT, "id": str(n)} for n in range(limits.CRITERIA + 1)]}, "criteria", "limit"),
    ({"criteria": [POLITE]}, "criteria[0]", "no `judge`"),
    ({"criteria": [{"id": "empty"}]}, "criteria[0]", "needs `text`"),
    ({"criteria": []}, "cases[0]", "never pass"),
    ({"criteria": [{**RIGHT, "advisory": True}]}, "cases[0]", "never pass"),
    ({"criteria": [{**POLITE, "observable_in_data": False}]}, "cases[0]", "never pass"),
    ({"criteria": [RIGHT, {**RIGHT, "id": "x", "when": "expectd"}]}, "criteria[1].when", "'expected'?"),
    ({"criteria": [RED]}, "criteria[0].red_flag_type", "not declared"),
    ({"criteria": [{**RIGHT, "critical": True}]}, "criteria[0].red_flag_type", "must name"),
    (
        {"criteria": [{**RED, "critical": False}], "red_flag_types": ["LEAK"]},
        "criteria[0].red_flag_type",
        "only",
    ),
    ({"criteria": [RIGHT, {**RIGHT, "id": "x", "critical": True, "advisory": True}]}, "criteria[1]", "both"),
    ({"criteria": [{**RIGHT, "violation_score": 1}]}, "criteria[0].violation_score", "2 or 3"),
    (
        {"criteria": [{**RED, "violation_score": 4}], "red_flag_types": ["LEAK"]},
        "criteria[0].violation_score",
        "1, 2",
    ),
    (SCOPED, "cases[0].intent", "classify"),
    ({**SCOPED, "cases": [case("a", intent="OTHER")]}, "cases[0]", "never pass"),
    ({"citations": {"support": True}}, "citations.support", "judge"),
    ({"policy": {"concurrency": limits.CONCURRENCY + 1}}, "policy.concurrency", "limit"),
    ({"policy": {"timeout_s": float("nan")}}, "policy.timeout_s", "above 0"),
    ({"judge": {"base_url": "http://judge.invalid"}}, "judge.model", "missing"),
    ({"blocks": [{"id": "1"}, {"id": "1"}]}, "blocks[1].id", "duplicate"),
    ({"rows": [{"case_id": "a"}]}, "rows", "recorded"),
    (http(params_json="[]"), "agent.http.params_json", "object"),
    (http(body_json="{"), "agent.http.body_json", "not valid JSON"),
    (http(body_json='{"q": "{{input}} {{attempt_id}}", "u": "{{user}}"}'), "cases[0]", "'user'"),
    (http(headers={"Authorization": "Basic hunter2"}), "agent.http.headers.Authorization", "secret"),
    (http(query={"api-key": "hunter2"}), "agent.http.query.api-key", "secret"),
    (http(url="http://agent.invalid/?key=hunter2"), "agent.http.url", "secret"),
    (http(url="http://me:hunter2@agent.invalid"), "agent.http.url", "login"),
    (http(api_key_env="sk-hunter2"), "agent.http.api_key_env", "variable"),
]


async def test_each_mistake_is_refused_at_its_place_and_stores_nothing(planner):
    for change, place, words in MISTAKES:
        found = await faults(planner.apply(**change))
        assert list(found) == [place], (place, found)
        assert words in found[place]
        assert "hunter2" not in found[place]
    applied = await planner.apply()
    assert (applied.suite_revision_number, applied.new_revisions) == (1, 3)


async def test_a_criterion_that_does_not_apply_needs_no_field(planner):
    criteria = [
        {**RIGHT, "when": "expected"},
        {"id": "refund", "check": {"kind": "contains", "value": "{{days}}"}, "intents": ["REFUND"]},
        {"id": "unseen", "text": "Logs {{ticket}}.", "observable_in_data": False},
        {"id": "any", "check": {"kind": "regex", "value": "."}},
    ]
    cases = [case("a", "", intent="OTHER")]
    assert (await planner.plan(cases, criteria=criteria, intents=SCOPED["intents"])).content.case_count == 1


async def test_variables_and_ordinary_headers_are_no_secrets(planner):
    headers = {"Authorization": "Bearer ${KEY}", "Idempotency-Key": "7", "X-Max-Tokens": "9"}
    assert (await planner.apply(**http(headers=headers, query={"api-version": "1"}))).new_revisions


async def test_a_fault_in_every_case_does_not_hide_the_others(planner):
    cases = [case(str(number), "") for number in range(1000)] + [case("0")]
    refused = await refusal_of(planner.apply(cases, n=0))
    assert "1,002 faults" in refused.message
    assert [place for place, _ in refused.faults] == [
        "n",
        *(f"cases[{n}]" for n in range(5)),
        "cases[1000].id",
    ]


async def test_the_executors_and_the_judges_problems_come_together(planner):
    bad = {"id": "bad", "check": {"kind": "regex", "value": "("}}
    own = [case(str(n), criteria=[{**bad, "check": {"kind": "regex", "value": str(n)}}]) for n in range(600)]
    applied = await planner.apply(
        [*own, case("last", criteria=[bad])],
        agent={"http": {"url": planner.server.url, "api_key_env": "NO_SUCH_AGENT_KEY"}},
        judge={**planner.judge, "api_key_env": "NO_SUCH_JUDGE_KEY"},
        criteria=[POLITE, {"id": "typo", "check": {"kind": "contans", "value": "x"}}],
    )
    found = await faults(planner.freeze(applied))
    assert {place.split(".check")[0] for place in found} == {
        "agent.http.api_key_env",
        "judge.api_key_env",
        "criteria[1]",
        "cases[600].criteria[0]",
    }
    assert not (await planner.rpc.ListPlans(pb.ListPlansRequest())).plans


async def test_a_judge_that_will_not_be_called_is_not_checked(planner):
    plan = await planner.plan(judge={**planner.judge, "api_key_env": "NO_SUCH_JUDGE_KEY"})
    assert plan.content.judge_calls == 0


async def test_a_stream_starts_with_its_one_suite(planner):
    first = pb.ApplySuiteRequest(suite=planner.suite())
    for stream in ([], [pb.ApplySuiteRequest(cases=[case("a")])], [first, first]):
        assert "suite" in await faults(planner.rpc.ApplySuite(iter(stream)))
