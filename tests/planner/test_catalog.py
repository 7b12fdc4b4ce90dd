import pytest

from evalfacts.client.api import Connection, pages
from evalfacts.v1 import planner_pb2 as pb
from evalfacts.v1.suite_pb2 import MODE_EXPLORATORY
from tests.planner.suites import RIGHT, Planner, case, faults
from tests.support.refusals import refusal_of
from tests.support.runs import POLITE

SUITE = pb.ItemKey(suite="shop", kind=pb.ITEM_KIND_SUITE)
EVERYTHING = pb.ItemKey(suite="shop")


def case_key(name):
    return pb.ItemKey(suite="shop", kind=pb.ITEM_KIND_CASE, name=name)


@pytest.fixture
async def reviewer(session, project, planner):
    connection = Connection(session.settings)
    yield Planner(connection.api(project, "reviewer"), planner.server)
    await connection.close()


async def save(planner, **request):
    return (await planner.rpc.SaveDraft(pb.SaveDraftRequest(suite="shop", **request))).drafts


def publish(planner, key, **request):
    return planner.rpc.PublishDraft(pb.PublishDraftRequest(key=key, **request))


def get(planner, key, number=0):
    return planner.rpc.GetRevision(pb.GetRevisionRequest(key=key, number=number))


async def retire(planner, key):
    request = pb.RetireRevisionRequest(revision_id=(await get(planner, key)).id, reason="out of date")
    return await planner.rpc.RetireRevision(request)


async def drafts(planner):
    request = pb.ListDraftsRequest(page_size=2)
    return [draft.key.name async for page in pages(planner.rpc.ListDrafts, request) for draft in page.drafts]


async def require_review(planner):
    settings = {"second_reviewer_required": True}
    await planner.rpc.UpdateProjectSettings(pb.UpdateProjectSettingsRequest(settings=settings))


def explore(planner, **options):
    return planner.rpc.CreatePlan(pb.CreatePlanRequest(exploratory=planner.suite(criteria=[]), **options))


async def test_a_draft_is_edited_at_will_and_published_once(planner, reviewer):
    await save(planner, cases=[case("a", "first")])
    await save(planner, cases=[case("a", "second")], note="why", case_origins={"a": "attempt 7"})
    draft = await planner.rpc.GetDraft(pb.GetDraftRequest(key=case_key("a")))
    assert (await refusal_of(get(planner, case_key("a")))).code == "NOT_FOUND"
    await publish(reviewer, case_key("a"), hash=draft.hash[:12])
    revision = await get(planner, case_key("a"))
    assert (revision.number, revision.hash, revision.item) == (1, draft.hash, draft.item)
    credit = (revision.author, revision.reviewer, revision.note, revision.origin)
    assert credit == ("tester", "reviewer", "why", "attempt 7")
    assert await save(planner, cases=[case("a", "second")]) == 0
    assert (await refusal_of(publish(reviewer, case_key("a")))).reason == "DRAFT_NOT_FOUND"


async def test_a_draft_that_changed_after_it_was_read_is_not_published(planner, reviewer):
    await save(planner, cases=[case("a")])
    seen = await reviewer.rpc.GetDraft(pb.GetDraftRequest(key=case_key("a")))
    await save(planner, cases=[case("a", "swapped")])
    assert (await refusal_of(publish(reviewer, case_key("a"), hash=seen.hash))).reason == "DRAFT_CHANGED"


async def test_undoing_an_edit_withdraws_only_ones_own_draft(planner, reviewer):
    await planner.apply([case("a"), case("b")])
    await save(planner, cases=[case("a", "mine")])
    await save(reviewer, cases=[case("b", "theirs")])
    assert await save(planner, cases=[case("a"), case("b")]) == 0
    assert await drafts(planner) == ["b"]


async def test_bad_drafts_are_refused_whole(planner):
    call = save(planner, cases=[case("a"), case("a")], criteria=[{"id": "intent", "text": "x"}], note="\0")
    assert set(await faults(call)) == {"cases[1].id", "criteria[0].id", "note"}
    assert await drafts(planner) == []


async def test_history_keeps_every_revision_and_marks_the_current_one(planner):
    for source in ("policy 1", "policy 2", "policy 1"):
        await planner.apply(criteria=[{**RIGHT, "source_ref": source}], note=source)
    key = pb.ItemKey(suite="shop", kind=pb.ITEM_KIND_CRITERION)
    request = pb.ListRevisionsRequest(key=key, history=True, page_size=1)
    found = [each async for page in pages(planner.rpc.ListRevisions, request) for each in page.revisions]
    assert [(each.number, each.item.criterion.source_ref, each.current) for each in found] == [
        (1, "policy 1", True),
        (2, "policy 2", False),
    ]
    assert list((await planner.rpc.ListRevisions(pb.ListRevisionsRequest(key=key))).revisions) == found[:1]
    [summary] = (await planner.rpc.ListSuites(pb.ListSuitesRequest())).suites
    assert summary == pb.SuiteSummary(name="shop", revisions=2, cases=1, criteria=1)


