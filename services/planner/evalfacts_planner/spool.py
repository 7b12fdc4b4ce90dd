"""Long inputs wait on disk between being checked and being stored, so that memory stays flat."""

import asyncio
import marshal
import time
from array import array
from collections.abc import AsyncIterator, Iterable
from tempfile import SpooledTemporaryFile
from typing import Any, Self, TypeVar

from evalfacts import limits

Item = TypeVar("Item")

_SLICE_S = 0.02


class Spool:
    """A list of tuples of text, bytes and numbers."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(4 * limits.MIB)  # noqa: SIM115 (closed on exit)
        self._offsets = array("q", [0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def append(self, item: tuple[Any, ...]) -> None:
        """Only before the first read."""
        self._offsets.append(self._offsets[-1] + self._file.write(marshal.dumps(tuple(item))))

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        self._file.seek(self._offsets[index])
        item: tuple[Any, ...] = marshal.loads(
            self._file.read(self._offsets[index + 1] - self._offsets[index])
        )
        return item

    async def batches(self) -> AsyncIterator[list[tuple[Any, ...]]]:
        first = 0
        for end in range(1, len(self) + 1):
            size = self._offsets[end] - self._offsets[first]
            if end == len(self) or end - first == 2 * limits.PAGE_ITEMS or size >= 2 * limits.MIB:
                yield [self[index] for index in range(first, end)]
                first = end
                await asyncio.sleep(0)


async def paced(items: Iterable[Item]) -> AsyncIterator[Item]:
    """The items, with pauses in which the event loop can renew leases."""
    resumed = time.monotonic()
    for item in items:
        yield item
        if time.monotonic() - resumed > _SLICE_S:
            await asyncio.sleep(0)
            resumed = time.monotonic()
