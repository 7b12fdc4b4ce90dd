"""`show`: one attempt's story, in the order in which it happened."""

from collections.abc import Mapping, Sequence

import orjson
from rich.text import Text

from evalfacts.cli import terminal
from evalfacts.cli.documents import story_document
from evalfacts.cli.layout import block, hang, labelled, line, paragraphs
from evalfacts.cli.options import Format
from evalfacts.cli.story import Judging, Standing, Story, gather_story
from evalfacts.cli.words import (
    RESULT_COLOURS,
    badge,
    coloured,
    count,
    local_time,
    outcome_word,
    result_word,
    short,
    status_word,
)
from evalfacts.local.session import connect
from evalfacts.rules.rubric import INTENT
from evalfacts.settings import Settings
from evalfacts.v1.agent_pb2 import ToolCall
from evalfacts.v1.executor_pb2 import OUTCOME_PRODUCT, Attempt
from evalfacts.v1.judge_pb2 import JudgeCall, Judgment
from evalfacts.v1.suite_pb2 import AgentConfig

Rows = Sequence[tuple[str, str]]

_STATUS_MARKS = {
    "FOLLOWED": ("✓", "green"),
    "PARTIAL": ("~", "red"),
    "VIOLATED": ("✗", "red"),
    "PENDING": ("?", "yellow"),
}


async def show(attempt_id: str, output: Format) -> None:
    async with connect(Settings.from_environment(), work=False) as session:
        story = await gather_story(session.api, attempt_id)
    if output is Format.JSON:
        terminal.print_json(story_document(story))
    else:
        terminal.print_lines(story_lines(story, terminal.width()))


def story_lines(story: Story, width: int) -> list[Text]:
    attempt, reply = story.attempt, story.attempt.reply

    def section(title: str, rows: Rows) -> list[Text]:
        lines = _rows(rows, width)
        return [Text(title, "bold"), *lines] if lines else []

    return paragraphs(
        [_title(story), *_rows(_origin(story), width)],
        section("Case", sorted(story.case.case.fields.items())),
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


def _rows(rows: Rows, width: int, indent: str = "  ") -> list[Text]:
    return labelled([(label, block(value)) for label, value in rows if value], width, indent)


def _verbatim(title: Text, text: str, indent: str) -> list[Text]:
    """Not wrapped, so that it can be copied."""
    return [title, block(indent + text.replace("\n", f"\n{indent}"), "dim")] if text else []


def _joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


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


def _origin(story: Story) -> Rows:
    attempt, run, content, reply = story.attempt, story.run, story.plan.content, story.attempt.reply
    agent, usage = content.suite.agent, reply.usage
    call = _joined(
        local_time(attempt.start_time),
        f"HTTP {attempt.http_status}" * bool(attempt.http_status),
        f"{attempt.latency_ms:,.0f} ms",
        f"throttled {count(attempt.throttle_count, 'time')}" * bool(attempt.throttle_count),
        f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out" * bool(usage.ByteSize()),
    )
    return [
        ("Run", f"{run.id}, started by {run.actor}"),
        ("Plan", f"{story.plan.id}, from {run.suite} revision {content.suite_revision_number}"),
        ("Agent", _agent(agent)),
        ("Versions", _versions("", agent.snapshot, agent.versions)),
        ("Reply names", _versions(reply.model, reply.snapshot, reply.versions)),
        ("Call", call),
        ("Outcome", _outcome(attempt)),
        ("Replaces", f"{short(story.replaced.id)}: {_outcome(story.replaced)}" if story.replaced else ""),
        ("Trace id", attempt.id),
        ("Request id", attempt.upstream_request_id),
    ]


def _agent(agent: AgentConfig) -> str:
    kind = agent.WhichOneof("kind") or ""
    where = agent.openai.base_url or agent.http.url or agent.grpc.address or agent.python.function
    where = where or agent.recorded.name
    return _joined(kind, agent.openai.model, where)


def _versions(model: str, snapshot: str, versions: Mapping[str, str]) -> str:
    named = [("model", model), ("snapshot", snapshot), *sorted(versions.items())]
    return _joined(*(f"{name} {value}" for name, value in named if value))


def _outcome(attempt: Attempt) -> str:
    code = attempt.error_code * (attempt.error_code != attempt.rule)
    how = _joined(attempt.rule, code, "late" * attempt.late)
    return f"{outcome_word(attempt.outcome)} ({how})" + f"\n{attempt.error}" * bool(attempt.error)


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


def _judging(judging: Judging, current: bool, width: int) -> list[Text]:
    evaluation, result = judging.evaluation, judging.result
    standing = "current" if current else "superseded"
    title = Text.assemble(
        (f"Evaluation {evaluation.number}", "bold"), (f"  {evaluation.id}, {standing}", "dim")
    )
    if not judging.sets:
        return [title, Text("  Not judged.")]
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
    about = _joined(f"HTTP {call.http_status}" * bool(call.http_status), f"{call.latency_ms:,.0f} ms")
    lines = hang(
        f"  Judge call {number}  ", block(f"{about}, on {', '.join(call.criterion_ids)}", "dim"), width
    )
    for label, text in [*_request_parts(call.request), ("raw reply", call.raw_reply), ("error", call.error)]:
        lines += _verbatim(Text.assemble("    ", line(label)), text, "      ")
    return lines


def _request_parts(request: str) -> Rows:
    """A chat request's messages as the model read them, and then the rest of it."""
    try:
        body = orjson.loads(request)
        messages = [(f"{turn['role']} message", str(turn["content"])) for turn in body.pop("messages")]
    except (ValueError, KeyError, TypeError, AttributeError):
        return [("input", request)]
    return [*messages, ("parameters", orjson.dumps(body).decode())]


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
        line(_joined(status, judgment.cause), colour if in_effect else "dim"),
    )
    cited = judgment.citation
    source = _joined(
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
