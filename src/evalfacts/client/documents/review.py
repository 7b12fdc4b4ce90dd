"""A review queue as `--format json` prints it."""

from evalfacts.client.documents import Document, fields
from evalfacts.client.results.review import Queue
from evalfacts.client.words import judgment_word
from evalfacts.client.words.review import lapsed_label, rule_text
from evalfacts.v1 import review_pb2 as pb


def item_identity(item: pb.ReviewItem) -> Document:
    judgment = item.judgment
    return {
        **fields(item, "attempt_id case_id"),
        **fields(judgment, "criterion_id binding_id"),
        **fields(judgment.citation, "source_id claim"),
        "judge_status": judgment_word(judgment),
        "judge_note": judgment.note,
        "judge_evidence": judgment.evidence,
    }


def queue_document(queue: Queue, seed: int) -> Document:
    return {
        "run_id": queue.evaluation.run_id,
        "evaluation_id": queue.evaluation.id,
        "seed": seed,
        **fields(queue, "drawn settled"),
        "reviewed": queue.drawn - len(queue.items),
        "candidates": {_reason_code(each.reason): each.count for each in queue.candidates},
        "items": [
            {
                **item_identity(item),
                "rule": rule_text(item, queue),
                "reasons": list(map(_reason_code, item.reasons)),
                "sample_weight": item.sample_weight or None,
                "intent": item.intent or None,
                "score": item.score.value or None,
                "lapsed_label": lapsed_label(item) or None,
            }
            for item in queue.items
        ],
    }


def _reason_code(reason: pb.ReviewReason.ValueType) -> str:
    return pb.ReviewReason.Name(reason).removeprefix("REVIEW_REASON_").lower()
