"""Any JSON API: the standard contract, or a body template and JMESPath mappings."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from typing import Any

import jmespath
from jmespath.exceptions import ArityError, JMESPathTypeError, UnknownFunctionError
from jmespath.parser import ParsedResult

from evalfacts.client.api import Api
from evalfacts.rules.reply import json_text, message_dicts, to_reply
from evalfacts.rules.template import case_values, render
from evalfacts.runtime.exchange import one_line, parse_json
from evalfacts.runtime.http import Endpoint, check_endpoint
from evalfacts.v1.agent_pb2 import Reply
from evalfacts.v1.planner_pb2 import Plan
from evalfacts.v1.suite_pb2 import AgentConfig, HttpAgent, Preflight
from evalfacts_executor.agents.base import Try
from evalfacts_executor.agents.live import LiveAgent, json_setting, params_setting
from evalfacts_executor.outcome import Reading

_STANDARD_BODY = ("attempt_id", "case_id", "input", "messages")
_REPLY_FIELDS = [field.name.removesuffix("_json") for field in Reply.DESCRIPTOR.fields]


class Http(LiveAgent):
    def __init__(self, plan: Plan, api: Api, stop_waiting: asyncio.Event) -> None:
        config = plan.content.suite.agent.http
        super().__init__(plan, api, stop_waiting, Endpoint(config.url, config, stop_waiting))
        self._template = _template(config)
        self._params = _params(config)
        self._paths = {field: _path(field, path) for field, path in sorted(config.reply.items())}
        self._answer_path = config.reply.get("answer", "answer")

    @classmethod
    async def check(cls, config: AgentConfig) -> Preflight:
        preflight = await check_endpoint(config.http.url, config.http, "agent.http")

        @contextmanager
        def at(place: str) -> Iterator[None]:
            try:
                yield
            except ValueError as error:
                preflight.problems.add(field=f"agent.http.{place}", message=one_line(str(error)))

        with at("body"):
            _template(config.http)
        with at("params"):
            _params(config.http)
        for field, path in sorted(config.http.reply.items()):
            with at(f"reply.{field}"):
                _path(field, path)
        return preflight

    def _body(self, try_: Try) -> Any:
        attempt, values = try_.attempt, case_values(try_.case)
        messages = message_dicts(attempt.messages)
        ids = {"attempt_id": attempt.id, "case_id": attempt.case_id}
        if self._template is None:
            return {**ids, "input": values["input"], "messages": messages, **self._params}
        values |= ids

        def fill(text: Any) -> Any:
            if not isinstance(text, str):
                return text
            if text in ("{{messages}}", "{{ messages }}"):
                return messages
            return render(text, {**values, "messages": json_text(messages)} if "messages" in text else values)

        body = _map_leaves(self._template, fill)
        return {**body, **self._params} if self._params else body

    def _read(self, text: str) -> Reading:
        try:
            data = parse_json(text)
        except ValueError:
            advice = 'it must be JSON such as {"answer": "…"}, or JSON that agent.http.reply.answer maps'
            return Reading(answer_missing=f"the reply is not JSON; {advice}. {_start(text)}")
        reading = Reading()
        fields = dict(data) if isinstance(data, dict) else {}
        for field, path in self._paths.items():
            try:
                fields[field] = _search(path, data)
            except Exception as error:  # JMESPath lets Python's own errors out.
                fields[field], reading.protocol_error = None, f"reply.{field}: {error}"
        try:
            reading.reply = to_reply(fields)
        except ValueError as error:
            reading.protocol_error = str(error)
            # What can be read is still judged: a bad `usage` must not hide a red line in the answer.
            for field in _REPLY_FIELDS:
                with suppress(ValueError):
                    reading.reply.MergeFrom(to_reply({field: fields.get(field)}))
        if fields.get("answer") is None and not self._has_null_answer(data):
            advice = "set agent.http.reply.answer to the JMESPath of the answer"
            reading.answer_missing = f"the reply has no `{self._answer_path}`; {advice}. {_start(text)}"
        return reading

    def _has_null_answer(self, data: Any) -> bool:
        """JMESPath gives null for a null and for nothing alike, and only the second is a wrong mapping."""
        if "answer" not in self._paths:
            return isinstance(data, dict) and "answer" in data
        with suppress(Exception):
            marked = _map_leaves(data, lambda leaf: "" if leaf is None else leaf)
            return _search(self._paths["answer"], marked) is not None
        return False


def _start(text: str) -> str:
    return f"It starts: {one_line(text) or '(nothing)'}"


def _map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _map_leaves(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_leaves(item, change) for item in value]
    return change(value)


def _search(path: ParsedResult, data: Any) -> Any:
    try:
        return path.search(data)
    except JMESPathTypeError as error:
        if error.current_value is None:  # A function of something that is absent is absent.
            return None
        raise


def _template(config: HttpAgent) -> Any:
    template = json_setting(config.body_json)
    if config.params_json and template is not None and not isinstance(template, Mapping):
        raise ValueError("it must be an object for `params` to be merged into it")
    return template


def _params(config: HttpAgent) -> dict[str, Any]:
    return params_setting(config.params_json, reserved=() if config.body_json else _STANDARD_BODY)


def _path(field: str, expression: str) -> ParsedResult:
    if field not in _REPLY_FIELDS:
        names = get_close_matches(field, _REPLY_FIELDS, n=1) or _REPLY_FIELDS
        raise ValueError(f"a reply has no such field; use {', '.join(names)}")
    try:
        path = jmespath.compile(expression)
        # Function names are looked up only by a search.
        with suppress(JMESPathTypeError, TypeError):
            path.search({})
    except (ArityError, UnknownFunctionError) as error:
        raise ValueError(str(error)) from None
    except (ValueError, RecursionError):
        raise ValueError(f"{expression[:80]!r} is not a JMESPath, such as data.choices[0].text") from None
    return path
