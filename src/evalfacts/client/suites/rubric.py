"""A suite's criteria: in the suite file, in a rubric file, or in a spreadsheet with a rule per row."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from evalfacts.client.files import Document, read_document
from evalfacts.client.files.document import Keys, key_in
from evalfacts.client.files.names import shown, suggestion
from evalfacts.client.files.table import DOCUMENT_SUFFIXES
from evalfacts.client.files.yaml_file import yaml_cell
from evalfacts.client.suites.columns import Columns, TableFile, is_blank, listed, table_file
from evalfacts.client.suites.convert import Problems, file_keys, fill, fill_row, named, refuse
from evalfacts.v1.suite_pb2 import Criterion, Suite

_TOTAL = re.compile(
    r"((grand|sub)[ -]?)?totals?( score| points| weight)?|sum|[合总小共]计|总分|[合總小]計", re.IGNORECASE
)


def add_criteria(suite: Suite, document: Document, value: Any, folder: Path, problems: Problems) -> list[str]:
    """Returns `file:line` for each criterion from another file, and "" for each of the suite's own."""
    sources: list[str] = []
    for index, item in enumerate(value if isinstance(value, list) else [value]):
        keys: Keys = ("criteria", index) if isinstance(value, list) else ("criteria",)
        if isinstance(item, str) or (isinstance(item, dict) and key_in(item, "path")):
            before = len(problems)
            file = table_file(item, folder, keys, problems)
            if " " in file.path.suffix or len(file.path.suffix) < 2:
                problems.append((keys, "expected a criterion such as {id: …, text: …}, or a rubric's path"))
            if len(problems) == before:
                is_document = file.path.suffix.lower() in DOCUMENT_SUFFIXES and not file.fields
                sources += _from_document(suite, file.path) if is_document else _from_table(suite, file)
        else:
            fill(suite.criteria.add(), item, keys, problems)
            sources.append(document.source(keys) if len(sources) != index else "")
    return sources


def _from_document(suite: Suite, path: Path) -> list[str]:
    document = read_document(path)
    if isinstance(document.value, list):
        lines = {("criteria", *keys): line for keys, line in document.lines.items()}
        document = Document(document.name, {"criteria": document.value}, lines)
    problems: Problems = []
    rubric = Suite()
    fill(rubric, named(document.value, ["criteria", "red_flag_types", "intents"], (), problems), (), problems)
    refuse(document, problems)
    suite.criteria.extend(rubric.criteria)
    suite.red_flag_types.extend([name for name in rubric.red_flag_types if name not in suite.red_flag_types])
    for name, description in rubric.intents.items():
        suite.intents.setdefault(name, description)
    return [document.source(("criteria", index)) for index in range(len(rubric.criteria))]


def _from_table(suite: Suite, file: TableFile) -> Iterator[str]:
    names = file_keys(Criterion.DESCRIPTOR)
    table, columns = file.open(names), Columns(file.fields, names)

    def criterion(row: dict[str, Any]) -> Criterion | None:
        known, others = columns.split(row)
        if _is_total(row.values(), known):
            return None
        # A misspelt `critical` must not quietly turn a red line into an ordinary rule.
        for name in others:
            if not file.fields or name in file.fields:
                raise ValueError(f"{shown(name)} is not a key of a criterion; {suggestion(name, names)}")
        values = {name: value for name, value in known.items() if not is_blank(value)}
        for name, value in values.items():
            if names[name].is_repeated:
                values[name] = listed(value)
            elif isinstance(value, str):
                values[name] = yaml_cell(name, value) if names[name].message_type else value.strip()
        fill_row(message := Criterion(), values)
        return message

    for line, message in table.map(criterion):
        if message is not None:
            suite.criteria.append(message)
            yield f"{table.name}:{line}"
    columns.refuse_unseen(table)


def _is_total(cells: Iterable[Any], known: dict[str, Any]) -> bool:
    """A sheet's row of sums: it says "Total", and has no words where a text or a check would be."""

    def is_label(cell: Any) -> bool:
        return bool(_TOTAL.fullmatch(str(cell).strip().rstrip(":：")))

    def is_words(cell: Any) -> bool:
        return not is_blank(cell) and not is_label(cell) and any(map(str.isalpha, str(cell)))

    labelled = not is_words(known.get("id")) and any(map(is_label, cells))
    return labelled and not is_words(known.get("text")) and is_blank(known.get("check"))
