"""What a person may override, and the judgment that it makes."""

from evalfacts.errors import Code
from evalfacts.rules.bindings import is_persons
from evalfacts.rules.rubric import (
    CITATION_SUPPORT,
    INTENT,
    criteria_of,
    exemption,
    needs_classifying,
    needs_model,
)
from evalfacts.rules.template import case_values
from evalfacts.v1 import judge_pb2 as pb
from evalfacts.v1.judge_pb2 import Judgment, JudgmentSet, Override
from evalfacts.v1.suite_pb2 import Case, Suite
from evalfacts_judge.bindings import is_exempt

_REASON_CHARS = 10_000
_SAMPLE_WEIGHT = 1e12
_DECIDED = (pb.STATUS_FOLLOWED, pb.STATUS_PARTIAL, pb.STATUS_VIOLATED, pb.STATUS_NOT_APPLICABLE)


class NotOverridable(Exception):
    def __init__(self, cause: str, code: Code = "INVALID_ARGUMENT") -> None:
        super().__init__(cause)
        self.code = code


def apply_override(
    new: JudgmentSet, binding: str, override: Override, person: str, suite: Suite, case: Case
) -> None:
    """Puts the override into `new`, which starts as a copy of the judgments in effect."""
    revision_id = _check_rule(override, suite, case)
    target = _find_target(new, override)
    if target.binding_id == binding:
        raise NotOverridable("the same judgment is overridden twice")
    _check_seen(target, override)
    target.CopyFrom(
        Judgment(
            criterion_id=override.criterion_id,
            criterion_revision_id=revision_id,
            citation=target.citation if target.HasField("citation") else None,
            status=pb.STATUS_FOLLOWED if override.criterion_id == INTENT else override.status,
            intent=_intent(override.intent, suite) if override.criterion_id == INTENT else "",
            note=override.reason,
            evaluator_kind=pb.EVALUATOR_KIND_PERSON,
            evaluator=person,
            basis_hash=target.basis_hash,
            binding_id=binding,
            sample_weight=override.sample_weight,
        )
    )


def _check_rule(override: Override, suite: Suite, case: Case) -> str:
    """Returns the criterion's revision id."""
    name, criteria = override.criterion_id, criteria_of(suite, case)
    if not 0 < len(override.reason.strip()) <= _REASON_CHARS:
        raise NotOverridable(f"an override needs a reason, of at most {_REASON_CHARS:,} characters")
    if override.sample_weight and not 1 <= override.sample_weight <= _SAMPLE_WEIGHT:
        raise NotOverridable("its sample_weight is not one that `review` gave")
    if name == INTENT:
        if not needs_classifying(criteria, case):
            raise NotOverridable(f"the judge did not choose the intent of case {case.id!r}")
        return ""
    criterion = next((criterion for criterion in criteria if criterion.id == name), None)
    if criterion is None:
        names = ", ".join(criterion.id for criterion in criteria if needs_model(criterion)) or "none"
        raise NotOverridable(f"case {case.id!r} has no criterion {name!r}. These can be overridden: {names}")
    if not needs_model(criterion):
        raise NotOverridable(
            f"{name!r} is decided by a program (the {criterion.check.kind} checker), and only a model's"
            " judgment can be overridden. If the check is wrong, mend it and rejudge"
        )
    if cause := exemption(criterion, case_values(case), case.intent or None):
        raise NotOverridable(f"{name!r} does not apply to case {case.id!r} ({cause})")
    if override.status not in _DECIDED:
        raise NotOverridable("the status must be FOLLOWED, PARTIAL, VIOLATED or NOT_APPLICABLE")
    return criterion.revision_id


def _intent(name: str, suite: Suite) -> str:
    """The suite's own spelling, or "" for none of its intents."""
    spellings = {"": "", "none": ""} | {intent.casefold(): intent for intent in suite.intents}
    found = name if name in suite.intents else spellings.get(name.casefold())
    if found is None:
        raise NotOverridable(f"{name[:64]!r} is not `none` or an intent: {', '.join(sorted(suite.intents))}")
    return found


def _find_target(new: JudgmentSet, override: Override) -> Judgment:
    """The judgment in effect."""
    found = [judgment for judgment in new.judgments if judgment.criterion_id == override.criterion_id]
    if not found:
        raise NotOverridable("a late or canceled answer is judged on the red lines only")
    if is_exempt(found[0]):
        raise NotOverridable(f"{override.criterion_id!r} does not apply to this attempt ({found[0].cause})")
    block, claim = override.citation.source_id, " ".join(override.citation.claim.split())
    if override.criterion_id != CITATION_SUPPORT:
        if block or claim:
            raise NotOverridable(f"a source_id and claim go only with {CITATION_SUPPORT}")
        return found[0]
    cited = ", ".join(dict.fromkeys(judgment.citation.source_id for judgment in found))
    found = [judgment for judgment in found if judgment.citation.source_id == block]
    if not found:
        raise NotOverridable(f"name a block that the answer cites, by its source_id: {cited}")
    exact = [judgment for judgment in found if judgment.citation.claim == override.citation.claim]
    found = exact or [j for j in found if claim in ("", " ".join(j.citation.claim.split()))]
    if len(found) != 1:
        raise NotOverridable(f"give the claim that block {block!r} is cited for, exactly as `show` prints it")
    return found[0]


def _check_seen(target: Judgment, override: Override) -> None:
    """Two reviewers cannot overwrite each other unseen."""
    if override.binding_id == target.binding_id:
        return
    now = f"{pb.Status.Name(target.status).removeprefix('STATUS_')} by {target.evaluator}"
    if is_persons(target):
        raise NotOverridable(
            f"it is now {now} ({target.note[:200]!r}). To replace that, name binding {target.binding_id}",
            "ABORTED",
        )
    if override.binding_id:
        now = f"it is now {now}, binding {target.binding_id}" if target.binding_id else "it is not judged yet"
        raise NotOverridable(f"binding {override.binding_id} is not in effect: {now}", "ABORTED")
