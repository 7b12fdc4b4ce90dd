"""What a judgment is about, and whose it is."""

from evalfacts.v1.judge_pb2 import EVALUATOR_KIND_PERSON, Judgment

Key = tuple[str, str, str]


def key_of(judgment: Judgment) -> Key:
    """What a judgment is about. One binding is in effect for each."""
    return judgment.criterion_id, judgment.citation.source_id, judgment.citation.claim


def is_persons(judgment: Judgment) -> bool:
    return judgment.evaluator_kind == EVALUATOR_KIND_PERSON
