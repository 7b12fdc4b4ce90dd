"""The four services' stubs, bound to a caller. A failed call raises Refused."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, cast

import grpc

from evalfacts import limits
from evalfacts.client.status import from_status
from evalfacts.settings import DEFAULT_ADDRESSES, SERVICES, Settings
from evalfacts.v1.aggregator_pb2_grpc import AggregatorStub
from evalfacts.v1.executor_pb2_grpc import ExecutorStub
from evalfacts.v1.judge_pb2_grpc import JudgeStub
from evalfacts.v1.planner_pb2_grpc import PlannerStub

PROJECT_KEY = "evalfacts-project"
# Binary, so that a name may be in any script.
ACTOR_KEY = "evalfacts-actor-bin"
# Asks ListRuns and ListEvaluations for every project, as the services' reconcilers do.
ALL_PROJECTS = "*"

_OPTIONS = [
    ("grpc.max_receive_message_length", 64 * limits.MIB),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.enable_http_proxy", 0),
]


@dataclass(frozen=True)
class Api:
    planner: PlannerStub
    executor: ExecutorStub
    judge: JudgeStub
    aggregator: AggregatorStub


class Connection:
    """Channels to the services; one where they share an address."""

    def __init__(self, settings: Settings) -> None:
        self._token = settings.token
        self._addresses = {**DEFAULT_ADDRESSES, **settings.addresses}
        self._channels = {
            address: grpc.aio.insecure_channel(address, _OPTIONS) for address in set(self._addresses.values())
        }

    def api(self, project: str, actor: str) -> Api:
        metadata: list[tuple[str, str | bytes]] = [(PROJECT_KEY, project), (ACTOR_KEY, actor.encode())]
        if self._token:
            metadata.append(("authorization", f"Bearer {self._token}"))

        def bound(service: str) -> grpc.aio.Channel:
            address = self._addresses[service]
            name = f"the {service} at {address}"
            return cast(grpc.aio.Channel, _CallersChannel(self._channels[address], name, metadata))

        planner, executor, judge, aggregator = map(bound, SERVICES)
        return Api(PlannerStub(planner), ExecutorStub(executor), JudgeStub(judge), AggregatorStub(aggregator))

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close()


@dataclass(frozen=True)
class _CallersChannel:
    """Stands in for a channel, since aio's interceptors cost a task per call and mishandle cancellation."""

    channel: grpc.aio.Channel
    name: str
    metadata: Sequence[tuple[str, str | bytes]]

    def unary_unary(self, *args: Any, **kwargs: Any) -> Callable[..., Awaitable[Any]]:
        return self._one_reply(self.channel.unary_unary(*args, **kwargs))

    def stream_unary(self, *args: Any, **kwargs: Any) -> Callable[..., Awaitable[Any]]:
        return self._one_reply(self.channel.stream_unary(*args, **kwargs))

    def _one_reply(self, method: Any) -> Callable[..., Awaitable[Any]]:
        async def call(request: Any, **options: Any) -> Any:
            try:
                return await method(request, metadata=self.metadata, **options)
            except grpc.aio.AioRpcError as error:
                raise from_status(error, self.name) from None

        return call

    def unary_stream(self, *args: Any, **kwargs: Any) -> Callable[..., AsyncIterator[Any]]:
        method: Any = self.channel.unary_stream(*args, **kwargs)

        async def call(request: Any, **options: Any) -> AsyncIterator[Any]:
            stream = method(request, metadata=self.metadata, **options)
            try:
                async for message in stream:
                    yield message
            except grpc.aio.AioRpcError as error:
                raise from_status(error, self.name) from None
            finally:
                stream.cancel()

        return call


class _PageRequest(Protocol):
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


async def get_all(
    keys: Sequence[Key], fetch: Callable[[Sequence[Key]], Awaitable[Sequence[Item]]]
) -> list[Item]:
    """An item for each key, from a BatchGet call that may answer only the first few."""
    items: list[Item] = []
    while len(items) < len(keys):
        items += await fetch(keys[len(items) : len(items) + limits.PAGE_ITEMS])
    return items
