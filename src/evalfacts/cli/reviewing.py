"""`review`: lists the queue, writes it as a spreadsheet, or takes a person through it."""

import shlex
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from rich.text import Text

from evalfacts.actions.identity import reviewing_as
from evalfacts.actions.overriding import until_judged
from evalfacts.cli import terminal
from evalfacts.cli.commands.options import Format
from evalfacts.cli.formats.review_sheet import SHEET_COLUMNS, sheet_row
from evalfacts.cli.terminal import keyboard
from evalfacts.cli.terminal.layout import block
from evalfacts.cli.views import review as review_view
from evalfacts.client import spreadsheet
from evalfacts.client.api import Api
from evalfacts.client.documents.review import queue_document
from evalfacts.client.files.text import new_file
from evalfacts.client.results.attempts import attempts_by_id
from evalfacts.client.results.review import Queue, review_queue
from evalfacts.client.words import count, judgment_word
from evalfacts.client.words.review import AGREES
from evalfacts.errors import Refused, invalid
from evalfacts.local.session import Session
from evalfacts.rules.pages import batched
from evalfacts.rules.rubric import INTENT
from evalfacts.v1 import judge_pb2 as pb
from evalfacts.v1.executor_pb2 import Attempt
from evalfacts.v1.review_pb2 import ReviewItem

_ATTEMPTS_AT_ONCE = 50
_STATUS_KEYS = {
    "f": pb.STATUS_FOLLOWED,
    "p": pb.STATUS_PARTIAL,
    "v": pb.STATUS_VIOLATED,
    "n": pb.STATUS_NOT_APPLICABLE,
}


async def review(run_id: str, seed: int, size: int, path: Path | None, reviewer: str, output: Format) -> None:
    if path and path.suffix.lower() != ".csv":
        raise invalid("--output", "the sheet is written as CSV, so its name must end in .csv")
    asking = not path and output is Format.TEXT and keyboard.is_attended()
    # A corrected intent brings other rules into scope, which the judge must then decide.
    async with reviewing_as(reviewer, work=asking) as session:
        queue = await review_queue(session.api, run_id, seed, size)
        if not queue.settled:
            terminal.say("The run is not judged to the end, so this seed may draw another queue later.")
        if path:
            await _write_sheet(session.api, queue, path)
        elif asking and queue.items:
            return await _work_through(session, queue, seed)
    if output is Format.JSON:
        written = {"output": str(path)} if path else {}
        terminal.print_json(queue_document(queue, seed) | written)
    elif path:
        command = f"evalfacts override {queue.evaluation.run_id} --from {shlex.quote(str(path))}"
        advice = f"Wrote {path}. Fill in `status` and `reason`, also where you agree, and then run:"
        terminal.print_lines([review_view.heading(queue, seed), block(advice), block(f"  {command}")])
    else:
        terminal.print_lines(review_view.queue_lines(queue, seed, terminal.width()))
    return None


async def _with_attempts(api: Api, items: Sequence[ReviewItem]) -> AsyncIterator[tuple[ReviewItem, Attempt]]:
    for some in batched(items, _ATTEMPTS_AT_ONCE):
        for pair in zip(some, await attempts_by_id(api, [item.attempt_id for item in some]), strict=True):
            yield pair


async def _write_sheet(api: Api, queue: Queue, path: Path) -> None:
    rows = [sheet_row(*pair, queue) async for pair in _with_attempts(api, queue.items)]
    with new_file(path, spreadsheet.ENCODING) as file:
        spreadsheet.write_rows(file, [SHEET_COLUMNS, *rows])


async def _work_through(session: Session, queue: Queue, seed: int) -> None:
    run_id, number = queue.evaluation.run_id, 0
    tally: Counter[str] = Counter()
    saving = block(f"Each answer is stored at once, as {session.settings.actor}.")
    terminal.print_lines([review_view.heading(queue, seed), saving])
    with suppress(EOFError):
        async for item, attempt in _with_attempts(session.api, queue.items):
            number += 1
            terminal.print_lines(review_view.item_lines(item, attempt, queue, number, terminal.width()))
            if not (answer := await _ask(item, queue)) or not await _store(session, run_id, answer):
                continue
            agrees = (answer.status, answer.intent) == (item.judgment.status, item.judgment.intent)
            tally["agreed" if agrees else "changed"] += 1
            if answer.criterion_id == INTENT:
                await until_judged(session, run_id)
    left = count(len(queue.items) - tally.total(), "judgment")
    summary = f"\nAgreed with {tally['agreed']:,} and changed {tally['changed']:,}; {left} left."
    terminal.print_lines([Text(summary), Text(f"Next: evalfacts calibrate {run_id}", "dim")])


async def _ask(item: ReviewItem, queue: Queue) -> pb.Override | None:
    """None for a skip. Raises EOFError to quit."""
    judgment = item.judgment
    choices = ["followed", "partial", "violated", "not applicable"]
    if judgment.criterion_id == INTENT:
        choices = ["choose the intent"]
    choices = [*["agree"] * (judgment.status != pb.STATUS_PENDING), *choices, "skip", "quit"]
    prompt = Text("  ").join(Text.assemble((f"[{each[0]}]", "bold"), each[1:]) for each in choices)
    while (key := await keyboard.read_key(prompt + " ", "".join(each[0] for each in choices))) != "s":
        if key == "q":
            raise EOFError
        answer = pb.Override(
            attempt_id=item.attempt_id,
            criterion_id=judgment.criterion_id,
            citation=judgment.citation,
            status=_STATUS_KEYS.get(key, judgment.status),
            intent=judgment.intent,
            binding_id=judgment.binding_id,
            sample_weight=item.sample_weight,
        )
        if key == "c":
            names = {"none": "", **{name.casefold(): name for name in queue.intents}}
            if (typed := (await keyboard.read_line("Intent, or `none`: ")).casefold()) not in names:
                terminal.print_lines([Text("That is not one of the intents.")])
                continue
            answer.status, answer.intent = pb.STATUS_FOLLOWED, names[typed]
        agrees = (answer.status, answer.intent) == (judgment.status, judgment.intent)
        answer.reason = AGREES if agrees else await keyboard.read_line("Reason (empty to go back): ")
        if answer.reason:
            return answer
    return None


async def _store(session: Session, run_id: str, answer: pb.Override) -> bool:
    request = pb.OverrideJudgmentsRequest(request_id=uuid4().hex, run_id=run_id, overrides=[answer])
    try:
        await session.api.judge.OverrideJudgments(request)
    except Refused as refusal:
        if not refusal.faults:
            raise
        head = "Not stored, as it changed meanwhile" if refusal.code == "ABORTED" else "Not stored"
        terminal.print_lines([block(f"{head}: {refusal.faults[0].cause}.", "yellow")])
        return False
    stored = pb.Judgment(criterion_id=answer.criterion_id, status=answer.status, intent=answer.intent)
    terminal.print_lines([block(f"Stored: {judgment_word(stored)}", "green")])
    return True
