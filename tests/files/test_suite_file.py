import json
import re
from pathlib import Path

import pytest

from evalfacts.client.suites import SuiteFile
from evalfacts.client.suites.convert import file_keys
from evalfacts.errors import Refused
from evalfacts.v1 import suite_pb2
from evalfacts.v1.planner_pb2 import ListSuitesRequest

ROOT = Path(__file__).parents[2]
RECORDED = "agent: {recorded: a.csv}\ncriteria: [{id: c, check: {contains: x}}]\n"


@pytest.fixture
def read(tmp_path):
    def read(suite, table="", sets=(), name="suite.yaml"):
        (tmp_path / "a.csv").write_text(table)
        (tmp_path / name).write_text(suite)
        return SuiteFile.read(tmp_path / name, sets)

    return read


def sent(file, kind):
    return [item for request in file.requests() for item in getattr(request, kind)]


def log(read, table, fields=""):
    return sent(read(f"agent: {{recorded: {{path: a.csv, fields: {{{fields}}}}}}}", table), "rows")


def test_short_forms_and_sets_become_the_messages_fields(read):
    suite = read(
        """
        agent: {openai: {headers: {X-Key: {env: KEY}}, params: {top_p: .5, stop: no}}, versions: {p: 1.10}}
        policy: {traceMode: black_box}
        citations: true
        experiment_variable: p
        criteria: [{id: a, check: {jsonSchema: {maxItems: 2}, field: sources}}]
        """,
        sets=["policy.trace_mode=full", "criteria[0].id=007", "n=3"],
    ).suite
    assert suite.agent.openai.headers == {"X-Key": "${KEY}"}
    assert json.loads(suite.agent.openai.params_json) == {"top_p": 0.5, "stop": "no"}
    assert (suite.agent.versions["p"], suite.experiment_variable, suite.n) == ("1.10", ["p"], 3)
    assert suite.policy.trace_mode == suite_pb2.TRACE_MODE_FULL
    assert suite.HasField("citations")
    check = suite_pb2.Check(kind="json_schema", value='{"maxItems":2}', field="sources")
    assert list(suite.criteria) == [suite_pb2.Criterion(id="007", check=check)]


@pytest.mark.parametrize("name", ["suite.yaml", "suite.json"])
def test_an_unknown_key_is_refused_with_its_line_and_the_nearest_name(read, name):
    with pytest.raises(Refused, match=rf"{name}:3: criteria\[1\].critcal: .*did you mean 'critical'"):
        read('{"criteria": [{"id": "a"},\n{"id": "b",\n"critcal": true}]}', name=name)


def test_a_file_can_set_every_field_but_the_output_only_ones():
    proto = (ROOT / "proto/evalfacts/v1/suite.proto").read_text()
    messages = suite_pb2.DESCRIPTOR.message_types_by_name.values()
    closed = {field.name for m in messages for field in m.fields if field not in file_keys(m).values()}
    assert closed == set(re.findall(r"// Output only.*\n.* (\w+) =", proto))


def test_columns_are_mapped_joined_and_named_as_the_suite_spells_them(read):
    suite = """
    criteria: [{id: a, text: "{{Right Answer}}"}]
    cases: {path: a.csv, fields: {input: "{{body}} in {{Language}}", expected: info.to, n: null}}
    """
    table = 'Body,language,RIGHT ANSWER,info,n,Tags\n{{x}},French,no,"{""to"": 1.10}",9,a; b'
    [case] = sent(read(suite, table), "cases")
    assert (case.input, case.tags, case.HasField("n")) == ("{{x}} in French", ["a", "b"], False)
    assert [case.fields[name] for name in ("Right Answer", "expected", "n")] == ["no", "1.10", "9"]


def test_a_mapped_column_that_no_row_has_is_refused(read):
    with pytest.raises(Refused, match="did you mean 'answer'"):
        sent(read("cases: {path: a.csv, fields: {expected: anwser}}", "input,answer\na,b"), "cases")


