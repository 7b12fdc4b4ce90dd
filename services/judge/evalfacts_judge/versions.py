"""The versions of the evaluators that are part of this program. A new one's judgments are made afresh."""

from evalfacts.rules.rubric import CITATION_INTEGRITY
from evalfacts_judge.checkers import CHECKERS
from evalfacts_judge.citations import INTEGRITY_VERSION
from evalfacts_judge.model import prompt


def evaluator_versions() -> dict[str, int]:
    checkers = {kind: checker.version for kind, checker in CHECKERS.items()}
    return {**checkers, CITATION_INTEGRITY: INTEGRITY_VERSION, "judge.prompt": prompt.VERSION}
