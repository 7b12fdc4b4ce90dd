"""`{{field}}` in a criterion or a request body stands for a field of the case."""

import re
from collections.abc import Callable, Mapping

from evalfacts.v1.suite_pb2 import Case

_FIELD = re.compile(r"\{\{\s*([^\s{}](?:[^{}]*[^\s{}])?)\s*\}\}")


def fields_named(template: str) -> list[str]:
    return _FIELD.findall(template)


def render(template: str, values: Mapping[str, str], escape: Callable[[str], str] = str) -> str:
    """Replaces each field once. What is put in is never read as a template. Raises KeyError."""
    if "{{" not in template:
        return template
    return _FIELD.sub(lambda match: escape(values[match[1]]), template)


def case_values(case: Case) -> dict[str, str]:
    """What templates and `when` can name. For a conversation, `input` is its last user turn."""
    text = case.input or (case.turns[-1] if case.turns else "")
    text = text or next((turn.content for turn in reversed(case.messages) if turn.role == "user"), "")
    fields = case.fields  # unpacking a protobuf map takes several times as long
    return {name: fields[name] for name in fields} | {"id": case.id, "input": text, "intent": case.intent}
