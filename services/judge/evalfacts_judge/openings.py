"""Requests to the judge open alike, with the rubric and the reply's schema. An opening is stored once.

It is cut from the bytes of an attempt's calls as they are stored, and put back as they are read.
"""

from collections.abc import Sequence

from sqlalchemy import LargeBinary, case, func, select

from evalfacts_judge.model.calls import CallLog, opening_of
from evalfacts_judge.tables import judgment_sets, openings

_c = judgment_sets.c
_OPENING = select(openings.c.body).filter_by(evaluation_id=_c.evaluation_id, hash=_c.opening_hash)
WHOLE_CALLS = case(
    (_c.opening_at.is_(None), _c.calls),
    else_=func.overlay(_c.calls, _OPENING.scalar_subquery(), _c.opening_at + 1, 0, type_=LargeBinary),
)
WHOLE_CALLS_BYTES = func.octet_length(_c.calls) + func.coalesce(
    _OPENING.with_only_columns(func.octet_length(openings.c.body)).scalar_subquery(), 0
)


def cut_opening(logs: Sequence[CallLog | None]) -> tuple[bytes | None, list[bytes], list[int | None]]:
    """The first log's opening, each log's bytes without it, and where it was in each that had it."""
    opening = next((opening_of(log.calls[-1]) for log in logs if log and log.calls), None)
    rests, places = [], []
    for log in logs:
        whole = log.stored.SerializeToString() if log else b""
        before, found, after = whole.partition(opening) if opening else (whole, b"", b"")
        rests.append(before + after)
        places.append(len(before) if found else None)
    return opening, rests, places