async def test_with_a_second_reviewer_required_applying_only_drafts(planner, reviewer):
    await planner.apply([case("a"), case("b")])
    await require_review(planner)
    cases = [case("a"), case("b", "no"), *(case(f"new-{n}") for n in range(1200))]
    refused = await refusal_of(planner.apply(cases))
    assert refused.reason == "REVIEW_REQUIRED"
    assert "evalfacts catalog publish shop" in refused.message
    # Trying the suite out does not make the reviewer an author.
    await refusal_of(reviewer.apply(cases))
    for key in (SUITE, EVERYTHING, case_key("b")):
        assert (await refusal_of(publish(planner, key))).code == "PERMISSION_DENIED"
    await save(planner, cases=[case("unrelated")])

    published = await publish(reviewer, SUITE)
    assert (published.published, published.revision_number) == (1202, 2)
    assert await drafts(planner) == ["unrelated"]
    applied = await planner.apply(cases)
    assert (applied.suite_revision_id, applied.new_revisions) == (published.revision_id, 0)
    assert (await planner.freeze(applied)).content.case_count == 1202

    assert (await planner.apply([case("a"), case("b")])).suite_revision_number == 1
    assert (await get(planner, SUITE)).number == 2


async def test_a_suites_draft_cannot_carry_its_reviewers_own_case(planner, reviewer):
    await require_review(planner)
    await save(reviewer, cases=[case("a")])
    await save(planner, definition=planner.suite(), cases=[case("a")])
    assert (await refusal_of(publish(reviewer, SUITE))).reason == "OWN_DRAFT"
    assert await drafts(planner) == ["a", "right", "shop"]


async def test_a_suites_draft_needs_the_drafts_that_it_was_saved_with(planner):
    assert await save(planner, definition=planner.suite(), cases=[case("a"), case("b")]) == 4
    await save(planner, cases=[case("a", "edited")])
    await planner.rpc.DiscardDraft(pb.DiscardDraftRequest(key=case_key("b")))
    for key in (SUITE, EVERYTHING):
        assert set(await faults(publish(planner, key))) == {"case 'a'", "case 'b'"}
    assert not (await planner.rpc.ListRevisions(pb.ListRevisionsRequest())).revisions


async def test_a_retired_revision_enters_no_new_plan(planner):
    applied = await planner.apply([case("a"), case("b")])
    old = await planner.freeze(applied)
    assert (await retire(planner, case_key("b"))).retirement.actor == "tester"
    assert "out of date" in (await faults(planner.freeze(applied)))["cases[1]"]
    assert list(await planner.counts(await planner.freeze(applied, case_ids=["a"]))) == ["a"]
    assert list(await planner.counts(await explore(planner))) == ["a"]
    assert list(await planner.counts(old)) == ["a", "b"]
    assert (await planner.freeze(applied, rejudge_of_plan_id=old.id)).content.rejudge_of_plan_id == old.id
    assert (await refusal_of(retire(planner, case_key("b")))).reason == "REVISION_RETIRED"

    await retire(planner, SUITE)
    await retire(planner, pb.ItemKey(suite="shop", kind=pb.ITEM_KIND_CRITERION, name="right"))
    assert set(await faults(planner.freeze(applied, case_ids=["a"]))) == {"suite_revision_id", "criteria[0]"}


async def test_an_exploratory_plan_takes_what_is_published(planner):
    red = {
        "id": "leak",
        "check": {"kind": "not_contains", "value": "x"},
        "critical": True,
        "red_flag_type": "LEAK",
    }
    await save(planner, cases=[case("a", intent="REFUND", criteria=[red]), case("b", "")], criteria=[RIGHT])
    assert "cases" in await faults(explore(planner))
    await publish(planner, EVERYTHING)
    await save(planner, cases=[case("draft")], criteria=[POLITE])
    assert "'b' has an empty field" in (await faults(explore(planner)))["cases[1]"]

    plan = await explore(planner, case_ids=["a"], n=2)
    suite = plan.content.suite
    assert (suite.mode, plan.content.suite_revision_id) == (MODE_EXPLORATORY, "")
    assert [each.id for each in suite.criteria] == ["right", "completed"]
    assert (list(suite.red_flag_types), list(suite.intents)) == (["LEAK"], ["REFUND"])
    [entry] = await planner.cases(plan)
    owner = await planner.rpc.GetRevision(
        pb.GetRevisionRequest(revision_id=entry.case.criteria[0].revision_id)
    )
    assert owner.id == entry.revision_id


async def test_the_catalog_is_its_projects_own(planner, session):
    await planner.apply()
    await save(planner, cases=[case("b")])
    revision = await get(planner, SUITE)
    connection = Connection(session.settings)
    stranger = Planner(connection.api("another", "someone"), planner.server)
    for call in (
        get(stranger, SUITE),
        publish(stranger, EVERYTHING),
        stranger.rpc.GetRevision(pb.GetRevisionRequest(revision_id=revision.id)),
        stranger.rpc.RetireRevision(pb.RetireRevisionRequest(revision_id=revision.id, reason="x")),
    ):
        assert (await refusal_of(call)).code == "NOT_FOUND"
    request = pb.ListSuiteContentsRequest(cases_hash=revision.item.cases_hash)
    assert not (await stranger.rpc.ListSuiteContents(request)).cases
    assert await drafts(stranger) == []
    await connection.close()
