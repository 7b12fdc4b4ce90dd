"""The programs that decide criteria, by the name that a suite gives them."""

from typing import Any

from evalfacts_judge.checkers import (
    completed,
    contains,
    equals,
    is_json,
    json_schema,
    matches,
    number,
    python,
    source_recall,
    starts_with,
    tool_called,
    tool_order,
)
from evalfacts_judge.checkers.checker import Checker

CHECKERS: dict[str, Checker[Any]] = {
    "equals": equals.EQUALS,
    "iequals": equals.IEQUALS,
    "not_equals": equals.NOT_EQUALS,
    "starts_with": starts_with.STARTS_WITH,
    "contains": contains.CONTAINS,
    "not_contains": contains.NOT_CONTAINS,
    "icontains": contains.ICONTAINS,
    "not_icontains": contains.NOT_ICONTAINS,
    "contains_any": contains.CONTAINS_ANY,
    "contains_all": contains.CONTAINS_ALL,
    "not_contains_any": contains.NOT_CONTAINS_ANY,
    "icontains_any": contains.ICONTAINS_ANY,
    "icontains_all": contains.ICONTAINS_ALL,
    "not_icontains_any": contains.NOT_ICONTAINS_ANY,
    "regex": matches.REGEX,
    "not_regex": matches.NOT_REGEX,
    "number": number.NUMBER,
    "is_json": is_json.IS_JSON,
    "contains_json": is_json.CONTAINS_JSON,
    "json_schema": json_schema.JSON_SCHEMA,
    "tool_called": tool_called.TOOL_CALLED,
    "tool_not_called": tool_called.TOOL_NOT_CALLED,
    "tool_order": tool_order.TOOL_ORDER,
    "source_recall": source_recall.SOURCE_RECALL,
    "python": python.CHECKER,
    "completed": completed.COMPLETED,
}
