"""File locks. The kernel frees one when its last holder dies, so none is ever stale."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[int]:
    """Gives the descriptor. A child that inherits it holds the lock for as long as it lives.

    Without `wait`, raises BlockingIOError if the lock is taken.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield descriptor
    finally:
        os.close(descriptor)


def is_locked(path: Path, *, by_anyone: bool = False) -> bool:
    """Whether a process holds it alone or, with `by_anyone`, at all."""
    try:
        with locked(path, shared=not by_anyone, wait=False):
            return False
    except BlockingIOError:
        return True
