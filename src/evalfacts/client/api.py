"""The services' stubs, bound to a caller. A failed call raises Refused."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar, cast
from uuid import uuid4

import grpc

from evalfacts import limits
from evalfacts.client.addresses import is_socket, route
from evalfacts.client.retrying import Retry
from evalfacts.client.status import from_status
from evalfacts.client.tls import authorities
from evalfacts.client.upload import upload
from evalfacts.settings import DEFAULT_ADDRESSES, SERVICES, Settings
from evalfacts.v1.access_pb2_grpc import AccessStub
from evalfacts.v1.aggregator_pb2_grpc import AggregatorStub
from evalfacts.v1.executor_pb2_grpc import ExecutorStub
from evalfacts.v1.judge_pb2_grpc import JudgeStub
from evalfacts.v1.planner_pb2_grpc import PlannerStub

PROJECT_KEY = "evalfacts-project"
# Binary, so that a name may be in any script.
ACTOR_KEY = "evalfacts-actor-bin"

_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.max_receive_message_length", 64 * limits.MIB),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.enable_http_proxy", 0),
]
_NETWORK_OPTIONS: list[tuple[str, int | str]] = [
    # Calls are spread over every address that the name has, and it is looked up again when one is lost.
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    # In spite of its name, how long an attempt to connect may take.
    ("grpc.min_reconnect_backoff_ms", 5000),
    # Finds a server that vanished while a call was open.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]


@dataclass(frozen=True)
class Api:
    planner: PlannerStub
    executor: ExecutorStub
    judge: JudgeStub
    aggregator: AggregatorStub
    access: AccessStub
    # Does for a streamed call, which only its caller can start again, what the stubs do for the others.
    retry: Retry


class Connection:
    """Channels to the services; one where they share an address.

    A call that fails for a passing cause is made again for `patience_s`. Services have none: each of their
    duties has a loop of its own, and a call made for a user is better failed, so that the user's is retried.
    """

    def __init__(self, settings: Settings, patience_s: float = 0) -> None:
        self._settings = settings
        self._addresses = {**DEFAULT_ADDRESSES, **settings.addresses}
        self._channels = {address: _open(address, settings) for address in set(self._addresses.values())}
        self._retry = Retry(patience_s, self._is_connected)

    def _is_connected(self) -> bool:
        return any(each.get_state() == grpc.ChannelConnectivity.READY for each in self._channels.values())

    def api(self, project: str, actor: str, token: str | None = None) -> Api:
        """With no `project`, the token's own. `token` is one to send in place of the settings'."""
        metadata: list[tuple[str, str | bytes]] = [(PROJECT_KEY, project), (ACTOR_KEY, actor.encode())]
        if token:
            check_privacy(self._settings)
        if token := self._settings.token if token is None else token:
            metadata.append(("authorization", f"Bearer {token}"))

        def bound(service: str) -> grpc.aio.Channel:
            address = self._addresses[service]
            name = f"the {service} at {address}"
            channel = _CallersChannel(self._channels[address], name, metadata, self._retry)
            return cast(grpc.aio.Channel, channel)

        planner, executor, judge, aggregator = map(bound, SERVICES)
        stubs = PlannerStub(planner), ExecutorStub(executor), JudgeStub(judge), AggregatorStub(aggregator)
        return Api(*stubs, AccessStub(planner), self._retry)

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close()


def check_privacy(settings: Settings) -> None:
    """Refuses addresses to which a token would go in clear, unawares."""
    for address in settings.addresses.values():
        route(address, has_authorities=bool(settings.tls_ca), has_token=True)


def _open(address: str, settings: Settings) -> grpc.aio.Channel:
    target, secure = route(address, has_authorities=bool(settings.tls_ca), has_token=bool(settings.token))
    options = _OPTIONS if is_socket(address) else _OPTIONS + _NETWORK_OPTIONS
    if not secure:
        return grpc.aio.insecure_channel(target, options)
    return grpc.aio.secure_channel(target, grpc.ssl_channel_credentials(authorities(settings)), options)


@dataclass(frozen=True)
class _CallersChannel:
    """Stands in for a channel, since aio's interceptors cost a task per call and mishandle cancellation."""

    channel: grpc.aio.Channel
    name: str
    metadata: Sequence[tuple[str, str | bytes]]
    retry: Retry

    def unary_unary(self, *args: Any, **kwargs: Any) -> Callable[..., Awaitable[Any]]:
        once = self._one_reply(self.channel.unary_unary(*args, **kwargs))
        if not self.retry.patience_s:
            return once

        async def call(request: Any, **options: Any) -> Any:
            # Without an id, a change whose answer was lost would be made twice.
            if getattr(request, "request_id", None) == "":
                request = copy(request)
                request.request_id = uuid4().hex
            return await self.retry(partial(once, request, **options))

        return call

    def stream_unary(self, *args: Any, **kwargs: Any) -> Callable[..., Awaitable[Any]]:
        return self._one_reply(partial(upload, self.channel.stream_unary(*args, **kwargs)))

    def _one_reply(self, method: Any) -> Callable[..., Awaitable[Any]]:
        async def call(request: Any, **options: Any) -> Any:
            try:
                reply = await method(request, metadata=self.metadata, **options)
            except grpc.aio.AioRpcError as error:
                raise from_status(error, self.name) from None
            self.retry.reached = True
            return reply

        return call

    def unary_stream(self, *args: Any, **kwargs: Any) -> Callable[..., AsyncIterator[Any]]:
        method: Any = self.channel.unary_stream(*args, **kwargs)

        async def call(request: Any, **options: Any) -> AsyncIterator[Any]:
            stream = method(request, metadata=self.metadata, **options)
            try:
                async for message in stream:
                    self.retry.reached = True
                    yield message
            except grpc.aio.AioRpcError as error:
                raise from_status(error, self.name) from None
            finally:
                stream.cancel()

        return call


class _PageRequest(Protocol):
    page_size: int
    page_token: str


class _Page(Protocol):
    next_page_token: str


Request = TypeVar("Request", bound=_PageRequest)
Page = TypeVar("Page", bound=_Page)
Key = TypeVar("Key")
Item = TypeVar("Item")


async def pages(method: Callable[[Request], Awaitable[Page]], request: Request) -> AsyncIterator[Page]:
    """Every page of a List call."""
    while True:
        page = await method(request)
        yield page
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


async def up_to(
    limit: int, field: str, method: Callable[[Request], Awaitable[Page]], request: Request
) -> tuple[Page, bool]:
    """The pages as one, with `limit` items in `field`, or all for 0; and whether there are more."""
    request.page_size = min(limit, limits.PAGE_ITEMS)
    whole = page = await method(request)
    items = getattr(whole, field)
    while page.next_page_token and not 0 < limit <= len(items):
        request.page_token = page.next_page_token
        items.extend(getattr(page := await method(request), field))
    more = bool(page.next_page_token) or 0 < limit < len(items)
    del items[limit or len(items) :]
    return whole, more


async def get_all(
    keys: Sequence[Key], fetch: Callable[[Sequence[Key]], Awaitable[Sequence[Item]]]
) -> list[Item]:
    """An item for each key, from a BatchGet call that may answer only the first few."""
    items: list[Item] = []
    while len(items) < len(keys):
        items += await fetch(keys[len(items) : len(items) + limits.PAGE_ITEMS])
    return items