def test_a_rubric_can_be_a_spreadsheet_or_a_file_with_its_own_types(read, tmp_path):
    (tmp_path / "r.yaml").write_text("red_flag_types: [LEAK]\ncriteria: [{id: shared}]")
    suite = read("criteria: [r.yaml, a.csv]", "ID,Critical,Intents,Check\nrow,Yes,A;B,contains: x").suite
    shared, row = suite.criteria
    assert (suite.red_flag_types, shared.id) == (["LEAK"], "shared")
    assert (row.critical, row.intents, row.check.kind) == (True, ["A", "B"], "contains")
    with pytest.raises(Refused, match="did you mean 'critical'"):
        read("criteria: a.csv", "id,critcal\nrow,yes")


@pytest.mark.parametrize(
    ("fields", "column"),
    [
        ("", "Owner"),
        ("", "Notes"),
        ("", "Last updated"),
        ("Points: null", "points"),
        ("critical: null", "Critical"),
        ("critical: null, id: id", "Severity"),
        ("id: id", "Points"),
        ("id: id, Red line: null", "Red line"),
        ("text: 'Rule {{id}}'", "Text"),
    ],
)
def test_a_rubric_sheets_column_is_left_out_if_it_is_a_remark_or_the_suite_says_so(read, fields, column):
    [rule] = read(f"criteria: {{path: a.csv, fields: {{{fields}}}}}", f"id,{column}\nrow,yes").suite.criteria
    assert (rule.id, rule.critical) == ("row", False) and rule.text != "yes"


@pytest.mark.parametrize(
    ("fields", "column", "advice"),
    [
        ("", "Points", "fields: {points: null}"),
        ("", "Red line", "did you mean 'critical'"),
        ("team: null", "Showstopper", "fields: {showstopper: null}"),
        ("id: id", "Critcal", "did you mean 'critical'"),
        ("id: id", "Red-line?", "did you mean 'critical'"),
        ("id: id", "Severity", "did you mean 'critical'"),
        ("id: id", "红线", "did you mean 'critical'"),
        ("id: id", "Intent", "did you mean 'intents'"),
        ("critcal: Hard", "Hard", "did you mean 'critical'"),
    ],
)
def test_a_rubric_sheets_column_that_may_change_a_rule_is_refused(read, fields, column, advice):
    with pytest.raises(Refused, match=re.escape(advice)):
        read(f"criteria: {{path: a.csv, fields: {{{fields}}}}}", f"id,{column}\nrow,yes")


def test_a_logs_own_id_and_status_are_metadata(read):
    [row] = log(read, "id,input,answer,status,reward\n007,a,b,resolved,1.0")
    assert (row.case_id, row.reply.status) == ("", "")
    assert row.reply.metadata_json == '{"id":"007","reward":1.0,"status":"resolved"}'


def test_a_status_column_that_could_mean_two_things_is_refused(read):
    table = "input,answer,status\na,b,passed\nc,d,failed"
    with pytest.raises(Refused, match="status: null"):
        log(read, table)
    assert [row.reply.status for row in log(read, table, "status: null")] == ["", ""]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2024-02-01T12:00+05:30", "2024-02-01T07:00Z"),
        ("02/01/2024", "13/01/2024"),
        ("1/2/2024 9:00 AM", "1/2/2024 1:00 PM"),
        ("31 Jan 2024", "Feb 1 2024"),
        ("2024年1月9日 9:00", "2024/01/10"),
        ("9", "10"),
    ],
)
def test_messages_are_joined_by_session_in_order_of_time(read, first, second):
    table = f"chat,at,role,content\ns,{second},Assistant,b\nt,,assistant,c\ns,{first},user,a"
    rows = log(read, table, "session: chat, time: at")
    found = {row.case_id: [turn.content for turn in row.messages] for row in rows}
    assert found == {"s": ["a", "b"], "t": ["c"]}


@pytest.mark.parametrize(
    "rows",
    [
        "t1q t1a s2q s2a s3Q s3A",
        "s3A s3Q s2a s2q t1a t1q",  # reversed
        "s3Q s3A s2q s2a t1q t1a",  # sorted with the newest first, which leaves equal times as they were
        "s2q s2a s3Q s3A t1q t1a",
    ],
)
def test_an_answer_follows_the_question_that_has_its_time(read, rows):
    lines = [f"{s},09:0{at},{'user' if text in 'qQ' else 'assistant'},{text}" for s, at, text in rows.split()]
    rows = log(read, "\n".join(["session,time,role,content", *lines]))
    found = {row.case_id: "".join(turn.content for turn in row.messages) for row in rows}
    assert found == {"s": "qaQA", "t": "qa"}


