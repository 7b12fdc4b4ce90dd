"""YAML with the types of version 1.2, built from libyaml's events so that nothing is respelled."""

import re
from pathlib import Path
from typing import Any

import yaml

from evalfacts import limits
from evalfacts.client.files.document import Document, Keys
from evalfacts.client.files.names import shown
from evalfacts.client.files.text import open_text
from evalfacts.errors import Refused, invalid
from evalfacts.rules.text import Unquoted

_NULLS = frozenset(["", "~", "null", "Null", "NULL"])
# A number with a leading zero, such as 007, is text.
_LITERAL = re.compile(
    r"true|True|TRUE|false|False|FALSE|[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?"
)
_TAGS = frozenset(
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq")
)
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def plain_value(text: str) -> Any:
    """What text means in YAML when it has no quotes."""
    if text in _NULLS:
        return None
    return Unquoted(text) if _LITERAL.fullmatch(text) else text


def read_yaml(path: Path) -> Document:
    with open_text(path, limits.DOCUMENT_BYTES) as file:
        return parse_yaml(file.read(), str(path))


def parse_yaml(text: str, name: str) -> Document:
    try:
        return _Builder(text, name).build()
    except yaml.MarkedYAMLError as error:
        line = (error.problem_mark.line + 1) if error.problem_mark else 1
        start = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        tab = "; indent with spaces, not tabs" if re.search(r"^ *\t", text, re.MULTILINE) else ""
        raise invalid(f"{name}:{line}", f"broken YAML: {error.problem}{start}{tab}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(max(error.character, 0))), 0)) + 1
        raise invalid(f"{name}:{line}", f"broken YAML: {error.reason}") from None
    except UnicodeError:
        raise invalid(name, "broken YAML: it has a character that is not Unicode") from None


def yaml_cell(name: str, cell: str) -> Any:
    """Raises ValueError, which makes a table's row unusable."""
    try:
        return parse_yaml(cell, name).value
    except Refused as refusal:
        raise ValueError(f"{name}: {refusal.faults[0].cause}") from None


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Builder:
    def __init__(self, text: str, name: str) -> None:
        self._events = yaml.parse(text, _Loader)
        self._document = Document(name)
        # Each anchor's value, expanded size and height.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._size = self._aliased = self._deepest = 0

    def build(self) -> Document:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value = self._value(event, ())
                if value is not None and self._document.value is not None:
                    raise self._refusal(event, "a second YAML document starts here; a file holds one")
                self._document.value = self._document.value if value is None else value
        return self._document

    def _refusal(self, event: Any, cause: str) -> Refused:
        return invalid(f"{self._document.name}:{_line(event)}", cause)

    def _reach(self, event: Any, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > limits.NESTING_DEPTH:
            raise self._refusal(event, f"values are nested more than {limits.NESTING_DEPTH} deep")

    def _value(self, event: Any, keys: Keys) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, keys)
        if event.tag and event.tag not in _TAGS:
            raise self._refusal(event, f"the tag {shown(event.tag)} is not supported; put text in quotes")
        size, deepest, self._deepest = self._size, self._deepest, 0
        self._reach(event, len(keys))
        self._size += 16
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            quoted = event.tag.endswith(":str") if event.tag else event.style
            value = event.value if quoted else plain_value(event.value)
        else:
            value = self._list(keys) if isinstance(event, yaml.SequenceStartEvent) else self._mapping(keys)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size, self._deepest - len(keys)
        self._deepest = max(self._deepest, deepest)
        return value

    def _alias(self, event: Any, keys: Keys) -> Any:
        if event.anchor not in self._anchors:
            raise self._refusal(event, f"the alias {shown(event.anchor)} has no complete anchor before it")
        value, size, height = self._anchors[event.anchor]
        self._reach(event, len(keys) + height)
        self._size += size
        self._aliased += size
        if self._aliased > limits.YAML_ALIAS_CHARS:
            limit = limits.YAML_ALIAS_CHARS // limits.MIB
            raise self._refusal(event, f"aliases expand to more than the limit of {limit} MiB")
        return value

    def _list(self, keys: Keys) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            inner = (*keys, len(items))
            self._document.lines[inner] = _line(event)
            items.append(self._value(event, inner))
        return items

    def _mapping(self, keys: Keys) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._refusal(event, "a key must be text; put a value that starts with {{ in quotes")
            key, inner = event.value, (*keys, event.value)
            if key in own:
                first = self._document.lines[inner]
                raise self._refusal(event, f"the key {shown(key)} is already on line {first}")
            self._document.lines[inner] = _line(event)
            self._size += len(key)
            value = self._value(next(self._events), inner)
            if key != "<<" or event.style:
                own[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise self._refusal(event, "<< takes a mapping or a list of mappings")
                for name, item in source.items():
                    merged.setdefault(name, item)
        return merged | own if merged else own
