import pytest

from tests.judging.helpers import NO_LEAK, attempt_of, by_person, check, judge, word, words
from tests.support.mock_server import asked_criteria, verdict
from tests.support.runs import POLITE

CRITERIA = [POLITE, NO_LEAK, check("contains", "{{word}}")]
FIELDS = {"word": "Hello", "expected": "A greeting"}


@pytest.fixture
async def server(serve):
    return await serve(verdict)


@pytest.fixture
async def first(server, judging_of):
    judgments = (await judge(judging_of(CRITERIA, server), **FIELDS)).judgments
    for judgment in judgments:
        judgment.reused_from_evaluation_id, judgment.binding_id = "e1", "old"
    return judgments


def reused(judged):
    return [judgment.criterion_id for judgment in judged.judgments if judgment.reused_from_evaluation_id]


async def test_what_cannot_change_a_judgment_costs_no_call(server, judging_of, first):
    criteria = [POLITE | {"category": "TONE", "violation_score": 2}, *CRITERIA[1:]]
    judging = judging_of(criteria, server, judge={"concurrency": 1, "timeout_s": 5})
    judged = await judge(judging, earlier=first, **FIELDS, unused="new")
    assert reused(judged) == ["polite", "no_leak", "rule"]
    assert (judged.calls, judged.calls_saved) == ([], 1)
    assert not any(judgment.binding_id for judgment in judged.judgments)


async def test_only_a_changed_criterion_is_asked(server, judging_of, first):
    judging = judging_of([POLITE | {"text": "Is very polite."}, *CRITERIA[1:]], server)
    judged = await judge(judging, earlier=first, **FIELDS)
    assert (reused(judged), judged.calls_saved) == (["no_leak", "rule"], 0)
    assert asked_criteria(server.calls[-1]) == ["polite"]


@pytest.mark.parametrize(
    ("answer", "fields", "kept"),
    [
        ("Hello.", {"expected": "A farewell"}, ["rule"]),
        ("Hello.", {"word": "Bye"}, ["polite", "no_leak"]),
        ("Hello!", {}, []),
    ],
)
async def test_changed_evidence_is_judged_again(server, judging_of, first, answer, fields, kept):
    judged = await judge(judging_of(CRITERIA, server), attempt_of(answer), first, **FIELDS | fields)
    assert reused(judged) == kept


@pytest.mark.parametrize(
    "change", [{"model": "judge-2"}, {"instructions": "Be strict."}, {"params_json": '{"seed": 1}'}]
)
async def test_a_new_judge_displaces_the_models_word_and_not_a_persons(server, judging_of, first, change):
    judged = await judge(
        judging_of(CRITERIA, server, change), earlier=[by_person(first[0]), *first], **FIELDS
    )
    assert words(judged) == ["PARTIAL", "FOLLOWED", "FOLLOWED"]
    assert (reused(judged), judged.lapsed) == (["rule"], [])
    assert asked_criteria(server.calls[-1]) == ["polite", "no_leak"]
    assert [(each.criterion_id, word(each)) for each in judged.unbound] == [("polite", "FOLLOWED")]


@pytest.mark.parametrize("status", ["STATUS_FOLLOWED", "STATUS_PENDING"])
async def test_the_same_judge_is_not_asked_what_a_person_has_settled(server, judging_of, first, status):
    first[0].status = status
    judged = await judge(judging_of(CRITERIA, server), earlier=[by_person(first[0]), *first], **FIELDS)
    assert (words(judged)[0], judged.calls) == ("PARTIAL", [])
    assert [each.status for each in judged.unbound] == [first[0].status]


async def test_a_new_checker_version_and_a_pending_judgment_are_not_reused(server, judging_of, first):
    first[0].status, first[2].evaluator_version = "STATUS_PENDING", "0"
    assert reused(await judge(judging_of(CRITERIA, server), earlier=first, **FIELDS)) == ["no_leak"]


async def test_a_persons_word_lapses_with_its_rule(server, judging_of, first):
    people = [by_person(first[0]), by_person(first[1])]
    judged = await judge(judging_of([POLITE | {"text": "Is curt."}], server), earlier=people, **FIELDS)
    assert (words(judged), judged.lapsed) == (["FOLLOWED"], people)
