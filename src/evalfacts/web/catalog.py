"""The catalog: suites, their drafts and revisions, and one item's diff and history."""

import asyncio
from collections import deque
from uuid import uuid4

from aiohttp import web

from evalfacts.client.api import Api, pages
from evalfacts.client.catalog_diff import KINDS, diff, item_changes, kind_word
from evalfacts.errors import Refused, invalid, not_found
from evalfacts.v1 import planner_pb2 as pb
from evalfacts.web.visit import Visit, redirect

_ROWS = 50
# Naming the cases that changed in a suite means reading the ids of all, on both sides.
_CASES_NAMED = 5000
_KINDS = {kind_word(pb.ItemKey(kind=kind)): kind for kind in KINDS}


def _key(visit: Visit, default_kind: str = "") -> pb.ItemKey:
    kind = visit["kind"] or default_kind
    if kind and kind not in _KINDS:
        raise invalid("kind", f"must be one of {', '.join(_KINDS)}")
    if not visit["suite"]:
        raise invalid("suite", "is required")
    return pb.ItemKey(
        suite=visit["suite"], kind=_KINDS.get(kind, pb.ITEM_KIND_UNSPECIFIED), name=visit["name"]
    )


def _to_item(key: pb.ItemKey, **query: object) -> web.Response:
    return redirect("/catalog/item", suite=key.suite, kind=kind_word(key), name=key.name, **query)


async def suites_page(visit: Visit) -> web.Response:
    request = pb.ListSuitesRequest(page_size=_ROWS, page_token=visit["page"])
    return visit.page("catalog.html", listed=await visit.api.planner.ListSuites(request))


async def suite_page(visit: Visit) -> web.Response:
    planner, key = visit.api.planner, _key(visit, "criterion")
    drafts, revisions = await asyncio.gather(
        planner.ListDrafts(
            pb.ListDraftsRequest(key=pb.ItemKey(suite=key.suite), page_size=_ROWS, page_token=visit["drafts"])
        ),
        planner.ListRevisions(pb.ListRevisionsRequest(key=key, page_size=_ROWS, page_token=visit["page"])),
    )
    if not drafts.drafts and not revisions.revisions and not visit["drafts"]:
        of_any_kind = pb.ListRevisionsRequest(key=pb.ItemKey(suite=key.suite), history=True, page_size=1)
        if not (await planner.ListRevisions(of_any_kind)).revisions:
            raise not_found("suite", key.suite)
    return visit.page("catalog_suite.html", key=key, drafts=drafts, revisions=revisions)


async def _changes(api: Api, old: pb.Revision | None, new: pb.CatalogItem) -> list[str]:
    if old and max(old.item.case_count, new.case_count) > _CASES_NAMED:
        return diff(old.item, new) + ["~the cases"] * (old.item.cases_hash != new.cases_hash)
    return await item_changes(api, old.item if old else None, new)


async def item_page(visit: Visit) -> web.Response:
    api, key = visit.api, _key(visit, "suite")

    async def revision(number: int = 0, revision_id: str = "") -> pb.Revision:
        request = pb.GetRevisionRequest(
            revision_id=revision_id, key=None if revision_id else key, number=number
        )
        return await api.planner.GetRevision(request)

    draft, draft_changes = None, []
    try:
        draft = await api.planner.GetDraft(pb.GetDraftRequest(key=key))
    except Refused as refusal:
        if refusal.code != "NOT_FOUND":
            raise
    else:
        current = await revision(revision_id=draft.current_revision_id) if draft.current_revision_id else None
        draft_changes = await _changes(api, current, draft.item)
    history: deque[pb.Revision] = deque(maxlen=_ROWS)
    async for listed in pages(api.planner.ListRevisions, pb.ListRevisionsRequest(key=key, history=True)):
        history += listed.revisions
    if not history and not draft:
        raise not_found(kind_word(key), key.name or key.suite)
    chosen, changes = await revision(visit.number("number")) if history else None, []
    if chosen and chosen.number > 1:
        changes = await _changes(api, await revision(chosen.number - 1), chosen.item)
    return visit.page(
        "catalog_item.html",
        key=key,
        draft=draft,
        draft_changes=draft_changes,
        history=list(reversed(history)),
        chosen=chosen,
        changes=changes,
    )


async def publish(visit: Visit) -> web.Response:
    key = _key(visit)
    await visit.api.planner.PublishDraft(
        pb.PublishDraftRequest(request_id=uuid4().hex, key=key, hash=visit["hash"], note=visit["note"])
    )
    if key.kind:
        return _to_item(key, done="published")
    return redirect("/catalog/suite", suite=key.suite, kind="case", done="published")


async def retire(visit: Visit) -> web.Response:
    request = pb.RetireRevisionRequest(
        request_id=uuid4().hex, revision_id=visit["revision"], reason=visit["reason"]
    )
    retired = await visit.api.planner.RetireRevision(request)
    return _to_item(retired.key, number=retired.number, done="retired")
