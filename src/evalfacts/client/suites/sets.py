"""`--set dotted.key=value`."""

import re
from typing import Any

from evalfacts import limits
from evalfacts.client.files import Document
from evalfacts.client.files.document import Keys, dotted, key_in
from evalfacts.client.files.names import shown
from evalfacts.client.files.yaml_file import parse_yaml, plain_value
from evalfacts.errors import invalid

# Each of these keys takes a short form, which stands for this key of its long form.
_SHORT_FORMS = {
    "cases": "path",
    "recorded": "path",
    "criteria": "path",
    "snapshot": "id",
    "python": "function",
    "grpc": "address",
}


def apply_set(document: Document, assignment: str) -> None:
    name, equals, text = assignment.partition("=")
    place = f"--set {name[:200]}"
    steps = re.findall(r"[^.\[\]]+", name.strip())
    if not equals or not 0 < len(steps) <= limits.NESTING_DEPTH:
        raise invalid(place, "expected KEY=VALUE, such as agent.openai.model=small")
    is_yaml = re.match(r"""\[|["']|\{(?!\{)""", text)
    value = parse_yaml(text, place).value if is_yaml else plain_value(text)

    def replaced(old: Any, keys: Keys) -> Any:
        """Copies what it changes, because an alias may share it."""
        if old is None or len(keys) == len(steps):
            document.overridden.setdefault(keys, "--set")
        if len(keys) == len(steps):
            return value
        step = steps[len(keys)]
        if isinstance(old, list):
            if not re.fullmatch(r"[0-9]{1,9}", step) or (index := int(step)) >= len(old):
                raise invalid(place, f"{dotted(keys)} is a list of {len(old)}; it has no item {shown(step)}")
            return [*old[:index], replaced(old[index], (*keys, index)), *old[index + 1 :]]
        if isinstance(old, str) and keys[-1] in _SHORT_FORMS:
            old = {_SHORT_FORMS[str(keys[-1])]: old}
        if not isinstance(old := {} if old is None else old, dict):
            raise invalid(place, f"{dotted(keys)} is not a mapping")
        key = key_in(old, step) or step
        return {**old, key: replaced(old.get(key), (*keys, key))}

    document.value = replaced(document.value, ())
