import asyncio
import hashlib

from evalfacts.client.api import Connection, get_all
from evalfacts.rules.canonical import canonical_json, content_hash
from evalfacts.v1 import planner_pb2 as pb
from evalfacts.v1 import suite_pb2
from tests.planner.suites import RIGHT, Planner, case, faults
from tests.support.refusals import refusal_of
from tests.support.runs import POLITE


async def test_only_changed_content_makes_revisions(planner):
    first = await planner.apply([case("a"), case("b")])
    again = await planner.apply([case("a"), case("b")])
    changed = await planner.apply([case("a"), case("b", "no")])
    back = await planner.apply([case("a"), case("b")])
    numbers = [(each.suite_revision_number, each.new_revisions) for each in (first, again, changed, back)]
    assert numbers == [(1, 4), (1, 0), (2, 2), (1, 0)]
    assert (await planner.apply([case("a"), case("b")], name="other")).new_revisions == 4


async def test_concurrent_applies_and_plans_all_succeed(planner):
    cases = [case(str(number)) for number in range(300)]
    applied = await asyncio.gather(*(planner.apply(cases) for _ in range(12)))
    assert sorted(each.new_revisions for each in applied) == [0] * 11 + [302]
    plans = await asyncio.gather(*map(planner.freeze, applied))
    assert len({plan.id for plan in plans}) == 1
    different = await asyncio.gather(*(planner.apply(cases, n=n) for n in (2, 3, 4)))
    assert sorted(each.suite_revision_number for each in different) == [2, 3, 4]


async def test_anyone_can_recompute_a_plans_hashes(planner):
    plan = await planner.plan([case(str(number)) for number in range(2500)], n=2)
    cases = await planner.cases(plan)
    assert [(entry.index, entry.case.id) for entry in cases] == [(i, str(i)) for i in range(2500)]
    lines = b"".join(canonical_json(entry) + b"\n" for entry in cases)
    assert plan.content.cases_hash == hashlib.sha256(lines).hexdigest()
    assert plan.hash == content_hash(plan.content)
    assert (plan.content.planned, plan.content.agent_calls, plan.content.judge_calls) == (5000, 5000, 0)
    page = await planner.rpc.ListPlanCases(pb.ListPlanCasesRequest(plan_id=plan.id, first_index=2499))
    assert list(page.cases) == cases[-1:]


async def test_any_change_gives_another_plan(planner):
    applied = await planner.apply()
    plan = await planner.freeze(applied)
    assert await planner.freeze(applied, n=1) == plan
    others = [await planner.freeze(applied, n=2), await planner.plan(run_type="release")]
    listed = await planner.rpc.ListPlans(pb.ListPlansRequest(suite="shop"))
    assert list(listed.plans) == [others[1], others[0], plan]


async def test_a_plan_states_every_default(planner):
    red = {"id": "leak", "text": "No leak.", "critical": True, "red_flag_type": "LEAK"}
    plan = await planner.plan(
        [case("a", criteria=[POLITE])],
        agent={"openai": {"base_url": planner.server.url, "model": "m"}},
        judge=planner.judge,
        criteria=[RIGHT, red, {**POLITE, "id": "warm", "advisory": True}],
        red_flag_types=["LEAK"],
        citations={},
    )
    suite = plan.content.suite
    assert suite.policy == suite_pb2.Policy(
        concurrency=16,
        timeout_s=120,
        on_timeout="ON_TIMEOUT_REPLACE",
        trace_mode="TRACE_MODE_FULL",
        infrastructure_error_codes=["chat_*", "embedding_*"],
    )
    assert (suite.judge.concurrency, suite.judge.timeout_s, suite.judge.max_input_chars) == (16, 120, 400_000)
    assert (suite.mode, suite.citations.support) == (suite_pb2.MODE_FORMAL, True)
    [entry] = await planner.cases(plan)
    criteria = [*suite.criteria, *entry.case.criteria]
    assert [(each.id, each.violation_score, each.check.kind) for each in criteria] == [
        ("right", 3, "contains"),
        ("leak", 1, ""),
        ("warm", 0, ""),
        ("completed", 3, "completed"),
        ("citation_integrity", 3, "citation_integrity"),
        ("citation_support", 3, ""),
        ("polite", 3, ""),
    ]
    assert len({each.revision_id for each in criteria} - {""}) == len(criteria)


async def test_built_in_checks_can_be_off(planner):
    suite = (await planner.plan(completed=False, citations={})).content.suite
    assert [each.id for each in suite.criteria] == ["right", "citation_integrity"]
    assert not suite.HasField("judge")
    assert suite.policy.on_timeout == suite_pb2.ON_TIMEOUT_FAIL


async def test_judge_calls_count_batches_and_classifying(planner):
    criteria = [{**POLITE, "id": name} for name in "xy"] + [{**POLITE, "intents": ["REFUND"]}]
    plan = await planner.plan(
        [case("known", intent="OTHER"), case("unknown")],
        n=10,
        judge={**planner.judge, "criteria_per_call": 2},
        criteria=criteria,
        intents={"REFUND": "", "OTHER": ""},
    )
    assert plan.content.judge_calls == 10 * 1 + 10 * (1 + 2)


async def test_a_derived_id_depends_on_the_input_alone(planner):
    first = list(await planner.counts(await planner.plan([case("", "x"), case("", "y")])))
    as_turn = {"messages": [{"role": "user", "content": "question "}], "fields": {"expected": "z"}}
    second = list(await planner.counts(await planner.plan([case("a"), as_turn])))
    assert first == [second[1], f"{second[1]}-2"]


