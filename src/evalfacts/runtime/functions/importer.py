"""Which Python functions this process may run, and where it finds them."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from evalfacts.settings import Settings

_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"


class CannotImport(Exception):
    """The text says why, as a clause."""


@dataclass(frozen=True)
class Importer:
    interpreter: str = sys.executable
    folders: tuple[str, ...] = ()
    # None allows any function.
    allowed: tuple[str, ...] | None = ()

    @classmethod
    def of(cls, settings: Settings, import_path: Iterable[str]) -> Self:
        """A stranger's folders would let a listed name stand for any code on this machine."""
        folders = import_path if settings.python_functions is None else ()
        return cls(settings.python, tuple(folders), settings.python_functions)

    def arguments(self, name: str) -> list[str]:
        """What a worker needs to find the function."""
        if not re.fullmatch(f"{_DOTTED}:{_DOTTED}", name) or name.partition(":")[0].endswith(".py"):
            raise CannotImport(f"{name[:80]!r} must be module:function, such as bot:answer for bot.py")
        if self.allowed is not None and name not in self.allowed:
            raise CannotImport(f"the operator has not listed {name} in EVALFACTS_PYTHON_FUNCTIONS")
        return [name, *dict.fromkeys([*self.folders, str(Path.cwd())])]


NO_FUNCTIONS = Importer()
