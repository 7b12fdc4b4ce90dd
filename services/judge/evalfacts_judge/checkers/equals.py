"""`equals` and its kin: text as typed, less the space around it; any other JSON value by its meaning."""

from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any

from evalfacts_judge.checkers.checker import BadCheck, Checker, Operand, Reading
from evalfacts_judge.decision import Decision, decided, quoted


def same(found: Any, wanted: Any, fold: Callable[[str], str] = str) -> bool:
    """Whether two JSON values are equal. A number or boolean that was found also equals its spelling."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        return found.keys() == wanted.keys() and all(same(found[key], wanted[key], fold) for key in found)
    if isinstance(found, list) and isinstance(wanted, list):
        return len(found) == len(wanted) and all(same(a, b, fold) for a, b in zip(found, wanted, strict=True))
    if isinstance(found, bool):
        return str(found).lower() == str(wanted).lower()
    if isinstance(found, int | float):
        try:
            return Decimal(str(found)) == Decimal(str(wanted))
        except InvalidOperation:
            return False
    if isinstance(found, str) and isinstance(wanted, str):
        return fold(found) == fold(wanted)
    return bool(found == wanted)


def _checker(*, fold: Callable[[str], str] = str, forbidden: bool = False) -> Checker[Operand]:
    def decide(operand: Operand, reading: Reading) -> Decision:
        wanted = operand.text().strip()
        if isinstance(reading.value, dict | list):
            try:
                equal = same(reading.value, operand.json(), fold)
            except BadCheck:
                equal = False
        else:
            equal = fold(reading.text.strip()) == fold(wanted) or same(reading.value, wanted)
        note = f"{reading.name} {'is' if equal else 'is not'} {quoted(wanted)}."
        return decided(equal != forbidden, note, reading.text)

    return Checker(1, lambda operand: operand, decide, every_turn=forbidden)


EQUALS = _checker()
IEQUALS = _checker(fold=str.casefold)
NOT_EQUALS = _checker(forbidden=True)
