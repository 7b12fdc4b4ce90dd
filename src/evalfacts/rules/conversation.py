"""What was said in an attempt, and by whom."""

from evalfacts.v1.agent_pb2 import Message
from evalfacts.v1.executor_pb2 import Attempt
from evalfacts.v1.suite_pb2 import Case


def input_messages(case: Case) -> list[Message]:
    """All that the case scripts."""
    if case.turns:
        return [*case.messages, *(Message(role="user", content=text) for text in case.turns)]
    return list(case.messages) or [Message(role="user", content=case.input)]


def conversation(attempt: Attempt) -> list[Message]:
    """Every turn, the answer included."""
    if attempt.whole_conversation:
        return list(attempt.messages)
    reply = attempt.reply
    return [*attempt.messages, Message(role="assistant", content=reply.answer, tool_calls=reply.tool_calls)]


def agent_turns(attempt: Attempt) -> list[str]:
    """All that the agent under test said. Assistant turns that a case scripts are not its words."""
    if attempt.whole_conversation:
        return [turn.content for turn in attempt.messages if turn.role == "assistant" and turn.content]
    return [*(call.reply.answer for call in attempt.earlier_calls), attempt.reply.answer]
