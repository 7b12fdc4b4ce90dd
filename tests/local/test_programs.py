import pytest

from evalfacts.cli import stack as commands
from evalfacts.cli.commands.options import Format
from evalfacts.errors import Refused
from evalfacts.local import programs
from evalfacts.local.session import local_servers
from evalfacts.local.stack import Stack


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Hides the system's programs. `install(version)` puts a `postgres` that tells that version on PATH."""
    monkeypatch.setattr(programs, "POSTGRES_FOLDERS", ())
    monkeypatch.setattr(programs, "NATS_FOLDERS", ())
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(version):
        folder = tmp_path / version
        folder.mkdir()
        (folder / "postgres").write_text(f"#!/bin/sh\necho 'postgres (PostgreSQL) {version} (Debian)'\n")
        (folder / "postgres").chmod(0o755)
        monkeypatch.setenv("PATH", str(folder), prepend=":")
        return folder

    return install


@pytest.mark.parametrize("find", [programs.find_postgres, programs.find_nats])
def test_a_missing_program_is_refused_with_the_line_that_installs_it(install, find):
    with pytest.raises(
        Refused, match=r"not installed. Run:\n.*(apt-get|brew) install postgresql.* nats-server$"
    ):
        find()


def test_a_postgres_that_is_too_old_counts_as_missing(install):
    install("9.6.24")
    with pytest.raises(Refused, match="14 or later"):
        programs.find_postgres()


def test_new_data_gets_the_newest_postgres_and_old_data_its_own(install):
    newer, older = install("17.2"), install("15.8")
    assert programs.find_postgres() == newer
    assert programs.find_postgres(15) == older


async def test_data_of_a_version_that_is_not_installed_is_refused(settings):
    data = Stack(settings.home, settings.idle_s).postgres.folder / "data"
    data.mkdir(parents=True)
    (data / "PG_VERSION").write_text("99\n")
    with pytest.raises(Refused, match=r"needs PostgreSQL 99.*\n.*install postgresql.99"):
        async with local_servers(settings):
            pass


async def test_without_local_servers_serve_and_migrate_name_the_settings(settings, monkeypatch):
    data = Stack(settings.home, settings.idle_s).postgres.folder / "data"
    data.mkdir(parents=True)
    (data / "PG_VERSION").write_text("99\n")
    monkeypatch.setenv("EVALFACTS_HOME", str(settings.home))
    with pytest.raises(
        Refused, match=r"^Set EVALFACTS_DATABASE_URL and EVALFACTS_NATS_URL\. .*\n.*not installed"
    ):
        await commands.serve("planner", "", Format.TEXT)
    with pytest.raises(Refused, match=r"^Set EVALFACTS_DATABASE_URL\. "):
        await commands.migrate(Format.TEXT)
