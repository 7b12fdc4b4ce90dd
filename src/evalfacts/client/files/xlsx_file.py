"""Excel workbooks, with each cell as the text that was typed."""

import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing
from datetime import datetime, time
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from evalfacts import limits
from evalfacts.client.files.grid import HEAD_ROWS, GridRow, find_header, matches, named_rows
from evalfacts.client.files.names import shown, suggestion
from evalfacts.client.files.text import check_file
from evalfacts.errors import Refused, invalid

_DIGITS_FORMAT = re.compile(r"(0+)(?:\.(0+))?(%?)(?:_.)?")
_MAX_ROWS = 1_048_576  # Excel's own.


def xlsx_rows(path: Path, expected: Collection[str], sheet: str) -> Iterator[tuple[int, Any]]:
    check_file(path, limits.WHOLE_FILE_BYTES)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > limits.WHOLE_FILE_BYTES:
                limit = limits.WHOLE_FILE_BYTES // limits.MIB
                raise invalid(str(path), f"unpacked, it is larger than the limit of {limit} MiB")
        with ExitStack() as stack:

            @cache
            def book(results: bool) -> Any:
                with warnings.catch_warnings(action="ignore"):
                    loaded = openpyxl.load_workbook(path, read_only=True, data_only=results)
                return stack.enter_context(closing(loaded))

            yield from _rows(str(path), book, expected, sheet)
    except Refused:
        raise
    except Exception as error:  # openpyxl raises many kinds for a damaged file.
        raise invalid(str(path), f"it is not a readable XLSX workbook: {shown(error)}") from None


def _rows(name: str, book: Callable[[bool], Any], expected: Collection[str], sheet: str) -> Iterator[Any]:
    pages = book(False).worksheets
    titles = [
        page.title for page in pages if (page.title == sheet if sheet else page.sheet_state == "visible")
    ]
    if not titles:
        raise invalid(name, f"it has no sheet {shown(sheet)}; {suggestion(sheet, book(False).sheetnames)}")
    headers = {}
    for title in titles:
        head = list(islice(_grid(book, title, {}), HEAD_ROWS))
        if (index := find_header(head, expected)) is not None:
            headers[title] = head[index]
    fitting = [title for title in headers if matches(headers[title][1], expected)] or list(headers)
    if len(fitting) > 1:
        raise invalid(
            name, f"the sheets {', '.join(map(shown, fitting))} could each be meant; name one as `sheet`"
        )
    for title in fitting:
        header, broken = headers[title], dict[int, ValueError]()
        body = islice(_grid(book, title, broken), header[0], None)
        padded = ((line, cells + [""] * (len(header[1]) - len(cells))) for line, cells in body)
        for line, row in named_rows(name, header, padded):
            yield line, broken.get(line, row)


def _grid(book: Callable[[bool], Any], title: str, broken: dict[int, ValueError]) -> Iterator[GridRow]:
    """Rows with a cell that has no usable value are noted in `broken`."""

    def numbered(results: bool) -> Iterator[tuple[int, Any]]:
        page = book(results)[title]
        page.reset_dimensions()  # Some programs write a wrong size.
        for line, cells in enumerate(page.iter_rows(), 1):
            if line > _MAX_ROWS:
                raise ValueError("it has more rows than a sheet can")
            yield line, cells

    # Formulas' results need a second reading, which starts only if a formula is met.
    results = numbered(True)
    for line, cells in numbered(False):
        formulas = [index for index, cell in enumerate(cells) if cell.data_type == "f"]
        if formulas:
            cells = next(row for number, row in results if number == line)
        texts = [_text(cell) for cell in cells]
        for index in formulas:
            if cells[index].value is None and cells[index].data_type == "n":
                texts[index] = "="
                broken[line] = ValueError("a formula has no saved result; open the workbook and save it")
        for cell in cells:
            if cell.data_type == "e":
                broken[line] = ValueError(f"a cell holds the error {shown(cell.value)}")
        yield line, texts


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return unescape(value or "")
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        return _number(value, cell.number_format)
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        return value.date().isoformat()
    return str(value)


def _number(value: float, number_format: str) -> str:
    """As the sheet shows it (007, 1.10, 50%), unless that hides digits."""
    digits = _DIGITS_FORMAT.fullmatch(number_format)
    whole, decimals, percent = digits.groups("") if digits else ("0", "", "")
    exact = (
        str(value) if isinstance(value, int) and not percent else f"{value * (100 if percent else 1):.15g}"
    )
    if "e" in exact:
        return exact + percent
    before, _, after = exact.partition(".")
    after = after.ljust(len(decimals), "0")
    return before.zfill(len(whole)) + (f".{after}" if after else "") + percent
