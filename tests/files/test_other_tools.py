import csv
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfacts.client.suites import SuiteFile
from evalfacts.client.suites.assertions import assertion_in, criteria_from
from evalfacts.errors import Refused
from evalfacts.rules.template import case_values
from evalfacts.v1.executor_pb2 import StartRunRequest
from evalfacts.v1.planner_pb2 import ListPlanCasesRequest
from tests.support.runs import listed, results_of, settled

ANYTHING = [{"id": "anything", "check": {"regex": "."}}]


@pytest.fixture
def suite(tmp_path):
    def suite(text=None, name="cases.yaml", fields=None, **keys):
        if text is not None:
            (tmp_path / name).write_text(text)
            keys["cases"] = {"path": name, "fields": fields}
        (tmp_path / "suite.json").write_text(json.dumps(keys, default=str))
        return SuiteFile.read(tmp_path / "suite.json")

    return suite


def cases_in(file):
    return [case for request in file.requests() for case in request.cases]


async def planned(api, file):
    request = ListPlanCasesRequest(plan_id=(await file.plan(api)).id)
    return [each.case for each in await listed(api.planner.ListPlanCases, request, "cases")]


async def test_promptfoo_assertions_decide_as_they_do_there(suite, api, session, tmp_path):
    cells = {
        "Dear Ann, 30 days": False,
        "contains: 30 days": True,
        "not-icontains:ANN": False,
        "starts-with:Dear": True,
        "contains-all: Ann, days": True,
        'contains-any: "Ann, 31", weeks': False,
        "not-contains-any: x, z": True,
        "regex:{{pattern}}": True,
        "contains:{{pattern}}": False,
        "is-json": False,
        "contains-json": True,
        "is-json:type: object": False,
    }
    with (tmp_path / "tests.csv").open("w", newline="") as file:
        header = ["id", "input", "answer", "pattern", "__expected1", "__expected2"]
        rows = [[cell, "Hi", 'Dear Ann, 30 days {"a": 1}', r"\d+ d", "", cell] for cell in cells]
        csv.writer(file).writerows([header, *rows])
    recorded = {"path": "tests.csv", "fields": {"case_id": "id"}}
    plan = await suite(cases="tests.csv", agent={"recorded": recorded}).plan(api)
    run = await api.executor.StartRun(StartRunRequest(plan_id=plan.id, pool=session.pool))
    await settled(api, run.id)
    assert {each.case_id: not each.unmet_requirement_ids for each in await results_of(api, run.id)} == cells
    with pytest.raises(Refused, match="assertions would go unchecked"):
        await suite(agent={"recorded": recorded}).plan(api)


def test_a_promptfoo_test_in_yaml_keeps_its_variables_and_settings(suite):
    text = """
    tests:
      - description: Greets
        vars: {body: Hello, code: 007}
        options: {prefix: "Say: "}
        assert:
          - {type: equals, value: {a: 1}, metric: Shape}
          - type: assert-set
            assert: [{type: llm-rubric, value: "Says {{code}}", weight: 0}, {type: equals, value: 1.10}]
          - {type: latency, threshold: 500}
    """
    [case] = cases_in(suite(text, fields={"input": "{{body}}!"}))
    assert (case.input, case.fields["code"], case.fields["description"]) == ("Say: Hello!", "007", "Greets")
    assert [(c.id, c.text or c.check.value, c.category, c.advisory) for c in case.criteria] == [
        ("assert-equals", '{"const":{"a":1}}', "Shape", False),
        ("assert-llm-rubric", "Says {{code}}", "", True),
        ("assert-equals-2", "1.10", "", False),
        ("assert-latency", '{"max":500}', "", False),
    ]


