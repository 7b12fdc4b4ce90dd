"""`equals`: text as typed, apart from the space around it; any other JSON value by its meaning."""

from decimal import Decimal, InvalidOperation
from typing import Any

from evalfacts_judge.checkers.checker import BadCheck, Checker, Operand, Reading
from evalfacts_judge.decision import Decision, decided, quoted


def same(found: Any, wanted: Any) -> bool:
    """Whether two JSON values are equal. A number or boolean that was found also equals its spelling."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        return found.keys() == wanted.keys() and all(same(found[key], wanted[key]) for key in found)
    if isinstance(found, list) and isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(same, found, wanted))
    if isinstance(found, bool):
        return str(found).lower() == str(wanted).lower()
    if isinstance(found, int | float):
        try:
            return Decimal(str(found)) == Decimal(str(wanted))
        except InvalidOperation:
            return False
    return bool(found == wanted)


def _decide(operand: Operand, reading: Reading) -> Decision:
    wanted = operand.text().strip()
    if isinstance(reading.value, dict | list):
        try:
            equal = same(reading.value, operand.json())
        except BadCheck:
            equal = False
    else:
        equal = reading.text.strip() == wanted or same(reading.value, wanted)
    return decided(equal, f"{reading.name} {'is' if equal else 'is not'} {quoted(wanted)}.", reading.text)


EQUALS = Checker(1, lambda operand: operand, _decide)
