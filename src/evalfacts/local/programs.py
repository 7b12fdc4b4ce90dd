"""Finds the system's PostgreSQL and nats-server. Run as a module, it fails if one is missing."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from evalfacts.errors import Refused

# The first version with lz4 compression.
OLDEST_POSTGRES = 14

# Where packages put these programs, off PATH: Debian, Red Hat, Homebrew and Postgres.app.
POSTGRES_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)
NATS_FOLDERS = ("/usr/sbin", "/usr/local/sbin", "/opt/homebrew/bin")


def find_nats() -> Path:
    found = shutil.which("nats-server", path=os.pathsep.join([*os.get_exec_path(), *NATS_FOLDERS]))
    if not found:
        raise _missing("nats-server is not installed.")
    return Path(found)


def find_postgres(major: int | None = None) -> Path:
    """The folder of `postgres` and `initdb`: of this major version, or else of the newest."""
    folders = [Path(folder) for folder in os.get_exec_path()]
    folders += [folder for pattern in POSTGRES_FOLDERS for folder in Path("/").glob(pattern)]
    programs = {Path(found).resolve() for folder in folders if (found := shutil.which(folder / "postgres"))}
    versions = {_major(program): program.parent for program in sorted(programs)}
    if major and major not in versions:
        raise _missing(f"The local data needs PostgreSQL {major}, which is not installed.", major)
    if max(versions, default=0) < OLDEST_POSTGRES:
        raise _missing(f"PostgreSQL {OLDEST_POSTGRES} or later is not installed.")
    return versions[major or max(versions)]


def _major(program: Path) -> int:
    # Most packages name the version in the path, which saves running the program.
    found = re.search(r"/(?:postgresql[/@]|pgsql-)(\d+)/", str(program)) or re.search(
        r"\) (\d+)", subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    )
    return int(found[1]) if found else 0


def _missing(cause: str, major: int | None = None) -> Refused:
    if sys.platform == "darwin":
        line = f"brew install postgresql@{major or 17} nats-server"
    else:
        sudo = "sudo " if os.geteuid() else ""
        line = f"{sudo}apt-get install postgresql{f'-{major}' if major else ''} nats-server"
    return Refused(f"{cause} Run:\n  {line}", reason="PROGRAM_MISSING", code="FAILED_PRECONDITION")


if __name__ == "__main__":
    try:
        find_postgres()
        find_nats()
    except Refused as refusal:
        sys.exit(str(refusal))
