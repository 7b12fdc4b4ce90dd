"""The OpenAI chat protocol, as agents and judges speak it."""

from contextlib import suppress
from dataclasses import dataclass

from evalfacts.rules.reply import read_answer, read_field, to_messages
from evalfacts.rules.text import to_text
from evalfacts.runtime.calls.exchange import parse_json
from evalfacts.v1.agent_pb2 import Reply

_PATH = "/chat/completions"


class NotACompletion(ValueError):
    """The reply has no `choices[0].message`."""


@dataclass(slots=True)
class Completion:
    # The answer is the refusal, if there is no other text.
    reply: Reply
    finish_reason: str
    refusal: str
    # Why the tool calls could not be read. The answer is kept, as it may still cross a red line.
    protocol_error: str = ""


def chat_url(base_url: str) -> str:
    address, mark, query = base_url.strip().partition("#")[0].partition("?")
    return f"{address.rstrip('/').removesuffix(_PATH)}{_PATH}{mark}{query}"


def read_completion(text: str) -> Completion:
    """Raises ValueError, with the cause in words."""
    try:
        data = parse_json(text)
    except ValueError:
        raise NotACompletion("the reply is not JSON") from None
    match data:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            pass
        case _:
            raise NotACompletion("the reply has no choices[0].message")
    try:
        refusal, finish_reason = to_text(message.get("refusal")), to_text(choice.get("finish_reason"))
    except RecursionError:
        raise ValueError("the reply is nested too deeply") from None
    content = message.get("content")
    if isinstance(content, list):
        content = to_messages([{"role": "assistant", "content": content}])[0].content
    reply = Reply()
    read_field(reply, "model", data.get("model"))
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    read_answer(reply, refusal if content in (None, "") else content, reasoning)
    # A gateway's odd bookkeeping says nothing about the answer.
    with suppress(ValueError):
        read_field(reply, "usage", data.get("usage"))
    try:
        if calls := message.get("tool_calls") or message.get("function_call"):
            read_field(reply, "tool_calls", calls)
    except ValueError as error:
        return Completion(reply, finish_reason, refusal, str(error))
    return Completion(reply, finish_reason, refusal)
