"""Gets one completion from the judge, through failures that pass and formats that it refuses."""

import asyncio
import random
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import orjson

from evalfacts.runtime.calls.chat import Completion, chat_url, read_completion
from evalfacts.runtime.calls.exchange import Exchange, Failure
from evalfacts.runtime.calls.http import Endpoint
from evalfacts.v1.judge_pb2 import JudgeCall, JudgmentSet
from evalfacts.v1.spend_pb2 import Charge
from evalfacts.v1.suite_pb2 import JudgeConfig
from evalfacts_judge.decision import pending
from evalfacts_judge.model.outage import Outage
from evalfacts_judge.model.prompt import Prompt
from evalfacts_judge.model.verdict import Undecided

INPUT_TOO_LONG = "input_too_long"

# From the strictest. The last sends no `response_format`.
_FORMATS = ("json_schema", "json_object", "")
_ABOUT_FORMAT = re.compile(r"response_format|json_schema|json_object", re.IGNORECASE)
_ABOUT_LENGTH = re.compile(
    r"context[_ ](length|size|window)|too many tokens|(prompt|input) is too long|maximum number of tokens",
    re.IGNORECASE,
)
_CAUSES: dict[Failure | int, str] = {
    Failure.NO_CONNECTION: "judge_unreachable",
    Failure.NO_TOKEN: "judge_unreachable",
    Failure.CONNECTION_BROKEN: "judge_unreachable",
    Failure.TIMEOUT: "judge_timeout",
    Failure.THROTTLED: "judge_throttled",
    Failure.NO_CREDIT: "judge_no_credit",
    Failure.MISSING_CREDENTIAL: "judge_bad_credentials",
    401: "judge_bad_credentials",
    403: "judge_bad_credentials",
}
# Tries of a request that fails while others succeed. One that used up its time counts as several.
_TRIES = 6
_SLOW_TRY = 3
_MOST_DELAY_S = 2.0


class Interrupted(Exception):
    """The worker is draining and a wait was cut short. Nothing was decided."""


class CallLog:
    """One attempt's calls, made in the message that is stored."""

    def __init__(self, traceparent: str) -> None:
        self.traceparent, self.stored = traceparent, JudgmentSet()
        self.calls = self.stored.calls


def charge_of(call: JudgeCall) -> Charge:
    usage = call.usage if call.HasField("usage") else None
    return Charge(usage=usage, latency_ms=call.latency_ms, accepted=call.http_status // 100 == 2)


async def pause(seconds: float, stop_waiting: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await stop_waiting.wait()
        raise Interrupted


class Caller:
    def __init__(self, config: JudgeConfig, stop_waiting: asyncio.Event) -> None:
        self.endpoint = Endpoint(chat_url(config.base_url), config, stop_waiting)
        self._config = config
        self._params = {**orjson.loads(config.params_json or "{}"), "model": config.model}
        self._stop_waiting = stop_waiting
        self._outage = Outage(config.concurrency)
        self._format = 0

    async def complete(self, prompt: Prompt, ids: Sequence[str], log: CallLog) -> Completion:
        """Raises Undecided and Interrupted."""
        if (size := len(prompt.system) + len(prompt.data)) > (most := self._config.max_input_chars):
            note = f"The judge's input has {size:,} characters, and judge.max_input_chars is {most:,}."
            raise Undecided(INPUT_TOO_LONG, note)
        outage, timeout_s = self._outage, self._config.timeout_s
        tries = own_faults = 0
        previous = time.monotonic()
        while True:
            if outage.down:
                await outage.settled()
            if outage.down and not outage.probe_is_due:
                raise Undecided(outage.down.cause, outage.down.note)
            start, limit_s = time.monotonic(), outage.probe_timeout_s if outage.down else timeout_s
            with outage.probe() if outage.down else outage:
                exchange = await self._send(prompt, ids, log, min(limit_s, timeout_s))
            if completion := _completion(exchange, log.calls[-1]):
                outage.succeeded(start)
                return completion
            why = pending(
                _CAUSES.get(exchange.failure or exchange.status, "judge_error"),
                f"The judge failed: {exchange.error}",
            )
            timed_out = exchange.failure in (Failure.TIMEOUT, Failure.THROTTLED)
            outage.failed(start, why, first_try=not tries, timed_out=timed_out)
            tries += 1
            if outage.last_success > previous:
                own_faults += _SLOW_TRY if timed_out else 1
            if outage.overdue or own_faults >= _TRIES:
                raise Undecided(why.cause, why.note)
            previous = time.monotonic()
            await pause(min(0.05 * 2**tries, _MOST_DELAY_S) * random.uniform(0.5, 1), self._stop_waiting)

    async def _send(self, prompt: Prompt, ids: Sequence[str], log: CallLog, timeout_s: float) -> Exchange:
        """A refusal may be about anything, so a plainer format is kept only once it works."""
        level = self._format
        while True:
            body = self._body(prompt, _FORMATS[level])
            call = log.calls.add(criterion_ids=ids, request=body.decode())
            call.start_time.FromNanoseconds(time.time_ns())
            headers = {"traceparent": log.traceparent} if log.traceparent else None
            exchange = await self.endpoint.post(body, timeout_s=timeout_s, headers=headers)
            if exchange.failure == Failure.NOT_SENT:
                raise Interrupted
            call.raw_reply, call.http_status = exchange.text, exchange.status
            call.error, call.latency_ms = exchange.error, exchange.latency_ms
            if exchange.ok:
                self._format = max(self._format, level)
                return exchange
            if exchange.failure == Failure.REPLY_TOO_LARGE:
                raise Undecided("reply_too_large", f"The judge failed: {exchange.error}")
            refused = exchange.status in (400, 422)
            if exchange.status == 413 or (refused and _ABOUT_LENGTH.search(exchange.text)):
                raise Undecided(INPUT_TOO_LONG, f"The input is too long for the judge: {exchange.error}")
            if _FORMATS[level] and (
                refused or (exchange.status >= 500 and _ABOUT_FORMAT.search(exchange.text))
            ):
                level += 1
            elif refused:
                raise Undecided("judge_refused", f"The judge refused the request: {exchange.error}")
            else:
                return exchange

    def _body(self, prompt: Prompt, format_name: str) -> bytes:
        body: dict[str, Any] = {**self._params}
        if format_name:
            body["response_format"] = {"type": format_name}
        if format_name == "json_schema":
            body["response_format"]["json_schema"] = {
                "name": "verdict",
                "strict": True,
                "schema": prompt.schema,
            }
        body["messages"] = [
            {"role": "system", "content": prompt.system},
            {"role": "user", "content": prompt.data},
        ]
        return orjson.dumps(body)


def opening_of(call: JudgeCall) -> bytes:
    """The request up to the attempt, which comes last."""
    return call.request.rpartition('{"role":"user"')[0].encode()


def _completion(exchange: Exchange, call: JudgeCall) -> Completion | None:
    """Gateways answer some errors with a 200, which is a failure like any other."""
    if not exchange.ok:
        return None
    try:
        completion = read_completion(exchange.text)
    except ValueError as error:
        call.error = exchange.error = str(error)
        return None
    if completion.reply.HasField("usage"):
        call.usage.CopyFrom(completion.reply.usage)
    return completion
