import sys
import textwrap

import pytest


@pytest.fixture
def start_python(cli):
    """The client has an event loop of its own and gRPC wants one in a process, so scripts run apart."""

    async def start(script, **environment):
        (cli.cwd / "script.py").write_text(textwrap.dedent(script))
        return await cli.start("script.py", program=sys.executable, env=environment)

    return start


@pytest.fixture
def python(cli, start_python):
    async def run(script, **environment):
        done = await cli.finish(await start_python(script, **environment))
        assert done.returncode == 0, done.stderr
        return done

    return run
