"""Runs a criterion's check on an attempt, without holding up the event loop."""

import asyncio
import logging
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

from evalfacts import limits
from evalfacts.rules.conversation import agent_turns
from evalfacts.rules.template import fields_named
from evalfacts.rules.text import to_text
from evalfacts.v1.executor_pb2 import Attempt
from evalfacts.v1.judge_pb2 import STATUS_FOLLOWED
from evalfacts.v1.suite_pb2 import TARGET_SUGGESTED_QUESTIONS, Check, Criterion
from evalfacts_judge.checkers import CHECKERS, patterns
from evalfacts_judge.checkers.checker import BadCheck, Operand, Reading
from evalfacts_judge.checkers.fields import field
from evalfacts_judge.checkers.python import Functions, NeedsWorker
from evalfacts_judge.decision import Decision, decided, excerpt, pending, quoted

log = logging.getLogger(__name__)

# How long a check may run on the event loop before it starts again in a thread.
_QUICK_S = 0.0005
# After this many overruns a criterion gets the quick try alone.
_OVERRUNS = 3


def operand_of(check: Check, values: Mapping[str, str]) -> Operand:
    extract = patterns.compiled(Operand(check.extract, values).pattern()) if check.extract else None
    return Operand(check.value, values, extract)


class Program:
    """A criterion's check. One that names no field of the case is parsed once."""

    def __init__(self, criterion: Criterion) -> None:
        check = self.check = criterion.check
        self.id, self.kind, self._path = criterion.id, check.kind, check.field
        self._checker, self._named = CHECKERS.get(self.kind), fields_named(f"{check.value} {check.extract}")
        self._written = (check.kind, check.value, check.field, check.extract, criterion.target)
        self._reads_suggestions = not self._path and criterion.target == TARGET_SUGGESTED_QUESTIONS
        self._parsed: tuple[Any, Any] | None = None

    def basis(self, values: Mapping[str, str]) -> tuple[object, ...]:
        """All that its judgment depends on, beside the reply."""
        return (*self._written, list(map(values.get, self._named)))

    def decide(self, attempt: Attempt, values: Mapping[str, str]) -> Decision:
        """Call it inside patterns.within. Raises BadCheck and TimeoutError."""
        if (checker := self._checker) is None:
            raise BadCheck(f"there is no checker {quoted(self.kind)}")
        if not (parsed := self._parsed):
            operand = operand_of(self.check, values if self._named else {})
            parsed = operand.extract, checker.parse(operand)
            self._parsed = None if self._named else parsed
        extract, wanted = parsed
        readings = self._readings(attempt, checker.every_turn)
        if not readings:
            return decided(False, f"The attempt has no {excerpt(self._path)}.")
        if extract:
            found = [(reading.name, patterns.last_match(extract, reading.text)) for reading in readings]
            readings = [Reading(attempt, name, text) for name, text in found if text is not None]
            if not readings:
                return decided(False, f"{found[-1][0]} has nothing that matches {quoted(extract.pattern)}.")
        for reading in readings:
            decision = checker.decide(wanted, reading)
            if decision.status != STATUS_FOLLOWED:
                break
        return decision

    def _readings(self, attempt: Attempt, every_turn: bool) -> list[Reading]:
        path = self._path
        if self._reads_suggestions:
            if every_turn:
                return [Reading(attempt, "A suggestion", text) for text in attempt.reply.suggested_questions]
            path = "suggested_questions"
        if path and path != "answer":
            value = field(path).select(attempt)
            return [] if value is None else [Reading(attempt, excerpt(path), _text(value), value)]
        answer = Reading(attempt, "The answer", attempt.reply.answer)
        if not every_turn:
            return [answer]
        earlier = enumerate(agent_turns(attempt)[:-1], 1)
        return [*(Reading(attempt, f"The agent's turn {number}", text) for number, text in earlier), answer]


def _text(value: Any) -> str:
    """A list of texts is read a line each, since JSON would escape its quotes."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    return to_text(value)


class Checks:
    """One per evaluation, since it remembers which criteria overrun their time."""

    def __init__(self, functions: Functions) -> None:
        self.functions = functions
        self._overruns: Counter[str] = Counter()
        self._thread = asyncio.Lock()

    async def run(self, program: Program, attempt: Attempt, values: Mapping[str, str]) -> Decision:
        action = partial(program.decide, attempt, values)
        try:
            try:
                return patterns.within(_QUICK_S, action)
            except TimeoutError:
                return await self._run_slowly(program.id, action)
        except NeedsWorker as handed:
            return await self.functions.decide(program.check.value, handed.reading, values)
        except BadCheck as error:
            return pending("bad_check", f"The check cannot be used with this case: {error}.")
        except Exception as error:
            log.debug("The check of %s crashed", program.id, exc_info=error)
            return pending("checker_crashed", f"The checker crashed: {excerpt(repr(error))}.")

    async def _run_slowly(self, criterion_id: str, action: "partial[Decision]") -> Decision:
        async with self._thread:
            if self._overruns[criterion_id] < _OVERRUNS:
                try:
                    return await asyncio.to_thread(patterns.within, limits.CHECK_S, action)
                except TimeoutError:
                    self._overruns[criterion_id] += 1
        return pending("checker_timeout", "The check took too long. Look for a pattern that backtracks.")
