"""What a token's holder can reach, and in whose name."""

import json
from itertools import product
from uuid import uuid4

from evalfacts.client.identity import as_recorded
from evalfacts.errors import Refused
from evalfacts.v1 import planner_pb2
from evalfacts.v1.audit_pb2 import ExportRunRequest, ListTombstonesRequest, PurgeRunRequest
from evalfacts.v1.executor_pb2 import ListRunsRequest
from evalfacts.v1.judge_pb2 import RejudgeRequest
from evalfacts.v1.suite_pb2 import MODE_EXPLORATORY, Case
from tests.access.rpcs import call, request_of
from tests.support import runs
from tests.support.guarded import guarded_stack
from tests.support.mock_server import verdict
from tests.support.refusals import refusal_of
from tests.support.runs import OK, POLITE, SAYS_OK, run_suite, suite_for

# Fields that name nothing outside a plan or a run, or that test_tokens.py covers.
NOT_GLOBAL = {"request_id", "case_ids", "cluster_ids", "block_ids", "unmet_criterion_id", "token_id"}
NOT_GLOBAL |= {"recording_hash", "snapshot_blocks_hash"}  # looked up as cases_hash is


async def furnished(guarded, serve, word):
    """A new project's admin, and what its fields would be to name its things, each of which has the word."""
    api = guarded.api(await guarded.token(word, {uuid4().hex: "admin"}))
    agent, judge = (
        await serve(lambda _: {"answer": f"ok {word}"}),
        await serve(lambda c: verdict(c, "FOLLOWED")),
    )
    name = uuid4().hex
    suite = suite_for(agent, judge, name=name, criteria=[SAYS_OK, POLITE])
    cases = [Case(id=f"{word}-{index}", input=word) for index in range(2)]
    run = (await run_suite(api, suite, cases, request_id="same")).run
    await api.judge.Rejudge(RejudgeRequest(run_id=run.id))
    evaluation = (await runs.settled(api, run.id)).evaluation.id
    attempt = (await runs.attempts_of(api, run.id))[0].id
    plan = await api.planner.GetPlan(planner_pb2.GetPlanRequest(plan_id=run.plan_id))
    revision = plan.content.suite_revision_id
    item = (await api.planner.GetRevision(planner_pb2.GetRevisionRequest(revision_id=revision))).item
    await api.planner.SaveDraft(planner_pb2.SaveDraftRequest(suite=name, cases=[Case(id="new", input=word)]))
    override = {"attempt_id": attempt, "criterion_id": "polite", "status": "STATUS_VIOLATED", "reason": "no"}
    return api, {
        **dict.fromkeys(("run_id", "baseline_run_id"), run.id),
        **dict.fromkeys(("evaluation_id", "baseline_evaluation_id"), evaluation),
        **dict.fromkeys(("plan_id", "rejudge_of_plan_id"), plan.id),
        **dict.fromkeys(("revision_id", "suite_revision_id"), revision),
        "run_ids": [run.id],
        "attempt_id": attempt[:10],
        "attempt_ids": [attempt],
        "cases_hash": item.cases_hash,
        "key": {"suite": name},
        "suites": [name],
        "overrides": [override],
    }


async def replies_to(api, rpc, fields):
    try:
        return await call(api, rpc, request_of(rpc, **fields))
    except Refused as refusal:
        assert refusal.code not in ("UNAVAILABLE", "INTERNAL"), (rpc.name, refusal)
        return []


async def test_no_rpc_reads_or_changes_another_projects_things_by_their_ids(guarded, rpcs, serve):
    owner, theirs = await furnished(guarded, serve, "confidential")
    stranger, own = await furnished(guarded, serve, "harmless")

    async def state():
        export = ExportRunRequest(run_id=theirs["run_id"], digest_only=True)
        return [
            [part.summary.digest async for part in owner.aggregator.ExportRun(export)],
            await owner.executor.ListRuns(ListRunsRequest()),
            await owner.planner.ListRevisions(planner_pb2.ListRevisionsRequest(history=True)),
            await owner.planner.ListDrafts(planner_pb2.ListDraftsRequest()),
        ]

    before, lent_pages = await state(), 0
    for rpc in rpcs:
        fields = set(rpc.input_type.fields_by_name)
        assert {name for name in fields if name.endswith(("_id", "_ids", "_hash"))} <= {*theirs, *NOT_GLOBAL}
        names = sorted(fields & set(theirs))
        rest = {"reason": "because"} if "reason" in fields else {}
        # A reply with neither the word nor the id, or a refusal of something else, would hide an open door.
        if (owned := fields & {"run_id", "plan_id"}) and rpc.name not in ("FollowPurge", "ListTombstones"):
            request = request_of(rpc, **{name: theirs[name] for name in owned}, **rest)
            assert (await refusal_of(call(stranger, rpc, request))).code == "NOT_FOUND", rpc.name
        # Each mixture of the two projects' ids and none, with at least one of theirs.
        for sources in product((theirs, own, {}), repeat=len(names)):
            mixed = {name: source[name] for name, source in zip(names, sources, strict=True) if source}
            if theirs in sources or (not mixed and rpc.name.startswith("List")):
                replies = await replies_to(stranger, rpc, {**mixed, **rest})
                assert not any(word in str(replies) for word in ("confidential", theirs["run_id"])), rpc.name
        if "page_token" in fields:
            first = {"page_size": 1, **{name: theirs[name] for name in names if not name.endswith("_ids")}}
            first |= theirs["key"] if "suite" in fields else {}
            for page in await replies_to(owner, rpc, first):
                lent_pages += bool(page.next_page_token)
                mine = {name: own.get(name, value) for name, value in first.items()}
                replies = await replies_to(stranger, rpc, {**mine, "page_token": page.next_page_token})
                assert "confidential" not in str(replies), rpc.name
    assert lent_pages >= 8 and await state() == before

    draft = planner_pb2.GetDraftRequest(key={**theirs["key"], "kind": "ITEM_KIND_CASE", "name": "new"})
    assert await owner.planner.GetDraft(draft)
    assert (await refusal_of(stranger.planner.GetDraft(draft))).code == "NOT_FOUND"

    # Each service may do its part in a purge.
    assert (
        await owner.executor.PurgeRun(PurgeRunRequest(run_id="latest", reason="asked"))
    ).actor == "confidential"
    for request in (ListTombstonesRequest(), ListTombstonesRequest(run_id=theirs["run_id"])):
        assert not (await stranger.executor.ListTombstones(request)).tombstones
    assert "confidential" not in str(await refusal_of(runs.report_of(stranger, theirs["run_id"])))


