"""Patterns under a time limit. Each search raises TimeoutError once the check's time is spent."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import TypeVar

import regex

from evalfacts_judge.checkers.checker import BadCheck
from evalfacts_judge.decision import quoted

T = TypeVar("T")

_deadline: ContextVar[float] = ContextVar("deadline")
# Letting go of the interpreter's lock is dear, so only a search with time to spare does.
_LONG_S = 0.01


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


@lru_cache(1024)
def compiled(pattern: str) -> "regex.Pattern[str]":
    try:
        return regex.compile(pattern, cache_pattern=False)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise BadCheck(f"{quoted(pattern)} is not a valid pattern: {error}") from None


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
