"""The blocks of a plan's frozen knowledge snapshot, read from the planner as they are cited."""

import asyncio
from collections.abc import Iterable, Sequence
from functools import partial

from cachetools import LRUCache

from evalfacts import limits
from evalfacts.client.api import Api, get_all
from evalfacts.errors import Refused
from evalfacts.runtime.faults import may_pass
from evalfacts.runtime.tasks import through_outages
from evalfacts.v1.agent_pb2 import Source
from evalfacts.v1.planner_pb2 import BatchGetSnapshotBlocksRequest
from evalfacts_judge.model.calls import Interrupted

# Roughly what a cached entry costs beyond its text.
_OVERHEAD = 200
_TIMEOUT_S = 10


class Snapshot:
    def __init__(self, api: Api, plan_id: str, stop_waiting: asyncio.Event) -> None:
        self._api, self._plan_id, self._stop_waiting = api, plan_id, stop_waiting
        # None for a block that the snapshot lacks.
        self._texts: LRUCache[str, str | None] = LRUCache(
            32 * limits.MIB, lambda text: len(text or "") + _OVERHEAD
        )

    async def blocks(self, ids: Iterable[str]) -> dict[str, str]:
        """The text of those that exist. An outage is waited out, and any other lasting error is raised."""
        wanted = [name for name in dict.fromkeys(ids) if len(name) <= limits.KIB]
        texts = {name: self._texts[name] for name in wanted if name in self._texts}
        unread = [name for name in wanted if name not in texts]
        for name, block in zip(unread, await get_all(unread, self._fetch), strict=True):
            texts[name] = self._texts[name] = block.text if block.id else None
        return {name: text for name, text in texts.items() if text is not None}

    async def _fetch(self, ids: Sequence[str]) -> Sequence[Source]:
        request = BatchGetSnapshotBlocksRequest(plan_id=self._plan_id, block_ids=ids)
        read = partial(self._api.planner.BatchGetSnapshotBlocks, request, timeout=_TIMEOUT_S)
        try:
            response = await through_outages("reading a snapshot", read, give_up=self._stop_waiting.is_set)
        except Refused as refusal:
            if may_pass(refusal):
                raise Interrupted from None
            raise
        return response.blocks
