"""What the agents that are reached by one JSON POST have in common."""

import asyncio
import json
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

from evalfacts.client.api import Api
from evalfacts.rules.conversation import input_messages
from evalfacts.rules.reply import clean
from evalfacts.runtime.exchange import parse_json
from evalfacts.runtime.http import Endpoint
from evalfacts.v1.agent_pb2 import Message
from evalfacts.v1.executor_pb2 import OUTCOME_INFRASTRUCTURE
from evalfacts.v1.planner_pb2 import Plan
from evalfacts.v1.suite_pb2 import Case
from evalfacts_executor.agents.base import Agent, Call, Try
from evalfacts_executor.outcome import Reading

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


class LiveAgent(Agent):
    def __init__(self, plan: Plan, api: Api, stop_waiting: asyncio.Event, endpoint: Endpoint) -> None:
        super().__init__(plan, api, stop_waiting)
        self._endpoint = endpoint

    @property
    def window(self) -> int:
        return self._endpoint.window

    async def calls(self, tries: Sequence[Try]) -> list[Call]:
        return [partial(self._call, try_) for try_ in tries]

    async def close(self) -> None:
        await self._endpoint.close()

    def _messages(self, case: Case) -> list[Message]:
        return input_messages(case)

    @abstractmethod
    def _body(self, try_: Try) -> Any:
        """The request for the attempt's messages. Raises KeyError for a field that the case lacks."""

    @abstractmethod
    def _read(self, text: str) -> Reading:
        """Never raises, whatever the text."""

    async def _call(self, try_: Try) -> None:
        attempt = try_.attempt
        attempt.messages.extend(self._messages(try_.case))
        try:
            attempt.request = request = clean(_encode(self._body(try_)))
        except KeyError as error:
            attempt.outcome = OUTCOME_INFRASTRUCTURE
            attempt.rule = attempt.error_code = "field_missing"
            attempt.error = f"the request body names the field {error}, which the case does not have"
            return
        exchange = await self._endpoint.post(
            request.encode(),
            timeout_s=self._policy.timeout_s,
            headers={"traceparent": try_.traceparent} if try_.traceparent else None,
            fresh=try_.fresh,
        )
        attempt.raw_reply = exchange.text
        attempt.http_status = exchange.status
        attempt.upstream_request_id = exchange.request_id
        attempt.latency_ms = exchange.latency_ms
        attempt.throttle_count = exchange.throttle_count
        self._settle(attempt, exchange, Reading() if exchange.failure else self._read(exchange.text))


def json_setting(text: str) -> Any:
    """A setting that goes into requests; None if it is not given. Raises ValueError."""
    try:
        value = parse_json(text or "null")
        _encode(value)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    return value


def params_setting(text: str, reserved: Sequence[str] = ()) -> dict[str, Any]:
    """Raises ValueError for parameters that cannot be honoured."""
    params = json_setting(text or "{}")
    if not isinstance(params, dict):
        raise ValueError("it must be an object")
    if params.get("stream"):
        raise ValueError("`stream` is not supported: the reply must come as one JSON document")
    for key in reserved:
        if key in params:
            raise ValueError(f"it cannot set `{key}`, which comes from the suite")
    return params
