"""From the planner's messages back to a suite file: the inverse of the rest of this package."""

import hashlib
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import yaml
from google.protobuf.message import Message

from evalfacts.client.api import Api, pages
from evalfacts.client.files.text import new_file
from evalfacts.client.files.yaml_file import plain_value
from evalfacts.client.suites import SuiteFile
from evalfacts.client.suites.convert import file_keys, file_word
from evalfacts.client.suites.turns import is_conversation
from evalfacts.errors import Refused, invalid
from evalfacts.rules.message_json import is_map
from evalfacts.rules.reply import message_dicts
from evalfacts.rules.text import Unquoted, json_text, parse_as_typed
from evalfacts.v1.agent_pb2 import Message as Turn
from evalfacts.v1.planner_pb2 import CatalogItem, ListSuiteContentsRequest
from evalfacts.v1.suite_pb2 import Case, Check, RecordedRow, Suite

# A suite with more cases has them in a file of their own, which reads far faster than YAML.
_INLINE_CASES = 200


def file_value(message: Message) -> dict[str, Any]:
    """A message under the names that a file uses, less its output-only fields."""
    if isinstance(message, Turn):
        return message_dicts([message])[0]
    present = {field.name: value for field, value in message.ListFields()}
    values = {
        key: _value(field, present[field.name])
        for key, field in file_keys(message.DESCRIPTOR).items()
        if field.name in present
    }
    if isinstance(message, Check):
        return {values.pop("kind", ""): values.pop("value", ""), **values}
    if isinstance(message, Case) and isinstance(expected := values.get("fields", {}).get("expected"), str):
        # The other fields stay under `fields`, where no name can be taken for one of a case's own keys.
        others = values.pop("fields")
        del others["expected"]
        return {**values, "expected": expected, **({"fields": others} if others else {})}
    return values


def _value(field: Any, value: Any) -> Any:
    if is_map(field):
        item = field.message_type.fields_by_name["value"]
        return {key: _one(item, value[key]) for key in sorted(value)}
    return [_one(field, item) for item in value] if field.is_repeated else _one(field, value)


def _one(field: Any, value: Any) -> Any:
    if field.message_type:
        return file_value(value)
    if field.enum_type:
        return file_word(field.enum_type.values_by_number[value])
    return parse_as_typed(value) if field.name.endswith("_json") else value


def _row_value(row: RecordedRow) -> dict[str, Any]:
    turns, reply = message_dicts(row.messages), file_value(row.reply)
    values: dict[str, Any] = {"case_id": row.case_id} if row.case_id else {}
    if row.whole_conversation:
        return {**values, "messages": turns, **reply}
    if turns:
        is_text = turns == [{"role": "user", "content": row.messages[0].content}]
        text = row.messages[0].content
        values["input"] = text if is_text and text.strip() and not is_conversation(text) else turns
    return {**values, "answer": "", **reply}


class _Dumper(yaml.SafeDumper):
    def text(self, value: str) -> yaml.ScalarNode:
        # Our reader has the types of YAML 1.2, and this writer those of 1.1.
        style = "" if type(plain_value(value)) is str else '"'
        if "\n" in value:
            style = "|"
        if any(char in value for char in "\x85\u2028\u2029"):
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", value, style or None)

    def number(self, value: Unquoted) -> yaml.ScalarNode:
        return self.represent_scalar(self.resolve(yaml.ScalarNode, value, (True, False)), str(value))

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(Unquoted, _Dumper.number)


