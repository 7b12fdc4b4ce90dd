"""`starts_with`: the text begins with some words, apart from the space before them."""

from evalfacts_judge.checkers.checker import BadCheck, Checker, Operand, Reading
from evalfacts_judge.decision import Decision, decided, quoted


def _parse(operand: Operand) -> str:
    if not (text := operand.text().lstrip()):
        raise BadCheck("the text to look for is empty")
    return text


def _decide(wanted: str, reading: Reading) -> Decision:
    starts = reading.text.lstrip().startswith(wanted)
    verb = "starts" if starts else "does not start"
    return decided(starts, f"{reading.name} {verb} with {quoted(wanted)}.", reading.text)


STARTS_WITH = Checker(1, _parse, _decide)