async def test_a_runners_change_waits_for_a_reviewer_and_then_runs(guarded, project, serve):
    runner = guarded.api(await guarded.token("ci", {project: "runner"}))
    reviewer = guarded.api(await guarded.token("ada", {project: "reviewer"}))
    suite = suite_for(await serve(lambda _: OK))
    refusal = await refusal_of(run_suite(runner, suite))
    assert refusal.reason == "REVIEW_REQUIRED" and "ci may not publish" in refusal.message
    assert not (await runner.planner.ListRevisions(planner_pb2.ListRevisionsRequest())).revisions

    await reviewer.planner.PublishDraft(planner_pb2.PublishDraftRequest(key={"suite": suite.name}))
    revisions = (await runner.planner.ListRevisions(planner_pb2.ListRevisionsRequest())).revisions
    assert {(each.author, each.reviewer) for each in revisions} == {("ci", "ada")}
    report = await run_suite(runner, suite)
    assert (report.run.actor, report.run.project, report.passed) == ("ci", project, 1)
    assert (await runs.report_of(runner, "latest")).run.id == report.run.id
    assert (await refusal_of(runs.report_of(reviewer, "latest"))).code == "NOT_FOUND"


async def test_a_runner_cannot_give_a_formal_run_a_judge_that_nobody_reviewed(guarded, project, serve):
    runner = guarded.api(await guarded.token("ci", {project: "runner"}))
    reviewer = guarded.api(await guarded.token("ada", {project: "reviewer"}))
    agent, lenient = await serve(lambda _: OK), await serve(lambda call: verdict(call, "FOLLOWED"))
    strict = await serve(lambda call: verdict(call, "VIOLATED"))
    formal = (await run_suite(reviewer, suite_for(agent, strict, criteria=[POLITE]))).run

    def explore(**request):
        settings = suite_for(agent, lenient, criteria=[])
        return runner.planner.CreatePlan(planner_pb2.CreatePlanRequest(exploratory=settings, **request))

    assert (await refusal_of(explore(rejudge_of_plan_id=formal.plan_id))).faults[0].place == "exploratory"
    assert (await explore(rejudge_of_plan_id=(await explore()).id)).content.suite.mode == MODE_EXPLORATORY


async def test_a_runner_reruns_and_rejudges_by_command(guarded, project, serve, cli):
    reviewer = guarded.api(await guarded.token("ada", {project: "reviewer"}))
    judge = await serve(lambda call: verdict(call, "FOLLOWED"))
    run = (await run_suite(reviewer, suite_for(await serve(lambda _: OK), judge, criteria=[POLITE]))).run
    env = guarded.environment(await guarded.token("ci", {project: "runner"}))
    for command in ("rerun", "rejudge"):
        done = await cli(command, run.id, env=env)
        assert done.returncode == 0, done.stderr


async def test_a_command_acts_in_the_tokens_project_and_name(guarded, project, serve, cli):
    judge = await serve(lambda call: verdict(call, "FOLLOWED"))
    suite = {
        "name": "log",
        "judge": {"base_url": judge.url, "model": "judge-1"},
        "agent": {"recorded": "log.csv"},
        "criteria": [POLITE],
    }
    (cli.cwd / "suite.json").write_text(json.dumps(suite))
    (cli.cwd / "log.csv").write_text("input,answer\nHi,Hello\n")
    secret = await guarded.token("ada", {project: "reviewer"})
    env = {**guarded.environment(secret), "EVALFACTS_ACTOR": "mallory"}
    run_id = (await cli("run", "suite.json", "--format", "json", env=env)).json()["run_id"]
    api = guarded.api(secret, project)
    [attempt] = await runs.attempts_of(api, run_id)

    override = ("override", attempt.id, "polite", "violated", "--reason", "Curt.")
    refused = await cli(*override, "--as", "mallory", env=env)
    assert (
        refused.returncode == 2
        and "--as: this is recorded in the name of the token's holder" in refused.stderr
    )
    done = await cli(*override, env=env)
    assert done.returncode == 0 and "mallory" not in done.stdout
    history = str(await runs.judgments_of(api, run_id))
    assert '"ada"' in history and "mallory" not in history


async def test_services_and_callers_can_still_share_one_secret(stack, project, serve):
    async with guarded_stack(stack, token="shared") as guarded:
        api = guarded.api("shared", project, "anyone")
        report = await run_suite(api, suite_for(await serve(lambda _: OK)))
        assert (report.run.actor, report.run.project, report.passed) == ("anyone", project, 1)
        recorded = await as_recorded(api, guarded.settings, "someone")
        assert recorded.actor == "someone"
        assert (await refusal_of(runs.report_of(guarded.api("other"), "latest"))).code == "UNAUTHENTICATED"
