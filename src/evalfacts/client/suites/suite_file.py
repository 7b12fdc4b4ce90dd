"""A suite file: read, sent to the planner, and named in the planner's refusals."""

import asyncio
import re
import tempfile
import uuid
from array import array
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, Self

from evalfacts import limits
from evalfacts.client.api import Api
from evalfacts.client.files import Document, Table, read_document
from evalfacts.client.files.document import Keys, key_in
from evalfacts.client.suites.cases import CASE_HEADERS, read_blocks, read_cases
from evalfacts.client.suites.columns import TableFile, table_file
from evalfacts.client.suites.convert import Problems, file_keys, fill, named, refuse
from evalfacts.client.suites.recorded import read_recorded
from evalfacts.client.suites.rubric import add_criteria
from evalfacts.client.suites.sets import apply_set
from evalfacts.errors import Fault, Refused, invalid
from evalfacts.rules.template import fields_named
from evalfacts.rules.text import to_text
from evalfacts.v1.planner_pb2 import ApplySuiteRequest, ApplySuiteResponse, CreatePlanRequest, Plan
from evalfacts.v1.suite_pb2 import AgentConfig, Suite

_CHUNK_BYTES = limits.MIB
# Of a typical row.
_ROW_BYTES = 500
_INDEXED = re.compile(r"(cases|rows|blocks|criteria)\[(\d+)\]\.?(.*)", re.DOTALL)
_METADATA_KEY = re.compile(r'metadata\.(?:"([^"]+)"|(\w+))')


