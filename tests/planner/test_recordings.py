import asyncpg
from hypothesis import given
from hypothesis import strategies as st

from evalfacts.local.session import admin_url
from evalfacts.v1.suite_pb2 import Case, RecordedRow
from evalfacts_planner.recorded import case_of, complete
from evalfacts_planner.tables import metadata
from tests.planner.suites import RECORDED, RIGHT, case, faults, row
from tests.support.refusals import refusal_of


def turn(role, content="", **more):
    return {"role": role, "content": content, **more}


async def test_rows_of_one_case_are_its_attempts_in_order(planner):
    rows = [row("b", "b0"), row("a", "a0"), row("b", "b1"), row("", "x0", "x"), row("", "x1", "x")]
    plan = await planner.plan(rows=rows, agent=RECORDED)
    cases = await planner.cases(plan)
    assert [(e.case.id[:5], e.case.n, e.case.k, e.recorded_rows, e.revision_id) for e in cases] == [
        ("b", 2, 2, 2, ""),
        ("a", 1, 1, 1, ""),
        ("case-", 1, 1, 1, ""),
        ("case-", 1, 1, 1, ""),
    ]
    assert cases[3].case.id == f"{cases[2].case.id}-2"
    found = await planner.rows(plan, (3, 0), (0, 0), (0, 1), (1, 0))
    assert [each.reply.answer for each in found] == ["x1", "b0", "b1", "a0"]
    assert (plan.content.agent_calls, plan.content.suite.policy.concurrency) == (0, 512)
    assert (await refusal_of(planner.rows(plan, (1, 1)))).code == "NOT_FOUND"


async def test_rows_with_one_input_are_one_case_where_the_suite_asks_for_several_attempts(planner):
    plan = await planner.plan(rows=[row("", "x0", "x"), row("", "x1", "x")], agent=RECORDED, n=2)
    assert [each.recorded_rows for each in await planner.cases(plan)] == [2]


async def test_rows_join_given_cases_by_id_or_input(planner):
    rows = [row("a", "first", question=""), row("", "second", "question a")]
    plan = await planner.plan([case("a"), case("none")], rows=rows, agent=RECORDED, n=3)
    assert [(e.case.n, e.recorded_rows) for e in await planner.cases(plan)] == [(3, 2), (3, 0)]
    found = await planner.rows(plan, (0, 0), (0, 1))
    assert [(each.case_id, each.messages[0].content, each.reply.answer) for each in found] == [
        ("a", "question a", "first"),
        ("a", "question a", "second"),
    ]
    renamed = await planner.plan([case("b", input="question a")], rows=rows[1:], agent=RECORDED)
    other = await planner.plan([case("c", input="question a")], rows=rows[1:], agent=RECORDED)
    assert [(await planner.rows(each, (0, 0)))[0].case_id for each in (renamed, other)] == ["b", "c"]


async def test_rows_that_fit_no_case_are_refused(planner):
    cases = [case("a", n=1), case("b"), case("c", input="question b")]
    rows = [
        row("a"),
        row("a"),
        row("z"),
        row("", question="?"),
        row("", question="question b"),
        row("", question=""),
    ]
    rows += [{"case_id": "b", "reply": {"metadata_json": "[]"}}, {**row("b"), "whole_conversation": True}]
    found = await faults(planner.apply(cases, rows=rows, agent=RECORDED))
    words = {
        "rows[0]": "2 recorded rows",
        "rows[2].case_id": "not among",
        "rows[3]": "no case",
        "rows[4]": "several",
        "rows[5]": "neither",
        "rows[6].reply.metadata_json": "object",
        "rows[7].messages": "no assistant turn",
    }
    assert found.keys() == words.keys()
    assert all(words[place] in cause for place, cause in found.items())


async def test_a_requested_n_cannot_drop_rows(planner):
    applied = await planner.apply(rows=[row("a"), row("a")], agent=RECORDED)
    assert "2 recorded rows" in (await faults(planner.freeze(applied, n=1)))["n"]


