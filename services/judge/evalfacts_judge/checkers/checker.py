"""What a checker is: a way to read a check's value, and a rule over that and a reading of the attempt."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import regex

from evalfacts.rules.lists import split_names
from evalfacts.rules.template import render
from evalfacts.v1.executor_pb2 import Attempt
from evalfacts_judge.decision import Decision, quoted

Wanted = TypeVar("Wanted")


class BadCheck(Exception):
    """The check itself cannot be used. The text says why, as a clause."""


class Operand(NamedTuple):
    """A check's value, with the case's fields still to be put in."""

    template: str
    values: Mapping[str, str]
    # The check's `extract`, if it has one.
    extract: "regex.Pattern[str] | None" = None

    def text(self) -> str:
        return render(self.template, self.values)

    def pattern(self) -> str:
        return render(self.template, self.values, regex.escape)

    def json(self) -> Any:
        """Fields go into the strings of parsed JSON, so they cannot change its shape."""
        try:
            return self._fill(parse_json(self.template))
        except ValueError:
            pass
        try:
            return parse_json(self.text())  # as in "{{schema}}", where a field holds the JSON
        except ValueError:
            raise BadCheck(f"{quoted(self.text())} is not JSON") from None

    def _fill(self, value: Any, escape: Callable[[str], str] = str) -> Any:
        if isinstance(value, str):
            return render(value, self.values, escape)
        if isinstance(value, list):
            return [self._fill(item) for item in value]
        if isinstance(value, dict):
            # These two are JSON Schema's words for patterns.
            return {
                self._fill(key, escape): self._fill(
                    item, regex.escape if key in ("pattern", "patternProperties") else str
                )
                for key, item in value.items()
            }
        return value


class Reading(NamedTuple):
    """The part of an attempt that a check reads."""

    attempt: Attempt
    # Its name at the start of a note: "The answer".
    name: str
    text: str
    # What `field` selected, unless `extract` narrowed it to text.
    value: Any = None


@dataclass(frozen=True)
class Checker(Generic[Wanted]):
    # Raise it whenever the checker might decide otherwise, so that a rejudge does not reuse its judgments.
    version: int
    # Raises BadCheck.
    parse: Callable[[Operand], Wanted]
    decide: Callable[[Wanted, Reading], Decision]
    # It must hold for each turn of the agent, not for the last alone.
    every_turn: bool = False
    # False for one that reads the attempt itself, and so takes no `field` or `extract`.
    reads_text: bool = True


def parse_json(text: str) -> Any:
    """Raises ValueError."""
    try:
        return JSON.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def items_of(value: Any) -> list[Any]:
    """A list, or a case's field that spells one: as JSON, or as names with separators between them."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    if not value.lstrip().startswith("["):
        return split_names(value)
    try:
        return list(parse_json(value))
    except ValueError:
        raise BadCheck(f"{quoted(value)} is not a JSON list") from None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


JSON = json.JSONDecoder(parse_constant=_refuse_constant)
