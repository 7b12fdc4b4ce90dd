"""Patterns under a time limit. Each search raises TimeoutError once the check's time is spent."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import TypeVar

import regex

from evalfacts import limits
from evalfacts_judge.checkers.checker import BadCheck
from evalfacts_judge.decision import quoted

T = TypeVar("T")

_deadline: ContextVar[float] = ContextVar("deadline")
# Letting go of the interpreter's lock is dear, so only a search with time to spare does.
_LONG_S = 0.01
_TOKEN = regex.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\[])*+\]|\{\s*(?<least>\d{1,20})[\d\s,]*\}|\S", regex.DOTALL)


def within(seconds: float, action: Callable[[], T]) -> T:
    token = _deadline.set(time.monotonic() + seconds)
    try:
        return action()
    finally:
        _deadline.reset(token)


def time_left() -> float:
    if (left := _deadline.get() - time.monotonic()) <= 0:
        raise TimeoutError
    return left


@lru_cache(256)
def compiled(pattern: str) -> "regex.Pattern[str]":
    if _repeats_too_much(pattern):
        raise BadCheck(f"{quoted(pattern)} demands more than {limits.PATTERN_REPEATS:,} repeats")
    try:
        return regex.compile(pattern, cache_pattern=False)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise BadCheck(f"{quoted(pattern)} is not a valid pattern: {error}") from None


def _repeats_too_much(pattern: str) -> bool:
    """The library writes out each repeat that must match, so (a{1000}){1000} compiles to 270 MB."""
    sizes, last, added = [0], 0, 0
    for token in _TOKEN.finditer(pattern):
        if token["least"] or token[0] == "+":
            copies = last * int(token["least"] or 1)
            sizes[-1], last, added = sizes[-1] + copies, last + copies, added + copies
            if added > limits.PATTERN_REPEATS:
                return True
        elif token[0] == "(":
            sizes.append(0)
        else:
            last = sizes.pop() if token[0] == ")" and len(sizes) > 1 else 1
            sizes[-1] += last
    return False


def search(pattern: "regex.Pattern[str]", text: str) -> "regex.Match[str] | None":
    left = time_left()
    return pattern.search(text, timeout=left, concurrent=left > _LONG_S)


def last_match(pattern: "regex.Pattern[str]", text: str) -> str | None:
    """The last match that is not empty, or the first of its groups that took part."""
    last = None
    left = time_left()
    for match in pattern.finditer(text, timeout=left, concurrent=left > _LONG_S):
        if match.end() > match.start():
            last = match
    if last is None:
        return None
    return next((group for group in last.groups() if group is not None), last[0])
