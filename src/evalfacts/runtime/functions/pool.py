"""The workers of one function. They start as they are needed, and stay until the pool closes."""

import asyncio
import logging
import os
from collections import deque

from evalfacts.runtime.functions.importer import CannotImport, Importer
from evalfacts.runtime.functions.worker import Worker

log = logging.getLogger(__name__)

# Importing is mostly CPU, so more at once would only delay the first.
_STARTING = max(2, min(os.cpu_count() or 1, 8))


class Stopped(Exception):
    """`stop_waiting` was set before a worker was free."""


class Pool:
    def __init__(self, importer: Importer, name: str, size: int, stop_waiting: asyncio.Event) -> None:
        self._importer, self._name = importer, name
        # Shrinks if a module cannot be imported once more, as when it takes a port or a GPU's memory.
        self.size = size
        # The hash of the source that every worker has. Empty until one has started.
        self.version = ""
        self._stop_waiting = stop_waiting
        self._workers: set[Worker] = set()
        self._idle: list[Worker] = []
        self._queue: deque[asyncio.Future[Worker | CannotImport]] = deque()
        self._starting: set[asyncio.Task[None]] = set()
        self._stop: asyncio.Task[object] | None = None

    async def take(self) -> Worker:
        """A worker for the caller alone, who must give it back. Raises CannotImport and Stopped."""
        while self._idle:
            if (worker := self._idle.pop()).alive:
                return worker
            await self.give_back(worker)
        if not self._stop or self._stop.done():
            self._stop = asyncio.create_task(self._stop_waiting.wait())
        place: asyncio.Future[Worker | CannotImport] = asyncio.get_running_loop().create_future()
        self._queue.append(place)
        self._grow()
        try:
            await asyncio.wait((place, self._stop), return_when=asyncio.FIRST_COMPLETED)
        finally:
            place.cancel()
        if place.cancelled():
            raise Stopped
        if isinstance(found := place.result(), CannotImport):
            raise CannotImport(str(found))
        return found

    async def give_back(self, worker: Worker) -> None:
        if not worker.alive:
            await worker.close()
            self._workers.discard(worker)
            self._grow()
        elif not self._offer(worker):
            self._idle.append(worker)

    def _offer(self, found: Worker | CannotImport) -> bool:
        while self._queue:
            if not (place := self._queue.popleft()).cancelled():
                place.set_result(found)
                return True
        return False

    def _grow(self) -> None:
        while len(self._starting) < min(len(self._queue), _STARTING, self.size - len(self._workers)):
            self._starting.add(asyncio.create_task(self._start()))

    async def _new_worker(self) -> Worker:
        worker = await Worker.start(self._importer, self._name)
        self.version = self.version or worker.version
        if worker.version != self.version:
            await worker.close()
            raise CannotImport(f"the source of {self._name} was edited while it was in use")
        return worker

    async def _start(self) -> None:
        found: Worker | CannotImport
        try:
            found = await self._new_worker()
        except CannotImport as error:
            found = error
        self._starting -= {asyncio.current_task()}
        if isinstance(found, Worker):
            self._workers.add(found)
            await self.give_back(found)
        elif others := len(self._workers) + len(self._starting):
            self.size = others
            if self._workers:
                log.warning("%s gets no more workers: %s", self._name, found)
        else:
            while self._offer(found):
                pass
        self._grow()

    async def close(self) -> None:
        self._queue.clear()
        tasks = [*self._starting, *filter(None, [self._stop])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(worker.close() for worker in self._workers))
