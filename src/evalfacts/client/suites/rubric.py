"""A suite's criteria: in the suite file, in a rubric file, or in a spreadsheet with a rule per row."""

from pathlib import Path
from typing import Any

from evalfacts.client.files import Document, read_document
from evalfacts.client.files.document import Keys, key_in
from evalfacts.client.files.table import DOCUMENT_SUFFIXES
from evalfacts.client.suites.columns import table_file
from evalfacts.client.suites.convert import Problems, fill, named, refuse
from evalfacts.v1.suite_pb2 import Suite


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
                from evalfacts.client.suites.rubric_sheet import add_rows  # Most suites have no use for it.

                is_document = file.path.suffix.lower() in DOCUMENT_SUFFIXES and not file.fields
                sources += _from_document(suite, file.path) if is_document else add_rows(suite, file)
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
