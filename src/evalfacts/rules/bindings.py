"""What a judgment is about, and whose it is."""

from collections.abc import Iterable

from evalfacts.v1.judge_pb2 import EVALUATOR_KIND_PERSON, Judgment, JudgmentSet

Key = tuple[str, str, str]


def key_of(judgment: Judgment) -> Key:
    """What a judgment is about. One binding is in effect for each."""
    return judgment.criterion_id, judgment.citation.source_id, judgment.citation.claim


def is_persons(judgment: Judgment) -> bool:
    return judgment.evaluator_kind == EVALUATOR_KIND_PERSON


def machine_words(history: Iterable[JudgmentSet]) -> dict[Key, Judgment]:
    """The machines' last word on each question, whether or not it is in effect."""
    return {
        key_of(judgment): judgment
        for each in history
        for judgment in (*each.judgments, *each.unbound)
        if not is_persons(judgment)
    }
