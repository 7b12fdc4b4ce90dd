"""A file's values as a message. The descriptors drive it, so a new proto field needs no code here."""

import math
import re
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from evalfacts.client.files import Document
from evalfacts.client.files.document import Keys, dotted
from evalfacts.client.files.json_file import from_cell
from evalfacts.client.files.names import folded, shown, snake, suggestion
from evalfacts.errors import Fault, Refused
from evalfacts.rules.message_json import is_map
from evalfacts.rules.text import json_text, to_text
from evalfacts.v1.suite_pb2 import Check

_OUTPUT_ONLY = re.compile(r"revision_id|.*_hash")
_TRUTH = {
    **dict.fromkeys(["true", "yes", "y", "on", "1", "是"], True),
    **dict.fromkeys(["false", "no", "n", "off", "0", "否"], False),
}
_FLOATS = (FieldDescriptor.CPPTYPE_DOUBLE, FieldDescriptor.CPPTYPE_FLOAT)

Problems = list[tuple[Keys, str]]


@cache
def file_keys(descriptor: Any) -> dict[str, Any]:
    """The fields that a file may set, by their names in a file."""
    fields = (field for field in descriptor.fields if not _OUTPUT_ONLY.fullmatch(field.name))
    return {field.name.removesuffix("_json"): field for field in fields}


def file_word(member: Any) -> str:
    """An enum's value as a file spells it: MODE_FORMAL as `formal`."""
    prefix = member.type.values[0].name.removesuffix("UNSPECIFIED")
    return str(member.name.removeprefix(prefix).lower())


def refuse(document: Document, problems: Problems) -> None:
    if problems:
        faults = [Fault(document.place(keys), cause) for keys, cause in problems[:20]]
        if len(problems) > len(faults):
            faults.append(Fault("…", f"and {len(problems) - len(faults):,} more"))
        raise Refused(f"{document.name} is not valid.", reason="INVALID_INPUT", faults=faults)


def fill_row(message: Message, value: Any) -> None:
    """Raises the first problem as ValueError, which makes a table's row unusable."""
    problems: Problems = []
    fill(message, value, (), problems)
    if problems:
        raise ValueError(f"{dotted(problems[0][0])}: {problems[0][1]}")


def named(value: Any, valid: Collection[str], keys: Keys, problems: Problems) -> dict[str, Any]:
    """A mapping's values under their valid names. A null is the same as no key."""
    if not isinstance(value, dict):
        problems.append(
            (keys, f"expected a mapping with keys such as {next(iter(valid))}, not {shown(value)}")
        )
        return {}
    names = {folded(name): name for name in valid}
    values: dict[str, Any] = {}
    for key, item in value.items():
        name = names.get(folded(key))
        if name is None:
            problems.append(((*keys, key), f"unknown key; {suggestion(key, valid)}"))
        elif name in values:
            problems.append(((*keys, key), f"{name} is given twice"))
        elif item is not None:
            values[name] = item
    return values


def fill(message: Message, value: Any, keys: Keys, problems: Problems) -> None:
    fields = file_keys(message.DESCRIPTOR)
    for name, item in named(value, fields, keys, problems).items():
        try:
            _set(message, fields[name], item, (*keys, name), problems)
        except ValueError as error:
            problems.append(((*keys, name), str(error)))


def _set(message: Message, field: Any, value: Any, keys: Keys, problems: Problems) -> None:
    oneof = field.containing_oneof
    if oneof and (other := message.WhichOneof(oneof.name)):
        raise ValueError(f"{other} is given too; keep one of them")
    target = getattr(message, field.name)
    if is_map(field):
        _set_map(target, field, value, keys, problems)
    elif field.is_repeated:
        for index, item in enumerate(value if isinstance(value, list) else [value]):
            if field.message_type:
                fill(target.add(), item, (*keys, index), problems)
            else:
                target.append(_scalar(field, item))
    elif isinstance(target, Check):
        fill(target, _check(value), keys, problems)
    elif field.message_type:
        switch = _TRUTH.get(to_text(value).lower()) if field.name in ("citations", "stream") else None
        if switch is not False:
            target.SetInParent()
            fill(target, {} if switch else value, keys, problems)
    else:
        setattr(message, field.name, _scalar(field, value))


