"""The product works as users install it: from a wheel or a git URL, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent
UV = shutil.which("uv") or shutil.which(CHECKOUT / ".tools/uv/bin/uv")

pytestmark = [
    pytest.mark.skipif(not UV, reason="uv is missing; run `make install`"),
    pytest.mark.timeout(600),
]


def run(*command, cwd, env=None):
    finished = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def wheel(folder):
    run(UV, "build", "--wheel", "--out-dir", folder, cwd=CHECKOUT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{CHECKOUT.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=CHECKOUT).strip()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_command_runs_the_demo(source, tmp_path):
    # The locked versions, which are in uv's cache already.
    run(
        UV,
        "export",
        "--frozen",
        "--no-emit-project",
        "--no-hashes",
        "-o",
        tmp_path / "locked.txt",
        cwd=CHECKOUT,
    )
    run(UV, "venv", "--python", sys.executable, cwd=tmp_path)
    install = (UV, "pip", "install", "--python", ".venv", "--constraints", "locked.txt")
    run(*install, source(tmp_path), cwd=tmp_path)

    command = tmp_path / ".venv/bin/evalfacts"
    environment = {"PATH": os.environ["PATH"], "EVALFACTS_HOME": str(tmp_path / "home")}
    try:
        assert "red line" in run(command, "demo", cwd=tmp_path, env=environment).lower()
    finally:
        run(command, "down", cwd=tmp_path, env=environment)
