"""Which judgment is in effect. A person's is never displaced by a machine's."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evalfacts.rules.bindings import Key, is_persons, key_of
from evalfacts.rules.dimensions import attempt_dimensions
from evalfacts.rules.rubric import INTENT
from evalfacts.v1.executor_pb2 import OUTCOME_PRODUCT, Attempt
from evalfacts.v1.judge_pb2 import (
    EVALUATOR_KIND_PROGRAM,
    STATUS_NOT_APPLICABLE,
    Evaluation,
    Judgment,
    JudgmentSet,
)


def binding_id(evaluation: Evaluation, revision: int) -> str:
    return f"b{evaluation.number}-{revision}"


def next_set(evaluation: Evaluation, attempt: Attempt, previous: JudgmentSet | None) -> JudgmentSet:
    """An empty set to follow `previous`."""
    return _headed(JudgmentSet(revision=previous.revision + 1 if previous else 0), evaluation, attempt)


def _headed(new: JudgmentSet, evaluation: Evaluation, attempt: Attempt) -> JudgmentSet:
    new.evaluation_id, new.attempt_id = evaluation.id, attempt.id
    new.case_index, new.slot = attempt.case_index, attempt.slot
    new.counts = attempt.outcome == OUTCOME_PRODUCT
    new.has_suggestions = bool(attempt.reply.suggested_questions)
    dimensions = new.dimensions
    for name, value in attempt_dimensions(attempt).items():
        dimensions[name] = value
    new.create_time.FromMicroseconds(time.time_ns() // 1000)
    return new


def bind_machines(
    evaluation: Evaluation, attempt: Attempt, previous: JudgmentSet | None, made: JudgmentSet
) -> JudgmentSet:
    """The set that puts the worker's judgments into effect, except where `previous` has a person's.

    With no `previous`, `made` itself becomes that set.
    """
    if previous is None:
        binding = binding_id(evaluation, 0)
        for judgment in made.judgments[:]:
            judgment.binding_id = binding
        return _headed(made, evaluation, attempt)
    new = next_set(evaluation, attempt, previous)
    binding = binding_id(evaluation, new.revision)
    standing = {key_of(judgment): judgment for judgment in previous.judgments}
    for judgment in made.judgments:
        judgment.ClearField("binding_id")  # from a try that came second to a person's
        stands = standing.get(key_of(judgment))
        if stands and is_persons(stands) and not is_exempt(judgment):
            new.judgments.append(stands)
            new.unbound.extend([] if is_persons(judgment) else [judgment])
            continue
        new.judgments.append(judgment)
        # What has not changed keeps its binding, so that a reviewer who saw it is not turned away.
        if stands:
            new.judgments[-1].binding_id = stands.binding_id
        if new.judgments[-1] != stands:
            new.judgments[-1].binding_id = binding
    return new


def is_exempt(judgment: Judgment) -> bool:
    """Whether a rule, and no evaluator, says that the criterion does not apply."""
    return judgment.status == STATUS_NOT_APPLICABLE and judgment.evaluator_kind == EVALUATOR_KIND_PROGRAM


def intent_of(judgments: Iterable[Judgment]) -> tuple[int, str] | None:
    return next(((j.status, j.intent) for j in judgments if j.criterion_id == INTENT), None)


class Inherited(NamedTuple):
    """What the earlier evaluations leave to an attempt."""

    judgments: Sequence[Judgment] = ()
    # Overrides that lapsed before. Each holds again if its rule and evidence come back.
    dormant: Sequence[Judgment] = ()


def basis_of(judgment: Judgment) -> tuple[Key, bytes]:
    """What a judgment is about, and on what rule and evidence it was made."""
    return key_of(judgment), judgment.basis_hash


def with_standing(inherited: Iterable[Judgment], standing: JudgmentSet) -> list[Judgment]:
    """What may be reused when an attempt is judged a second time in one evaluation."""
    now = {key_of(judgment): judgment for judgment in standing.judgments}

    def is_kept(old: Judgment) -> bool:
        """The model's word is still wanted behind a person's."""
        return (new := now.get(key_of(old))) is None or (is_persons(new) and not is_persons(old))

    return [*filter(is_kept, inherited), *now.values()]


def machines_spoke(standing: JudgmentSet | None) -> bool:
    return standing is not None and not all(map(is_persons, standing.judgments))
