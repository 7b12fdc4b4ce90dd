"""`up`, `down`, `serve` and `migrate`: the commands that look after the services themselves."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import replace

from evalfacts.cli import terminal
from evalfacts.cli.commands.options import Format
from evalfacts.cli.terminal.signals import stop_request
from evalfacts.errors import Refused, invalid
from evalfacts.local.session import admin_url, connect, local_servers, stop
from evalfacts.settings import DEFAULT_ADDRESSES, Settings, tokens_to_register


async def up(web_port: int | None, output: Format) -> None:
    from evalfacts.cli.console import shared_console

    # EVALFACTS_ADDRESS may well be set already, to the address that this is about to serve.
    settings = replace(Settings.from_environment(), addresses={})
    async with (
        connect(settings, work=True, pool="default") as session,
        shared_console(session, web_port) as console,
    ):
        ready = {"address": session.address, "console": console}
        await _serve_until_stopped(output, ready, "\n".join(ready.values()))


async def down(output: Format) -> None:
    stopped = stop(Settings.from_environment())
    text = "Stopped the local stack." if stopped else "The local stack is not running."
    terminal.print_result(output, {"stopped": stopped}, text)


async def serve(service: str, listen: str, output: Format) -> None:
    from evalfacts.runtime.host import hosting  # slow to import, and `down` has no use for it
    from evalfacts.runtime.offers import entries

    settings = Settings.from_environment()
    if service != "aggregator":
        entries(settings.offer_file)  # A mistake in it stops the service now, and not a run later.
    address = listen or settings.listen or DEFAULT_ADDRESSES[service]
    async with (
        _backing_servers(settings, service) as backed,
        hosting([service], replace(backed, listen=address), metrics=True),
    ):
        text = f"The {service} is listening on {address}"
        await _serve_until_stopped(output, {"service": service, "address": address}, text)


async def migrate(output: Format) -> None:
    from evalfacts.runtime.storage.migrate import migrate as migrate_schemas
    from evalfacts_planner.token_store import register

    settings, tokens = Settings.from_environment(), tokens_to_register()
    async with (
        nullcontext() if settings.database_url else _local_for_want_of(settings, "EVALFACTS_DATABASE_URL")
    ):
        url = settings.database_url or admin_url(settings)
        changed = await migrate_schemas(url)
        registered = await register(url, tokens) if tokens else []
    text = f"Migrated: {', '.join(changed)}." if changed else "Every schema is up to date."
    text += f"\nRegistered a new token for: {', '.join(registered)}." if registered else ""
    terminal.print_result(
        output, {"migrated": changed, **({"registered": registered} if tokens else {})}, text
    )


@asynccontextmanager
async def _backing_servers(settings: Settings, service: str) -> AsyncIterator[Settings]:
    """Settings with a PostgreSQL and a NATS that are fit to use: those given, or else the local ones."""
    from evalfacts.runtime.storage.migrate import outdated

    if not settings.database_url and not settings.nats_url:
        async with _local_for_want_of(settings, "EVALFACTS_DATABASE_URL and EVALFACTS_NATS_URL") as local:
            yield local
        return
    if not settings.database_url or not settings.nats_url:
        missing = "EVALFACTS_NATS_URL" if settings.database_url else "EVALFACTS_DATABASE_URL"
        raise invalid(missing, "is not set. Set both the database's URL and NATS's, or neither.")
    if await outdated(settings.database_url, [service]):
        message = f"The {service}'s schema is missing or out of date. Run `evalfacts migrate` first."
        raise Refused(message, reason="SCHEMA_OUTDATED", code="FAILED_PRECONDITION")
    yield settings


@asynccontextmanager
async def _local_for_want_of(settings: Settings, unset: str) -> AsyncIterator[Settings]:
    """If the local servers cannot start, as in a container, the operator has likely left a URL out."""
    async with AsyncExitStack() as resources:
        try:
            local = await resources.enter_async_context(local_servers(settings))
        except Refused as refusal:
            refusal.message = f"Set {unset}. The default, the local stack, cannot be used:\n{refusal.message}"
            raise
        yield local


async def _serve_until_stopped(output: Format, ready: object, text: str) -> None:
    stopping = stop_request()
    terminal.print_result(output, ready, text)
    if terminal.stderr.is_terminal:
        terminal.say("Ready. Ctrl-C stops it.")
    await stopping.wait()
    if (log := logging.getLogger(__name__)).isEnabledFor(logging.INFO) and not terminal.stderr.is_terminal:
        log.info("Stopping: open calls will finish.")
    else:
        terminal.say("Stopping: open calls will finish. Ctrl-C again quits at once.")
