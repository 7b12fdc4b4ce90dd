"""promptfoo's assertions as criteria. One that no criterion means the same as raises ValueError."""

import csv
import re
from collections.abc import Iterator, Mapping
from typing import Any

from evalfacts.client.files.names import shown
from evalfacts.client.files.yaml_file import yaml_cell
from evalfacts.rules.template import render
from evalfacts.rules.text import to_text

# These have a checker of the same name, with _ for -.
_OF_TEXT = ("equals", "not-equals", "contains", "not-contains", "icontains", "not-icontains", "starts-with")
_OF_PATTERN = ("regex", "not-regex")
_OF_LIST = (
    "contains-any",
    "contains-all",
    "icontains-any",
    "icontains-all",
    "not-contains-any",
    "not-icontains-any",
)
_JUDGED = ("llm-rubric", "model-graded-closedqa")

# A cell that starts with none of promptfoo's types is text to equal, so all of them must be known.
_TYPES = """
    answer-relevance bleu classifier contains-[a-z]+ context-[a-z]+ conversation-relevance cost equals
    eval factuality finish-reason fn g-eval gleu grade guardrails i?contains(?:-all|-any)? is-html is-json
    is-refusal is-sql is-valid-[a-z-]+ is-xml javascript latency levenshtein llm-rubric max-score meteor
    model-graded-[a-z]+ moderation perplexity(?:-score)? pi python regex rouge-[nls] ruby search-rubric
    select-best similar skill-used starts-with tool-call-f1 trace-[a-z-]+ trajectory webhook word-count
"""
_CELL = re.compile(rf"((?:not-)?(?:{'|'.join(_TYPES.split())}))(?:\(([0-9.]+)\))?(?::(.*))?", re.DOTALL)


def assertion_in(cell: str) -> dict[str, Any]:
    """An `__expected` cell, such as `contains: 30 days` or `latency(500)`."""
    if not (match := _CELL.fullmatch(cell.strip())):
        return {"type": "equals", "value": cell.strip()}
    kind = "llm-rubric" if match[1] == "grade" else match[1]
    return {"type": kind, "threshold": match[2], "value": (match[3] or "").strip()}


def criteria_from(assertion: Any, variables: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """In a suite file's keys, with the assertion's type as `id`."""
    if not isinstance(assertion, dict) or not isinstance(kind := assertion.get("type"), str):
        raise ValueError(f"assert: expected an assertion with a type, not {shown(assertion)}")
    given = {key: value for key, value in assertion.items() if value not in (None, "")}
    if kind == "assert-set" and isinstance(given.get("assert"), list):
        criteria = [each for item in given.pop("assert") for each in criteria_from(item, variables)]
    else:
        criteria = [{"id": kind, **_rule(kind, given, variables)}]
    for key in given:
        if key not in ("type", "value", "weight", "metric"):
            raise _unsupported(kind, f" with {shown(key)}")
    for criterion in criteria:
        # Without a threshold every assertion must pass, unless it weighs nothing.
        if re.fullmatch(r"0(\.0*)?", to_text(given.get("weight"))):
            criterion["advisory"] = True
        yield {"category": given.get("metric"), **criterion}


def _rule(kind: str, given: dict[str, Any], variables: Mapping[str, str]) -> dict[str, Any]:
    value, checker = given.get("value"), kind.replace("-", "_")
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str) and (item.startswith(("file://", "package:")) or "{%" in item):
            raise _unsupported(kind, f" with the value {shown(item)}")
    if kind == "latency" and "threshold" in given:
        return {"check": {"number": {"max": given.pop("threshold")}, "field": "latency_ms"}}
    if kind in ("is-json", "contains-json") and value is None:
        return {"check": checker}
    if kind == "is-json":
        schema = yaml_cell("the schema of is-json", value) if isinstance(value, str) else value
        return {"check": {"json_schema": schema}}
    if kind == "equals" and isinstance(value, dict | list):
        return {"check": {"json_schema": {"const": value}}}
    if kind in _OF_LIST and isinstance(value, list):
        return {"check": {checker: value}}
    if kind not in (*_OF_TEXT, *_OF_PATTERN, *_OF_LIST, *_JUDGED, "latency", "contains-json"):
        raise _unsupported(kind, "")
    if value is None or kind == "latency":
        raise ValueError(
            f"the assertion {shown(kind)} has no {'threshold' if kind == 'latency' else 'value'}"
        )
    if not isinstance(value, str) or kind == "contains-json":
        raise _unsupported(kind, f" with {shown(value)} as its value")
    if kind in _JUDGED:
        return {"text": value}
    if kind in _OF_TEXT:
        return {"check": {checker: value}}
    # In promptfoo a variable may hold a pattern or a list, while what our templates put in is literal.
    try:
        text = render(value, variables)
    except KeyError as error:
        raise ValueError(
            f"the assertion {shown(kind)} names {shown(error.args[0])}, which is no variable"
        ) from None
    return {"check": {checker: text if kind in _OF_PATTERN else _items(text)}}


def _items(text: str) -> list[str]:
    try:
        rows = list(csv.reader(text.splitlines(), skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"{shown(text)} is not a list: {error}") from None
    return [item.strip() for row in rows for item in row if item.strip()]


def _unsupported(kind: str, how: str) -> ValueError:
    return ValueError(
        f"promptfoo's assertion {shown(kind)}{how} is not supported; put a criterion in its place"
    )
