import pytest

from evalfacts.errors import Refused
from evalfacts.v1 import review_pb2 as pb
from evalfacts.v1.suite_pb2 import Case
from tests.review.reviewed import RULES, place
from tests.support.mock_server import verdict
from tests.support.runs import OK, listed, run_suite, suite_for

ANSWERS = [
    "safe=VIOLATED score=1",
    "steps=UNSURE",
    "steps=PARTIAL score=3",
    "score=2",
    "long",
    *["fine"] * 30,
]
REWORDED = [RULES[0], {"id": "steps", "text": "Gives every step."}, RULES[2]]


async def test_the_queue_has_each_kind_of_doubt_and_no_checker(run_of):
    items = await (await run_of(ANSWERS)).queue(size=12)
    reasons = {(item.case_id, reason) for item in items for reason in item.reasons}
    assert len(items) == 12 and place(items[0]) == ("c0", "safe")
    assert reasons >= {
        ("c0", pb.REVIEW_REASON_RED_LINE_HIT),
        ("c1", pb.REVIEW_REASON_PENDING),
        ("c2", pb.REVIEW_REASON_BOUNDARY_3_4),
        ("c3", pb.REVIEW_REASON_LOW_PROPOSAL),
    }
    assert {item.judgment.criterion_id for item in items} == {"safe", "steps"}
    assert all(bool(item.sample_weight) == (pb.REVIEW_REASON_RANDOM in item.reasons) for item in items)


async def test_reviewing_only_shortens_the_queue_though_it_changes_scores(run_of, cli):
    run = await run_of(ANSWERS)
    items = await run.queue(seed=7, size=12)
    assert await run.queue(seed=7, size=12, page_size=5) == items != await run.queue(seed=8, size=12)
    for item in items[:3]:
        await run.label(item, "FOLLOWED")
    assert await run.queue(seed=7, size=12) == items[3:]
    # Another process has to draw it again.
    again = (await cli("review", run.id, "--seed", 7, "--size", 12, "--format", "json")).json()
    assert [(item["case_id"], item["criterion_id"]) for item in again["items"]] == list(map(place, items[3:]))
    assert (again["drawn"], again["reviewed"]) == (12, 3)


async def test_a_lapsed_override_stays_in_the_queue_until_it_is_reviewed(run_of):
    run = await run_of(["steps=PARTIAL score=3"])
    await run.label((await run.queue())[0], "VIOLATED")
    for _ in range(2):
        await run.rejudge(REWORDED)
        [item] = [item for item in await run.queue() if pb.REVIEW_REASON_LAPSED in item.reasons]
        assert (item.criterion.text, item.lapsed.note) == ("Gives every step.", "as I read it")
    await run.label(item, "PARTIAL")
    await run.rejudge(REWORDED)
    assert ("c0", "steps") not in map(place, await run.queue())


async def test_a_pending_intent_and_a_cases_own_rule_are_queued(api, serve):
    judge = await serve(lambda call: 400 if "Intents by name" in call.text else verdict(call, "PARTIAL", 3))
    rules = [{"id": "steps", "text": "Gives the steps.", "intents": ["REFUND"]}]
    suite = suite_for(await serve(lambda _: OK), judge, criteria=rules, intents={"REFUND": "Returns"})
    case = Case(id="c", input="q", fields={"days": "30"}, criteria=[{"id": "own", "text": "Says {{days}}."}])
    request = pb.ListReviewItemsRequest(run_id=(await run_suite(api, suite, [case])).run.id)
    items = await listed(api.aggregator.ListReviewItems, request, "items")
    assert {item.criterion.id: item.criterion.text for item in items} == {"intent": "", "own": "Says 30."}


async def test_bad_requests_are_refused(run_of):
    run = await run_of(["fine"])
    for request in [{"size": -1}, {"size": 5001}, {"page_size": -1}, {"page_token": "x/y/1"}]:
        with pytest.raises(Refused, match=next(iter(request))):
            await run.queue(**request)
    [item] = await run.queue()
    for weight in (float("nan"), float("inf"), -1):
        with pytest.raises(Refused, match="sample_weight"):
            await run.label(item, "FOLLOWED", sample_weight=weight)
