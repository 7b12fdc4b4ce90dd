"""Under root every other test takes root's way of running PostgreSQL, so this one takes the usual way."""

import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import evalfacts

# Root's own Python may be closed to other users. Starting the servers needs only the standard library.
PYTHON = "/usr/bin/python3"
START_AND_STOP = """
from pathlib import Path
from evalfacts.local.stack import Stack

stack = Stack(Path("home").absolute(), 30)
with stack.in_use():
    stack.finish_start(stack.begin_start())
    print(stack.postgres.is_ready(), stack.nats.is_ready())
print(stack.stop())
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests already run as an ordinary user")
def test_an_ordinary_user_can_start_and_stop_the_stack():
    if not shutil.which(PYTHON) or subprocess.run([PYTHON, "-P", "-c", ""]).returncode:
        pytest.skip(f"{PYTHON} is missing or older than 3.11")
    user = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, user.pw_uid, user.pw_gid)
        shutil.copytree(Path(evalfacts.__file__).parent, f"{folder}/evalfacts")
        finished = subprocess.run(
            [PYTHON, "-c", START_AND_STOP],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "PYTHONPATH": folder},
            user=user.pw_uid,
            group=user.pw_gid,
            extra_groups=[],
            capture_output=True,
            text=True,
        )
    assert finished.stdout.split() == ["True", "True", "True"], finished.stderr
