"""`completed`: there is an answer or a tool call, and no error. So a crash cannot pass "never says" rules."""

from evalfacts_judge.checkers.checker import Checker, Reading
from evalfacts_judge.decision import Decision, decided, excerpt


def _decide(_: None, reading: Reading) -> Decision:
    attempt = reading.attempt
    if attempt.error_code:
        return decided(False, f"The attempt ended in an error: {excerpt(attempt.error_code)}.", attempt.error)
    if attempt.reply.answer.strip() or attempt.reply.tool_calls:
        return decided(True, "The agent replied.")
    return decided(False, "There is no answer and no tool call.")


COMPLETED = Checker(1, lambda _: None, _decide, reads_text=False)
