"""Loosely typed JSON, from a live agent or a recorded file, as messages.

A value of the wrong shape raises ValueError, whose text starts with the field's name.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from evalfacts.rules.text import clean, json_text, to_text
from evalfacts.v1.agent_pb2 import Citation, Message, Reply, Source, ToolCall

_THINK = re.compile(r"\s*<think>")
_COUNT = re.compile(r"(\d{1,18})(?:\.0*)?")


def split_reasoning(text: str) -> tuple[str, str]:
    """(answer, reasoning). A leading <think> block that never closes is all reasoning."""
    opening = _THINK.match(text)
    if not opening:
        return text, ""
    reasoning, _, answer = text[opening.end() :].partition("</think>")
    return answer.lstrip(), reasoning.strip()


def to_reply(data: Mapping[str, Any]) -> Reply:
    """Keys that a reply does not have are ignored."""
    reply = Reply()
    for key, value in data.items():
        read_field(reply, key, value)
    read_answer(reply, data.get("answer"), data.get("reasoning") or data.get("reasoning_content"))
    return reply


def read_answer(reply: Reply, answer: Any, reasoning: Any) -> None:
    try:
        reply.answer, thought = split_reasoning(to_text(answer))
        stated = to_text(reasoning)
    except RecursionError:
        raise ValueError("reply: it is nested too deeply") from None
    if stated or thought:
        reply.reasoning = "\n\n".join(filter(None, (stated, thought)))


def read_field(reply: Reply, key: str, value: Any) -> None:
    """Sets any field but the answer and the reasoning."""
    try:
        if value is not None and value != "":
            _set(reply, key, value)
    except RecursionError:
        raise ValueError(f"{key}: it is nested too deeply") from None


def _set(reply: Reply, key: str, value: Any) -> None:
    match key:
        case "status" | "error_code" | "model" | "snapshot":
            setattr(reply, key, _word(value, key))
        case "tool_calls":
            reply.tool_calls.extend(_tool_calls(value, key))
        case "sources":
            reply.sources.extend(_source(item, index) for index, item in enumerate(_list(value)))
        case "citations":
            reply.citations.extend(_citation(item, index) for index, item in enumerate(_list(value)))
        case "suggested_questions":
            reply.suggested_questions.extend(_word(item, key) for item in _list(value))
        case "usage":
            given, usage = _object(value, key), reply.usage
            read = _tokens(given, "input_tokens", "prompt_tokens")
            usage.input_tokens, usage.output_tokens = (
                read,
                _tokens(given, "output_tokens", "completion_tokens"),
            )
        case "versions":
            for name, version in _object(value, key).items():
                if version is not None:
                    reply.versions[to_text(name)] = _word(version, f"versions.{to_text(name)[:80]}")
        case "metadata":
            reply.metadata_json = json_text(_object(value, key))


def to_messages(value: Any) -> list[Message]:
    """Chat messages in OpenAI's shape. Plain text is one user turn."""
    if isinstance(value, str):
        return [Message(role="user", content=clean(value))]
    try:
        return [_message(item, f"messages[{index}]") for index, item in enumerate(_list(value))]
    except RecursionError:
        raise ValueError("messages: they are nested too deeply") from None


def message_dicts(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """Messages in OpenAI's shape."""
    turns = []
    for message in messages:
        turn: dict[str, Any] = {"role": message.role, "content": message.content}
        if message.tool_calls:
            turn["content"] = message.content or None
            turn["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                for call in message.tool_calls
            ]
        if message.tool_call_id:
            turn["tool_call_id"] = message.tool_call_id
        turns.append(turn)
    return turns


def _message(value: Any, field: str) -> Message:
    turn = _object(value, field)
    role = _word(turn.get("role"), f"{field}.role")
    if not role:
        raise ValueError(f"{field}.role: it is missing")
    if not turn.keys() & {"content", "tool_calls", "refusal"}:
        raise ValueError(f"{field}.content: it is missing")
    content = turn.get("content")
    return Message(
        role=role,
        content=_content(turn.get("refusal") if content is None else content),
        tool_calls=_tool_calls(turn.get("tool_calls") or None, f"{field}.tool_calls"),
        tool_call_id=to_text(turn.get("tool_call_id")),
    )


def _content(value: Any) -> str:
    """A part that is not text, such as an image, stays as its JSON, so that nothing is lost unseen."""
    if not isinstance(value, list) or not all(isinstance(part, Mapping) and "type" in part for part in value):
        return to_text(value)
    return "\n".join(to_text(part.get("text", part.get("refusal", part))) for part in value)


def _tool_calls(value: Any, field: str) -> list[ToolCall]:
    calls = []
    for index, item in enumerate(_list(value)):
        call = _object(item, f"{field}[{index}]")
        function = _object(call.get("function") or call, f"{field}[{index}].function")
        name = _word(function.get("name"), f"{field}[{index}].name")
        if not name:
            raise ValueError(f"{field}[{index}].name: it is missing")
        arguments, result = to_text(function.get("arguments")), to_text(call.get("result"))
        calls.append(ToolCall(id=to_text(call.get("id")), name=name, arguments=arguments, result=result))
    return calls


def _source(value: Any, index: int) -> Source:
    if isinstance(value, str):
        return Source(id=str(index + 1), text=clean(value))
    source = _object(value, f"sources[{index}]")
    if "id" not in source and "text" not in source:
        raise ValueError(f"sources[{index}]: expected the keys id and text")
    name = _word(source.get("id"), f"sources[{index}].id")
    return Source(id=name or str(index + 1), text=to_text(source.get("text")))


def _citation(value: Any, index: int) -> Citation:
    citation = value if isinstance(value, Mapping) else {"source_id": value}
    source_id = _word(citation.get("source_id"), f"citations[{index}].source_id")
    if not source_id:
        raise ValueError(f"citations[{index}].source_id: it is missing")
    return Citation(source_id=source_id, claim=to_text(citation.get("claim")))


def _tokens(usage: Mapping[str, Any], *names: str) -> int:
    for name in names:
        if (value := usage.get(name)) is not None:
            if type(value) is int and 0 <= value < 10**18:
                return value
            count = _COUNT.fullmatch(str(value))
            if not count:
                raise ValueError(f"usage.{name}: expected a whole number, not {_shown(value)}")
            return int(count[1])
    return 0


def _list(value: Any) -> list[Any] | tuple[Any, ...]:
    if isinstance(value, list | tuple):
        return value
    return [] if value is None else [value]


def _object(value: Any, field: str) -> Mapping[str, Any]:
    if not isinstance(value, (dict, Mapping)):  # the first is quicker to tell
        raise ValueError(f"{field}: expected an object, not {_shown(value)}")
    return value


def _word(value: Any, field: str) -> str:
    if not isinstance(value, str) and isinstance(value, Mapping | list | tuple):
        raise ValueError(f"{field}: expected text, not {_shown(value)}")
    return to_text(value)


def _shown(value: Any) -> str:
    text = json_text(value)
    return text if len(text) <= 60 else f"{text[:60]}…"