class SuiteFile:
    """`read` checks the suite and its rubric. Cases, recorded rows and blocks are read when they are sent."""

    def __init__(self, document: Document, folder: Path) -> None:
        self.suite = Suite()
        # Where the suite's Python functions are looked for.
        self.import_path = list(dict.fromkeys(to_text(str(each.resolve())) for each in (folder, Path())))
        self._document = document
        self._files: dict[str, TableFile] = {}
        # For cases, rows and blocks: the line of each, in the order sent.
        self._lines: dict[str, array[int]] = {}

        problems: Problems = []
        values = named(document.value, [*file_keys(Suite.DESCRIPTOR), "cases"], (), problems)
        cases, criteria = values.pop("cases", []), values.pop("criteria", [])
        self._has_cases = bool(cases)
        self._inline_cases = len(cases) if isinstance(cases, list) else 0
        if isinstance(cases, str) or (
            isinstance(cases, dict) and not cases.keys() & {"input", "messages", "turns"}
        ):
            self._files["cases"] = table_file(cases, folder, ("cases",), problems)
        if "agent" in values:
            _lift_sample(values, problems)
            values["agent"] = self._agent(values["agent"], folder, problems)
        fill(self.suite, values, (), problems)
        self._criteria_sources = add_criteria(self.suite, document, criteria, folder, problems)
        refuse(document, problems)

    @classmethod
    def read(cls, path: Path, sets: Sequence[str] = ()) -> Self:
        """`sets` are changes to the file's values, each as `dotted.key=value`."""
        return cls.of(read_document(path), path, sets)

    @classmethod
    def of(cls, document: Document, path: Path, sets: Sequence[str]) -> Self:
        """`path` is where the document is taken to be, which gives its folder and its default name."""
        if not isinstance(document.value, dict):
            raise invalid(str(path), "expected a suite: a mapping with name, agent, criteria and cases")
        for assignment in sets:
            apply_set(document, assignment)
        file = cls(document, path.parent)
        file.suite.name = file.suite.name or to_text(path.stem)
        return file

    def rough_attempts(self, n: int | None) -> int:
        """A guess that reads no file."""
        sizes = [file.path.stat().st_size for file in self._files.values() if file.path.is_file()]
        return (self._inline_cases + max(sizes, default=0) // _ROW_BYTES) * (n or self.suite.n or 1)

    def _agent(self, value: Any, folder: Path, problems: Problems) -> dict[str, Any]:
        """The agent's values, less the files that it names."""
        agent = named(value, file_keys(AgentConfig.DESCRIPTOR), ("agent",), problems)
        for kind, key in (("python", "function"), ("grpc", "address")):
            if isinstance(agent.get(kind), str):
                agent[kind] = {key: agent[kind]}
        if "recorded" in agent:
            file = self._files["rows"] = table_file(
                agent["recorded"], folder, ("agent", "recorded"), problems
            )
            agent["recorded"] = {"name": file.path.name}
        if isinstance(agent.get("snapshot"), dict):
            keys = ("agent", "snapshot")
            snapshot = named(agent["snapshot"], ["id", "blocks"], keys, problems)
            if "id" not in snapshot:
                problems.append((keys, "it has no id"))
            agent["snapshot"] = snapshot.get("id")
            if "blocks" in snapshot:
                self._files["blocks"] = table_file(snapshot["blocks"], folder, (*keys, "blocks"), problems)
        return agent

    def _spellings(self) -> set[str]:
        """The names by which the suite refers to the fields of cases and the metadata of rows."""
        names = {self.suite.sample.by, *fields_named(self.suite.agent.http.body_json)}
        for rule in self.suite.criteria:
            names.update(fields_named(f"{rule.text}\n{rule.check.value}\n{rule.check.extract}"), [rule.when])
            names.update(quoted or plain for quoted, plain in _METADATA_KEY.findall(rule.check.field))
        return names - {""}

    def _items(self, kind: str) -> Iterator[tuple[int, Any]]:
        file = self._files.get(kind)
        if kind == "cases" and file:
            return read_cases(file.open(CASE_HEADERS), file, self._spellings())
        if kind == "cases" and self._has_cases:
            inline = Table.of(self._document, (key_in(self._document.value, "cases") or "cases",))
            return read_cases(inline, TableFile(Path()), self._spellings())
        if kind == "rows" and file:
            return read_recorded(file, self._spellings(), has_cases=self._has_cases)
        return read_blocks(file) if file else iter(())

    def requests(self, note: str = "") -> Iterator[ApplySuiteRequest]:
        """The messages of ApplySuite, of about 1 MiB each. Raises Refused for a file that cannot be used."""
        yield ApplySuiteRequest(request_id=uuid.uuid4().hex, suite=self.suite, note=to_text(note))
        for kind in ("cases", "rows", "blocks"):
            lines = self._lines[kind] = array("L")
            request, size = ApplySuiteRequest(), 0
            for line, item in self._items(kind):
                lines.append(line)
                if (item_size := item.ByteSize()) > limits.ITEM_BYTES:
                    cause = f"it is larger than the limit of {limits.ITEM_BYTES // limits.MIB} MiB"
                    raise invalid(self._place(f"{kind}[{len(lines) - 1}]"), cause)
                getattr(request, kind).append(item)
                size += item_size + 4
                if size >= _CHUNK_BYTES:
                    yield request
                    request, size = ApplySuiteRequest(), 0
            if size:
                yield request

    async def apply(self, api: Api, *, note: str = "") -> ApplySuiteResponse:
        # Every file is read to its end before the call starts, so that a fault in one stores nothing.
        with tempfile.SpooledTemporaryFile(max_size=32 * limits.MIB) as spool:
            sizes = []
            for request in self.requests(note):
                sizes.append(spool.write(request.SerializeToString()))
                await asyncio.sleep(0)
            with self._located():
                return await api.retry(lambda: api.planner.ApplySuite(_replay(spool, sizes)))

    async def plan(
        self,
        api: Api,
        *,
        n: int | None = None,
        k: int | None = None,
        case_ids: Sequence[str] = (),
        tags: Sequence[str] = (),
        rejudge_of_plan_id: str = "",
    ) -> Plan:
        applied = await self.apply(api)
        request = CreatePlanRequest(
            request_id=uuid.uuid4().hex,
            suite_revision_id=applied.suite_revision_id,
            n=n,
            k=k,
            case_ids=case_ids,
            tags=tags,
            rejudge_of_plan_id=rejudge_of_plan_id,
            import_path=self.import_path,
        )
        with self._located():
            return await api.planner.CreatePlan(request)

    @contextmanager
    def _located(self) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            refusal.faults = [Fault(self._place(place), cause) for place, cause in refusal.faults]
            raise

    def _place(self, field_path: str) -> str:
        """The planner's `criteria[2].text` as `suite.yaml:14: criteria[2].text`."""
        if indexed := _INDEXED.fullmatch(field_path):
            kind, index, rest = indexed[1], int(indexed[2]), indexed[3]
            if kind in self._files and index < len(self._lines.get(kind, ())):
                return f"{self._files[kind].path}:{self._lines[kind][index]}" + (f": {rest}" if rest else "")
            if kind == "criteria" and any(self._criteria_sources[index : index + 1]):
                return f"{self._criteria_sources[index]}: {field_path}"
        keys: Keys = tuple(
            int(index) if index else name.removesuffix("_json")
            for index, name in re.findall(r"\[(\d+)\]|([^.\[\]]+)", field_path)
        )
        if keys and (keys[0] == "cases" or keys[0] in file_keys(Suite.DESCRIPTOR)):
            return f"{self._document.source(keys)}: {field_path}"
        return field_path


def _lift_sample(values: dict[str, Any], problems: Problems) -> None:
    """`sample` may stand beside the log that it is a sample of."""
    agent = values["agent"]
    log = agent.get(key_in(agent, "recorded")) if isinstance(agent, dict) else None
    if isinstance(log, dict) and (key := key_in(log, "sample")):
        if "sample" in values:
            problems.append((("agent", "recorded", key), "the suite has a sample too; keep one of them"))
        values["sample"] = log.pop(key)


async def _replay(spool: IO[bytes], sizes: Sequence[int]) -> AsyncIterator[ApplySuiteRequest]:
    for start, size in zip(accumulate(sizes, initial=0), sizes, strict=False):
        spool.seek(start)  # a call that broke off may still be reading too
        yield ApplySuiteRequest.FromString(spool.read(size))
