import asyncio
from dataclasses import replace
from datetime import timedelta

import asyncpg
import pytest

from evalfacts import limits
from evalfacts.local.session import admin_url, connect
from evalfacts.runtime.host import hosting
from evalfacts.v1 import access_pb2 as pb
from evalfacts.v1.aggregator_pb2 import WatchRunRequest
from evalfacts.v1.executor_pb2 import ListRunsRequest
from evalfacts_planner import token_store
from tests.support.guarded import SERVICE_TOKENS, free_addresses
from tests.support.refusals import refusal_of
from tests.support.runs import OK, listed, start_run, suite_for

ADMIN = "the-first-administrator"


def who(guarded, secret):
    return guarded.api(secret).access.WhoAmI(pb.WhoAmIRequest())


async def test_a_secret_is_given_once_and_stored_nowhere(guarded, stack, project):
    request = pb.CreateTokenRequest(request_id=project, name="ada", roles={project: pb.ROLE_READER})
    first, again = [await guarded.access.CreateToken(request) for _ in range(2)]
    assert again.token == first.token == await who(guarded, first.secret) and not again.secret
    assert first.token.expire_time - first.token.create_time == timedelta(days=90)

    database = await asyncpg.connect(admin_url(stack))
    tokens = await database.fetchval("select string_agg(t::text, '') from planner.tokens t")
    replies = await database.fetchval("select string_agg(response, '') from planner.requests")
    await database.close()
    stored = tokens.encode() + replies
    assert stored.count(first.token.id.encode()) == 2 and first.secret[-32:].encode() not in stored


@pytest.mark.parametrize(
    ("place", "change"),
    [
        ("name", {"name": ""}),
        ("name", {"name": "ada\n"}),
        ("name", {"name": "a\u202eb"}),
        ("roles", {"roles": {}}),
        ("roles", {"roles": {"a b": pb.ROLE_READER}}),
        ("roles", {"roles": {f"p{index}": pb.ROLE_READER for index in range(65)}}),
        ("roles['a']", {"roles": {"a": 9}}),
        ("roles['a']", {"roles": {"a": pb.ROLE_UNSPECIFIED}}),
        ("lifetime", {"lifetime": {}}),
        ("lifetime", {"lifetime": {"seconds": -1}}),
        ("lifetime", {"lifetime": {"seconds": 2**62}}),
    ],
)
async def test_a_bad_request_for_a_token_names_the_field(guarded, place, change):
    request = pb.CreateTokenRequest(**{"name": "ada", "roles": {"a": pb.ROLE_READER}, **change})
    assert (await refusal_of(guarded.access.CreateToken(request))).faults[0].place == place


async def test_a_projects_admin_manages_that_projects_tokens_and_no_others(guarded, project):
    access = guarded.api(await guarded.token("lead", {project: "admin", "other": "reviewer"})).access
    made = await access.CreateToken(pb.CreateTokenRequest(name="ci", roles={project: pb.ROLE_ADMIN}))
    assert made.token.created_by == "lead"
    for beyond in ("other", "*"):
        request = pb.CreateTokenRequest(name="x", roles={project: pb.ROLE_READER, beyond: pb.ROLE_READER})
        assert (await refusal_of(access.CreateToken(request))).code == "PERMISSION_DENIED"

    foreign = await guarded.token("stranger", {project: "reader", "other": "reader"})
    assert await listed(access.ListTokens, pb.ListTokensRequest(page_size=1), "tokens") == [made.token]
    for secret in (foreign, SERVICE_TOKENS["judge"]):
        request = pb.RevokeTokenRequest(token_id=(await who(guarded, secret)).id)
        assert (await refusal_of(access.RevokeToken(request))).code == "NOT_FOUND"

    revoked = await access.RevokeToken(pb.RevokeTokenRequest(token_id=made.token.id[:8]))
    assert revoked.revoked_by == "lead"
    assert not (await access.ListTokens(pb.ListTokensRequest())).tokens
    assert (await access.ListTokens(pb.ListTokensRequest(include_ended=True))).tokens == [revoked]


async def test_a_token_cannot_make_one_that_outlasts_it(guarded, project):
    secret = await guarded.token("visitor", {project: "admin"}, lifetime={"seconds": 3600})
    request = pb.CreateTokenRequest(name="visitor", roles={project: pb.ROLE_ADMIN})
    made = await guarded.api(secret).access.CreateToken(request)
    assert made.token.expire_time == (await who(guarded, secret)).expire_time


async def test_a_service_refuses_its_own_token_once_that_is_revoked(guarded, stack, quick_checks):
    leaked = "a-leaked-secret-of-the-planner"
    await token_store.register(admin_url(stack), {"planner": leaked})
    await guarded.revoke(leaked)
    await token_store.register(admin_url(stack), SERVICE_TOKENS)
    [address] = free_addresses(1)
    replica = replace(guarded.settings, listen=address, addresses={"planner": address}, token=leaked)
    async with hosting(["planner"], replica, work=False), connect(replica, work=False) as session:
        assert (await refusal_of(session.api.access.WhoAmI(pb.WhoAmIRequest()))).code == "UNAUTHENTICATED"


