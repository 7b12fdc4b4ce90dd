"""Connections between calls. Kept here, they keep their parsers, and are looked at again before use."""

import asyncio
import time
from collections import deque

from aiohttp.connector import Connection

# Below any server's (gunicorn: 2 s), because a stale connection looks like a break after sending.
_KEEP_ALIVE_S = 1.0


class IdleConnections:
    def __init__(self) -> None:
        # Each with the time until which it may be used, soonest first.
        self._kept: deque[tuple[Connection, float]] = deque()
        self._sweeper: asyncio.TimerHandle | None = None

    def keep(self, connection: Connection) -> None:
        if _is_reusable(connection):
            self._kept.append((connection, time.monotonic() + _KEEP_ALIVE_S))
            if not self._sweeper:
                self._sweep()
        else:
            connection.close()

    def take(self) -> Connection | None:
        while self._kept:
            connection, until = self._kept.popleft()
            if time.monotonic() < until and _is_reusable(connection):
                return connection
            connection.close()
        return None

    def close(self) -> None:
        while self._kept:
            self._kept.pop()[0].close()

    def _sweep(self) -> None:
        while self._kept and self._kept[0][1] <= time.monotonic():
            self._kept.popleft()[0].close()
        self._sweeper = (
            asyncio.get_running_loop().call_later(_KEEP_ALIVE_S, self._sweep) if self._kept else None
        )


def _is_reusable(connection: Connection) -> bool:
    """Whether it is open, with its last reply read to the end and nothing after that."""
    protocol = connection.protocol
    return protocol is not None and protocol.is_connected() and not protocol.should_close