async def test_n_and_k_come_from_the_request_the_case_or_the_suite(planner):
    applied = await planner.apply([case("a"), case("b", n=4, k=2)], n=10, k=9)
    assert await planner.counts(await planner.freeze(applied)) == {"a": (10, 9), "b": (4, 2)}
    assert await planner.counts(await planner.freeze(applied, n=3)) == {"a": (3, 9), "b": (3, 2)}
    assert await planner.counts(await planner.freeze(applied, n=20, k=18)) == {"a": (20, 18), "b": (20, 18)}
    assert "new K" in (await faults(planner.freeze(applied, n=20)))["k"]
    assert await planner.counts(await planner.freeze(await planner.apply(n=2), n=20)) == {"a": (20, 20)}
    assert set(await faults(planner.freeze(applied, n=0, k=-1))) == {"n", "k"}
    assert "limit" in (await faults(planner.freeze(applied, n=4_000_000, k=1)))["n"]


async def test_cases_are_chosen_by_id_and_tag(planner):
    applied = await planner.apply([case("a", tags=["smoke"]), case("b"), case("c", tags=["smoke"])])
    cases = await planner.cases(await planner.freeze(applied, tags=["smoke"]))
    assert [(entry.index, entry.case.id) for entry in cases] == [(0, "a"), (1, "c")]
    assert list(await planner.counts(await planner.freeze(applied, case_ids=["b"]))) == ["b"]
    found = await faults(planner.freeze(applied, case_ids=["a", "z"], tags=["smok"]))
    assert set(found) == {"case_ids[1]", "tags[0]"}
    assert "did you mean 'smoke'" in found["tags[0]"]
    assert "case_ids" in await faults(planner.freeze(applied, case_ids=["b"], tags=["smoke"]))


async def test_a_repeated_request_gets_its_first_result(planner):
    first = await planner.apply(request_id="apply")
    assert await planner.apply(request_id="apply") == first
    assert (await refusal_of(planner.apply([case("b")], request_id="apply"))).reason == "REQUEST_ID_REUSED"
    plan = await planner.freeze(first, request_id="plan")
    await planner.server.stop()
    assert await planner.freeze(first, request_id="plan") == plan
    assert "agent.http.url" in await faults(planner.freeze(first))


async def test_another_project_sees_nothing(planner, session):
    applied = await planner.apply()
    plan = await planner.freeze(applied)
    connection = Connection(session.settings)
    stranger = Planner(connection.api("another", "someone"), planner.server)
    for call in (
        stranger.freeze(applied),
        stranger.cases(plan),
        stranger.rows(plan, (0, 0)),
        stranger.rpc.GetPlan(pb.GetPlanRequest(plan_id=plan.id)),
        stranger.rpc.BatchGetSnapshotBlocks(pb.BatchGetSnapshotBlocksRequest(plan_id=plan.id)),
    ):
        assert (await refusal_of(call)).code == "NOT_FOUND"
    assert not (await stranger.rpc.ListPlans(pb.ListPlansRequest())).plans
    await connection.close()


async def test_snapshot_blocks_come_back_in_the_order_asked(planner):
    blocks = [{"id": f"b{number}", "text": str(number) * 400_000} for number in range(5)]
    plan = await planner.plan(blocks=blocks)
    assert plan.content.suite.agent.snapshot_blocks_hash

    async def fetch(ids):
        request = pb.BatchGetSnapshotBlocksRequest(plan_id=plan.id, block_ids=ids)
        return (await planner.rpc.BatchGetSnapshotBlocks(request)).blocks

    ids = ["b4", "no\0such", "b0", "b1", "b2", "b4"]
    assert len(await fetch(ids)) < len(ids)
    assert [block.id for block in await get_all(ids, fetch)] == ["b4", "", "b0", "b1", "b2", "b4"]


async def test_a_rejudge_plan_keeps_the_runs_cases_and_agent(planner):
    applied = await planner.apply([case("a"), case("b"), case("c")])
    base = await planner.freeze(applied, n=3, case_ids=["b", "c"])
    revised = await planner.apply(
        [case("c", "no"), case("new"), case("b")],
        agent={"openai": {"base_url": "http://elsewhere.invalid", "model": "m"}},
        criteria=[{**RIGHT, "id": "renamed"}],
    )
    await planner.server.stop()
    plan = await planner.freeze(revised, rejudge_of_plan_id=base.id)
    cases = [(e.index, e.case.id, e.case.n, e.case.fields["expected"]) for e in await planner.cases(plan)]
    assert cases == [(0, "b", 3, "yes"), (1, "c", 3, "no")]
    suite = plan.content.suite
    assert (suite.agent, suite.policy) == (base.content.suite.agent, base.content.suite.policy)
    assert (suite.criteria[0].id, plan.content.agent_calls) == ("renamed", 0)
    assert (await planner.freeze(applied, rejudge_of_plan_id=plan.id)).content.planned == 6


async def test_a_rejudge_plan_names_what_it_cannot_change(planner):
    base = await planner.plan([case(name) for name in "abcd"], n=2)
    revised = await planner.apply([case("b", input="other"), case("c", n=3), case("d", k=1)], n=2)
    found = await faults(planner.freeze(revised, rejudge_of_plan_id=base.id))
    assert {place: cause.split("'")[1] for place, cause in found.items()} == {
        "cases": "a",
        "cases[0].input": "b",
        "cases[1].n": "c",
        "cases[2].k": "d",
    }
