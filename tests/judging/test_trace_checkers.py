import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfacts.v1.judge_pb2 import STATUS_FOLLOWED
from evalfacts.v1.suite_pb2 import Check, Criterion
from evalfacts_judge.checkers import patterns
from evalfacts_judge.checkers.running import Program
from tests.judging.helpers import attempt_of, check, judge, words

TRACE = attempt_of(
    tool_calls=[{"name": "find"}, {"name": "log"}, {"name": "refund", "arguments": {"order": 7}}],
    sources=[{"id": name, "text": "…"} for name in ("a", "007", "c", "12")],
)


@pytest.mark.parametrize(
    ("kind", "value", "cell", "word"),
    [
        ("tool_called", ["refund", "find"], "", "FOLLOWED"),
        ("tool_called", "{{cell}}", "refund; pay", "VIOLATED"),
        ("tool_called", [], "", "PENDING bad_check"),
        ("tool_not_called", ["pay", "drop"], "", "FOLLOWED"),
        ("tool_not_called", "{{cell}}", "pay,log", "VIOLATED"),
        ("tool_order", ["find", {"name": "refund", "arguments": {"order": "{{cell}}"}}], "7", "FOLLOWED"),
        ("tool_order", ["find", {"name": "refund", "arguments": {"order": 8}}], "", "VIOLATED"),
        ("tool_order", "{{cell}}", "refund|find", "VIOLATED"),
        ("source_recall", "{{cell}}", "c, 007", "FOLLOWED"),
        ("source_recall", "{{cell}}", "7", "VIOLATED"),
        ("source_recall", "{{cell}}", '["a", 12]', "FOLLOWED"),
        ("source_recall", "{{cell}}", "['a']", "PENDING bad_check"),
        ("source_recall", "{{cell}}", "[]", "PENDING bad_check"),
        ("source_recall", {"ids": "{{cell}}", "min": 0.5}, '["a", "z"]', "FOLLOWED"),
        ("source_recall", {"ids": "{{cell}}", "min": 0.5}, "a|a|y|z", "VIOLATED"),
        ("source_recall", {"ids": ["c"], "top": 3}, "", "FOLLOWED"),
        ("source_recall", {"ids": ["c"], "top": 2}, "", "VIOLATED"),
        ("source_recall", {"ids": ["c"], "min": 80}, "", "PENDING bad_check"),
        ("is_json", "false", "", "PENDING bad_check"),
    ],
)
async def test_lists_of_tools_and_sources_are_checked(judging_of, kind, value, cell, word):
    assert words(await judge(judging_of([check(kind, value)]), TRACE, cell=cell)) == [word]


async def test_notes_name_what_is_missing(judging_of):
    criteria = [check("source_recall", "a,z"), check("tool_order", "log,find", id="order")]
    assert [judgment.note for judgment in (await judge(judging_of(criteria), TRACE)).judgments] == [
        "The agent retrieved 1 of 2 expected sources; it missed z.",
        "The agent did not call find after log.",
    ]


@given(st.text("abc", max_size=6), st.text("abc", min_size=1, max_size=3))
def test_an_order_is_followed_when_it_is_a_subsequence_of_the_trace(trace, order):
    criterion = Criterion(check=Check(kind="tool_order", value=",".join(order)))
    attempt = attempt_of(tool_calls=[{"name": name} for name in trace])
    decision = patterns.within(30, lambda: Program(criterion).decide(attempt, {}))
    assert (decision.status == STATUS_FOLLOWED) == (tuple(order) in itertools.combinations(trace, len(order)))
