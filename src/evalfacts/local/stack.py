"""A private PostgreSQL and nats-server under one home, shared by that home's commands.

Two locks order everything. Each command holds `users` shared, and the stack stops only with `users` held
alone. Whoever starts or stops a daemon holds `control`.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from evalfacts.errors import Refused
from evalfacts.local.daemon import Daemon, unavailable
from evalfacts.local.locks import is_locked, locked
from evalfacts.local.nats import Nats
from evalfacts.local.postgres import Postgres

# A socket's path stops at about 100 bytes, and goes into URLs unquoted.
_FIT_FOR_SOCKETS = re.compile(r"[A-Za-z0-9_./-]{1,72}")


class Keeper(Daemon):
    """Restarts a server that dies while the stack is in use, and stops the stack when it is idle."""

    name = "keeper"

    def __init__(self, root: Path, idle_s: float) -> None:
        super().__init__(root)
        self.idle_s = idle_s

    def command(self, action: str) -> list[str]:
        arguments = [action, str(self.root.parent), str(self.idle_s)]
        return [sys.executable, "-P", "-m", "evalfacts.local.keeper", *arguments]

    def start(self) -> None:
        self.launch(self.command("watch"))


class Stack:
    def __init__(self, home: Path, idle_s: float) -> None:
        self.root = home / "stack"
        self.users = self.root / "users.lock"
        self.control = self.root / "control.lock"
        self.postgres = Postgres(self.root)
        self.nats = Nats(self.root)
        self.keeper = Keeper(self.root, idle_s)
        # The slowest to start is first, and the others start while it gets ready. The keeper is next, so
        # that it is there to stop the first if the last cannot be run.
        self.daemons = (self.postgres, self.keeper, self.nats)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Nothing stops the stack during this block."""
        _closed_directory(self.root)
        with locked(self.users, shared=True) as descriptor:
            os.utime(descriptor)  # the keeper would miss a short command
            yield

    def head_start(self) -> None:
        """For a command that will need the stack, and has much to load and read first."""
        with self.in_use():
            self.begin_start()

    def begin_start(self) -> "subprocess.Popen[bytes] | None":
        """Does not wait: whoever holds `control` is likely to be starting the stack already."""
        with suppress(BlockingIOError), locked(self.control, wait=False) as control:
            return self._starter(control)
        return None

    def finish_start(self, starter: "subprocess.Popen[bytes] | None") -> None:
        """Given what `begin_start` returned, waits until all is up. The stack must be in use."""
        if not starter:
            # If another's start has failed, one of our own will say why.
            with locked(self.control) as control:
                starter = self._starter(control)
        if starter:
            errors, _ = starter.communicate()
            if starter.returncode:
                raise unavailable(errors.decode(errors="replace").strip())

    def _starter(self, control: int) -> "subprocess.Popen[bytes] | None":
        """Unless all is up, runs `start` in a process that Ctrl-C does not reach. It inherits `control`."""
        if all(daemon.is_ready() for daemon in self.daemons):
            return None
        # The daemons live long, and have no use for the caller's secrets.
        inherited = ("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH")
        environment = {name: os.environ[name] for name in inherited if name in os.environ}
        return subprocess.Popen(
            self.keeper.command("start"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**environment, "LC_ALL": "C"},
            cwd="/",
            umask=0o077,
            pass_fds=[control],
            start_new_session=True,
        )

    def start(self) -> None:
        """Starts what is not running, and waits for it. The caller holds `control`."""
        for daemon in self.daemons:
            daemon.settle()
            if not daemon.is_running():
                daemon.start()
        for daemon in self.daemons:
            daemon.settle()
            if not daemon.is_ready():
                raise daemon.failure()

    def stop(self) -> bool:
        """Returns whether anything was running."""
        if not self.root.exists():
            return False
        _closed_directory(self.root)
        try:
            with locked(self.control), locked(self.users, wait=False):
                was_running = any(daemon.is_running() for daemon in self.daemons)
                self.keeper.stop()
                self.stop_servers()
                return was_running
        except BlockingIOError:
            message = "Another evalfacts command is using the local stack. End it first."
            raise Refused(message, reason="LOCAL_STACK_IN_USE", code="FAILED_PRECONDITION") from None

    def stop_servers(self) -> None:
        """The caller holds both locks."""
        self.nats.stop()
        self.postgres.stop()
        for leftover in self.root.glob("*.sock"):
            leftover.unlink()
        if (link := self.short_root()) != self.root:
            link.unlink()

    def is_in_use(self) -> bool:
        """The caller holds `control`, or `stop` could take this look for a user."""
        return is_locked(self.users, by_anyone=True)

    def short_root(self) -> Path:
        """A path to the stack's directory that suits sockets: its own, or a link to it."""
        if _FIT_FOR_SOCKETS.fullmatch(str(self.root)):
            return self.root
        # Not TMPDIR, which may itself be long.
        links = Path(f"/tmp/evalfacts-{os.geteuid()}")
        _closed_directory(links)
        link = links / sha256(bytes(self.root)).hexdigest()[:16]
        with suppress(FileExistsError):
            link.symlink_to(self.root)
        return link

    def database_url(self) -> str:
        return Postgres(self.short_root()).url()


def _closed_directory(path: Path) -> None:
    """Makes sure of a directory that only this user can enter. It is all that guards the sockets."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.lstat()
        if status.st_uid != os.geteuid():
            raise unavailable(f"{path} belongs to another user. Set EVALFACTS_HOME to a directory of yours.")
        if status.st_mode & 0o077:
            path.chmod(0o700)
    except OSError as error:
        raise unavailable(f"Cannot use {path}: {error.strerror}. Set EVALFACTS_HOME elsewhere.") from None
