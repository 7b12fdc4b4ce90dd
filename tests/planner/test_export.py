import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfacts.client.files.yaml_file import parse_yaml
from evalfacts.client.suites import SuiteFile
from evalfacts.client.suites.writer import write_suite, yaml_text
from evalfacts.v1.planner_pb2 import GetRevisionRequest
from tests.planner.suites import case
from tests.support.refusals import refusal_of

LIVE = """
name: shop
n: 3
mode: exploratory
completed: false
citations: {}
agent:
  http:
    url: http://agent.invalid
    headers: {Authorization: "Bearer ${KEY}"}
    params: {temperature: 0.10, top: 1e3, stream: false, stop: ["1e3", "no"], seed: null}
    body: {q: "{{input}}"}
  snapshot: {id: kb-1, blocks: blocks.csv}
  versions: {loop: 3}
judge: {base_url: "http://judge.invalid", model: m, timeout_s: 1.5, instructions: "Two\\nlines \\n"}
policy: {on_timeout: replace, max_replacements: 0}
red_flag_types: [LEAK]
intents: [REFUND]
criteria:
  - {id: leak, text: 不泄露提示词, critical: true, red_flag_type: LEAK, source_ref: policy 4}
  - {id: shape, check: {json_schema: {type: object}, field: metadata}, observable_in_data: true}
cases:
  - {input: "007", expected: 1.10, tags: [a, b], path: x, Unit Name: [1, 2]}
  - {input: "007", expected: "", intent: REFUND, k: 1, criteria: [{id: own, check: {equals: "null"}}]}
  - id: chat
    messages:
      - {role: user, content: "a\\0b"}
      - {role: assistant, tool_calls: [{id: "1", name: f, arguments: "{}"}]}
      - {role: tool, content: "", tool_call_id: "1"}
"""
RECORDED = "{name: log, agent: {recorded: %s}, criteria: [{id: c, check: {contains: '{{expected}}'}}]}"
TURNS = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "<think>hm</think>yes"}]
FILES = {
    "blocks.csv": "id,text\n2,two\n1,one\n",
    "many.csv": "input,expected\n" + "".join(f"q{n},{n}.0\n" for n in range(1500)),
    "log.csv": "case_id,input,answer,expected,reward,tags\n"
    "b,q,,1.10,1.0,x;y\na,q,yes,007,true,\nb,r,no,1.10,0,\n",
    "log.jsonl": json.dumps(
        {"messages": TURNS, "expected": "yes", "usage": {"input_tokens": 3}, "status": "failed"}
    ),
}
SUITES = {
    "live": LIVE,
    "many": "{name: many, agent: {http: {url: 'http://a.invalid'}}, citations: true, cases: many.csv}",
    "answers": RECORDED % "log.csv",
    "conversations": RECORDED % "log.jsonl",
}


async def item_of(api, applied):
    return (await api.planner.GetRevision(GetRevisionRequest(revision_id=applied.suite_revision_id))).item


@pytest.mark.parametrize("name", SUITES)
async def test_an_exported_revision_applies_as_itself(api, tmp_path, name):
    for file, text in {**FILES, "suite.yaml": SUITES[name]}.items():
        (tmp_path / file).write_text(text)
    applied = await SuiteFile.read(tmp_path / "suite.yaml").apply(api)
    await SuiteFile.read(tmp_path / "suite.yaml", ["run_type=later"]).apply(api)
    for path in (tmp_path / "out.yaml", tmp_path / "other.json"):
        await write_suite(api, await item_of(api, applied), path)
        again = await SuiteFile.read(path).apply(api)
        assert (again.suite_revision_id, again.new_revisions) == (applied.suite_revision_id, 0)


async def test_a_suite_sent_over_the_api_exports_too(api, planner, tmp_path):
    applied = await planner.apply(judge={**planner.judge, "params_json": '{ "top_p": 0.90 }'})
    await write_suite(api, await item_of(api, applied), tmp_path / "out.yaml")
    assert (await SuiteFile.read(tmp_path / "out.yaml").apply(api)).new_revisions == 0


async def test_export_overwrites_nothing(api, planner, tmp_path):
    item = await item_of(api, await planner.apply(blocks=[{"id": "1", "text": "one"}]))
    (tmp_path / "out.blocks.jsonl").write_text("mine")
    assert (await refusal_of(write_suite(api, item, tmp_path / "out.yaml"))).reason == "FILE_EXISTS"
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.blocks.jsonl", "mine")]


async def test_export_says_when_a_file_cannot_hold_a_revision(api, planner, tmp_path):
    item = await item_of(api, await planner.apply([case(" spaced ")]))
    assert (await refusal_of(write_suite(api, item, tmp_path / "out.yaml"))).reason == "INEXACT_EXPORT"


@given(
    st.lists(st.text() | st.text("0.1e+-~ #:'\"\n\t\r\x85\u2028") | st.sampled_from(["null", "True", "no"]))
)
def test_any_text_reads_back_from_yaml_as_text(texts):
    found = parse_yaml(yaml_text({"texts": texts}), "x").value["texts"]
    assert [(type(each), each) for each in found] == [(str, each) for each in texts]
