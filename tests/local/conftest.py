import pytest

from evalfacts.local.session import stop
from evalfacts.settings import Settings


@pytest.fixture
def settings(tmp_path):
    """A home whose stack has never run, at a path that no socket could have."""
    settings = Settings(home=tmp_path / f"a home 目录 {'x' * 100}", actor="tester", idle_s=30)
    yield settings
    stop(settings)
