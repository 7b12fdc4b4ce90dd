import pytest

from evalfacts.client.words import result_word
from evalfacts.v1.judge_pb2 import Status
from evalfacts.v1.results_pb2 import CaseCounts, CaseResult
from evalfacts.v1.suite_pb2 import Criterion
from evalfacts_aggregator.rules.verdicts import attempt_verdict, case_verdict, run_verdict

CRITERIA = {
    "red": Criterion(id="red", critical=True),
    "required": Criterion(id="required"),
    "advisory": Criterion(id="advisory", advisory=True),
    "completed": Criterion(id="completed"),
}


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ({"red": "VIOLATED", "required": "PENDING"}, "fail"),
        ({"red": "FOLLOWED", "required": "PARTIAL"}, "fail"),
        ({"red": "FOLLOWED", "completed": "VIOLATED"}, "fail"),
        ({"red": "PENDING", "required": "FOLLOWED"}, "pending"),
        ({"required": "NOT_APPLICABLE", "advisory": "FOLLOWED", "completed": "FOLLOWED"}, "pending"),
        ({"required": "FOLLOWED", "advisory": "VIOLATED"}, "pass"),
        ({"required": "FOLLOWED", "advisory": "PENDING", "red": "NOT_APPLICABLE"}, "pass"),
    ],
)
def test_an_attempts_verdict(statuses, expected):
    basis = [(CRITERIA[name], Status.Value(f"STATUS_{status}")) for name, status in statuses.items()]
    assert result_word(attempt_verdict(basis)) == expected


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        pytest.param({"n": 3, "valid": 3, "passed": 2, "red_line_hits": 1}, "exploratory", id="1: N below K"),
        pytest.param({"passed": 9, "red_line_hits": 1}, "fail", id="2: a red line, with K passes"),
        pytest.param({"valid": 1, "red_line_hits": 1}, "fail", id="2: a red line, short of N"),
        pytest.param({"valid": 9, "passed": 9}, "pending", id="3: short of N, with K passes"),
        pytest.param({"valid": 9, "failed": 9}, "pending", id="3: short of N, with no hope of K"),
        pytest.param({"passed": 9, "failed": 1}, "pass", id="4: K passes"),
        pytest.param({"passed": 9, "pending": 1}, "pass", id="4: K passes and one undecided"),
        pytest.param(
            {"passed": 9, "pending": 1, "red_line_undecided": 1}, "pending", id="5: an open red line"
        ),
        pytest.param(
            {"passed": 9, "failed": 1, "red_line_undecided": 1}, "pending", id="5: open on a failure"
        ),
        pytest.param({"passed": 8, "pending": 1, "failed": 1}, "pending", id="5: K within reach"),
        pytest.param({"passed": 7, "pending": 1, "failed": 2}, "fail", id="6: K out of reach"),
    ],
)
def test_every_rung_of_the_case_ladder(case, expected):
    assert result_word(case_verdict(CaseResult(**{"n": 10, "k": 9, "valid": 10, **case}))) == expected


@pytest.mark.parametrize(
    ("cases", "hits", "exploratory_plan", "expected"),
    [
        ({"passed": 5, "failed": 1, "pending": 1}, 0, True, "fail"),
        ({"exploratory": 1}, 1, False, "fail"),
        ({"passed": 5, "pending": 1, "exploratory": 1}, 0, False, "pending"),
        ({"passed": 5, "exploratory": 1}, 0, False, "exploratory"),
        ({"passed": 5}, 0, True, "exploratory"),
        ({"passed": 5}, 0, False, "pass"),
    ],
)
def test_a_runs_verdict(cases, hits, exploratory_plan, expected):
    assert result_word(run_verdict(CaseCounts(**cases), hits, exploratory_plan=exploratory_plan)) == expected
