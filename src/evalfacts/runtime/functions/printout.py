"""Where a function's process prints.

A user's own prints to their terminal. Under `serve` it may print a conversation or the operator's secrets,
so that is dropped, unless the operator is debugging.
"""

import fcntl
import logging
import os
import subprocess
import tempfile
from collections.abc import Iterable

from evalfacts import limits
from evalfacts.rules.redaction import Redactor

log = logging.getLogger(__name__)

# Far more is read than is logged, so that no cut leaves half a secret.
_READ_BYTES, _LOGGED_CHARS = limits.MIB, 20_000


class Printout:
    def __init__(self, name: str, *, shared: bool) -> None:
        self._name, self._file = name, None
        self.descriptor = subprocess.DEVNULL if shared else 2  # Standard output is the command's result.
        if shared and log.isEnabledFor(logging.DEBUG):
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            self.descriptor = self._file.fileno()
            fcntl.fcntl(self.descriptor, fcntl.F_SETFL, os.O_APPEND)  # It is emptied while in use.

    def log(self, secrets: Iterable[str]) -> None:
        """What was printed since the last time, in one piece, since a secret may span lines."""
        if self._file and (printed := os.pread(self.descriptor, _READ_BYTES, 0)):
            self._file.truncate(0)
            text = Redactor(secrets).error(printed.decode(errors="replace"))
            log.debug("%s printed: %s", self._name, text[:_LOGGED_CHARS].rstrip())

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None
