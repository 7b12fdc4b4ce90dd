import csv
import io
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfacts.client.files import Table
from evalfacts.errors import Refused

ROWS = [{"input": "你好，请问怎么退货", "expected": "007"}, {"input": "no", "expected": "1.10"}]
CSV = "input,expected\n你好，请问怎么退货,007\nno,1.10\n"


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(Table.read(path, ["id", "input", "expected"], **options).map(dict))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(("a.csv", CSV.encode(encoding)) for encoding in ("utf-8-sig", "utf-16", "gbk")),
        *(("a.CSV", CSV.replace(",", separator)) for separator in (";", "\t", ", ")),
        ("a.tsv", CSV.replace(",", "\t").replace("\n", "\r")),
        ("a.csv", "sep=;\n" + CSV.replace(",", ";")),
        ("a.csv", 'Cases, "new"\nID,4711\n\n' + CSV.replace("input,expected", " Input ,EXPECTED")),
        ("a.csv", "".join(f",{line},\n,,,\n" for line in CSV.splitlines())),
        ("a.yaml", "- {input: 你好，请问怎么退货, expected: 007}\n- {input: no, expected: 1.10}"),
        ("a.json", json.dumps({"cases": ROWS}).replace('"1.10"', "1.10")),
        ("a.jsonl", "\n\n".join(map(json.dumps, ROWS))),
        ("a.jsonl", json.dumps(ROWS, indent=1)),
    ],
)
def test_the_way_a_file_was_saved_makes_no_difference(tmp_path, name, content):
    assert [row for _, row in read(tmp_path / name, content)] == ROWS


@given(st.lists(st.text('ab ,;"\n\t', max_size=8), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_cells_survive_a_csv(tmp_path_factory, texts, separator):
    rows = [[str(index), text] for index, text in enumerate(texts)]
    csv.writer(file := io.StringIO(), delimiter=separator).writerows([["id", "input"], *rows])
    found = read(tmp_path_factory.getbasetemp() / "cells.csv", file.getvalue())
    assert [list(row.values()) for _, row in found] == rows


@pytest.mark.parametrize(
    ("name", "content", "line", "cause"),
    [
        ("a.csv", 'id,input\n1,"a\nb"\n2,"open\n3,c\n', 4, "broken quote"),
        ("a.csv", "id,input\n1,a,b\n2,c\n3,d,e\n", 2, r"2 rows(.|\n)*more cells.*also line 4"),
        ("a.csv", "id,input\n1\n", 2, "fewer cells"),
        ("a.csv", "Input,input\na,b\n", 1, "two columns"),
        ("a.csv", "id,input\n1,a\nid,input\n", 3, "repeats the header"),
        ("a.jsonl", '{"a": 1}\n{"a": \n', 2, "broken JSON"),
        ("a.json", '[\n{"a": 1, "a": 2}]', 2, "twice"),
        ("a.json", '[{"a": 1},\n', 2, "broken JSON"),
        ("a.json", "[" * 5000, 1, "nested"),
        ("a.yaml", "[" * 200, 1, "nested"),
        ("a.yaml", "- a: 1\n  a: 2", 2, "already on line 1"),
        ("a.yaml", "- a: {{x}}", 1, "in quotes"),
        ("a.yaml", "- a: 1\n---\n- a: 2", 3, "second YAML document"),
        ("a.yaml", "&a [*a]", 1, "alias"),
        ("a.yaml", "[&0 x" + "".join(f", &{i + 1} [*{i}, *{i}]" for i in range(40)) + "]", 1, "expand"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_refused_with_its_line_and_cause(tmp_path, name, content, line, cause):
    with pytest.raises(Refused, match=cause) as refusal:
        read(tmp_path / name, content)
    assert refusal.value.faults[0].place == f"{tmp_path / name}:{line}"


def test_a_workbook_is_read_as_it_is_shown_and_an_unclear_one_is_refused(tmp_path):
    path, book = tmp_path / "a.xlsx", openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Cases")
    for row in (["Title"], ["Input", "Expected"], [ROWS[0]["input"], 7], ["no", 1.1]):
        sheet.append(row)
    sheet["B3"].number_format, sheet["B4"].number_format = "000", "0.00"
    book.save(path)
    assert read(path) == [(3, ROWS[0]), (4, ROWS[1])]

    book.copy_worksheet(sheet).append(["sum", "=1+1"])
    book.save(path)
    with pytest.raises(Refused, match="could each be meant"):
        read(path)
    with pytest.raises(Refused, match=":5: a formula has no saved result"):
        read(path, sheet="Cases Copy")