def _set_map(target: Any, field: Any, value: Any, keys: Keys, problems: Problems) -> None:
    if field.name == "intents" and not isinstance(value, dict):
        value = dict.fromkeys(map(text, value if isinstance(value, list) else [value]), "")
    if not isinstance(value, dict):
        raise ValueError(f"expected a mapping, not {shown(value)}")
    item_field = field.message_type.fields_by_name["value"]
    for key, item in value.items():
        try:
            if item_field.message_type:
                fill(target[to_text(key)], item, (*keys, key), problems)
            elif field.name in ("headers", "query") and isinstance(item, dict):
                variable = named(item, ["env"], (*keys, key), problems).get("env")
                if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text(variable)):
                    raise ValueError("expected {env: NAME}, with the name of an environment variable")
                target[to_text(key)] = f"${{{variable}}}"
            else:
                target[to_text(key)] = _scalar(item_field, item)
        except ValueError as error:
            problems.append(((*keys, key), str(error)))


def _check(value: Any) -> dict[str, Any]:
    """`{contains: x, field: f}` in the shape of the message."""
    if isinstance(value, str) and re.fullmatch(r"\w+", value):
        return {"kind": snake(value)}
    if not isinstance(value, dict):
        raise ValueError(f"expected a mapping such as {{contains: text}}, not {shown(value)}")
    options = [name for name in file_keys(Check.DESCRIPTOR) if name not in ("kind", "value")]
    kinds = [key for key in value if snake(key) not in options]
    if len(kinds) != 1:
        found = " and ".join(map(shown, kinds[:5])) or "none"
        raise ValueError(
            f"expected one checker, such as contains, beside {' and '.join(options)}; found {found}"
        )
    [kind] = kinds
    if value[kind] is None:
        raise ValueError(f'{shown(kind)} has no value; write "null", or text that starts with #, in quotes')
    rest = {key: item for key, item in value.items() if key != kind}
    return {**rest, "kind": snake(kind), "value": to_text(value[kind])}


def text(value: Any) -> str:
    if isinstance(value, dict | list):
        raise ValueError(f"expected text, not {shown(value)}; put text that has ': ', [ or {{ in quotes")
    return to_text(value)


def _scalar(field: Any, value: Any) -> Any:
    if field.name.endswith("_json"):
        value = from_cell(value)
        if not isinstance(value, dict | list):
            raise ValueError(f"expected a mapping, not {shown(value)}")
        return json_text(value)
    if field.cpp_type == FieldDescriptor.CPPTYPE_STRING:
        return text(value)
    word = to_text(value).strip()
    if field.enum_type:
        _, *members = field.enum_type.values
        for member in members:
            if folded(word) in (folded(file_word(member)), folded(member.name.lower())):
                return member.number
        raise ValueError(f"{shown(value)} is not allowed; {suggestion(word, map(file_word, members))}")
    if field.cpp_type == FieldDescriptor.CPPTYPE_BOOL:
        if word.lower() not in _TRUTH:
            raise ValueError(f"expected true or false, not {shown(value)}")
        return _TRUTH[word.lower()]
    if field.cpp_type in _FLOATS:
        return _number(word, value, "a number", math.isfinite)
    limit = 2**31 if field.cpp_type == FieldDescriptor.CPPTYPE_INT32 else 2**53
    if abs(number := _number(word, value, "a whole number", float.is_integer)) >= limit:
        raise ValueError(f"{shown(value)} is too large")
    return int(number)


def _number(word: str, value: Any, kind: str, is_right: Callable[[float], bool]) -> float:
    try:
        if is_right(float(word)):
            return float(word)
    except ValueError:
        pass
    raise ValueError(f"expected {kind}, not {shown(value)}")
