"""`tool_order`: the agent made these calls in this order, with any others around them."""

from evalfacts_judge.checkers.checker import Checker, Reading
from evalfacts_judge.checkers.tool_called import Call, parse_calls
from evalfacts_judge.decision import Decision, decided, excerpt


def _decide(wanted: list[Call], reading: Reading) -> Decision:
    calls = reading.attempt.reply.tool_calls
    trace, later, after = ", ".join(call.name for call in calls), iter(calls), ""
    for step in wanted:
        if not any(map(step.fits, later)):
            return decided(False, f"The agent did not call {step}{after}.", trace)
        after = f" after {step}"
    return decided(True, f"The agent called {excerpt(', then '.join(map(str, wanted)))}.", trace)


TOOL_ORDER = Checker(1, parse_calls, _decide, reads_text=False)
