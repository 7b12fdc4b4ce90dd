"""Drafts and revisions as JSON, as lines of text, and as diffs."""

from collections.abc import Sequence
from typing import Any

import orjson
from rich.text import Text

from evalfacts.cli.terminal.layout import block, clip, columns, headings, labelled, line
from evalfacts.client.catalog_diff import HASH_CHARS, item_content, kind_word, state_word, title
from evalfacts.client.documents import fields
from evalfacts.client.words import local_time
from evalfacts.rules.text import json_text
from evalfacts.v1.planner_pb2 import Draft, Revision

_COLOURS = {"+": "green", "-": "red", "@": "dim"}


def diff_lines(lines: Sequence[str], most: int = 200) -> list[Text]:
    shown = [block(f"  {each[0]} {each[1:]}", _COLOURS.get(each[0], "")) for each in lines[:most]]
    if len(lines) > most:
        shown.append(Text(f"  … and {len(lines) - most:,} more lines; --format json has them all", "dim"))
    return shown


def _document(entry: Draft | Revision) -> dict[str, Any]:
    return {
        "suite": entry.key.suite,
        "kind": kind_word(entry.key),
        "name": entry.key.name,
        **fields(entry, "hash author note origin"),
        "content": orjson.Fragment(json_text(item_content(entry.item))),
    }


def draft_document(draft: Draft) -> dict[str, Any]:
    return {
        **_document(draft),
        "updated": draft.update_time.ToJsonString(),
        "current_revision_id": draft.current_revision_id or None,
    }


def revision_document(revision: Revision) -> dict[str, Any]:
    ended = revision.retirement
    retirement = {**fields(ended, "actor reason"), "time": ended.create_time.ToJsonString()}
    return {
        **fields(revision, "id number"),
        "state": state_word(revision),
        **_document(revision),
        "reviewer": revision.reviewer,
        "published": revision.create_time.ToJsonString(),
        "retirement": retirement if revision.HasField("retirement") else None,
    }


def draft_heading(draft: Draft, width: int) -> list[Text]:
    state = f"{'changed' if draft.current_revision_id else 'new'}, hash {draft.hash[:HASH_CHARS]}"
    return _heading(draft, state, [("Drafted", f"{local_time(draft.update_time)} by {draft.author}")], width)


def revision_heading(revision: Revision, width: int) -> list[Text]:
    state = f"revision {revision.number}, {state_word(revision)}, hash {revision.hash[:HASH_CHARS]}"
    drafted = f", drafted by {revision.author}" if revision.author != revision.reviewer else ""
    facts = [("Published", f"{local_time(revision.create_time)} by {revision.reviewer}{drafted}")]
    if revision.HasField("retirement"):
        ended = revision.retirement
        facts.append(("Retired", f"{local_time(ended.create_time)} by {ended.actor}: {ended.reason}"))
    return _heading(revision, state, facts, width)


def _heading(entry: Draft | Revision, state: str, facts: list[tuple[str, str]], width: int) -> list[Text]:
    facts = [*facts, ("Note", entry.note), ("Origin", entry.origin)]
    first = Text.assemble(line(title(entry.key), "bold"), (f"  {state}", "dim"))
    return [first, *labelled([(label, block(text)) for label, text in facts if text], width, "  ")]


def table(names: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> list[Text]:
    cells = [[line(cell, cells=width // 3) for cell in row] for row in rows]
    return [clip(row, width) for row in columns([headings(*names), *cells])]
