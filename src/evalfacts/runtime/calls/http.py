"""Calls to an agent or a judge. A request is repeated only if it was not acted on:
after a 429, and once after a 401 if there is a new OAuth token to be had.
"""

import asyncio
import os
import socket
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

from evalfacts.rules.endpoints import EndpointConfig
from evalfacts.runtime.calls import throttle
from evalfacts.runtime.calls.exchange import Exchange, Failure
from evalfacts.runtime.calls.sse import Stream
from evalfacts.runtime.calls.target import Target
from evalfacts.v1.suite_pb2 import GrpcAgent, Preflight

if TYPE_CHECKING:
    from evalfacts.runtime.calls.grpc_transport import GrpcTransport
    from evalfacts.runtime.calls.oauth import Tokens
    from evalfacts.runtime.calls.transport import Transport

_PREFLIGHT_CONNECT_S = 5.0


class Endpoint:
    """`stop_waiting` ends the waits for throttling, with NOT_SENT. It leaves requests that are out alone."""

    def __init__(self, url: str, config: EndpointConfig, stop_waiting: asyncio.Event) -> None:
        self.target = Target(url, config)
        self._config = config
        self._stop_waiting = stop_waiting
        self._window = throttle.Window()
        self._transport: Transport | GrpcTransport | None = None
        self._tokens: Tokens | None = None

    @property
    def window(self) -> int:
        """How many calls may be open now."""
        return self._window.size

    async def post(
        self,
        body: bytes,
        *,
        timeout_s: float,
        headers: Mapping[str, str] | None = None,
        fresh: Callable[[], Awaitable[bool]] | None = None,
        stream: Stream | None = None,
    ) -> Exchange:
        """Never raises. `timeout_s` bounds a send, and again all the waits. `fresh` can veto a send."""
        target, window = self.target, self._window
        if faults := target.credential_faults or target.address_faults:
            unusable = Failure.MISSING_CREDENTIAL if target.credential_faults else Failure.NO_CONNECTION
            return Exchange(failure=unusable, error=f"{faults[0].place}: {faults[0].cause}")
        transport = self._transport or self._open()
        send = self._send_with_token if self._tokens else transport.send
        headers = {**target.headers, **headers} if headers else target.headers
        give_up = time.monotonic() + timeout_s
        exchange, throttle_count = Exchange(), 0
        failure = None if window.try_enter() else await self._wait(0, give_up)
        while not failure:
            episode = window.episode
            try:
                exchange, reply_headers = await send(body, headers, timeout_s, fresh, stream)
                told = throttle.told_to_wait(reply_headers) if exchange.status == 429 else None
                exchange.throttle_count = throttle_count
                if exchange.status == 402 or (
                    exchange.status == 429 and throttle.lacks_credit(exchange.text, told)
                ):
                    exchange.failure, exchange.error = Failure.NO_CREDIT, f"no credit: {exchange.error}"
                    return exchange
                if exchange.status != 429:
                    if exchange.ok:
                        window.grow()
                    return exchange
                window.narrow(episode)
            finally:
                window.leave()
            exchange.throttle_count = throttle_count = throttle_count + 1
            failure = await self._wait(throttle.delay(told, throttle_count), give_up)
        exchange.failure = failure
        if failure is Failure.NOT_SENT:
            exchange.error = "stopped while waiting out throttling"
        else:
            exchange.error = f"throttled for {timeout_s:g} s: {exchange.error or target.name}"
        return exchange

    async def _send_with_token(
        self,
        body: bytes,
        headers: Mapping[str, str],
        timeout_s: float,
        fresh: Callable[[], Awaitable[bool]] | None,
        stream: Stream | None,
    ) -> tuple[Exchange, Mapping[str, str]]:
        assert self._tokens and self._transport
        for may_repeat in (True, False):
            if isinstance(token := await self._tokens.get(), Exchange):
                return token, {}
            signed = {**headers, "authorization": f"Bearer {token}"}
            exchange, reply_headers = await self._transport.send(body, signed, timeout_s, fresh, stream)
            if exchange.status != 401 or not may_repeat:
                break
            self._tokens.reject(token)
        return exchange, reply_headers

    async def _wait(self, seconds: float, give_up: float) -> Failure | None:
        """Sleeps, then takes a place in the window, or says why it did not."""
        stop: asyncio.Future[object] = asyncio.ensure_future(self._stop_waiting.wait())
        try:
            left = give_up - time.monotonic()
            await asyncio.wait((stop,), timeout=min(seconds, left))
            if not stop.done() and seconds < left and await self._window.enter(stop, left - seconds):
                return None
            return Failure.NOT_SENT if stop.done() else Failure.THROTTLED
        finally:
            stop.cancel()

    def _open(self) -> "Transport | GrpcTransport":
        if self.target.issuer:
            from evalfacts.runtime.calls.oauth import Tokens

            self._tokens = Tokens(self._config.oauth, self.target)
        if isinstance(self._config, GrpcAgent):
            from evalfacts.runtime.calls.grpc_transport import GrpcTransport

            self._transport = GrpcTransport(self.target)
        else:
            from evalfacts.runtime.calls.transport import Transport

            self._transport = Transport(self.target)
        return self._transport

    async def close(self) -> None:
        opened, self._transport, self._tokens = (self._transport, self._tokens), None, None
        for each in opened:
            if each:
                await each.close()


async def check_endpoint(url: str, config: EndpointConfig, place: str) -> Preflight:
    """Sends no request. The checks are hashed into the plan, so they hold only what the suite says."""
    target, preflight = Target(url, config), Preflight()
    for fault in (*target.address_faults, *target.credential_faults):
        preflight.problems.add(field=f"{place}.{fault.place}", message=fault.cause)
    if target.variables and not target.credential_faults:
        preflight.checks.add(
            name=f"{place}.credentials", detail=f"set: {', '.join(sorted(target.variables))}"
        )
    if target.address_faults:
        return preflight
    hosts = [(target, place, target.url_field)]
    if target.issuer:
        hosts.append((target.issuer, f"{place}.oauth", "token_url"))
    for host, owner, field in hosts:
        if cause := await _unreachable(*host.first_hop):
            preflight.problems.add(
                field=f"{owner}.{field}", message=f"cannot connect to {host.name}: {cause}"
            )
        else:
            preflight.checks.add(name=f"{owner}.reachable", detail=f"{host.host} accepts connections")
    return preflight


async def _unreachable(host: str, port: int) -> str:
    from aiohappyeyeballs import start_connection

    try:
        async with asyncio.timeout(_PREFLIGHT_CONNECT_S):
            addresses = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
            (await start_connection(addresses, happy_eyeballs_delay=0.25)).close()
    except TimeoutError:
        return f"no answer within {_PREFLIGHT_CONNECT_S:g} s"
    except (socket.gaierror, ValueError):
        return "the host name is not known"
    except OSError as error:
        return os.strerror(error.errno) if error.errno else str(error)
    return ""
