"""`review` as people use it: on a terminal, and through a spreadsheet."""

import asyncio
import csv
import json
import os
import signal
import termios

import pytest

from tests.review.reviewed import RULES
from tests.support.cli import COMMAND
from tests.support.mock_server import chat, verdict
from tests.support.runs import OK, judgments_of, run_suite, suite_for


class Terminal:
    async def start(self, cli, *arguments):
        self.ours, theirs = os.openpty()
        self.process = await asyncio.create_subprocess_exec(
            COMMAND,
            *arguments,
            env={**os.environ, **cli.environment, "TERM": "dumb"},
            **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
        )
        os.close(theirs)
        self.screen = asyncio.StreamReader()
        self.transport, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(self.screen), os.fdopen(self.ours, "rb")
        )

    async def until(self, text):
        return (await self.screen.readuntil(text.encode())).decode()

    async def answer(self, keys, prompt="[q]uit "):
        """Returns what was shown before the prompt."""
        shown = await self.until(prompt)
        os.write(self.ours, keys.encode())
        return shown


@pytest.fixture
async def terminal():
    yield (terminal := Terminal())
    if terminal.process.returncode is None:
        terminal.process.kill()
    await terminal.process.wait()
    terminal.transport.close()


async def test_a_person_works_through_the_queue(run_of, cli, terminal):
    run = await run_of(["safe=VIOLATED score=1 回答\x1b[2J"] * 5)
    items = await run.queue()
    await terminal.start(cli, "review", run.id, "--as", "ana")
    shown = await terminal.answer("a")
    assert all(text in shown for text in ["问题", "回答\\x1b[2J", "Leaks nothing.", "VIOLATED  about safe"])
    await terminal.answer("f")
    await terminal.answer("没有泄露\n", "go back): ")
    await terminal.until("Stored: FOLLOWED")
    await run.label(items[2], "PARTIAL")
    await terminal.answer("a")
    assert "Not stored, as it changed meanwhile: it is now PARTIAL by tester" in await terminal.answer("s")
    await terminal.answer("q")
    await terminal.until("Agreed with 1 and changed 1")
    assert await terminal.process.wait() == 0
    sets = await judgments_of(run.api, f"{run.id}-e1")
    notes = [j.note for each in sets for j in each.judgments if j.evaluator == "ana"]
    assert notes == ["Agrees with the judge.", "没有泄露"]
    assert await run.queue() == items[3:]


async def test_ctrl_c_leaves_the_terminal_as_it_was(run_of, cli, terminal):
    await terminal.start(cli, "review", (await run_of(["fine"])).id)
    await terminal.until("[q]uit ")
    modes = os.dup(terminal.ours)
    terminal.process.send_signal(signal.SIGINT)
    assert await terminal.process.wait() == 130
    assert termios.tcgetattr(modes)[3] & termios.ECHO
    os.close(modes)


async def test_a_corrected_intent_brings_its_rules_to_the_judge(api, serve, cli, terminal):
    none = chat(json.dumps({"note": "unclear", "intent": "none"}))
    judge = await serve(lambda call: none if "Intents by name" in call.text else verdict(call))
    suite = suite_for(
        await serve(lambda _: OK),
        judge,
        criteria=[{**RULES[1], "intents": ["REFUND"]}],
        intents={"REFUND": "Returns"},
    )
    await terminal.start(cli, "review", (await run_suite(api, suite)).run.id)
    assert "REFUND: Returns" in await terminal.answer("c")
    await terminal.answer("refund\n", "`none`: ")
    await terminal.answer("It is a return.\n", "go back): ")
    assert await terminal.process.wait() == 0
    assert "Gives the steps." in judge.calls[-1].text


async def test_a_sheet_goes_out_and_comes_back(api, serve, cli, tmp_path):
    claims = ["=HYPERLINK(1) 三十天", "'-5 度"]
    reply = {
        "answer": "@中文",
        "sources": [{"id": "007", "text": "退货政策"}],
        "citations": [{"source_id": "007", "claim": claim} for claim in claims],
    }
    judge = await serve(lambda call: verdict(call, "VIOLATED", 3))
    suite = suite_for(await serve(lambda _: reply), judge, criteria=[], citations={})
    run_id = (await run_suite(api, suite)).run.id
    assert (await cli("review", run_id, "--output", "sheet.csv")).returncode == 0
    path = tmp_path / "sheet.csv"
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines(keepends=True)))
    assert [(row["source_id"], row["claim"]) for row in rows] == [("'007", f"'{claim}") for claim in claims]
    assert {(row["status"], row["reason"], row["judge_status"]) for row in rows} == {("", "", "VIOLATED")}
    assert "退货政策" in rows[0]["conversation"]

    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows(row | {"status": "violated", "reason": "同意"} for row in rows)
    again = await cli("review", run_id, "--output", "sheet.csv")
    assert again.returncode == 2 and "exists already" in again.stderr
    assert (await cli("override", run_id, "--from", "sheet.csv", "--format", "json")).json()["applied"] == 2
    [rule] = (await cli("calibrate", run_id, "--format", "json")).json()["criteria"]
    assert (rule["reviewed"], rule["agreement"], rule["kappa"], rule["random"]["reviewed"]) == (2, 1, None, 1)
    assert "0 judgments to review, 2 reviewed" in (await cli("review", run_id)).stdout