async def test_there_is_a_limit_to_the_tokens_in_force(guarded, monkeypatch):
    monkeypatch.setattr(limits, "API_TOKENS", len(SERVICE_TOKENS))
    assert (await refusal_of(guarded.token("one more", {"a": "reader"}))).code == "RESOURCE_EXHAUSTED"


async def test_a_projects_admin_cannot_use_up_the_tokens_of_others(guarded, project, monkeypatch):
    monkeypatch.setattr(limits, "PROJECT_TOKENS", 3)
    other = f"{project}-other"
    access = guarded.api(await guarded.token("ada", {project: "admin", other: "admin"})).access

    def create(*projects):
        roles = dict.fromkeys(projects, pb.ROLE_READER)
        return access.CreateToken(pb.CreateTokenRequest(name="one more", roles=roles))

    await create(project)
    last = await create(project)
    refusal = await refusal_of(create(other, project))
    assert refusal.code == "RESOURCE_EXHAUSTED" and f"project {project} has" in refusal.message
    await create(other)
    await access.RevokeToken(pb.RevokeTokenRequest(token_id=last.token.id))
    await create(project)
    assert await guarded.token("from the operator", {project: "reader"})


async def test_revoking_a_token_ends_its_open_watch(guarded, project, serve, quick_checks):
    answer = asyncio.Event()

    async def agent(call):
        await answer.wait()
        return OK

    secret = await guarded.token("ada", {project: "reviewer"})
    api = guarded.api(secret)
    run = await start_run(api, suite_for(await serve(agent)))
    updates = api.aggregator.WatchRun(WatchRunRequest(run_id=run.id))
    await anext(updates)
    await guarded.revoke(secret)

    async def rest():
        return [update async for update in updates]

    assert (await refusal_of(rest())).code == "UNAUTHENTICATED"
    answer.set()


async def test_changing_a_registered_token_rotates_it(guarded, stack, quick_checks, monkeypatch):
    async def register(**tokens):
        return await token_store.register(admin_url(stack), tokens)

    def as_judge(secret):
        return guarded.api(secret, "*").executor.ListRuns(ListRunsRequest(page_size=1))

    old, new = SERVICE_TOKENS["judge"], "the-second-secret-of-the-judge"
    assert await register(judge=old, admin=f"{ADMIN}-1") == ["admin"]
    assert await register(judge=new, admin=f"{ADMIN}-2") == ["judge", "admin"]
    assert (await refusal_of(who(guarded, f"{ADMIN}-1"))).code == "UNAUTHENTICATED"
    assert (await who(guarded, f"{ADMIN}-2")).roles == {"*": pb.ROLE_ADMIN}
    # Replicas with the old one go on while they are replaced.
    await as_judge(old), await as_judge(new)
    assert (await who(guarded, old)).HasField("expire_time")

    monkeypatch.setattr(token_store, "HANDOVER", timedelta())
    assert await register(judge=old) == ["judge"]
    assert not (await who(guarded, old)).HasField("expire_time")
    assert (await refusal_of(as_judge(new))).code == "UNAUTHENTICATED"

    await guarded.revoke(f"{ADMIN}-2")
    assert await register(admin=f"{ADMIN}-2") == []
    assert (await refusal_of(who(guarded, f"{ADMIN}-2"))).code == "UNAUTHENTICATED"
    assert "already the token of evalfacts-judge" in str(await refusal_of(register(executor=old)))


async def test_the_commands_lead_from_migrate_to_a_revoked_token(guarded, cli, project, quick_checks):
    short = await cli("migrate", env={"EVALFACTS_ADMIN_TOKEN": "admin"})
    assert short.returncode == 2 and "EVALFACTS_ADMIN_TOKEN: must have at least 16" in short.stderr
    migrated = await cli("migrate", "--format", "json", env={"EVALFACTS_ADMIN_TOKEN": ADMIN})
    assert migrated.json() == {"migrated": [], "registered": ["admin"]}

    admin = guarded.environment(ADMIN)
    made = await cli("token", "create", "艾达", "--role", f"{project}=admin", "--expires", "2h", env=admin)
    ada = guarded.environment(made.stdout.strip())
    assert f"of 艾达: admin in {project}; expires" in made.stderr

    capped = await cli("token", "create", "ci", "--role", "runner", "--format", "json", env=ada)
    assert "ends when your own" in capped.stderr and "ends when your own" not in made.stderr
    ci = capped.json()
    assert (ci["roles"], ci["created_by"]) == ({project: "runner"}, "艾达")
    me = await cli("token", "whoami", "--format", "json", env=guarded.environment(ci.pop("secret")))
    assert me.json() == ci
    assert (await cli("token", "revoke", ci["id"][:8], env=ada)).returncode == 0
    tokens = (await cli("token", "list", "--all", "--format", "json", env=ada)).json()
    assert [(each["name"], each["state"]) for each in tokens] == [("ci", "revoked"), ("艾达", "active")]
