"""The programs that decide criteria, by the name that a suite gives them."""

from typing import Any

from evalfacts_judge.checkers import completed, contains, equals, json_schema, matches, number, tool_called
from evalfacts_judge.checkers.checker import Checker

CHECKERS: dict[str, Checker[Any]] = {
    "equals": equals.EQUALS,
    "contains": contains.CONTAINS,
    "not_contains": contains.NOT_CONTAINS,
    "icontains": contains.ICONTAINS,
    "not_icontains": contains.NOT_ICONTAINS,
    "contains_any": contains.CONTAINS_ANY,
    "contains_all": contains.CONTAINS_ALL,
    "regex": matches.REGEX,
    "not_regex": matches.NOT_REGEX,
    "number": number.NUMBER,
    "json_schema": json_schema.JSON_SCHEMA,
    "tool_called": tool_called.TOOL_CALLED,
    "tool_not_called": tool_called.TOOL_NOT_CALLED,
    "completed": completed.COMPLETED,
}
