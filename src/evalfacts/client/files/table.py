"""One reader for every file of rows. No row is dropped: those that cannot be used are refused together."""

from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from evalfacts.client.files.csv_file import csv_rows
from evalfacts.client.files.document import Document, Keys, dotted
from evalfacts.client.files.json_file import json_lines_rows, json_rows, read_json, wrapper_key
from evalfacts.client.files.names import shown
from evalfacts.client.files.yaml_file import read_yaml
from evalfacts.errors import Fault, Refused, invalid

Item = TypeVar("Item")

DOCUMENT_SUFFIXES = (".yaml", ".yml", ".json")
_SHOWN = 10


def read_document(path: Path) -> Document:
    return read_json(path) if path.suffix.lower() == ".json" else read_yaml(path)


class Table:
    """Rows that can be read once. Headers become snake_case; the keys of JSON and YAML stay as typed."""

    def __init__(self, name: str, rows: Iterable[tuple[int, Any]], *, cells_are_text: bool = False) -> None:
        self.name = name
        self.cells_are_text = cells_are_text
        self._rows = rows
        self._rejected = 0
        # The key path of rows that were built in code, whose indexes stand for lines.
        self._list = ""
        self._lines_by_cause: dict[str, list[int]] = {}

    @classmethod
    def read(cls, path: Path, expected: Collection[str] = (), *, sheet: str = "") -> "Table":
        """`expected` are names likely to be in the header. They find it, the separator and the sheet."""
        match path.suffix.lower():
            case ".csv" | ".tsv" | ".txt":
                return cls(str(path), csv_rows(path, expected), cells_are_text=True)
            case ".xlsx" | ".xlsm":
                from evalfacts.client.files.xlsx_file import xlsx_rows  # Slow to import.

                return cls(str(path), xlsx_rows(path, expected, sheet), cells_are_text=True)
            case ".jsonl" | ".ndjson":
                return cls(str(path), json_lines_rows(path))
            case ".json":
                return cls(str(path), json_rows(path))
            case ".yaml" | ".yml":
                document = read_yaml(path)
                key = wrapper_key(document.value, document.name)
                return cls.of(document, (key,) if key else ())
        raise invalid(str(path), "expected a .csv, .tsv, .xlsx, .json, .jsonl or .yaml file")

    @classmethod
    def of(cls, document: Document, keys: Keys) -> "Table":
        """The list at `keys` in a document."""
        value = document.value
        for key in keys:
            value = value[key]
        rows = value if isinstance(value, list) else [] if value is None else [value]
        if document.in_code:
            table = cls(document.name, enumerate(rows))
            table._list = dotted(keys)
            return table
        line = document.lines.get(keys, 1)
        return cls(document.name, ((document.lines.get((*keys, i), line), row) for i, row in enumerate(rows)))

    def map(
        self, convert: Callable[[dict[str, Any]], Item], *, text_key: str = ""
    ) -> Iterator[tuple[int, Item]]:
        """Each row's line and conversion. A row is unusable if `convert` raises ValueError.

        With `text_key`, a row that is plain text is that one cell.
        """
        for line, row in self._rows:
            try:
                if isinstance(row, ValueError):
                    raise row
                if text_key and isinstance(row, str):
                    row = {text_key: row}
                if not isinstance(row, dict):
                    raise ValueError(f"expected a row with named values, not {shown(row)}")
                item = convert(row)
            except ValueError as error:
                self.reject(line, str(error))
            else:
                yield line, item
        self.refuse_rejected()

    def reject(self, line: int, cause: str) -> None:
        self._rejected += 1
        if cause not in self._lines_by_cause and len(self._lines_by_cause) >= _SHOWN:
            cause = "another fault"
        self._lines_by_cause.setdefault(cause, []).append(line)

    def refuse_rejected(self) -> None:
        if not self._rejected:
            return
        faults = []
        for cause, (first, *others) in self._lines_by_cause.items():
            also = ", ".join(map(str, others[:_SHOWN]))
            more = f" and {len(others) - _SHOWN:,} more" if len(others) > _SHOWN else ""
            lines = ("item" if self._list else "line") + "s" * (len(others) != 1)
            place = f"{self.name}: {self._list}[{first}]" if self._list else f"{self.name}:{first}"
            faults.append(Fault(place, f"{cause} (also {lines} {also}{more})" if also else cause))
        rows = "row" if self._rejected == 1 else "rows"
        message = f"{self._rejected:,} {rows} of {self.name} cannot be used."
        raise Refused(message, reason="UNUSABLE_ROWS", faults=faults)