async def test_rows_define_cases_with_their_fields_as_typed(planner):
    first = row("a")
    first["reply"]["metadata_json"] = (
        '{"expected": 1.10, "unit": [1.0], "tags": ["t"], "intent": "I", "day": 1}'
    )
    criteria = [RIGHT, {"id": "unit", "check": {"kind": "contains", "value": "{{unit}}"}}]
    [entry] = await planner.cases(await planner.plan(rows=[first], agent=RECORDED, criteria=criteria))
    fields = {"expected": "1.10", "unit": "[1.0]"}
    assert entry.case == Case(id="a", input="question", intent="I", tags=["t"], fields=fields, n=1, k=1)


async def test_rows_of_one_case_must_agree_on_what_criteria_read(planner):
    rows = [
        row("a", day=1),
        row("a", question="other", day=2),
        row("a", expected="no"),
        row("b", expected=""),
    ]
    found = await faults(planner.apply(rows=rows, agent=RECORDED))
    assert list(found) == ["rows[2]", "rows[3]"]
    assert "'expected' differs" in found["rows[2]"]


async def test_a_rejudge_reads_newly_named_fields_from_the_rows(planner):
    rows = [row("a", unit="kg"), row("a", unit="kg")]
    base = await planner.plan(rows=rows, agent=RECORDED)
    criteria = [{"id": "unit", "check": {"kind": "contains", "value": "{{unit}}"}}]
    revised = await planner.apply(rows=rows, agent=RECORDED, criteria=criteria)
    [entry] = await planner.cases(await planner.freeze(revised, rejudge_of_plan_id=base.id))
    assert (entry.case.fields["unit"], entry.recorded_rows) == ("kg", 2)


async def test_a_recordings_words_are_stored_once_and_in_two_tables(planner, stack, project):
    marker = f"words-{project}"
    rows = [row(marker, marker, marker, expected=marker)]
    for name in ("one", "two"):
        applied = await planner.apply(rows=rows, agent=RECORDED, name=name, request_id=name)
        await planner.freeze(applied, request_id=f"plan-{name}")
    connection = await asyncpg.connect(admin_url(stack))
    found = {}
    for table in (*metadata.tables, "requests"):
        query = f"select count(*) from planner.{table} t where t::text ~ $1"
        if count := await connection.fetchval(query, f"{marker}|{marker.encode().hex()}"):
            found[table] = count
    await connection.close()
    assert found == {"recorded_rows": 1, "plan_cases": 1}


def test_a_whole_conversation_gives_the_answer_and_the_tool_trace():
    messages = [
        turn("system", "Be brief."),
        turn("assistant", "Hello!"),
        turn("user", "Cancel it."),
        turn("assistant", tool_calls=[{"id": "1", "name": "find"}, {"id": "2", "name": "price"}]),
        turn("tool", "9", tool_call_id="2"),
        turn("tool", "found", tool_call_id="1"),
        turn("assistant", "<think>easy</think>Done.", tool_calls=[{"id": "1", "name": "cancel"}]),
        turn("tool", "gone", tool_call_id="1"),
        turn("assistant", tool_calls=[{"name": "log"}]),
        turn("tool", "logged"),
        turn("user", "Thanks."),
    ]
    recorded = RecordedRow(messages=messages, whole_conversation=True)
    defined = case_of(recorded, "a", [])
    assert [each.content for each in defined.messages] == ["Be brief.", "Hello!", "Cancel it."]
    reply = complete(recorded, defined).reply
    assert (reply.answer, reply.reasoning) == ("Done.", "easy")
    trace = [(call.name, call.result) for call in reply.tool_calls]
    assert trace == [("find", "found"), ("price", "9"), ("cancel", "gone"), ("log", "logged")]


IDS = st.sampled_from(["", "1", "2"])
CALLS = st.lists(st.fixed_dictionaries({"id": IDS, "name": st.text(max_size=3)}), max_size=3)
TURNS = st.one_of(
    st.builds(turn, st.just("assistant"), st.text(max_size=5), tool_calls=CALLS),
    st.builds(turn, st.sampled_from(["user", "tool"]), st.text(max_size=5), tool_call_id=IDS),
)


@given(st.lists(TURNS, min_size=1))
def test_the_trace_has_every_call_in_order(messages):
    reply = complete(RecordedRow(messages=messages, whole_conversation=True), Case(id="a")).reply
    names = [call["name"] for each in messages for call in each.get("tool_calls", ())]
    assert [call.name for call in reply.tool_calls] == names
    results = {each["content"] for each in messages if each["role"] == "tool"}
    assert {call.result for call in reply.tool_calls} <= results | {""}