@pytest.mark.parametrize(
    ("test", "named"),
    [
        ("__expected: 'fn:process.exit()'", "'fn'"),
        ("__expected3: 'similar(0.8):Hello'", "'similar'"),
        ("__expected: 'file://check.py'", "file://check.py"),
        ("__expected: 'not-is-json'", "'not-is-json'"),
        ("__expected: 'trajectory:tool-used:find'", "'trajectory'"),
        ("__expected: x, __threshold: 0.5", "'threshold'"),
        ("assert: [{type: python, value: 'True'}]", "'python'"),
        ("assert: [{type: contains, value: x, transform: output.trim()}]", "'transform'"),
        ("assert: [{type: llm-rubric, value: x, threshold: 0.8}]", "'threshold'"),
        ("assert: [{type: assert-set, assert: [{type: cost}]}]", "'cost'"),
        ("assert: [{$ref: '#/x'}]", "expected an assertion"),
        ("assert: [], options: {transform: x}", "'options.transform'"),
        ("vars: {language: [French, Dutch]}", "vars.language"),
        ("vars: {context: 'file://a.txt'}", "from a file"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_and_line(suite, test, named):
    with pytest.raises(Refused) as refusal:
        cases_in(suite(f"- input: Fine\n- {{input: Hi, {test}}}"))
    [(place, cause)] = refusal.value.faults
    assert place.endswith("cases.yaml:2") and named in cause


def test_the_default_test_of_a_promptfoo_configuration_is_not_skipped(suite):
    with pytest.raises(Refused, match="defaultTest"):
        cases_in(suite("defaultTest: {assert: [{type: is-json}]}\ntests: [{vars: {input: Hi}}]"))


@given(st.sampled_from(["", "regex:", "contains-any:", "is-json:", "latency("]), st.text())
def test_a_cell_is_one_criterion_or_is_refused(start, rest):
    with suppress(ValueError):
        [criterion] = criteria_from(assertion_in(start + rest), {})
        assert criterion.keys() & {"check", "text"}


def test_inspect_columns_have_their_meanings_unless_mapped(suite):
    row = json.dumps({"input": "Pick", "target": "B", "choices": ["x", "y"], "metadata": {"level": 2}})
    [case] = cases_in(suite(row, "cases.jsonl"))
    assert case.input.startswith("Pick\n\nA) x\nB) y\n\n")
    assert [case.fields[name] for name in ("expected", "targets", "level")] == ["B", '["B"]', "2"]
    [case] = cases_in(suite(row, "cases.jsonl", {"choices": None, "expected": None}))
    assert case.input == "Pick" and "expected" not in case.fields


def test_a_deepeval_golden_is_a_case_and_a_recorded_answer(suite):
    calls = '"[{""name"": ""find"", ""input_parameters"": {""q"": 1}, ""output"": null}]"'
    text = "Input,Actual Output,Expected Output,retrieval_context,tools_called,expected_tools\n"
    file = suite(f"{text}Hi,Ho,Hello,a|b,{calls},{calls}", "a.csv", agent={"recorded": "a.csv"})
    [case], [row] = cases_in(file), [row for request in file.requests() for row in request.rows]
    assert case.fields["expected"] == "Hello"
    assert json.loads(case.fields["expected_tool_calls"]) == [{"name": "find", "arguments": {"q": 1}}]
    assert (row.reply.answer, [source.text for source in row.reply.sources]) == ("Ho", ["a", "b"])
    assert [(call.name, call.arguments) for call in row.reply.tool_calls] == [("find", '{"q":1}')]


# For each file its input column, if that is not `input`, and its rows or why it is refused.
PUBLIC = {
    "coze-loop-encodings/bom.csv": (None, 12),
    "coze-loop-encodings/exl_gb_default_csv.csv": ("in", 2),
    "coze-loop-encodings/gb18030.csv": ("职业", 3),
    "coze-loop-encodings/gbk.csv": ("职业", 3),
    "coze-loop-encodings/lazy_quote.csv": ("description", r"csv:2: broken quote"),
    "deepeval/convo_goldens.csv": (None, 15),
    "deepeval/convo_goldens.json": (None, 15),
    "deepeval/goldens.csv": (None, 15),
    "deepeval/goldens.json": (None, 15),
    "inspect/biology_qa.jsonl": ("question", 20),
    "inspect/samples-mcq.csv": (None, 1),
    "inspect/samples-md.csv": (None, 1),
    "inspect/theory_of_mind.jsonl": (None, 100),
    "promptfoo/assistant-cli.csv": ("question", 10),
    "promptfoo/self-grading.csv": ("question", 10),
    "promptfoo/simple-csv.csv": ("{{body}} in {{language}}", 4),
    "promptfoo/simple-test.csv": ("body", r"csv:2: promptfoo's assertion 'fn' .*also line 3"),
    "promptfoo/tests1.yaml": ("{{content_type}} on {{topic}}", r"yaml:4: promptfoo's assertion 'javascript'"),
}


def rows_in(path):
    """By the standard library alone."""
    text = path.read_text("gb18030" if "gb" in path.name else "utf-8-sig")
    if path.suffix == ".csv":
        return list(csv.DictReader(text.splitlines()))
    return json.loads(text) if path.suffix == ".json" else list(map(json.loads, text.splitlines()))


async def test_every_public_case_file_is_planned_whole_or_refused_for_a_named_cause(
    suite, api, serve, shared_data
):
    folder, url = shared_data / "case-files", (await serve(lambda call: 500)).url
    found = {str(path.relative_to(folder)) for path in folder.glob("*/*") if "LICENSE" not in path.name}
    assert found == PUBLIC.keys()
    live = {"agent": {"http": {"url": url}}, "judge": {"base_url": url, "model": "m"}, "criteria": ANYTHING}
    for name, (column, outcome) in PUBLIC.items():
        file = suite(cases={"path": folder / name, "fields": column and {"input": column}}, **live)
        if isinstance(outcome, str):
            with pytest.raises(Refused, match=outcome):
                await file.plan(api)
            continue
        cases = await planned(api, file)
        assert len(cases) == outcome, name
        for case, row in zip(cases, rows_in(folder / name), strict=True):
            texts = [*case_values(case).values(), *(f"grade:{rule.text}" for rule in case.criteria)]
            for cell in filter(lambda cell: isinstance(cell, str), row.values()):
                assert any(text.partition("\n\nA) ")[0] == cell for text in texts), (name, cell)
            expected = row.get("target") or row.get("expected_output") or row.get("expected_outcome")
            assert case.fields.get("expected") == expected
            assert not case.messages or case.messages[-1].role == "user"
        if name.startswith("deepeval"):
            logged = await planned(api, suite(agent={"recorded": folder / name}, criteria=ANYTHING))
            assert [case.fields["expected"] for case in logged] == [case.fields["expected"] for case in cases]
