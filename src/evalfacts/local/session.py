"""How a command reaches the four services: at the addresses given, or by hosting them itself."""

import asyncio
import importlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    nullcontext,
)
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from evalfacts.client.retrying import PATIENCE_S
from evalfacts.errors import Refused
from evalfacts.local.deletion import unless_deleted
from evalfacts.local.locks import locked
from evalfacts.local.postgres import ADMIN
from evalfacts.local.second_judge import SecondJudge
from evalfacts.local.stack import Stack
from evalfacts.settings import DEFAULT_ADDRESSES, SERVICES, Settings

if TYPE_CHECKING:
    from evalfacts.client.api import Api
    from evalfacts.runtime.host import Workers
    from evalfacts.v1.executor_pb2 import Run

# Starts the name of a pool that ends with its command.
_OWN_POOL = "local-"
_SERVICE_MODULES = ("evalfacts.runtime.host", *(f"evalfacts_{service}.app" for service in SERVICES))


@dataclass(frozen=True)
class Session:
    api: "Api"
    # The pool that this process serves; empty when the services are elsewhere.
    pool: str
    address: str
    settings: Settings
    second_judge: SecondJudge = field(default_factory=SecondJudge)
    workers: "Workers | None" = None

    def pool_for(self, earlier: "Run | None" = None) -> str:
        """Where to ask for work, or for more work on a run. Empty leaves it to the services."""
        its_pool = earlier.pool if earlier and earlier.attended else ""
        return self.pool or self.settings.pool or ("" if its_pool.startswith(_OWN_POOL) else its_pool)

    def workers_for(self, attempts: int) -> AbstractAsyncContextManager[None]:
        """Adds what pays for so much work, where the services are this process's own."""
        if not self.workers:
            return nullcontext()
        return self.second_judge.helping(self.settings, attempts, self.workers["judge"])

    async def drain(self) -> None:
        """This process's workers store what their open calls bring, and take no more work."""
        if self.workers:
            await asyncio.gather(self.workers.drain(), self.second_judge.drain())


@asynccontextmanager
async def connect(
    settings: Settings | None = None, *, work: bool, pool: str | None = None, attempts: int = 0
) -> AsyncIterator[Session]:
    """Local services serve a pool of their own unless one is given, and take on its runs only with `work`.

    `attempts` is a guess at the size of that work.
    """
    settings = settings or Settings.from_environment()
    # In this order, the second judge ends before the services that it calls.
    async with AsyncExitStack() as resources, SecondJudge() as second_judge:
        if settings.addresses:
            pool, workers = "", None
        else:
            pool = pool or _OWN_POOL + os.urandom(8).hex()
            servers = local_servers(settings, _SERVICE_MODULES, partial(second_judge.expect, attempts))
            settings = await resources.enter_async_context(servers)
            settings, workers = await resources.enter_async_context(_hosted(settings, work, pool))
            second_judge.serve(settings)

        from evalfacts.client.api import Connection  # slow to import, so after the servers' start

        connection = Connection(settings, 0 if pool else PATIENCE_S)
        resources.push_async_callback(connection.close)
        address = {**DEFAULT_ADDRESSES, **settings.addresses}["planner"]
        api = connection.api(settings.asked_project, settings.actor)
        yield Session(api, pool, address, settings, second_judge, workers)
        await second_judge.drain()


@asynccontextmanager
async def _hosted(settings: Settings, work: bool, pool: str) -> AsyncIterator[tuple[Settings, "Workers"]]:
    stack = _stack(settings)
    async with AsyncExitStack() as resources:
        socket_name = "default" if pool == "default" else os.urandom(8).hex()
        address = f"unix:{stack.short_root()}/{socket_name}.sock"
        if pool == "default":
            try:
                resources.enter_context(locked(stack.root / "up.lock", wait=False))
            except BlockingIOError:
                message = f"`evalfacts up` is already running, at {address}"
                raise Refused(message, reason="ALREADY_UP", code="ALREADY_EXISTS") from None

        from evalfacts.runtime.host import hosting

        addresses = dict.fromkeys(SERVICES, address)
        settings = replace(settings, listen=address, addresses=addresses, pools=(pool,), trusts_plans=True)
        settings = replace(settings, health_listen="")  # a port, which commands could not share
        async with hosting(SERVICES, settings, work=work) as workers:
            yield settings, workers


@asynccontextmanager
async def local_servers(
    settings: Settings, imports: Sequence[str] = (), meanwhile: Callable[[], Awaitable[None]] | None = None
) -> AsyncIterator[Settings]:
    """Keeps the stack up and migrated, and gives its URLs.

    `imports` are loaded while the servers start, and then `meanwhile` is called.
    """
    stack = _stack(settings)
    with stack.in_use():
        starter = stack.begin_start()
        for module in ("evalfacts.runtime.storage.migrate", *imports):
            importlib.import_module(module)
        if meanwhile:
            await meanwhile()
        await asyncio.to_thread(stack.finish_start, starter)
        async with unless_deleted(stack):
            await _migrate(stack, admin_url(settings))
            yield replace(settings, database_url=stack.database_url(), nats_url=stack.nats.url())


async def _migrate(stack: Stack, url: str) -> None:
    from evalfacts.runtime.storage.migrate import migrate, outdated

    # One at a time: the next then finds nothing to do, and so does not drop functions that are in use.
    with ExitStack() as turn:
        while True:
            try:
                turn.enter_context(locked(stack.root / "migrate.lock", wait=False))
            except BlockingIOError:
                if not await outdated(url):
                    return
                await asyncio.sleep(0.1)
            else:
                await migrate(url)
                return


def admin_url(settings: Settings) -> str:
    """The local database, as the user who owns everything in it."""
    return f"{_stack(settings).database_url()}&user={ADMIN}"


def stop(settings: Settings) -> bool:
    """Stops the local stack, or refuses while a command uses it. Returns whether it was running."""
    return _stack(settings).stop()


def _stack(settings: Settings) -> Stack:
    return Stack(settings.home, settings.idle_s)
