"""A rubric as a table with a rule in each row."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from evalfacts.client.files.names import folded, shown, snake, suggestion
from evalfacts.client.files.yaml_file import yaml_cell
from evalfacts.client.suites.columns import Columns, TableFile, is_blank, listed
from evalfacts.client.suites.convert import file_keys, fill_row
from evalfacts.v1.suite_pb2 import Criterion, Suite

_KEYS = file_keys(Criterion.DESCRIPTOR)
_REMARK = re.compile(
    r"(note|comment|remark|owner|author|reviewer|link|ticket)s?|rationale|date"
    r"|(last)?(created|added|updated|modified|reviewed)(at|on|by)?|备注|備註|负责人|負責人"
)
_RED_LINE = re.compile(
    r"red(line|flag)|critical|sever|block(er|ing)|fatal|veto|^must|mandatory|[红紅][线線]|否[决決]"
)
_TOTAL = re.compile(
    r"((grand|sub)[ -]?)?totals?( score| points| weight)?|sum|[合总小共]计|总分|[合總小]計", re.IGNORECASE
)


def add_rows(suite: Suite, file: TableFile) -> Iterator[str]:
    """Yields `file:line` for each criterion that it adds."""
    table, columns = file.open(_KEYS), Columns(file.fields, _KEYS)

    def criterion(row: dict[str, Any]) -> Criterion | None:
        known, others = columns.split(row)
        if _is_total(row.values(), known):
            return None
        _refuse_strays(others, known, columns.mapped)
        values = {name: value for name, value in known.items() if not is_blank(value)}
        for name, value in values.items():
            if _KEYS[name].is_repeated:
                values[name] = listed(value)
            elif isinstance(value, str):
                values[name] = yaml_cell(name, value) if _KEYS[name].message_type else value.strip()
        fill_row(message := Criterion(), values)
        return message

    for line, message in table.map(criterion):
        if message is not None:
            suite.criteria.append(message)
            yield f"{table.name}:{line}"
    columns.refuse_unseen(table)


def _refuse_strays(others: Iterable[str], known: Collection[str], fields: Mapping[str, str | None]) -> None:
    """A column is left out only where that cannot quietly turn a red line into an ordinary rule.

    Any name could mean "red line", so it must be that of a remark, or be named in `fields`. A sheet whose
    columns are mapped is in someone else's layout, and there only the look of a missing key is refused.
    """
    stated = {folded(name): source for name, source in fields.items()}
    missing = [key for key in _KEYS if key not in known and key not in fields]
    for name in others:
        if fields.get(name) and name not in _KEYS:
            raise ValueError(f"fields: {shown(name)} is not a key of a criterion; {suggestion(name, _KEYS)}")
        if folded(name) in stated or _REMARK.fullmatch(folded(name)):
            continue
        if (meant := _meant(name, missing)) or not any(stated.values()):
            raise ValueError(
                f"{shown(name)} is not a key of a criterion; {suggestion(meant or name, _KEYS)}"
                f" (beside `path`, say `fields: {{{meant or 'KEY'}: {name[:80]}}}` to use the column,"
                f" or `fields: {{{name[:80]}: null}}` to leave it out)"
            )


def _meant(name: str, keys: list[str]) -> str:
    """The key that a column's name looks like, if any."""
    if nearest := difflib.get_close_matches(snake(name[:100]), keys, n=1, cutoff=0.8):
        return nearest[0]
    return "critical" if "critical" in keys and _RED_LINE.search(folded(name)) else ""


def _is_total(cells: Iterable[Any], known: dict[str, Any]) -> bool:
    """A sheet's row of sums: it says "Total", and has no words where a text or a check would be."""

    def is_label(cell: Any) -> bool:
        return bool(_TOTAL.fullmatch(str(cell).strip().rstrip(":：")))

    def is_words(cell: Any) -> bool:
        return not is_blank(cell) and not is_label(cell) and any(map(str.isalpha, str(cell)))

    labelled = not is_words(known.get("id")) and any(map(is_label, cells))
    return labelled and not is_words(known.get("text")) and is_blank(known.get("check"))
