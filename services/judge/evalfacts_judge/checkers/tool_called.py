"""`tool_called` and `tool_not_called`: whether the agent called a tool, by name or with some arguments."""

from typing import Any, NamedTuple

from evalfacts.rules.reply import json_text
from evalfacts.v1.agent_pb2 import ToolCall
from evalfacts_judge.checkers.checker import BadCheck, Checker, Operand, Reading
from evalfacts_judge.checkers.equals import same
from evalfacts_judge.checkers.fields import arguments_of
from evalfacts_judge.decision import Decision, decided, excerpt


class Call(NamedTuple):
    name: str
    # The call may have others too.
    arguments: dict[str, Any]


def _parse(operand: Operand) -> Call:
    text = operand.text().strip()
    given = operand.json() if text.startswith(("{", "[")) else {"name": text}
    if isinstance(given, dict) and given.keys() <= {"name", "arguments"}:
        name, arguments = given.get("name"), given.get("arguments", {})
        if name and isinstance(name, str) and isinstance(arguments, dict):
            return Call(name, arguments)
    raise BadCheck("expected a tool's name, or {name, arguments}")


def _fits(call: ToolCall, wanted: Call) -> bool:
    if call.name != wanted.name:
        return False
    given = arguments_of(call) if wanted.arguments else {}
    return isinstance(given, dict) and all(
        key in given and same(given[key], value) for key, value in wanted.arguments.items()
    )


def _checker(*, forbidden: bool) -> Checker[Call]:
    def decide(wanted: Call, reading: Reading) -> Decision:
        calls = reading.attempt.reply.tool_calls
        words = excerpt(wanted.name + (f" with {json_text(wanted.arguments)}" if wanted.arguments else ""))
        for call in calls:
            if _fits(call, wanted):
                return decided(not forbidden, f"The agent called {words}.", f"{call.name}({call.arguments})")
        return decided(forbidden, f"The agent did not call {words}.", ", ".join(call.name for call in calls))

    return Checker(1, _parse, decide, reads_text=False)


TOOL_CALLED = _checker(forbidden=False)
TOOL_NOT_CALLED = _checker(forbidden=True)
