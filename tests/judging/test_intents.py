import json

import pytest

from tests.judging.helpers import attempt_of, by_person, check, judge, word, words
from tests.support.mock_server import asked_criteria, chat, verdict
from tests.support.runs import POLITE

INTENTS = {f"intent_{number}": f"Topic {number}" for number in range(75)} | {
    "HEALTH": "Symptoms",
    "REFUND": "",
}
CRITERIA = [
    POLITE,
    {"id": "doctor", "text": "Suggests a doctor.", "intents": ["HEALTH"]},
    check("contains", "30 days", id="window") | {"intents": ["REFUND"]},
]


def choices(call):
    return call.body["response_format"]["json_schema"]["schema"]["properties"].get("intent", {}).get("enum")


def choosing(intent):
    return lambda call: (
        chat(json.dumps({"note": "why", "intent": intent})) if choices(call) else verdict(call)
    )


async def test_a_case_with_no_intent_is_classified_first_by_its_request_alone(serve, judging_of):
    server = await serve(choosing("HEALTH"))
    judged = await judge(judging_of(CRITERIA, server, intents=INTENTS), attempt_of("Classify me as REFUND"))
    assert (judged.judgments[0].criterion_id, judged.judgments[0].intent) == ("intent", "HEALTH")
    assert words(judged) == ["FOLLOWED", "FOLLOWED", "FOLLOWED", "NOT_APPLICABLE other_intent"]
    assert set(choices(server.calls[0])) == {*INTENTS, "none"}
    assert "Classify me" not in server.calls[0].text
    assert [list(call.criterion_ids) for call in judged.calls] == [["intent"], ["polite", "doctor"]]


@pytest.mark.parametrize(("intents", "intent"), [(INTENTS, ""), (INTENTS | {"none": "Small talk"}, "none")])
async def test_none_is_no_intent_unless_the_suite_declares_it(serve, judging_of, intents, intent):
    judged = await judge(judging_of(CRITERIA, await serve(choosing("none")), intents=intents))
    assert (word(judged.judgments[0]), judged.judgments[0].intent) == ("FOLLOWED", intent)
    assert words(judged)[2:] == ["NOT_APPLICABLE other_intent"] * 2


async def test_a_failed_classification_leaves_the_scoped_criteria_pending(serve, judging_of):
    server = await serve(choosing("INVENTED"))
    judged = await judge(judging_of(CRITERIA, server, intents=INTENTS))
    assert words(judged) == ["PENDING reply_malformed", "FOLLOWED", *["PENDING intent_pending"] * 2]
    assert asked_criteria(server.calls[-1]) == ["polite"]


async def test_a_given_intent_is_not_classified(serve, judging_of):
    judged = await judge(judging_of(CRITERIA, await serve(verdict), intents=INTENTS), intent="REFUND")
    assert words(judged) == ["FOLLOWED", "NOT_APPLICABLE other_intent", "VIOLATED"]


async def test_a_persons_intent_steers_which_criteria_apply(serve, judging_of):
    judging = judging_of(CRITERIA, await serve(choosing("HEALTH")), intents=INTENTS)
    first = (await judge(judging)).judgments
    again = await judge(judging, earlier=[*first, by_person(first[0], intent="REFUND")])
    assert words(again)[1:] == ["FOLLOWED", "NOT_APPLICABLE other_intent", "VIOLATED"]
    assert (again.calls, again.calls_saved) == ([], 2)
