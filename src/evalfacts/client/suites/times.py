"""Times in exported logs, which put a session's rows in order."""

import re
import unicodedata
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from evalfacts.client.files.names import shown

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d{1,2})[./-](\d{1,2})[./-]\d{2,4}\b")
_CHINESE = re.compile(r"(\d{4})年(\d{1,2})月(\d{1,2})日")


class Time(NamedTuple):
    """Times can be compared only if they are of one kind. 01/02/2024 has two readings."""

    kind: str
    day_first: float
    month_first: float
    # The one reading that a date such as 13/02/2024 allows, and so shows its file to use.
    proves: str = ""


def parse_time(text: str) -> Time:
    text = _CHINESE.sub(r"\1-\2-\3 ", unicodedata.normalize("NFKC", text)).strip()
    if _NUMBER.fullmatch(text):
        return Time("a number", float(text), float(text))
    try:
        moment = datetime.fromisoformat(text)
        return _time(moment, moment)
    except ValueError:
        pass
    try:
        date = _DAY_AND_MONTH.search(text[:100])
        first, second = map(int, date.groups()) if date else (0, 0)
        if first > 12 and second > 12:
            raise ValueError
        month_first = _parse(text, day_first=first > 12)
        day_first = _parse(text, day_first=True) if date and max(first, second) <= 12 else month_first
    except (ValueError, OverflowError, ArithmeticError):
        raise ValueError(
            f"the time {shown(text)} is not understood; write it as 2024-01-31 09:30:00"
        ) from None
    return _time(day_first, month_first, "day_first" if first > 12 else "month_first" if second > 12 else "")


def _time(day_first: datetime, month_first: datetime, proves: str = "") -> Time:
    kind = "a time with a zone" if day_first.tzinfo else "a time with no zone"
    seconds = (moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() for moment in (day_first, month_first))
    return Time(kind, next(seconds), next(seconds), proves)


def _parse(text: str, *, day_first: bool) -> datetime:
    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None:
            raise ValueError("a name such as CST stands for several zones")
        return offset

    if len(text) > 100:
        raise ValueError
    return parser.parse(text, default=datetime(2000, 1, 1), dayfirst=day_first, tzinfos=zone)


def time_order(times: list[Time], roles: list[str], proven: set[str], *, descending: bool) -> list[int]:
    """A session's indexes from first to last.

    `proven` are the readings that the file's dates prove, and `descending` whether its times mostly fall.
    """
    kinds = sorted({time.kind for time in times})
    if len(kinds) > 1:
        raise ValueError(f"its session has both {' and '.join(kinds)}")
    readings = proven if len(proven) == 1 else ("day_first", "month_first")
    first, *others = (
        _order([getattr(time, reading) for time in times], roles, descending) for reading in readings
    )
    if others and others != [first]:
        raise ValueError(
            "its session's order depends on whether day or month is first; write dates as 2024-01-31"
        )
    return first


def _order(values: list[float], roles: list[str], descending: bool) -> list[int]:
    """Equal times keep the file's order, unless the newest row is first.

    Such a file has them backwards if it was reversed, and forwards if it was sorted. The right way is the one
    in which more questions are followed by an answer.
    """
    indexes = range(len(values))
    forwards = sorted(indexes, key=values.__getitem__)
    falls = values[0] > values[-1]
    if not (falls or descending) or values != sorted(values, reverse=True):
        return forwards
    backwards = list(reversed(indexes))

    def answered(order: list[int]) -> int:
        return sum((roles[one], roles[other]) == ("user", "assistant") for one, other in pairwise(order))

    return max((backwards, forwards) if falls else (forwards, backwards), key=answered)
