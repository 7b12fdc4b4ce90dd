"""NATS JetStream: subjects, streams and subscriptions."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.js.api import AckPolicy, ConsumerConfig, StreamConfig
from nats.js.errors import NotFoundError

from evalfacts.errors import Refused
from evalfacts.runtime.events.nats_options import connect_options, shown_address
from evalfacts.runtime.tasks import persist
from evalfacts.settings import Settings

log = logging.getLogger(__name__)

_CONNECT_S = 10
_REQUEST_S = 3
_HOUR = 3600
_PUBLIC = StreamConfig(name="EVALFACTS", subjects=["evalfacts.v1.events.>"], max_age=7 * 24 * _HOUR)
_INTERNAL = StreamConfig(name="EVALFACTS_ADVANCED", subjects=["evalfacts.v1.advanced.>"], max_age=_HOUR)
# What each service makes if it is missing. deploy/nats/permissions.conf lets it touch no other.
_STREAMS = {"executor": [_INTERNAL], "judge": [_INTERNAL], "aggregator": [_PUBLIC, _INTERNAL]}

Handler = Callable[[Msg], Awaitable[None]]


def advanced_subject(service: str, pool: str) -> str:
    return f"evalfacts.v1.advanced.{service}.{pool}"


class Bus:
    """One process's connection. It reconnects for ever, and makes again what a wiped server has lost."""

    def __init__(self, settings: Settings, services: Sequence[str]) -> None:
        self._settings = settings
        self._services = services
        self._client = Client()
        self._jetstream = self._client.jetstream(timeout=_REQUEST_S)
        self._consumers: dict[str, ConsumerConfig] = {}
        self._reconnected = asyncio.Event()

    async def connect(self) -> None:
        async def note_error(error: Exception) -> None:
            # The rest is an outage, which whoever needs NATS reports.
            level = logging.WARNING if "violation" in str(error).lower() else logging.INFO
            log.log(level, "NATS: %s", str(error) or type(error).__name__)

        async def note_reconnection() -> None:
            self._reconnected.set()

        try:
            async with asyncio.timeout(_CONNECT_S):
                await self._client.connect(
                    **connect_options(self._settings, self._services),
                    max_reconnect_attempts=-1,
                    reconnect_time_wait=1,
                    error_cb=note_error,
                    reconnected_cb=note_reconnection,
                )
                # A cluster that is still electing its leader lets requests go unanswered.
                await persist("declaring the streams", self._declare, despite=TimeoutError)
        except (OSError, NatsError) as error:
            cause = str(self._client.last_error or error) or "no answer"
            message = f"Cannot use NATS JetStream at {shown_address(self._settings)}: {cause}"
            raise Refused(message, reason="NATS_DOWN", code="UNAVAILABLE") from None

    async def _declare(self) -> None:
        for stream in (_PUBLIC, _INTERNAL):
            if any(stream in _STREAMS.get(service, ()) for service in self._services):
                await self._declare_stream(stream)
        for consumer in list(self._consumers.values()):
            await self._jetstream.add_consumer(str(_INTERNAL.name), consumer)

    async def _declare_stream(self, stream: StreamConfig) -> None:
        replicas = self._settings.nats_replicas
        try:
            found = (await self._jetstream.stream_info(str(stream.name))).config
        except NotFoundError:
            await self._jetstream.add_stream(stream, num_replicas=replicas or 1)
            return
        # One service decides, so that two with different settings do not take turns.
        if replicas and found.num_replicas != replicas and "aggregator" in self._services:
            await self._jetstream.update_stream(found, num_replicas=replicas)

    async def keep_declared(self) -> None:
        while True:
            await self._reconnected.wait()
            self._reconnected.clear()
            await persist("declaring the streams", self._declare)

    async def publish(self, subject: str, payload: bytes, message_id: str) -> None:
        """Returns once the stream has the message."""
        try:
            await self._jetstream.publish(subject, payload, headers={"Nats-Msg-Id": message_id})
        except NatsError:
            self._reconnected.set()  # the stream may be gone
            raise

    async def erase_public(self, subject: str, start: bytes) -> None:
        """Removes the subject's messages that start with these bytes. The server overwrites them on disk."""
        stream, sequence = str(_PUBLIC.name), 0
        try:
            while True:
                found = await self._jetstream.get_msg(stream, sequence + 1, subject, next=True)
                sequence = int(found.seq or 0)
                if (found.data or b"").startswith(start):
                    await self._jetstream.delete_msg(stream, sequence)
        except NotFoundError:
            return
        except NatsError as error:
            raise Refused(
                f"Cannot use NATS JetStream: {error}", reason="NATS_DOWN", code="UNAVAILABLE"
            ) from None

    async def listen(self, subject: str, handler: Handler) -> None:
        """Every process that listens hears each message, if it is connected at the time."""
        await self._client.subscribe(subject, cb=handler)

    async def consume(self, group: str, subject: str, handler: Handler) -> None:
        """One process of the group gets each message, again and again until it is acknowledged."""
        name = f"{group}-{subject.removeprefix('evalfacts.v1.advanced.').replace('.', '-')}"
        inbox = f"evalfacts.deliver.{name}"
        consumer = ConsumerConfig(
            durable_name=name,
            filter_subject=subject,
            deliver_subject=inbox,
            deliver_group=name,
            ack_policy=AckPolicy.EXPLICIT,
            ack_wait=10,
            max_ack_pending=10_000,
            # A command's own pool ends with the command, and so should its consumers.
            inactive_threshold=600,
        )
        if name not in self._consumers:
            await self._client.subscribe(inbox, queue=name, cb=handler)
            self._consumers[name] = consumer
        await self._jetstream.add_consumer(str(_INTERNAL.name), consumer)

    async def close(self) -> None:
        with suppress(NatsError, OSError):
            await self._client.close()
