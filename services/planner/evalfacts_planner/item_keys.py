"""An ItemKey, as the columns of the catalog's tables."""

from itertools import takewhile
from typing import Any

from sqlalchemy import ColumnElement, Table

from evalfacts.errors import Refused, invalid
from evalfacts.runtime.storage.database import AnyRow
from evalfacts.v1.planner_pb2 import ITEM_KIND_CASE, ITEM_KIND_CRITERION, ITEM_KIND_SUITE, ItemKey
from evalfacts_planner.faults import quoted

_WORDS = {ITEM_KIND_CASE: "case", ITEM_KIND_CRITERION: "criterion", ITEM_KIND_SUITE: "suite"}
_KINDS = {word: kind for kind, word in _WORDS.items()}


def key_of(row: AnyRow) -> ItemKey:
    return ItemKey(suite=row.suite, kind=_KINDS[row.kind], name=row.name)


def matching(table: Table, project: str, key: ItemKey) -> list[ColumnElement[bool]]:
    """An empty field of the key matches all."""
    if key.kind and key.kind not in _WORDS:
        raise invalid("key.kind", f"{key.kind} is not a value of ItemKind")
    values = {"project": project, "suite": key.suite, "kind": _WORDS.get(key.kind), "name": key.name}
    return [table.c[column] == value for column, value in values.items() if value]


def page_keys(table: Table, key: ItemKey, *last: str) -> list[ColumnElement[Any]]:
    """The order of a list, less the first columns that `key` fixes, or each page would start from the top."""
    fixed = len(list(takewhile(bool, (key.suite, key.kind))))
    return [table.c[name] for name in ("suite", "kind", "name", *last)[fixed:]]


def is_single(key: ItemKey) -> bool:
    return bool(key.suite and (key.kind == ITEM_KIND_SUITE or (key.kind and key.name)))


def require_suite(key: ItemKey) -> None:
    if not key.suite:
        raise invalid("key.suite", "is missing")


def require_single(key: ItemKey) -> None:
    if not is_single(key):
        raise invalid("key", "must have a suite and a kind, and the id of a case or criterion")


def none_found(what: str, key: ItemKey) -> Refused:
    """`what` is such as "draft" or "revision 3"."""
    owner = f"suite {quoted(key.suite)}"
    if key.kind == ITEM_KIND_SUITE:
        message = f"There is no {what} of {owner}."
    elif key.name:
        message = f"There is no {what} of {_WORDS.get(key.kind, 'item')} {quoted(key.name)} in {owner}."
    else:
        message = f"There is no {what} in {owner}."
    return Refused(message, reason=f"{what.split()[0].upper()}_NOT_FOUND", code="NOT_FOUND")
