"""Which earlier judgments of an attempt still hold."""

import hashlib
from collections.abc import Sequence
from typing import Any

import orjson

from evalfacts.v1.judge_pb2 import EVALUATOR_KIND_PERSON, STATUS_PENDING, Judgment


def basis_hash(*parts: Any) -> bytes:
    """Of a rendered criterion and its evidence, as JSON values."""
    return hashlib.sha256(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS)).digest()[:16]


def _key(judgment: Judgment) -> tuple[str, str, str, bytes]:
    return judgment.criterion_id, judgment.citation.source_id, judgment.citation.claim, judgment.basis_hash


class Earlier:
    """Where several hold, a person's comes before a machine's, and a later one before an earlier."""

    def __init__(self, judgments: Sequence[Judgment]) -> None:
        self._people = {_key(old): old for old in judgments if old.evaluator_kind == EVALUATOR_KIND_PERSON}
        self._machines = {
            (_key(old), old.evaluator_version): old
            for old in judgments
            if old.evaluator_kind != EVALUATOR_KIND_PERSON and old.status != STATUS_PENDING
        }
        self._lapsed = dict(self._people)

    def reuse(self, blank: Judgment, *, people_only: bool = False) -> bool:
        """Fills in `blank`, which has its basis and evaluator, from an earlier judgment that holds."""
        if not (self._people or self._machines):
            return False
        key = _key(blank)
        old = self._people.get(key)
        if old is None and not people_only:
            old = self._machines.get((key, blank.evaluator_version))
        if old is None:
            return False
        self._lapsed.pop(key, None)
        blank.CopyFrom(old)
        blank.ClearField("binding_id")
        return True

    @property
    def lapsed(self) -> list[Judgment]:
        """People's judgments that nothing has reused."""
        return list(self._lapsed.values())
