"""A YAML or JSON file's value, and the line of each part of it."""

from dataclasses import dataclass, field
from typing import Any

from evalfacts.client.files.names import folded

# The keys and indexes that lead to a value.
Keys = tuple[str | int, ...]


def dotted(keys: Keys) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key[:80]}" for key in keys).removeprefix(".")


def key_in(mapping: dict[str, Any], name: str) -> str | None:
    """The mapping's own spelling of a name."""
    return name if name in mapping else next((key for key in mapping if folded(key) == folded(name)), None)


@dataclass
class Document:
    name: str
    value: Any = None
    lines: dict[Keys, int] = field(default_factory=dict)
    # Values that did not come from the file, and where they came from.
    overridden: dict[Keys, str] = field(default_factory=dict)
    # It was built in Python, so its values have key paths and no lines.
    in_code: bool = False

    def source(self, keys: Keys) -> str:
        """`file:line` of a value, or of the nearest one around it. Keys may be in any spelling."""
        found: Keys = ()
        value, source = self.value, self.name
        for wanted in keys:
            if isinstance(value, dict):
                if wanted == 0:
                    continue  # A single value stands for a list of one.
                key: str | int | None = key_in(value, str(wanted))
            else:
                key = wanted if isinstance(value, list) and wanted in range(len(value)) else None
            if key is None:
                break
            found, value = (*found, key), value[key]
            if found in self.overridden:
                return self.overridden[found]
            if found in self.lines:
                source = f"{self.name}:{self.lines[found]}"
        return source

    def place(self, keys: Keys) -> str:
        return f"{self.source(keys)}: {dotted(keys)}" if keys else self.name
