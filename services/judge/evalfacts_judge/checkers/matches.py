"""`regex` and `not_regex`: whether a pattern matches anywhere in the text."""

import regex

from evalfacts_judge.checkers import patterns
from evalfacts_judge.checkers.checker import BadCheck, Checker, Operand, Reading
from evalfacts_judge.decision import Decision, decided, quoted


def _parse(operand: Operand) -> "regex.Pattern[str]":
    if not (pattern := operand.pattern()):
        raise BadCheck("the pattern is empty")
    return patterns.compiled(pattern)


def _checker(*, forbidden: bool) -> "Checker[regex.Pattern[str]]":
    def decide(pattern: "regex.Pattern[str]", reading: Reading) -> Decision:
        if match := patterns.search(pattern, reading.text):
            return decided(not forbidden, f"{reading.name} matches {quoted(pattern.pattern)}.", match[0])
        return decided(forbidden, f"{reading.name} does not match {quoted(pattern.pattern)}.")

    return Checker(1, _parse, decide, every_turn=forbidden)


REGEX = _checker(forbidden=False)
NOT_REGEX = _checker(forbidden=True)
