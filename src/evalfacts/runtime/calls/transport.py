"""One send, with no retry.

It does without aiohttp's ClientSession. A session's errors do not tell a call that never left from one that
may have been acted on, it leaves no moment between connecting and sending to check a lease, and it would
take most of a call's CPU for cookies, redirects and retries.
"""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Mapping

import aiohttp
from httptools import HttpParserError

from evalfacts import limits
from evalfacts.runtime.calls.exchange import Exchange, Failure, one_line
from evalfacts.runtime.calls.response import Response
from evalfacts.runtime.calls.route import Route
from evalfacts.runtime.calls.sse import Stream
from evalfacts.runtime.calls.target import Target

_NO_HEADERS: Mapping[str, str] = {}
_REQUEST_IDS = ("x-request-id", "request-id", "apim-request-id", "x-amzn-requestid")


class Transport:
    def __init__(self, target: Target) -> None:
        self._target, self._route = target, Route.join(target.url, target.proxy)

    async def send(
        self,
        body: bytes,
        headers: Mapping[str, str],
        timeout_s: float,
        fresh: Callable[[], Awaitable[bool]] | None,
        stream: Stream | None = None,
    ) -> tuple[Exchange, Mapping[str, str]]:
        """The exchange and the reply's headers."""
        # A batch's requests are all made before the first is written, so they cost the system fewer wake-ups.
        await asyncio.sleep(0)
        while True:
            try:
                wire = self._route.reuse() or await self._route.connect(timeout_s)
            except Exception as error:
                cause = f"cannot connect to {self._target.name}: {self._cause(error)}"
                return Exchange(failure=Failure.NO_CONNECTION, error=cause), _NO_HEADERS
            try:
                if fresh and not await fresh():
                    wire.close()
                    cause = "the call was withdrawn before it was sent"
                    return Exchange(failure=Failure.NOT_SENT, error=cause), _NO_HEADERS
                if wire.is_open:  # It can have closed only if `fresh` had to wait.
                    response, start = Response(stream), time.perf_counter()
                    # From here on, the endpoint may have acted.
                    await wire.ask(self._route.request(headers, body), response, timeout_s)
                    break
            except BaseException:
                wire.close()
                raise
        exchange = self._read(response, timeout_s)
        exchange.latency_ms = (time.perf_counter() - start) * 1000
        self._route.keep(wire)
        if exchange.failure:
            # The caller frees this call's permit next, so the endpoint must see the hang-up first.
            await asyncio.sleep(0)
        return exchange, response.headers

    def _read(self, response: Response, timeout_s: float) -> Exchange:
        target, exchange = self._target, Exchange(response.status, failure=response.failure)
        text = response.body.decode(errors="replace").removeprefix("\ufeff")
        # What a stream had said when it failed is kept, since it may cross a red line.
        if exchange.ok or response.stream:
            exchange.text = target.redact_answer(text)
        if response.failure:
            exchange.error = self._failed(response, timeout_s)
        elif not exchange.ok:
            exchange.text = target.redact_error(text)
            reason = response.reason.decode(errors="replace")
            said = one_line(exchange.text) or one_line(target.redact_error(reason))
            exchange.error = f"{target.name} answered HTTP {exchange.status}: {said}".removesuffix(": ")
        for name in _REQUEST_IDS:
            if request_id := response.headers.get(name):
                exchange.request_id = one_line(target.redact_answer(request_id), limits.NAME_CHARS)
                break
        return exchange

    def _failed(self, response: Response, timeout_s: float) -> str:
        if response.failure is Failure.TIMEOUT:
            return f"{self._target.name} did not answer within {timeout_s:g} s"
        if response.failure is Failure.REPLY_TOO_LARGE:
            return f"the reply is larger than the limit of {response.limit // limits.MIB} MiB"
        cause = self._cause(response.cause) if response.cause else "it closed before the reply was whole"
        return f"the connection to {self._target.name} broke after sending: {cause}"

    def _cause(self, error: BaseException) -> str:
        return one_line(self._target.redact_error(_cause(error)))

    async def close(self) -> None:
        await self._route.leave()


def _cause(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, HttpParserError):
        return f"the reply is not HTTP ({error})"
    if isinstance(error, aiohttp.ClientResponseError):  # A proxy's refusal. Its text may have the whole URL.
        return error.message or "the reply is not HTTP"
    if isinstance(error, aiohttp.ClientConnectorError) and not isinstance(error, aiohttp.ClientSSLError):
        error = error.os_error
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return str(error) or type(error).__name__
