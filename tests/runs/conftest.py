import pytest


@pytest.fixture
async def replica(cli, session, monkeypatch):
    """`await replica(service)` starts `evalfacts serve` in the test's pool, with REPLICA as its name."""
    monkeypatch.setenv("REPLICA", "the test")

    async def start(service, name="replica", **env):
        environment = {
            "EVALFACTS_ADDRESS": session.address,
            "EVALFACTS_DATABASE_URL": session.settings.database_url,
            "EVALFACTS_NATS_URL": session.settings.nats_url,
            "EVALFACTS_POOLS": session.pool,
            "EVALFACTS_LISTEN": f"{session.address}.{service}.{name}",
            "REPLICA": name,
        }
        process = await cli.start("serve", service, env={**environment, **env})
        assert await process.stdout.readline(), await process.stderr.read()
        return process

    return start
