"""The manual's command lines, run in this process against a small run, with its ids in place of theirs."""

import asyncio
import json
import re
import shlex
import signal

import pytest

from evalfacts.cli import main
from evalfacts.cli.commands import audit, catalog, judgments, results, runs
from evalfacts.cli.process import Exit
from evalfacts.errors import Refused
from tests.support.doc_examples import blocks, run_examples, shown_status, text_of
from tests.support.mock_server import verdict

RUBRIC = "name: support-bot\ncriteria: [{id: polite, text: Is polite.}]\n"
CASES = "cases: [{id: refund-window, input: When can I return it}]\n"


class Parsed(Exception):
    """Carries a command's coroutine out to the test's event loop."""


@pytest.fixture
async def shell(cli, serve, tmp_path, monkeypatch, capsys):
    """`await shell(line)` checks the status that the line shows, and returns what it printed."""

    def hand_over(command):
        raise Parsed(command)

    for module in (runs, results, judgments, audit, catalog):
        monkeypatch.setattr(module, "execute", hand_over)
    for name, value in cli.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)

    agent = await serve(lambda _: {"answer": "Within 30 days."})
    judge = await serve(lambda call: verdict(call, "VIOLATED" if "your fault" in call.text else "FOLLOWED"))
    judging = f"judge: {{base_url: '{judge.url}', model: judge-1}}\n"
    live = f"{judging}agent: {{http: {{url: '{agent.url}'}}}}\n"
    (tmp_path / "suite.yaml").write_text(RUBRIC + CASES + live)
    (tmp_path / "log.yaml").write_text(f"{RUBRIC}{judging}agent: {{recorded: log.csv}}\n")
    (tmp_path / "log.csv").write_text("input,answer,version\nIt broke.,That is your fault.,v1\nHi,Hello,v2\n")

    async def shell(line):
        program, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
        assert program == "evalfacts"
        with pytest.raises(Parsed) as parsed:
            main.app(arguments, standalone_mode=False)
        refusal = None
        try:
            status = await parsed.value.args[0] or 0
        except Refused as error:
            status, refusal = Exit.NOT_DONE, error
        printed = capsys.readouterr()
        assert status == shown_status(line), (line, refusal, printed)
        return printed.out

    yield shell
    # A command that waits for a run takes these over, and leaves them to the end of its process.
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().remove_signal_handler(number)


async def document(shell, command, status=0):
    return json.loads(await shell(f"evalfacts {command} --format json # exits {status}"))


def lines_of(page, replace=None):
    text = "".join(blocks(page, "sh"))
    for shown, real in (replace or {}).items():
        assert shown in text
        text = text.replace(shown, real)
    return [line for line in text.splitlines() if line.startswith("evalfacts ")]


async def output_of(shell, lines):
    return "".join([await shell(line) for line in lines])


async def test_the_tutorials_first_part_prints_what_it_shows(cli):
    part = "tutorial.md#Test an agent"
    output = await run_examples(cli, part)
    assert not [line for line in "".join(blocks(part, "text")).splitlines() if line not in output]
    assert "INCONCLUSIVE" in output


async def test_comparing(shell):
    baseline = await document(shell, "run suite.yaml")
    await shell("evalfacts export latest --output baseline.zip")
    await shell("evalfacts run suite.yaml")
    await shell("evalfacts rejudge latest")
    lines = lines_of("ci.md#Comparing runs", {"5eb93325": baseline["run_id"][:8]})
    output = await output_of(shell, lines + lines_of("ci.md#Gate on a baseline"))
    assert "inconclusive" in output.lower()


async def test_scoring(shell, tmp_path):
    (tmp_path / "log.yaml").replace(tmp_path / "suite.yaml")
    [cluster] = (await document(shell, "run suite.yaml", status=1))["clusters"]
    assert cluster["id"] in await output_of(shell, lines_of("review.md#Find the problems"))


async def test_rejudging(shell, tmp_path):
    await shell("evalfacts run suite.yaml --n 2")
    listed = await shell("evalfacts attempts --format json")
    first, second = (json.loads(line)["id"] for line in listed.splitlines())
    header, row, _ = blocks("review.md", "csv")[0].splitlines()
    (tmp_path / "labels.csv").write_text(f"{header}\n{row.replace('76419ae72c64', second)}\n")
    table = text_of("review.md").partition("| To | Use |")[2].partition("\n\n")[0]
    await output_of(shell, re.findall("`(evalfacts .*?)`", table.replace("76419ae72c64", first[:12])))
    assert (await document(shell, "report", status=1))["failed"] == 2


async def test_review(shell, tmp_path):
    await shell("evalfacts run suite.yaml")
    assert "polite" in await output_of(shell, lines_of("review.md#Check the judge"))
    assert "Within 30 days." in (tmp_path / "review.csv").read_text()


async def test_audit(shell):
    run_id = (await document(shell, "run suite.yaml"))["run_id"]
    digest = (await document(shell, "export latest --output first.zip"))["digest"]
    await output_of(shell, lines_of("records.md#Export and verify", {"3f9a": run_id[:4], "DIGEST": digest}))
    await output_of(shell, lines_of("records.md#Purge", {"3f9a": run_id[:4]}))
    await shell("evalfacts report latest # exits 2")


async def test_catalog(shell):
    assert "PASS" in await output_of(shell, lines_of("records.md#The catalog"))


async def test_the_keys_of_a_plan_a_report_and_an_attempt_are_all_documented(shell):
    report = await document(shell, "run log.yaml", status=1)
    story = await document(shell, f"show {report['clusters'][0]['sample_attempt_ids'][0]}")
    documents = [report, *(report[key][0] for key in ("cases", "criteria", "clusters")), story]
    documents += [story["evaluations"][0], await document(shell, "plan log.yaml")]
    documents += [report["spend"], report["spend"]["judge"]]
    text = text_of("json.md")
    assert not [key for each in documents for key in each if f"`{key}`" not in text]