def yaml_text(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


async def contents(api: Api, kind: str, **list_hash: Any) -> AsyncIterator[Any]:
    """A suite's `cases`, `rows` or `blocks`, by the hash that the suite has for them."""
    if any(list_hash.values()):
        async for page in pages(api.planner.ListSuiteContents, ListSuiteContentsRequest(**list_hash)):
            for item in getattr(page, kind):
                yield item


async def write_suite(api: Api, item: CatalogItem, path: Path, cases: Sequence[Case] = ()) -> list[Path]:
    """Writes a suite, with long lists in files beside it. Overwrites nothing; returns the files.

    `cases` are for a suite that is no revision, and so has none stored.
    """
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        raise invalid(str(path), "a suite file's name ends in .yaml, .yml or .json")
    export = _Export(api, path, cases)
    try:
        await export.write(item)
    except BaseException:
        for file in export.files:
            file.unlink()
        raise
    if part := _differing_part(path, item.suite, export.digests):
        message = f"{path} was written, but would apply as a new revision: no file holds its {part} exactly."
        raise Refused(message, reason="INEXACT_EXPORT", code="FAILED_PRECONDITION")
    return export.files


class _Export:
    def __init__(self, api: Api, path: Path, cases: Sequence[Case]) -> None:
        self._api, self._path, self._cases = api, path, cases
        self.files: list[Path] = []
        self.digests = {kind: hashlib.sha256() for kind in ("cases", "rows", "blocks")}
        self._has_status = False

    async def write(self, item: CatalogItem) -> None:
        agent, document = item.suite.agent, file_value(item.suite)
        with self._create(self._path) as file:
            if agent.HasField("recorded"):
                name = await self._beside("rows", recording_hash=agent.recorded.recording_hash)
                # Unless it is mapped, a status that is not one of ours is read as metadata.
                mapped = {"path": name, "fields": {"status": "status"}}
                document["agent"]["recorded"] = mapped if self._has_status else name
            if agent.snapshot_blocks_hash:
                name = await self._beside("blocks", snapshot_blocks_hash=agent.snapshot_blocks_hash)
                document["agent"]["snapshot"] = {"id": agent.snapshot, "blocks": name}
            if self._cases[_INLINE_CASES:] or (item.cases_hash and item.case_count > _INLINE_CASES):
                document["cases"] = await self._beside("cases", cases_hash=item.cases_hash)
            elif self._cases or item.cases_hash:
                document["cases"] = [case async for case in self._values("cases", cases_hash=item.cases_hash)]
            is_json = self._path.suffix.lower() == ".json"
            file.write(json_text(document) + "\n" if is_json else yaml_text(document))

    @contextmanager
    def _create(self, path: Path) -> Iterator[TextIO]:
        with new_file(path) as file:
            self.files.append(path)
            yield file

    async def _beside(self, kind: str, **list_hash: str) -> str:
        path = self._path.with_suffix(f".{kind}.jsonl")
        with self._create(path) as file:
            async for value in self._values(kind, **list_hash):
                self._has_status |= "status" in value
                file.write(json_text(value) + "\n")
        return path.name

    async def _values(self, kind: str, **list_hash: str) -> AsyncIterator[dict[str, Any]]:
        for case in self._cases if kind == "cases" else ():
            yield self._written(kind, case)
        async for member in contents(self._api, kind, **list_hash):
            yield self._written(kind, member.case if kind == "cases" else member)

    def _written(self, kind: str, message: Any) -> dict[str, Any]:
        self.digests[kind].update(_bytes(message))
        return _row_value(message) if kind == "rows" else file_value(message)


def _bytes(message: Message) -> bytes:
    return message.SerializeToString(deterministic=True)


def _differing_part(path: Path, suite: Suite, digests: dict[str, Any]) -> str:
    """Reads the file back. The API takes content that no file spells, such as an id with spaces around it."""
    file = SuiteFile.read(path)
    found = {kind: hashlib.sha256() for kind in digests}
    for request in file.requests():
        for kind, digest in found.items():
            messages: Iterable[Message] = getattr(request, kind)
            digest.update(b"".join(map(_bytes, messages)))
    expected = Suite.FromString(_bytes(suite))
    for criterion in expected.criteria:
        criterion.ClearField("revision_id")
    expected.agent.ClearField("snapshot_blocks_hash")
    if expected.agent.HasField("recorded"):
        expected.agent.recorded.CopyFrom(file.suite.agent.recorded)
    if file.suite != expected:
        return "settings"
    return next((kind for kind, digest in found.items() if digest.digest() != digests[kind].digest()), "")
