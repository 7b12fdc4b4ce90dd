import pytest
from google.protobuf.json_format import ParseDict
from hypothesis import given
from hypothesis import strategies as st

from evalfacts.v1.judge_pb2 import CheckRubricRequest
from evalfacts_judge.checkers import CHECKERS
from evalfacts_judge.preflight import check_rubric
from tests.judging.helpers import check
from tests.support.mock_server import verdict
from tests.support.runs import POLITE


async def preflight_of(*criteria, **request):
    return await check_rubric(ParseDict({"criteria": list(criteria), **request}, CheckRubricRequest()))


@pytest.mark.parametrize(
    ("criterion", "cause"),
    [
        (check("contain", "x"), "did you mean contains?"),
        (check("contains", ""), "empty"),
        (check("contains_any", "x"), "not JSON"),
        (check("regex", "({{x}}"), "not a valid pattern"),
        (check("regex", "((a{1000}){1000}){1000}"), "repeats"),
        (check("regex", "(" * 40 + "a" + ")+" * 40), "repeats"),
        (check("equals", "{{x}}", extract="["), "not a valid pattern"),
        (check("equals", "x", field="metadata..a"), "not a valid JMESPath"),
        (check("equals", "x", field="len(sources)"), "no function len()"),
        (check("equals", "x", field="metdata.reward"), "did you mean metadata?"),
        (check("equals", "x", field="sources[?id=='{{x}}']"), "cannot hold"),
        (check("number", "many"), "not a number"),
        (check("number", {"min": 2, "max": 1}), "no number is"),
        (check("number", {"value": "{{x}}", "within": 1}), "tolerance"),
        (check("json_schema", {"type": "text"}), "not valid at $.type"),
        (check("json_schema", {"items": {"pattern": "("}}), "not a valid pattern"),
        (check("json_schema", {"items": {"$ref": "other.json"}}), "nothing is fetched"),
        (check("tool_called", "x", field="answer"), "takes no field"),
    ],
)
async def test_a_bad_check_is_refused_with_its_place(criterion, cause):
    [problem] = (await preflight_of(POLITE, criterion)).problems
    assert problem.field == "criteria[1].check" and cause in problem.message


async def test_a_good_rubric_passes_with_the_checkers_versions_and_no_call(serve):
    server = await serve(verdict)
    preflight = await preflight_of(
        check("number", {"min": "{{low}}", "max": 0}),
        check("json_schema", "{{schema}}"),
        check(
            "regex",
            r"[0-9a-f]{64} [0-9a-f]{64} \w{64} \p{Han}{2,100000}",
            field="sort_by(sources, &id)[0].text",
        ),
        check("citation_integrity", id="citation_integrity"),
        judge={"base_url": server.url, "model": "m", "params_json": '{"temperature": 0, "stream": false}'},
    )
    assert not preflight.problems and server.most_open == 0
    assert preflight.checks[0].detail == "citation_integrity v1, json_schema v1, number v1, regex v1"


async def test_a_judge_that_cannot_work_is_refused(serve):
    server = await serve(verdict)
    await server.stop()
    judge = {"base_url": server.url, "api_key_env": "UNSET_JUDGE_KEY", "params_json": '{"stream": true}'}
    fields = {problem.field for problem in (await preflight_of(judge=judge)).problems}
    assert fields == {"judge.base_url", "judge.api_key_env", "judge.model", "judge.params.stream"}


PIECES = st.lists(st.sampled_from([*'[]{}()"\\:,.*?&@`1a ', "{{x}}", "(?", "min", "$ref"]), max_size=8).map(
    "".join
)


@given(st.sampled_from(list(CHECKERS)), PIECES, PIECES, PIECES)
async def test_any_check_is_passed_or_refused_and_never_crashes(kind, value, field, extract):
    for options in ({}, {"field": field}, {"extract": extract}):
        assert len((await preflight_of(check(kind, value, **options))).problems) <= 1
