"""The `catalog` commands that list and show."""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from evalfacts import limits
from evalfacts.actions.identity import session_as
from evalfacts.cli import terminal
from evalfacts.cli.commands.catalog import Subject
from evalfacts.cli.commands.options import Format
from evalfacts.cli.terminal.layout import block, paragraphs
from evalfacts.cli.views import catalog as view
from evalfacts.client.api import Api, pages
from evalfacts.client.catalog_diff import KINDS, item_changes, item_lines, kind_word, state_word
from evalfacts.client.words import local_time
from evalfacts.errors import Refused
from evalfacts.v1 import planner_pb2 as pb


def key_of(subject: Subject) -> pb.ItemKey:
    if subject.case is not None:
        return pb.ItemKey(suite=subject.suite, kind=pb.ITEM_KIND_CASE, name=subject.case)
    if subject.criterion is not None:
        return pb.ItemKey(suite=subject.suite, kind=pb.ITEM_KIND_CRITERION, name=subject.criterion)
    return pb.ItemKey(suite=subject.suite, kind=pb.ITEM_KIND_SUITE)


async def revision_of(api: Api, subject: Subject, number: int | None = None) -> pb.Revision:
    return await api.planner.GetRevision(pb.GetRevisionRequest(key=key_of(subject), number=number or 0))


async def suite_revision(api: Api, subject: Subject, number: int | None = None) -> pb.Revision:
    """For the commands that take `--settings` in its place."""
    try:
        return await revision_of(api, subject, number)
    except Refused as refusal:
        if refusal.code == "NOT_FOUND" and not number:
            refusal.message += " Name the agent in a suite file, and give that as --settings FILE."
        raise


async def _first(
    limit: int, method: Callable[[Any], Awaitable[Any]], field: str, *requests: Any
) -> list[Any]:
    """Up to `limit` items from these List calls in turn. Says so if there are more."""
    found: list[Any] = []
    for request in requests:
        request.page_size = min(limit + 1, limits.PAGE_ITEMS) if limit else 0
        async for page in pages(method, request):
            found += getattr(page, field)
            if 0 < limit < len(found):
                terminal.say(f"These are the first {limit:,}; --limit 0 gives them all.")
                return found[:limit]
    return found


def _print_list(
    output: Format, documents: list[Any], headings: list[str], rows: list[list[str]], none: str
) -> None:
    if output is Format.JSON:
        terminal.print_json(documents)
    elif rows:
        terminal.print_lines(view.table(headings, rows, terminal.width()))
    else:
        terminal.say(none)


async def suites(limit: int, output: Format) -> None:
    async with session_as() as session:
        found = await _first(limit, session.api.planner.ListSuites, "suites", pb.ListSuitesRequest())
    counts = ("revisions", "cases", "criteria", "drafts")
    _print_list(
        output,
        [{name: getattr(suite, name) for name in ("name", *counts)} for suite in found],
        ["SUITE", *map(str.upper, counts)],
        [[suite.name, *(f"{getattr(suite, name):,}" for name in counts)] for suite in found],
        "The catalog is empty. Running a suite, or `evalfacts catalog save FILE`, adds to it.",
    )


async def revisions(suite: str, limit: int, output: Format) -> None:
    requests = [pb.ListRevisionsRequest(key=pb.ItemKey(suite=suite, kind=kind)) for kind in KINDS]
    async with session_as() as session:
        found = await _first(limit, session.api.planner.ListRevisions, "revisions", *requests)
    _print_list(
        output,
        list(map(view.revision_document, found)),
        ["KIND", "ID", "REVISION", "STATE", "PUBLISHED", "BY"],
        [
            [
                kind_word(each.key),
                each.key.name,
                str(each.number),
                state_word(each),
                local_time(each.create_time, "%Y-%m-%d"),
                each.reviewer,
            ]
            for each in found
        ],
        f"Nothing is published in {suite!r}. `evalfacts catalog list` names the suites.",
    )


async def _drafts_in(api: Api, suite: str, limit: int) -> list[pb.Draft]:
    requests = [pb.ListDraftsRequest(key=pb.ItemKey(suite=suite, kind=kind)) for kind in KINDS]
    return await _first(limit, api.planner.ListDrafts, "drafts", *requests)


async def drafts(suite: str, limit: int, output: Format) -> None:
    async with session_as() as session:
        found = await _drafts_in(session.api, suite, limit)
    _print_list(
        output,
        list(map(view.draft_document, found)),
        ["SUITE", "KIND", "ID", "AUTHOR", "NOTE"],
        [[d.key.suite, kind_word(d.key), d.key.name, d.author, d.note or d.origin] for d in found],
        "No drafts await review.",
    )


async def show(subject: Subject, number: int | None, output: Format) -> None:
    async with session_as() as session:
        revision = await revision_of(session.api, subject, number)
    if output is Format.JSON:
        terminal.print_json(view.revision_document(revision))
    else:
        content = [block(f"  {each}") for each in item_lines(revision.item)]
        terminal.print_lines(paragraphs(view.revision_heading(revision, terminal.width()), content))


async def history(subject: Subject, limit: int, output: Format) -> None:
    async with session_as() as session:
        api = session.api
        await revision_of(api, subject)  # Refuses a name that is not known.
        # One more than is shown, to compare the oldest with.
        newest: deque[pb.Revision] = deque(maxlen=limit + 1 if limit else None)
        request = pb.ListRevisionsRequest(key=key_of(subject), history=True)
        async for page in pages(api.planner.ListRevisions, request):
            newest += page.revisions
        steps = list(zip([None, *(each.item for each in newest)], newest, strict=False))[-limit:]
        found = [(each, await item_changes(api, before, each.item)) for before, each in reversed(steps)]
    if output is Format.JSON:
        terminal.print_json([{**view.revision_document(each), "diff": lines} for each, lines in found])
    else:
        sections = [
            view.revision_heading(each, terminal.width()) + view.diff_lines(lines) for each, lines in found
        ]
        terminal.print_lines(paragraphs(*sections))
    if len(found) < len(newest):
        terminal.say("There are older revisions; --limit 0 lists them all.")


async def diff(subject: Subject, limit: int, output: Format) -> None:
    async with session_as() as session:
        api, found = session.api, []
        if subject.is_suite:
            waiting = await _drafts_in(api, subject.suite, limit)
        else:
            waiting = [await api.planner.GetDraft(pb.GetDraftRequest(key=key_of(subject)))]
        for draft in waiting:
            request = pb.GetRevisionRequest(revision_id=draft.current_revision_id)
            current = (await api.planner.GetRevision(request)).item if draft.current_revision_id else None
            found.append((draft, await item_changes(api, current, draft.item)))
    if output is Format.JSON:
        terminal.print_json([{**view.draft_document(draft), "diff": lines} for draft, lines in found])
    elif found:
        sections = [
            view.draft_heading(draft, terminal.width()) + view.diff_lines(lines) for draft, lines in found
        ]
        terminal.print_lines(paragraphs(*sections))
    else:
        terminal.say(f"No drafts await review in {subject.suite!r}.")
