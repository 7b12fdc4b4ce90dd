"""NATS JetStream: subjects, streams and subscriptions."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.js.api import AckPolicy, ConsumerConfig, StreamConfig
from nats.js.errors import NotFoundError

from evalfacts.errors import Refused
from evalfacts.runtime.tasks import persist

log = logging.getLogger(__name__)

_HOUR = 3600
_PUBLIC = StreamConfig(name="EVALFACTS", subjects=["evalfacts.v1.events.>"], max_age=7 * 24 * _HOUR)
_INTERNAL = StreamConfig(name="EVALFACTS_ADVANCED", subjects=["evalfacts.v1.advanced.>"], max_age=_HOUR)

Handler = Callable[[Msg], Awaitable[None]]


def advanced_subject(service: str, pool: str) -> str:
    return f"evalfacts.v1.advanced.{service}.{pool}"


class Bus:
    """One process's connection. It reconnects for ever, and makes again what a wiped server has lost."""

    def __init__(self) -> None:
        self._client = Client()
        self._jetstream = self._client.jetstream(timeout=3)
        self._consumers: list[ConsumerConfig] = []
        self._reconnected = asyncio.Event()

    async def connect(self, url: str) -> None:
        async def note_error(error: Exception) -> None:
            log.info("NATS: %r", error)

        async def note_reconnection() -> None:
            self._reconnected.set()

        try:
            async with asyncio.timeout(10):
                await self._client.connect(
                    url.split(","),
                    max_reconnect_attempts=-1,
                    reconnect_time_wait=1,
                    error_cb=note_error,
                    reconnected_cb=note_reconnection,
                )
                await self._declare()
        except (TimeoutError, NatsError) as error:
            cause = self._client.last_error or error
            message = f"Cannot use NATS JetStream at {url.rpartition('@')[2]}: {cause or 'no answer'}"
            raise Refused(message, reason="NATS_DOWN", code="UNAVAILABLE") from None

    async def _declare(self) -> None:
        for stream in (_PUBLIC, _INTERNAL):
            try:
                await self._jetstream.stream_info(str(stream.name))
            except NotFoundError:
                await self._jetstream.add_stream(stream)
        for consumer in self._consumers:
            await self._jetstream.add_consumer(str(_INTERNAL.name), consumer)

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
        self._consumers.append(consumer)
        await self._client.subscribe(inbox, queue=name, cb=handler)
        await self._jetstream.add_consumer(str(_INTERNAL.name), consumer)

    async def close(self) -> None:
        with suppress(NatsError, OSError):
            await self._client.close()
