"""A review queue as the rows of a spreadsheet, which `override --from` takes back."""

from collections.abc import Sequence

from evalfacts.cli.views.review import evidence_rows
from evalfacts.client.documents.review import item_identity
from evalfacts.client.results.review import Queue
from evalfacts.client.words.review import lapsed_label, rule_text, why_queued
from evalfacts.v1 import review_pb2 as pb
from evalfacts.v1.executor_pb2 import Attempt

# What a reviewer reads comes before what they fill in, and what only `override` needs comes last.
SHEET_COLUMNS = (
    *("case_id", "conversation", "criterion_id", "rule", "source_id", "claim"),
    *("judge_status", "judge_note", "judge_evidence", "status", "reason"),
    *("why", "score", "score_explanation", "lapsed_label", "attempt_id", "binding_id", "sample_weight"),
)


def sheet_row(item: pb.ReviewItem, attempt: Attempt, queue: Queue) -> Sequence[str | float]:
    cells: dict[str, str | float] = {
        **item_identity(item),
        "conversation": "\n".join(f"{label}: {text}" for label, text in evidence_rows(item, attempt)),
        "rule": rule_text(item, queue),
        "why": why_queued(item),
        "score": item.score.value or "",
        "score_explanation": item.score.explanation,
        "lapsed_label": lapsed_label(item),
        "sample_weight": item.sample_weight or "",
    }
    return [cells.get(name, "") for name in SHEET_COLUMNS]
