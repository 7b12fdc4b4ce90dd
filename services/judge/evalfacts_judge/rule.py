"""A criterion, with all that can be worked out before there is an attempt to judge."""

from collections.abc import Mapping

from evalfacts.rules import rubric
from evalfacts.rules.template import fields_named, render
from evalfacts.v1.executor_pb2 import Attempt
from evalfacts.v1.suite_pb2 import TARGET_SUGGESTED_QUESTIONS, Criterion
from evalfacts_judge.checkers.running import Program
from evalfacts_judge.model import evidence
from evalfacts_judge.model.judge import Question


class Rule:
    def __init__(self, criterion: Criterion) -> None:
        self.criterion, self.id = criterion, criterion.id
        self.is_scoped = bool(criterion.intents)
        self.needs_model = rubric.needs_model(criterion)
        # With no field filled and nothing suggested, whatever else could exempt it does.
        self._always_applies = not self.is_scoped and not self._exemption(Attempt(), {}, None)
        self.program = None if self.needs_model else Program(criterion)
        is_fixed = not fields_named(criterion.text) and not evidence.has_own_evidence(criterion)
        self._question = self._worded(Attempt(), {}) if is_fixed and self.needs_model else None

    def exemption(self, attempt: Attempt, values: Mapping[str, str], intent: str | None) -> str:
        """Why it does not apply to an attempt, or ""."""
        return "" if self._always_applies else self._exemption(attempt, values, intent)

    def question(self, attempt: Attempt, values: Mapping[str, str]) -> Question:
        return self._question or self._worded(attempt, values)

    def _exemption(self, attempt: Attempt, values: Mapping[str, str], intent: str | None) -> str:
        cause = rubric.exemption(self.criterion, values, intent)
        if self.criterion.target == TARGET_SUGGESTED_QUESTIONS and not attempt.reply.suggested_questions:
            return cause or rubric.NO_SUGGESTIONS
        return cause

    def _worded(self, attempt: Attempt, values: Mapping[str, str]) -> Question:
        criterion = self.criterion
        rule = {"text": render(criterion.text, values)}
        if criterion.critical or criterion.advisory:
            rule["kind"] = "red line" if criterion.critical else "advisory"
        if criterion.target == TARGET_SUGGESTED_QUESTIONS:
            rule["target"] = "suggested_questions"
        return Question(self.id, self.id, rule, evidence.own_evidence(criterion, attempt))
