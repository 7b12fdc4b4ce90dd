"""A promptfoo test as a case: its variables are fields, and its assertions criteria."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from evalfacts.client.files.names import folded, shown
from evalfacts.client.suites.assertions import assertion_in, criteria_from
from evalfacts.client.suites.columns import decoded, is_blank
from evalfacts.rules.case_ids import numbered
from evalfacts.rules.text import to_text

Row = dict[str, Any]

# Keys of a test that change what is run, or what passes.
_SETTINGS = ("threshold", "provider", "providers", "providerOutput", "assertScoringFunction")
_UNSUPPORTED = re.compile(r"__(threshold|provider|assertscoring|config|options).*")


def flattened(row: Row) -> Row:
    """A test in YAML or JSON, with the columns that it would have in a CSV."""
    variables = row.get("vars")
    if not isinstance(variables, dict) and not isinstance(row.get("assert"), list):
        return row
    if not isinstance(variables, dict | None):
        raise ValueError(f"promptfoo's vars are not read from {shown(variables)}; write them in the test")
    flat = {f"__{key}" if key in (*_SETTINGS, "description") else key: value for key, value in row.items()}
    if isinstance(flat.get("options"), dict):
        for key, value in flat.pop("options").items():
            flat[f"__{key}" if key in ("prefix", "suffix") else f"__options.{key}"] = value
    for name, value in (variables or {}).items():
        if isinstance(value, list) and value and isinstance(value[0], str):
            raise ValueError(
                f"promptfoo makes a test of each item of vars.{name[:80]}; write those tests out"
            )
    return flat | (variables or {})


def asserting(others: Row, mapped: Collection[str]) -> list[str]:
    """The columns that hold assertions."""
    return [
        name
        for name, value in others.items()
        if (name == "assert" and isinstance(value, list | dict)) or folded(name).startswith("__expected")
        if name not in mapped
    ]


def adopt_test(known: Row, others: Row, mapped: Collection[str]) -> None:
    """`mapped` are the names whose meaning the suite has stated itself."""
    special = {folded(name): name for name in others if name.startswith("__") and name not in mapped}
    if not special and "assert" not in others and not isinstance(others.get("vars"), dict):
        return
    for key, name in special.items():
        if _UNSUPPORTED.fullmatch(key) and not is_blank(others[name]):
            raise ValueError(f"promptfoo's {shown(name.removeprefix('__'))} is not supported")
    assertions: list[Any] = []
    for name in asserting(others, mapped):
        if not is_blank(value := others.pop(name)):
            cell = [assertion_in(to_text(value))] if name != "assert" else [value]
            assertions += value if name == "assert" and isinstance(value, list) else cell
    variables = {name: to_text(value) for name, value in (others | known).items()}
    for name, text in variables.items():
        if text.startswith("file://"):
            raise ValueError(f"promptfoo reads {shown(name)} from a file; put its text in the test")
    metric, description, prefix, suffix = (
        others.pop(special[key]) if key in special else None
        for key in ("__metric", "__description", "__prefix", "__suffix")
    )
    if description:
        others.setdefault("description", description)
    if (prefix or suffix) and not is_blank(known.get("input")):
        if not isinstance(known["input"], str):
            raise ValueError("promptfoo's prefix and suffix need an input that is text")
        known["input"] = to_text(prefix) + known["input"] + to_text(suffix)
    criteria = [each for item in assertions for each in criteria_from(item, variables)]
    repeats = Counter[str]()
    for criterion in criteria:
        criterion.update(
            id=numbered(f"assert-{criterion['id']}", repeats), category=criterion["category"] or metric
        )
    if criteria:
        own = [] if is_blank(known.get("criteria")) else decoded("criteria", known["criteria"])
        known["criteria"] = [*(own if isinstance(own, list) else [own]), *criteria]
