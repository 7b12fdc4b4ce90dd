import csv
import io
import json

from hypothesis import given
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml
from markdown_it import MarkdownIt

from evalfacts.cli.formats.junit import junit_xml
from evalfacts.cli.formats.markdown import code, fitted, table
from evalfacts.client.documents import report_document
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.results_pb2 import RESULT_FAIL, RESULT_PASS, CaseResult
from tests.support.doc_examples import run_examples
from tests.support.mock_server import verdict

ODD = "=1+1 <b>&]]> @all | `x` 你好"
ANY_TEXT = st.text(st.characters() | st.sampled_from("`|\\<>&[]*\n\0\ufffe\uffff"), min_size=1)


def write_suite(cli, agent, **keys):
    suite = {
        "name": "shop",
        "agent": {"http": {"url": agent.url}},
        "criteria": [{"id": "says-ok", "check": {"contains": "ok"}}],
        "cases": [{"id": "good", "input": "ok"}, {"id": ODD, "input": "=cmd\0\x1b\uffff"}],
        **keys,
    }
    (cli.cwd / "suite.json").write_text(json.dumps(suite))


def results(xml):
    (suite,) = JUnitXml.fromstring(xml)
    assert suite.skipped == 0
    return {case.name: case.result for case in suite}


def rows_of(text):
    assert text.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(text[1:], newline="")))


async def test_one_run_prints_its_report_and_writes_every_format(cli, serve):
    agent = await serve(lambda call: {"answer": call.body["input"]})
    judge = await serve(lambda call: verdict(call, "UNSURE"))
    cases = [
        {"id": "good", "input": "ok"},
        {"id": ODD, "input": "=cmd\0\x1b\uffff"},
        {"id": "unsure", "input": "ok", "criteria": [{"id": "kind", "text": "Is kind."}]},
        {"id": "short", "input": "ok", "n": 1, "k": 2},
    ]
    write_suite(
        cli, agent, cases=cases, judge={"base_url": judge.url, "model": "m"}, gate={"min_pass_rate": 0.5}
    )
    done = await cli(
        "run", "suite.json", "-o", "out/a.xml", "-o", "a.csv", "-o", "a.json", "-o", "markdown=a"
    )
    assert done.returncode == 0, done.stderr
    assert "FAIL" in done.stdout
    assert "passes. 2 of 4 attempts passed" in done.stdout
    report = json.loads((cli.cwd / "a.json").read_text())
    assert (report["result"], report["gate"]["result"], report["spend"]["cost"]) == ("fail", "pass", None)

    tests = results((cli.cwd / "out/a.xml").read_bytes())
    kinds = {name: list(map(type, result)) for name, result in tests.items()}
    assert kinds == {"good": [], ODD: [Failure], "unsure": [Error], "short": [Error]}
    assert "says-ok: VIOLATED" in tests[ODD][0].message
    assert "kind: PENDING" in tests["unsure"][0].text

    row = rows_of((cli.cwd / "a.csv").read_text())[1]
    assert (row["id"], row["unmet_criteria"], row["followed: says-ok"]) == (f"'{ODD}", "says-ok", "0")
    html = MarkdownIt().enable("table").render((cli.cwd / "a").read_text())
    assert "<code>=1+1 &lt;b&gt;&amp;]]&gt; @all | `x` 你好</code>" in html

    attempts = rows_of((await cli("attempts", "--format", "csv")).stdout)
    assert sorted(each["answer"] for each in attempts) == ["'=cmd\\x00\\x1b\uffff", "ok", "ok", "ok"]


async def test_a_baseline_decides_in_place_of_the_gate_and_shows_in_each_format(cli, serve):
    agent = await serve(lambda call: {"answer": "ok" if call.number < 20 else call.body["input"]})
    write_suite(cli, agent, n=10, gate={"min_pass_rate": 0})
    await cli("run", "suite.json")
    files = ("-o", "a.md", "-o", "a.csv", "-o", "a.html")
    done = await cli("run", "suite.json", "--baseline", "latest", "--format", "junit", *files)
    assert done.returncode == 1, done.stderr
    assert "Baseline: 10 of 10 passed. Now worse; cause: agent." in results(done.stdout.encode())[ODD][0].text
    markdown = (cli.cwd / "a.md").read_text()
    assert ("The gate fails" in markdown, "The gate passes" in markdown) == (True, False)
    assert [row["change"] for row in rows_of((cli.cwd / "a.csv").read_text())] == ["", "worse"]
    page = (cli.cwd / "a.html").read_text()
    for shown in ("Gate: <b>fail</b>", "regressed", "Baseline: 10/10 passed", "cause: agent", "Pass rate"):
        assert shown in page
    assert not any(markup in page for markup in ("<a ", "<form", "<script", "<b>&]]>", "Gate: <b>pass"))


async def test_no_case_of_an_exploratory_plan_is_green(cli, serve):
    write_suite(cli, await serve(lambda call: {"answer": "ok"}), mode="exploratory")
    done = await cli("run", "suite.json", "--format", "junit")
    assert done.returncode == 3
    assert [result.type for (result,) in results(done.stdout.encode()).values()] == ["exploratory"] * 2


async def test_a_file_that_cannot_be_written_is_refused_before_any_call(cli, serve):
    write_suite(cli, agent := await serve(lambda call: {"answer": "ok"}))
    for name in ("report.txt", "suite.json/report.xml", "junit=."):
        done = await cli("run", "suite.json", "--output", name)
        assert (done.returncode, "--output" in done.stderr, agent.calls) == (2, True, [])


def test_junit_is_not_all_green_when_the_gate_fails():
    report = report_document(Report(), [CaseResult(id="a", result=RESULT_PASS)])
    tests = results(junit_xml(report, {}, "fail", "Too few passed."))
    assert [[each.message for each in result] for result in tests.values()] == [[], ["Too few passed."]]


@given(ANY_TEXT)
def test_any_text_leaves_junit_well_formed(text):
    report = report_document(Report(), [CaseResult(result=RESULT_FAIL)])
    report["suite"] = report["cases"][0]["id"] = text
    ((failure,),) = results(junit_xml(report, {text: text}, "fail", text)).values()
    assert isinstance(failure, Failure)


@given(ANY_TEXT)
def test_any_text_stays_in_its_cell_and_code_span(text):
    tokens = MarkdownIt().enable("table").parse(table(("a", "b"), [(code(f"x{text}"), "end")]))
    *_, cell, last = (token for token in tokens if token.type == "inline")
    assert ([child.type for child in cell.children], last.content) == (["code_inline"], "end")


def test_markdown_of_any_length_fits_a_comment_and_keeps_its_spans_closed():
    markdown = fitted(table(("a",), [(code("@all" + "e\u0301" * 300),)] * 1000))
    assert len(markdown.encode()) < 65_536
    assert markdown.count("`") == 2 * markdown.count("@all") > 0


async def test_the_examples_in_the_docs_run(cli):
    output = await run_examples(cli, "ci.md#Gate on a pass rate")
    assert "reaches the minimum of 75%" in output
    assert "✓ passed  ✗ failed" in output
