"""An attempt as the JSON document that a check's `field` selects from."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.functions import Functions

from evalfacts.rules.conversation import conversation
from evalfacts.rules.reply import message_dicts
from evalfacts.v1.agent_pb2 import ToolCall
from evalfacts.v1.executor_pb2 import Attempt
from evalfacts_judge.checkers.checker import BadCheck, parse_json
from evalfacts_judge.decision import quoted


def arguments_of(call: ToolCall) -> Any:
    try:
        return parse_json(call.arguments)
    except ValueError:
        return call.arguments


def _usage(attempt: Attempt) -> dict[str, int] | None:
    """Usage that was not reported is missing, so that it cannot pass a limit as zero."""
    read, written = attempt.reply.usage.input_tokens, attempt.reply.usage.output_tokens
    if not attempt.reply.HasField("usage"):
        return None
    return {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}


ROOTS: dict[str, Callable[[Attempt], Any]] = {
    "answer": lambda attempt: attempt.reply.answer,
    "reasoning": lambda attempt: attempt.reply.reasoning,
    "messages": lambda attempt: message_dicts(conversation(attempt)),
    "tool_calls": lambda attempt: [
        {"id": call.id, "name": call.name, "arguments": arguments_of(call), "result": call.result}
        for call in attempt.reply.tool_calls
    ],
    "sources": lambda attempt: [{"id": source.id, "text": source.text} for source in attempt.reply.sources],
    "citations": lambda attempt: [
        {"source_id": citation.source_id, "claim": citation.claim} for citation in attempt.reply.citations
    ],
    "suggested_questions": lambda attempt: list(attempt.reply.suggested_questions),
    "usage": _usage,
    "latency_ms": lambda attempt: attempt.latency_ms or None,  # a recorded row has none
    "status": lambda attempt: attempt.reply.status or ("failed" if attempt.error_code else "succeeded"),
    "error_code": lambda attempt: attempt.error_code,
    "http_status": lambda attempt: attempt.http_status or None,
    "model": lambda attempt: attempt.reply.model or None,
    "snapshot": lambda attempt: attempt.reply.snapshot or None,
    "versions": lambda attempt: dict(attempt.reply.versions),
    "metadata": lambda attempt: parse_json(attempt.reply.metadata_json or "{}"),
}

# Nodes whose later children read what the first one gave, not the document.
_CHAINS = {"subexpression", "index_expression", "pipe", "projection", "value_projection", "filter_projection"}


class Field:
    """A JMESPath. Only the parts of the document that it names are built."""

    def __init__(self, path: str) -> None:
        try:
            self._path = jmespath.compile(path)
        except (JMESPathError, RecursionError) as error:
            reason = str(error).partition("\n")[0].rstrip(":")
            raise BadCheck(f"{quoted(path)} is not a valid JMESPath: {reason}") from None
        tree: Any = self._path.parsed
        _check_functions(tree)
        self.roots = list(dict.fromkeys(_roots(tree)))

    def select(self, attempt: Attempt) -> Any:
        """None if the attempt has no such field."""
        try:
            return self._path.search({root: ROOTS[root](attempt) for root in self.roots if root in ROOTS})
        except JMESPathTypeError:  # such as the length of something that is missing
            return None


field = lru_cache(1024)(Field)


def _children(node: dict[str, Any]) -> list[dict[str, Any]]:
    return [child for child in node["children"] if isinstance(child, dict)]


def _roots(node: dict[str, Any]) -> Iterator[str]:
    if node["type"] == "field":
        yield node["value"]
    elif node["type"] in ("current", "identity"):
        yield from ROOTS
    elif node["type"] != "expref":
        for child in _children(node)[: 1 if node["type"] in _CHAINS else None]:
            yield from _roots(child)


def _check_functions(node: dict[str, Any]) -> None:
    known = Functions.FUNCTION_TABLE
    if node["type"] == "function_expression" and node["value"] not in known:
        raise BadCheck(f"JMESPath has no function {node['value']}()")
    for child in _children(node):
        _check_functions(child)
