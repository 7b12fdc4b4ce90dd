"""`is_json` and `contains_json`: the text is JSON, or has a JSON object somewhere in it."""

import regex

from evalfacts_judge.checkers import patterns
from evalfacts_judge.checkers.checker import JSON, BadCheck, Checker, Operand, Reading, parse_json
from evalfacts_judge.decision import Decision, decided

_OBJECT_START = regex.compile(r'\{\s*+["}]')


def _no_value(operand: Operand) -> None:
    if operand.text().lower() not in ("", "true"):
        raise BadCheck("it takes no value but true; for a schema, use json_schema")


def _is_json(_: None, reading: Reading) -> Decision:
    try:
        if reading.value is None or isinstance(reading.value, str):
            parse_json(reading.text)
    except ValueError as error:
        return decided(False, f"{reading.name} is not JSON: {error}.", reading.text)
    return decided(True, f"{reading.name} is JSON.")


def _contains_json(_: None, reading: Reading) -> Decision:
    text = reading.text
    while start := patterns.search(_OBJECT_START, text):
        try:
            _value, end = JSON.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            text = text[start.start() + 1 :]
        else:
            return decided(True, f"{reading.name} contains a JSON object.", text[start.start() : end])
    return decided(False, f"{reading.name} contains no JSON object.", reading.text)


IS_JSON = Checker(1, _no_value, _is_json)
CONTAINS_JSON = Checker(1, _no_value, _contains_json)
