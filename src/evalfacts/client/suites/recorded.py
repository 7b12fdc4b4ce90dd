"""A file of past answers or conversations as recorded rows."""

import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from evalfacts.client.files.names import folded, shown
from evalfacts.client.suites.columns import Columns, TableFile, decoded, is_blank, listed
from evalfacts.client.suites.convert import file_keys
from evalfacts.client.suites.other_tools import HEADERS, adopt_recorded
from evalfacts.client.suites.promptfoo import asserting
from evalfacts.client.suites.sessions import Part, Sessions
from evalfacts.client.suites.times import Time, parse_time
from evalfacts.client.suites.turns import input_turns, take_reasoning, turns
from evalfacts.errors import invalid
from evalfacts.rules.reply import to_reply
from evalfacts.rules.text import Unquoted, json_text, to_text
from evalfacts.v1.agent_pb2 import Message, Reply
from evalfacts.v1.suite_pb2 import RecordedRow

_HEADERS = ("case_id", "input", "answer", "messages", "session", "role", "content")
_REPLY_FIELDS = file_keys(Reply.DESCRIPTOR)
_KNOWN = (*_HEADERS, "time", "reasoning_content", *_REPLY_FIELDS)
_STRUCTURED = {name for name, field in _REPLY_FIELDS.items() if field.is_repeated or field.message_type}

_STATUSES = ("succeeded", "partial", "failed", "canceled")
_SOUNDS_FAILED = re.compile(r"err|fail|cancel|time.?out|timed|exception|abort|^[45]\d\d$")
_CELL_LITERAL = re.compile(r"true|false|-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?", re.IGNORECASE | re.ASCII)


def read_recorded(
    file: TableFile, spellings: Iterable[str], *, has_cases: bool
) -> Iterator[tuple[int, RecordedRow]]:
    return _Log(file, spellings, has_cases).rows()


