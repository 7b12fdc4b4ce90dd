"""Conversations as files hold them."""

import re
from collections.abc import Mapping
from typing import Any

from evalfacts.client.files.names import shown
from evalfacts.client.suites.columns import ROLES, decoded
from evalfacts.rules.reply import split_reasoning, to_messages
from evalfacts.rules.text import to_text
from evalfacts.v1.agent_pb2 import Message

_CHAT_JSON = re.compile(r'\s*\[\s*\{\s*"(role|content)"\s*:')


def _role_of(name: str, roles: Mapping[str, str]) -> str:
    word = name.strip().lower()
    role = roles.get(word, word)
    if role not in ROLES:
        raise ValueError(f"the role {shown(name)} is not known; map it under roles, to user or assistant")
    return role


def turns(value: Any, roles: Mapping[str, str]) -> list[Message]:
    value = decoded("messages", value)
    if isinstance(value, str):
        raise ValueError("messages: expected a list of {role, content}")
    messages = to_messages(value)
    for message in messages:
        if message.role in roles or message.role not in ROLES:
            message.role = _role_of(message.role, roles)
    return messages


def is_conversation(value: Any) -> bool:
    """Whether an input is chat messages. Any other list or object is text, as its JSON."""
    if isinstance(value, str):
        return bool(_CHAT_JSON.match(value))
    items = value if isinstance(value, list) else [value]
    return any(isinstance(item, dict) and item.keys() >= {"role", "content"} for item in items)


def is_script(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, str) and value.lstrip().startswith("["))


def user_turns(value: Any, roles: Mapping[str, str]) -> list[str]:
    """A case's `turns`: texts, or chat messages of the user."""
    items = decoded("turns", value)
    if not isinstance(items, list):
        raise ValueError("turns: expected a list of texts")
    messages = [message for item in items for message in input_turns(item, roles)]
    if any(message.role != "user" for message in messages):
        raise ValueError("turns: each is the user's, and the agent answers it; put history under messages")
    return [message.content for message in messages]


def input_turns(value: Any, roles: Mapping[str, str]) -> list[Message]:
    return turns(value, roles) if is_conversation(value) else [Message(role="user", content=to_text(value))]


def take_reasoning(messages: list[Message]) -> str:
    """Removes <think> blocks from the agent's turns, so that they are not checked as answers."""
    thoughts = []
    for message in messages:
        if message.role == "assistant" and "<think>" in message.content:
            message.content, thought = split_reasoning(message.content)
            thoughts.append(thought)
    return "\n\n".join(filter(None, thoughts))
