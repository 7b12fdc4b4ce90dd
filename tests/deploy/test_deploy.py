"""What can be checked of an installation without the programs of `make k8s-check`."""

import base64
import os
import re
import subprocess

import asyncpg
import pytest

from evalfacts.local.session import admin_url
from evalfacts.local.stack import Stack
from evalfacts.runtime.offer_file import read_offer
from evalfacts.runtime.storage import scram
from evalfacts.runtime.storage.migrate import migrate
from evalfacts.settings import SERVICES
from tests.deploy.manifests import K8S, team_certificate
from tests.support.guarded import free_addresses
from tests.support.refusals import refusal_of


def test_the_proxy_has_a_route_to_every_service():
    routes = dict(re.findall(r"^ +(~\S+|default) +(\w+);", (K8S / "base/proxy/nginx.conf").read_text(), re.M))
    for service in SERVICES:
        method = f"/evalfacts.v1.{service.title()}/Any"
        matched = [routes[key] for key in routes if key[0] == "~" and re.match(key[1:], method)]
        assert (matched or [routes["default"]]) == [service]


def test_the_shipped_offers_are_valid_and_only_dev_offers_anything():
    offers = {path.parent.name: set(read_offer(path)) for path in K8S.rglob("offer.yaml")}
    assert offers == {"base": set(), "production": set(), "dev": {"*"}}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"folder": "."}, "left alone"),
        ({"host": "https://evals.example.com"}, "HOST must be"),
        ({"nats": "tls://nats:4222"}, "NATS must be"),
        ({"authorities": "team.key"}, "is not a PEM file of certificates"),
        ({"url": "postgresql://owner:p@ss@db/evalfacts"}, "%40"),
        ({"url": ""}, "Usage:"),
    ],
)
def test_make_secrets_refuses_bad_input_before_it_writes(tmp_path, change, cause):
    team_certificate(tmp_path, "db")
    given = {"folder": "new", "host": "evals", "nats": "nats:4222", "authorities": "team-ca.crt"} | change
    environment = {**os.environ, "EVALFACTS_DATABASE_URL": given.pop("url", "postgresql://a:b@db/evalfacts")}
    command, before = [K8S / "overlays/production/make-secrets", *given.values()], set(tmp_path.iterdir())
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 2 and cause in done.stderr
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("login", ["u:se?same@{}/db", "{}/db?password=sesame", "u@{}/db?password=a@sesame"])
async def test_a_database_error_shows_no_password(login):
    [address] = free_addresses(1)
    message = str(await refusal_of(migrate(f"postgresql://{login.format(address)}")))
    assert "Cannot use PostgreSQL" in message and "same" not in message


@pytest.fixture
async def owner(stack):
    connection = await asyncpg.connect(admin_url(stack))
    yield connection
    await connection.close()


def stored_password(owner):
    return owner.fetchval("select rolpassword from pg_authid where rolname = 'evalfacts_judge'")


def salt_of(verifier):
    return base64.b64decode(re.split("[$:]", verifier)[2])


async def test_migrating_sets_a_new_password_that_postgres_cannot_log(stack, owner, monkeypatch):
    monkeypatch.setenv("EVALFACTS_JUDGE_DATABASE_PASSWORD", password := "it's 100% sesame")
    assert await migrate(f"{admin_url(stack)}&log_statement=ddl") == []
    log = Stack(stack.home, stack.idle_s).postgres.log.read_text()
    assert "alter role evalfacts_judge password" in log and "sesame" not in log
    stored = await stored_password(owner)
    assert stored == scram.verifier(password, salt_of(stored), 4096)

    monkeypatch.setenv("EVALFACTS_JUDGE_DATABASE_PASSWORD", given := scram.verifier("new", b"salt", 4096))
    await migrate(admin_url(stack))
    assert await stored_password(owner) == given


async def test_a_password_that_looks_like_an_md5_hash_is_a_password(stack, owner, monkeypatch):
    monkeypatch.setenv("EVALFACTS_JUDGE_DATABASE_PASSWORD", password := "md5" + "0f" * 16)
    await migrate(admin_url(stack))
    stored = await stored_password(owner)
    assert stored == scram.verifier(password, salt_of(stored), 4096)


# Plain; mapped and normalised; mapped to nothing; prohibited; unassigned; right to left, and mixed with it.
@pytest.mark.parametrize(
    "password",
    ["a\\b\t", "Ⅸ\xa0e\u0301\xad", "\xad", "Ⅸ\x07", "Ⅸ😀", "א\xa0ב", "א\xa01", "אⅨב"],
)
async def test_a_verifier_is_the_one_that_postgres_would_make(owner, password):
    await owner.execute(f"alter role evalfacts_judge password '{password}'")
    theirs = await stored_password(owner)
    assert scram.verifier(password, salt_of(theirs), 4096) == theirs
