"""One attempt's story, in the order in which it happened."""

from itertools import pairwise

from rich.text import Text

from evalfacts.cli.terminal.colours import RESULT_COLOURS, badge, coloured
from evalfacts.cli.terminal.layout import block, hang, labelled, line, paragraphs, titled
from evalfacts.client.results.story import Judging, Standing, Story
from evalfacts.client.words import outcome_word, result_word, short, status_word
from evalfacts.client.words.story import Rows, joined, origin_rows, request_parts
from evalfacts.rules.rubric import INTENT
from evalfacts.v1.agent_pb2 import ToolCall
from evalfacts.v1.executor_pb2 import OUTCOME_PRODUCT, Attempt
from evalfacts.v1.judge_pb2 import JudgeCall, Judgment

_STATUS_MARKS = {
    "FOLLOWED": ("✓", "green"),
    "PARTIAL": ("~", "red"),
    "VIOLATED": ("✗", "red"),
    "PENDING": ("?", "yellow"),
}


def story_lines(story: Story, width: int) -> list[Text]:
    attempt, reply = story.attempt, story.attempt.reply

    def section(title: str, rows: Rows) -> list[Text]:
        return titled(title, _rows(rows, width))

    return paragraphs(
        [_title(story), *_rows(origin_rows(story), width)],
        section("Case", _case_rows(story)),
        section("Conversation", conversation_rows(attempt)),
        section("Tool trace", [row for call in reply.tool_calls for row in tool_call_rows(call)]),
        section("Sources", [(source.id, source.text) for source in reply.sources]),
        section("Citations", [(cited.source_id, cited.claim or "(no claim)") for cited in reply.citations]),
        *(
            _verbatim(Text(f"{title} {number}", "bold"), text, "  ")
            for number, call in enumerate(attempt.earlier_calls, 1)
            for title, text in (("Request", call.request), ("Reply", call.raw_reply))
        ),
        _verbatim(Text("Request as sent", "bold"), attempt.request, "  "),
        _verbatim(Text("Reply as received", "bold"), attempt.raw_reply, "  "),
        *(_judging(judging, judging is story.judgings[-1], width) for judging in story.judgings),
    )


def _rows(rows: Rows, width: int) -> list[Text]:
    return labelled([(label, block(value)) for label, value in rows if value], width, "  ")


def _verbatim(title: Text, text: str, indent: str) -> list[Text]:
    """Not wrapped, so that it can be copied."""
    return [title, block(indent + text.replace("\n", f"\n{indent}"), "dim")] if text else []


def _title(story: Story) -> Text:
    attempt = story.attempt
    result = story.judgings[-1].result if story.judgings else None
    if result and (result.counts or result.red_flag_types):
        word = result_word(result.result)
    else:
        word = "not judged" if attempt.outcome == OUTCOME_PRODUCT else outcome_word(attempt.outcome)
    place = f"  attempt {short(attempt.id)}, slot {attempt.slot + 1} of {story.case.case.n}"
    head = badge(word, RESULT_COLOURS.get(word, "yellow"))
    return Text.assemble(head, " ", line(attempt.case_id, "bold"), (place, "dim"))


def conversation_rows(attempt: Attempt) -> Rows:
    reply = attempt.reply
    rows = []
    for turn in attempt.messages:
        calls = [f"calls {call.name}({call.arguments})" for call in turn.tool_calls]
        rows.append((turn.role, "\n".join(filter(None, [turn.content, *calls]))))
    rows.append(("reasoning", reply.reasoning))
    if not attempt.whole_conversation:
        rows.append(("answer", reply.answer or "(none)"))
    return [*rows, ("suggests", "\n".join(reply.suggested_questions)), ("metadata", reply.metadata_json)]


def tool_call_rows(call: ToolCall) -> Rows:
    return [("call", f"{call.name}({call.arguments})"), ("result", call.result)]


def _case_rows(story: Story) -> Rows:
    """Each field as the attempt was run, and below that what each rejudge changed it to."""
    cases = [story.case.case, *(judging.case.case for judging in story.judgings)]
    versions = [{**case.fields, "intent": case.intent} for case in cases]
    rows = []
    for name in sorted({name for version in versions for name in version}):
        values = [version.get(name, "") for version in versions]
        changes = [
            f"from evaluation {judging.evaluation.number}: {value or '(empty)'}"
            for judging, (before, value) in zip(story.judgings, pairwise(values), strict=True)
            if value != before
        ]
        rows.append((name, "\n".join([values[0] or "(empty)", *changes]) if changes else values[0]))
    return rows


def _judging(judging: Judging, current: bool, width: int) -> list[Text]:
    evaluation, result = judging.evaluation, judging.result
    standing = "current" if current else "superseded"
    title = Text.assemble(
        (f"Evaluation {evaluation.number}", "bold"), (f"  {evaluation.id}, {standing}", "dim")
    )
    if not judging.sets:
        return [title, Text("  Not judged.")]
    if evaluation.number > 1:
        title.append_text(line(f", by {evaluation.actor}, plan {evaluation.plan_id}", "dim"))
    calls = [_judge_call(call, number, width) for number, call in enumerate(judging.calls(), start=1)]
    judgments = [each for pair in judging.judgments() for each in _judgment(*pair, width)]
    verdict = []
    if result:
        flags = "".join(f", red line {flag}" for flag in result.red_flag_types)
        verdict = [("Result", Text.assemble(coloured(result.result), line(flags)))]
        if result.HasField("score"):
            verdict.append(("Score", block(f"{result.score.value} of 5. {result.score.explanation}")))
    return [title, *paragraphs(*calls, judgments, labelled(verdict, width, "  "))]


def _judge_call(call: JudgeCall, number: int, width: int) -> list[Text]:
    about = joined(f"HTTP {call.http_status}" * bool(call.http_status), f"{call.latency_ms:,.0f} ms")
    lines = hang(
        f"  Judge call {number}  ", block(f"{about}, on {', '.join(call.criterion_ids)}", "dim"), width
    )
    for label, text in [*request_parts(call.request), ("raw reply", call.raw_reply), ("error", call.error)]:
        lines += _verbatim(Text.assemble("    ", line(label)), text, "      ")
    return lines


def _judgment(standing: Standing, judgment: Judgment, width: int) -> list[Text]:
    status = status_word(judgment.status)
    mark, colour = _STATUS_MARKS.get(status, ("-", "dim"))
    if judgment.criterion_id == INTENT and status != "PENDING":
        status = judgment.intent or "none of the intents"
    in_effect = standing == "in_effect"
    head = Text.assemble(
        (f"  {mark} ", colour if in_effect else "dim"),
        line(judgment.criterion_id, "" if in_effect else "dim"),
        "  ",
        line(joined(status, judgment.cause), colour if in_effect else "dim"),
    )
    cited = judgment.citation
    source = joined(
        f"by {judgment.evaluator} {judgment.evaluator_version}".strip(),
        f"reused from {judgment.reused_from_evaluation_id}" * bool(judgment.reused_from_evaluation_id),
        f"binding {judgment.binding_id} {standing.replace('_', ' ')}"
        if judgment.binding_id
        else "never bound",
    )
    details = [
        block(f"source {cited.source_id}, for: {cited.claim}" * judgment.HasField("citation")),
        block(judgment.note),
        block(f"evidence: {judgment.evidence}" * bool(judgment.evidence)),
        block(source, "dim"),
    ]
    return [head, *(each for detail in details if detail for each in hang("    ", detail, width))]