class _Log:
    def __init__(self, file: TableFile, spellings: Iterable[str], has_cases: bool) -> None:
        self._table = file.open([*_HEADERS, *HEADERS])
        self._columns = Columns(file.fields, _KNOWN, ["expected", "intent", "tags", *spellings])
        self._mapped = {name for name, source in self._columns.mapped.items() if source}
        self._roles = file.roles
        self._has_cases = has_cases
        # Words in a `status` column that is not mapped: whether each is one of ours, and the first such.
        self._statuses: dict[bool, str] = {}

    def rows(self) -> Iterator[tuple[int, RecordedRow]]:
        sessions = Sessions(self._table)
        for line, item in self._table.map(self._row):
            if isinstance(item, Part):
                sessions.add(line, item)
            else:
                yield line, item
        yield from sessions.conversations()
        self._columns.refuse_unseen(self._table)
        if len(self._statuses) > 1:
            cause = _unclear_status(f"{shown(self._statuses[True])} and {shown(self._statuses[False])}")
            raise invalid(self._table.name, cause)

    def _row(self, cells: dict[str, Any]) -> RecordedRow | Part:
        """Each step takes from `known` what it uses. What is left joins the metadata."""
        known, others = self._columns.split(cells)
        adopt_recorded(known, others, self._columns.mapped)
        if not self._has_cases and asserting(others, self._columns.mapped):
            raise ValueError("its assertions would go unchecked; name this file under `cases` too")
        row = RecordedRow(case_id=to_text(known.pop("case_id", None)).strip())
        if not row.case_id and "case_id" in self._mapped:
            raise self._columns.lacks("case_id")
        has_messages = "messages" in self._mapped or (
            not is_blank(known.get("messages")) and not self._mapped & {"input", "content"}
        )
        if not has_messages and ("session" in self._mapped or "session" in known):
            return self._part(row, known, others)
        if has_messages:
            self._conversation(row, known)
        else:
            self._exchange(row, known)
        row.reply.MergeFrom(self._reply(known, with_answer=not row.whole_conversation))
        if metadata := self._metadata(known, others):
            row.reply.metadata_json = json_text(metadata)
        return row

    def _conversation(self, row: RecordedRow, known: dict[str, Any]) -> None:
        if is_blank(known.get("messages")) or not (messages := turns(known.pop("messages"), self._roles)):
            raise self._columns.lacks("messages")
        # Beside a conversation that the agent closes, an unmapped `answer` column is not the reply.
        ends_with_agent = messages[-1].role == "assistant"
        if "answer" in self._mapped:
            row.whole_conversation = ends_with_agent and messages[-1].content == to_text(known.get("answer"))
        elif any(turn.role == "assistant" for turn in messages):
            row.whole_conversation = ends_with_agent or is_blank(known.get("answer"))
        elif "answer" not in known:
            raise ValueError("it has no assistant turn")
        if row.whole_conversation:
            row.reply.reasoning = take_reasoning(messages)
        row.messages.extend(messages)
        if "session" in self._mapped:
            row.case_id = row.case_id or to_text(known.get("session")).strip()

    def _exchange(self, row: RecordedRow, known: dict[str, Any]) -> None:
        if "role" in known and "content" in known and "answer" not in known:
            raise self._columns.lacks("session")
        if not is_blank(value := known.pop("input", None)):
            row.messages.extend(input_turns(value, self._roles))
        elif not (self._has_cases and row.case_id):
            raise self._columns.lacks("case_id" if self._has_cases else "input")

    def _part(self, row: RecordedRow, known: dict[str, Any], others: dict[str, Any]) -> Part:
        session = to_text(known.pop("session", None)).strip()
        if not session:
            raise self._columns.lacks("session")
        if self._mapped & {"role", "content"} or ("role" in known and "answer" not in known):
            if is_blank(known.get("role")) or not ("content" in known or known.get("tool_calls")):
                raise self._columns.lacks("role" if is_blank(known.get("role")) else "content")
            turn = {"role": to_text(known.pop("role")), "content": known.pop("content", None)}
            [last] = turns(turn, self._roles)
            reasoning = take_reasoning([last])
            row.reply.CopyFrom(self._reply(known, with_answer=False))
            row.reply.reasoning = row.reply.reasoning or reasoning
        else:
            if "input" not in known:
                raise self._columns.lacks("input")
            # An agent may speak first, or twice in a row.
            if not is_blank(value := known.pop("input")):
                row.messages.extend(input_turns(value, self._roles))
            row.reply.CopyFrom(self._reply(known, with_answer=True))
            last = Message(role="assistant", content=row.reply.answer)
        last.tool_calls.extend(row.reply.tool_calls)
        row.messages.append(last)
        row.reply.ClearField("answer")
        row.reply.ClearField("tool_calls")
        time, role = self._time(known), sys.intern(last.role)
        return Part(session, time, role, row.SerializeToString(), self._metadata(known, others))

    def _time(self, known: dict[str, Any]) -> Time | None:
        if is_blank(known.get("time")):
            return None
        time = parse_time(to_text(known["time"]))
        # Below the timestamps of this century, a number could as well be a duration.
        if time.kind == "a number" and time.day_first < 9e8 and "time" not in self._mapped:
            raise ValueError(
                "its time may be a duration; say `time: time` in fields to order by it, or `time: null`"
            )
        return time

    def _reply(self, known: dict[str, Any], *, with_answer: bool) -> Reply:
        status = to_text(known.get("status")).strip()
        has_failed = status.lower() in ("failed", "canceled")
        if with_answer and not has_failed and not known.keys() & {"answer", "tool_calls", "error_code"}:
            raise self._columns.lacks("answer")
        data = {"answer": known.pop("answer", None)} if with_answer else {}
        if status and self._is_our_status(status):
            data["status"] = status.lower()
            del known["status"]
        for name in [name for name in known if name in _REPLY_FIELDS or name == "reasoning_content"]:
            if name not in ("answer", "status", "metadata") and not is_blank(value := known.pop(name)):
                data[name] = value
        try:
            return to_reply(
                {name: decoded(name, item) if name in _STRUCTURED else item for name, item in data.items()}
            )
        except ValueError as error:
            name = re.split(r"\W", str(error))[0]
            raise ValueError(
                f"{error}; if the column means something else, say `{name}: null` in fields"
            ) from None

    def _is_our_status(self, status: str) -> bool:
        """A log's own `status`, such as open or resolved, is metadata."""
        if "status" in self._mapped:
            return True
        ours = status.lower() in _STATUSES
        if not ours and _SOUNDS_FAILED.search(status.lower()):
            raise ValueError(_unclear_status(shown(status)))
        self._statuses.setdefault(ours, status)
        return ours

    def _metadata(self, known: dict[str, Any], others: dict[str, Any]) -> dict[str, Any]:
        own = decoded("metadata", known.pop("metadata", None))
        metadata = {}
        for name, value in (others | known).items():
            if name == "tags":
                value = listed(value)
            elif name == "intent":
                value = str(to_text(value).strip())
            elif self._table.cells_are_text and folded(name) != "expected" and isinstance(value, str):
                value = Unquoted(value) if _CELL_LITERAL.fullmatch(value) else value
            metadata[name] = value
        if not isinstance(own, dict):
            return metadata if is_blank(own) else metadata | {"metadata": own}
        for name, value in own.items():
            if is_blank(metadata.get(name)):
                metadata[name] = value
            elif to_text(metadata[name]) != to_text(value) and name not in self._mapped:
                raise ValueError(
                    f"{shown(name)} is both a column and a key of its metadata, with different values"
                )
        return metadata


def _unclear_status(words: str) -> str:
    return (
        f"the status column has {words}, and a reply's status is one of {', '.join(_STATUSES)}; "
        "in fields, say `status: null` to keep the column as metadata, "
        "or `status: status` to make other words unknown outcomes"
    )
