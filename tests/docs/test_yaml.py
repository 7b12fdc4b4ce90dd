"""The manual's pieces of suite files, each completed to a whole suite and planned."""

import re

import openpyxl
import pytest

from evalfacts.client.suites import SuiteFile
from evalfacts_judge.checkers import CHECKERS
from tests.support.doc_examples import PAGES, blocks, text_of
from tests.support.runs import run_suite, suite_for

# The YAML of the other pages is tested beside the features that they describe.
TESTED_ELSEWHERE = {"agents.md", "ci.md", "python.md", "services.md", "tutorial.md"}
EXAMPLES = [
    pytest.param(code, id=f"{page}-{number}")
    for page in [*PAGES, "ci.md#Spend"]
    if page not in TESTED_ELSEWHERE
    for number, code in enumerate(blocks(page, "yaml"), 1)
]
FILES = {
    "chats.csv": "chat_id,sent_at,speaker,text\n1,2026-03-01 09:00,usr,Hi\n1,2026-03-01 09:01,sys,Hello\n",
    "march.csv": "chat_id,channel,input,answer\n1,web,Hi,Hello\n2,app,Bye,Goodbye\n",
}


@pytest.fixture
async def plan(api, serve, tmp_path, monkeypatch):
    """`await plan(text)` adds the keys that the text lacks, and the files that examples name."""
    server = await serve(lambda _: 500)
    monkeypatch.setenv("JUDGE_KEY", "a-key")
    for name, content in FILES.items():
        (tmp_path / name).write_text(content)
    book = openpyxl.Workbook()
    book.active.title = "March"
    book.active.append(["body", "language", "solution", "n"])
    book.active.append(["Say one", "French", '{"final": "un"}', "none"])
    book.save(tmp_path / "questions.xlsx")

    async def plan(text):
        text = re.sub(r"http://localhost:\d+", server.url, text)
        if text.startswith("- "):
            text = f"criteria:\n{text}"
        rest = {
            "agent": f"{{http: {{url: '{server.url}'}}}}",
            "judge": f"{{base_url: '{server.url}', model: judge}}",
            "criteria": "[{id: polite, text: Is polite.}]",
        }
        if "recorded:" not in text:
            rest["cases"] = "[{input: How many days, expected: 30, source_ids: returns}]"
        text += "".join(f"{key}: {rest[key]}\n" for key in rest if not re.search(f"^{key}:", text, re.M))
        (tmp_path / "suite.yaml").write_text(text)
        return (await SuiteFile.read(tmp_path / "suite.yaml").plan(api)).content

    return plan


@pytest.mark.parametrize("example", EXAMPLES)
async def test_an_example_passes_preflight(plan, example):
    assert (await plan(example)).planned > 0


async def test_the_table_of_checkers_names_them_all_and_its_examples_pass_preflight(plan, tmp_path):
    table = text_of("rubrics.md").partition("| Check | Followed when |")[2].partition("\n\n")[0]
    shown = [span for row in table.splitlines()[2:] for span in re.findall("`(.*?)`", row.split("|")[1])]
    assert {span.partition(":")[0] for span in shown} == CHECKERS.keys()

    (tmp_path / "checks.py").write_text(blocks("rubrics.md", "python")[0])
    rules = [f"- id: r{number}\n  check:\n    {span}\n" for number, span in enumerate(shown) if ":" in span]
    assert len((await plan("".join(rules))).suite.criteria) >= len(rules)


async def test_the_checker_that_the_manual_adds_decides_a_run(api, serve, monkeypatch):
    module = {}
    exec(blocks("architecture.md", "python")[0], module)
    monkeypatch.setitem(CHECKERS, "ends_with", module["ENDS_WITH"])
    agent = await serve(lambda call: {"answer": call.body["input"]})
    rule = {"id": "ends", "check": {"kind": "ends_with", "value": "n 1"}}
    report = await run_suite(api, suite_for(agent, criteria=[rule]), cases=2)
    assert (report.passed, report.failed) == (1, 1)
