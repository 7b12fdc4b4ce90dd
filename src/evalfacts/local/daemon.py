"""A background process of the local stack, which outlives the command that started it."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalfacts.errors import Refused
from evalfacts.local.locks import is_locked, locked

# PostgreSQL may have much to replay after a crash.
_START_S = 120
_STOP_S = 30


def unavailable(message: str) -> Refused:
    return Refused(message, reason="LOCAL_STACK_FAILED", code="UNAVAILABLE")


class Daemon:
    """It inherits a lock, and is running exactly while that is held: a pid alone may have been reused."""

    name: str
    stop_signal = signal.SIGTERM

    def __init__(self, root: Path) -> None:
        self.root = root
        self.lock = root / f"{self.name}.lock"
        self.log = root / f"{self.name}.log"

    def is_running(self) -> bool:
        return is_locked(self.lock)

    def is_ready(self) -> bool:
        return self.is_running()

    def pid(self) -> int:
        return int(self.lock.read_text())

    def start(self) -> None:
        raise NotImplementedError

    def launch(self, command: Sequence[str | Path], pass_fds: Sequence[int] = (), **options: Any) -> None:
        with locked(self.lock) as lock, self.log.open("ab") as log:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock, *pass_fds],
                start_new_session=True,
                **options,
            )
            self.lock.write_text(str(process.pid))

    def settle(self) -> None:
        """Waits until it is ready or gone."""
        _wait_until(lambda: self.is_ready() or not self.is_running(), _START_S)

    def failure(self) -> Refused:
        last_lines = self.log.read_text(errors="replace").splitlines()[-4:]
        return unavailable(
            "\n  ".join([f"The local {self.name} did not start. From {self.log}:", *last_lines])
        )

    def stop(self) -> None:
        for number in (self.stop_signal, signal.SIGKILL):
            if self.is_running():
                with suppress(ProcessLookupError):
                    os.kill(self.pid(), number)
            if _wait_until(lambda: not self.is_running(), _STOP_S):
                return
        raise unavailable(f"The local {self.name} (process {self.pid()}) does not stop.")


def _wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True
