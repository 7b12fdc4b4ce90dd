"""A review queue as a terminal shows it: as a list, or one item at a time."""

from rich.text import Text

from evalfacts.cli.terminal.layout import block, clip, columns, hang, headings, labelled, line, paragraphs
from evalfacts.cli.views.story import conversation_rows, tool_call_rows
from evalfacts.client.results.review import Queue
from evalfacts.client.words import count, judgment_word, short
from evalfacts.client.words.review import REASONS, lapsed_label, rule_text, why_queued
from evalfacts.v1 import review_pb2 as pb
from evalfacts.v1.executor_pb2 import Attempt


def evidence_rows(item: pb.ReviewItem, attempt: Attempt) -> list[tuple[str, str]]:
    reply, cited = attempt.reply, item.judgment.citation.source_id
    rows = [
        *(row for row in conversation_rows(attempt) if row[0] != "reasoning"),
        *(row for call in reply.tool_calls for row in tool_call_rows(call)),
        *((f"source {source.id}", source.text) for source in reply.sources if cited in ("", source.id)),
        ("expected", item.expected),
    ]
    return [(label, text) for label, text in rows if text]


def heading(queue: Queue, seed: int) -> Text:
    left, reviewed = len(queue.items), queue.drawn - len(queue.items)
    done = f", {reviewed:,} reviewed" * bool(reviewed)
    about = f"  evaluation {queue.evaluation.id}, seed {seed}"
    return Text.assemble((f"{count(left, 'judgment')} to review{done}", "bold"), (about, "dim"))


def _coverage(queue: Queue, width: int) -> list[Text]:
    """So that nobody takes the queue's red-line hits for all of them."""
    parts = [
        f"{count(each.count, 'attempt')} to sample"
        if each.reason == pb.REVIEW_REASON_RANDOM
        else f"{each.count:,} × {REASONS[each.reason]}"
        for each in queue.candidates
    ]
    return hang(Text("Drawn from  ", "dim"), Text(", ".join(parts)), width) if parts else []


def queue_lines(queue: Queue, seed: int, width: int) -> list[Text]:
    rows = [headings("attempt", "case", "rule", "judge", "why")]
    for item in queue.items:
        judgment = item.judgment
        rule = f"{judgment.criterion_id} {judgment.citation.source_id}"
        cells = [line(item.case_id, cells=24), line(rule, cells=32), line(judgment_word(judgment), cells=20)]
        rows.append([Text(short(item.attempt_id)), *cells, Text(why_queued(item))])
    if queue.items:
        advice = "Answer them on a terminal, or in a spreadsheet with --output FILE.csv."
    elif queue.drawn:
        advice = "Another --seed or a larger --size may draw more."
    else:
        advice = "The run has no judgment of the model's that is left to review."
    table = columns(rows) if queue.items else []
    return paragraphs([heading(queue, seed)], table, _coverage(queue, width), [Text(advice, "dim")])


def item_lines(item: pb.ReviewItem, attempt: Attempt, queue: Queue, number: int, width: int) -> list[Text]:
    judgment, score = item.judgment, item.score
    place = f"── {number:,} of {len(queue.items):,} ── "
    about = f"  attempt {short(item.attempt_id)}" + f", {item.intent}" * bool(item.intent)
    title = Text.assemble((place, "dim"), line(item.case_id, "bold", 60), "  ", line(about, "dim"))
    kind = " (red line)" * item.criterion.critical + " (advisory)" * item.criterion.advisory
    rows = [
        ("Why", Text(why_queued(item))),
        ("Score", block(f"{score.value} of 5. {score.explanation}" * bool(score.value))),
        (
            "Rule",
            Text.assemble(line(judgment.criterion_id + kind, "bold"), "\n", block(rule_text(item, queue))),
        ),
        ("Block", block(judgment.citation.source_id)),
        ("Claim", block(judgment.citation.claim)),
        ("Judge", Text.assemble(line(judgment_word(judgment), "bold"), "  ", block(judgment.note))),
        ("Evidence", block(judgment.evidence)),
        ("Earlier", block(lapsed_label(item))),
    ]
    evidence = labelled([(label, block(text)) for label, text in evidence_rows(item, attempt)], width, "  ")
    question = labelled([row for row in rows if row[1]], width)
    return [Text(), *paragraphs([clip(title, width)], evidence, question), Text()]
