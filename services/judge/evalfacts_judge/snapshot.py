"""The blocks of a plan's frozen knowledge snapshot, read from the planner as they are cited."""

import asyncio
import time
from collections.abc import Iterable, Sequence

from cachetools import LRUCache

from evalfacts import limits
from evalfacts.client.api import Api, get_all
from evalfacts.errors import Refused
from evalfacts.v1.agent_pb2 import Source
from evalfacts.v1.planner_pb2 import BatchGetSnapshotBlocksRequest
from evalfacts_judge.model import outage
from evalfacts_judge.model.calls import pause

# Roughly what a cached entry costs beyond its text.
_OVERHEAD = 200
_RETRY_S = 0.25


class Snapshot:
    def __init__(self, api: Api, plan_id: str, stop_waiting: asyncio.Event) -> None:
        self._api, self._plan_id, self._stop_waiting = api, plan_id, stop_waiting
        # None for a block that the snapshot lacks.
        self._texts: LRUCache[str, str | None] = LRUCache(
            32 * limits.MIB, lambda text: len(text or "") + _OVERHEAD
        )
        self._failing_since: float | None = None

    async def blocks(self, ids: Iterable[str]) -> dict[str, str]:
        """The text of those that exist. Raises Refused once the planner has been failing for a while."""
        wanted = [name for name in dict.fromkeys(ids) if len(name) <= limits.KIB]
        texts = {name: self._texts[name] for name in wanted if name in self._texts}
        unread = [name for name in wanted if name not in texts]
        for name, block in zip(unread, await get_all(unread, self._fetch), strict=True):
            texts[name] = self._texts[name] = block.text if block.id else None
        return {name: text for name, text in texts.items() if text is not None}

    async def _fetch(self, ids: Sequence[str]) -> Sequence[Source]:
        request = BatchGetSnapshotBlocksRequest(plan_id=self._plan_id, block_ids=ids)
        while True:
            start = time.monotonic()
            try:
                response = await self._api.planner.BatchGetSnapshotBlocks(request, timeout=outage.PATIENCE_S)
            except Refused:
                self._failing_since = self._failing_since or start
                if time.monotonic() - self._failing_since >= outage.PATIENCE_S:
                    raise
                await pause(_RETRY_S, self._stop_waiting)
            else:
                self._failing_since = None
                return response.blocks
