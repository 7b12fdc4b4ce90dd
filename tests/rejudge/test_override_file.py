import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfacts import limits
from evalfacts.client.override_file import read_overrides
from evalfacts.errors import Refused
from evalfacts.v1.judge_pb2 import STATUS_FOLLOWED, STATUS_NOT_APPLICABLE

HEADER = "attempt_id,criterion_id,status,reason\n"


def read(folder, text, name="o.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return read_overrides(folder / name)


def test_statuses_are_read_in_any_spelling_and_untouched_rows_are_counted(tmp_path):
    sheet = read(tmp_path, f"{HEADER}a,x,Followed,r\nb,x, , \nc,x,not applicable,r\nd,intent,Refund,r\n")
    assert [(o.status, o.intent) for o in sheet.overrides] == [
        (STATUS_FOLLOWED, ""),
        (STATUS_NOT_APPLICABLE, ""),
        (0, "Refund"),
    ]
    assert (sheet.skipped, [place[-2:] for place in sheet.places]) == (1, [":2", ":4", ":5"])


def test_a_number_stays_as_typed_and_other_keys_are_ignored(tmp_path):
    row = '{"attemptId": "a", "criterionId": 1.10, "status": "PARTIAL", "reason": "r", "sourceId": 2, "x":[]}'
    (found,) = read(tmp_path, row, "o.jsonl").overrides
    assert (found.criterion_id, found.citation.source_id) == ("1.10", "2")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{HEADER}a,x,good,r\n", r"o.csv:2: the status is 'good'"),
        (f"{HEADER}a,x,,r\n\nb,x,partial,\n", r"(?s)o.csv:2: it has no status.*o.csv:4: it has no reason"),
        ("attempt_id,criterion_id,verdict,why\na,x,partial,r\n", "no column named status or reason"),
        (HEADER, "it has no rows"),
    ],
)
def test_what_cannot_be_used_is_named(tmp_path, text, cause):
    with pytest.raises(Refused, match=cause):
        read(tmp_path, text)


def test_a_file_whose_rows_have_other_keys_is_not_taken_for_an_untouched_sheet(tmp_path):
    with pytest.raises(Refused, match="no row has a status"):
        read(tmp_path, json.dumps([{"attempt_id": "a", "criterion_id": "x", "verdict": "PARTIAL"}]), "o.json")


def test_a_file_past_the_limit_is_refused_where_it_passes_it(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "OVERRIDES", 2)
    with pytest.raises(Refused, match=r"o.csv:4: .* limit of 2 overrides"):
        read(tmp_path, HEADER + "a,x,partial,r\n" * 5)


@given(
    st.text(st.characters(codec="utf-8", exclude_categories=["Cc"], include_characters="\n\t"), min_size=1)
)
def test_a_claim_comes_back_from_a_sheet_that_guards_against_formulas(tmp_path_factory, text):
    path, claim = tmp_path_factory.mktemp("sheet") / "o.csv", f"={text}"
    with path.open("w", newline="", encoding="utf-8") as file:
        file.write(HEADER.replace("\n", ",source_id,claim\n"))
        csv.writer(file).writerow(["a", "citation_support", "partial", "r", "1", f"'{claim}"])
    assert read_overrides(path).overrides[0].citation.claim == claim