def test_exchanges_are_joined_by_session_in_order_of_time(read):
    table = """chat,at,问,答,version,suggested_questions
007,2024/3/1 9:05,能退吗？,可以。,1.9,
007,2024/3/1 10:05,几天？,三十天。,1.10,"[""运费呢？""]"
7,2024/3/1 9:00,,Welcome.,1.9,
007,2024/3/1 9:05,真的？,真的。,1.9,
"""
    long, greeting = log(read, table, "session: chat, time: at, input: 问, answer: 答")
    assert (long.case_id, greeting.case_id, long.whole_conversation) == ("007", "7", True)
    assert [turn.role for turn in long.messages] == ["user", "assistant"] * 3
    assert "".join(turn.content for turn in long.messages) == "能退吗？可以。真的？真的。几天？三十天。"
    assert list(long.reply.suggested_questions) == ["运费呢？"]
    assert json.loads(long.reply.metadata_json, parse_float=str)["version"] == "1.10"
    assert [(turn.role, turn.content) for turn in greeting.messages] == [("assistant", "Welcome.")]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("s,01/02/2024,user,a\ns,02/01/2024,assistant,b", "day or month"), ("s,,user,a", "no assistant turn")],
)
def test_an_unusable_session_is_refused_with_its_line(read, rows, cause):
    with pytest.raises(Refused, match=rf"a.csv:2: .*{cause}"):
        log(read, f"session,time,role,content\n{rows}")


@pytest.mark.parametrize(
    ("name", "options", "count", "turns"),
    [
        ("crosswoz-zh/test.jsonl", "roles: {usr: user, sys: assistant}", 500, 8476),
        ("expertqa/answers.jsonl", "fields: {input: question, sources: attribution}", 436, 436),
    ],
)
def test_public_logs_are_read_unedited(read, shared_data, name, options, count, turns):
    rows = sent(read(f"agent: {{recorded: {{path: '{shared_data / name}', {options}}}}}"), "rows")
    assert (len(rows), sum(len(row.messages) for row in rows)) == (count, turns)


async def test_a_file_of_several_chunks_becomes_a_plan(read, api):
    table = "input,answer\n" + "".join(f"q{index},{'x' * 5000}\n" for index in range(500))
    assert (await read(RECORDED, table).plan(api)).content.case_count == 500


async def test_a_fault_at_a_files_end_stores_nothing(read, api):
    with pytest.raises(Refused, match=r"a\.csv:502: broken quote"):
        await read(RECORDED, "input,answer\n" + f"q,{'x' * 5000}\n" * 500 + 'q,"').apply(api)
    assert not (await api.planner.ListSuites(ListSuitesRequest())).suites


async def test_the_planners_faults_name_files_and_lines(read, api):
    with pytest.raises(Refused, match=r"suite\.yaml:5: cases\[1\]"):
        cases = "cases:\n- {id: a, input: b}\n- {id: a, input: c}"
        await read(RECORDED + cases, "case_id,answer\na,x").plan(api)
    with pytest.raises(Refused, match=r"a\.csv:4"):
        await read(RECORDED + "cases: [{id: a, input: b}]", "case_id,answer\na,x\n\nb,x").plan(api)


@pytest.mark.parametrize("last", ["Total,,,9", ",Total:,,9", "合计,2,,9", ",,TOTAL,9"])
def test_a_rubric_sheets_row_of_totals_is_no_criterion(read, tmp_path, last):
    rows = ["id,text,category,points", "total,States the order's total.,,4", "kind,Is kind.,Total,5", last]
    (tmp_path / "rubric.csv").write_text("\n".join(rows))
    suite = read("criteria: {path: rubric.csv, fields: {text: text}}").suite
    assert [each.id for each in suite.criteria] == ["total", "kind"]
