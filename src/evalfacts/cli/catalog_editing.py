"""The `catalog` commands that change the catalog, or run from it."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from uuid import uuid4

from evalfacts import limits
from evalfacts.actions.identity import session_as
from evalfacts.cli import running, terminal
from evalfacts.cli.catalog_reading import key_of, revision_of, suite_revision
from evalfacts.cli.commands.catalog import Subject
from evalfacts.cli.commands.options import Format
from evalfacts.cli.formats.output import Output
from evalfacts.cli.process import Exit
from evalfacts.cli.views import catalog as view
from evalfacts.client.api import Api
from evalfacts.client.catalog_diff import title
from evalfacts.client.files import Document
from evalfacts.client.files.table import DOCUMENT_SUFFIXES
from evalfacts.client.suites import SuiteFile
from evalfacts.client.words import count, local_time
from evalfacts.errors import Refused, invalid
from evalfacts.rules.text import clean
from evalfacts.v1 import planner_pb2 as pb


class _DraftFile(SuiteFile):
    origin = ""

    def requests(self, note: str = "") -> Iterator[pb.ApplySuiteRequest]:
        for request in super().requests(note):
            if request.HasField("suite"):
                request.draft_only, request.origin = True, self.origin
            yield request

    async def save_parts(self, api: Api, note: str) -> int:
        """Drafts the cases and criteria, and not the suite."""
        request = pb.SaveDraftRequest(
            request_id=uuid4().hex,
            suite=self.suite.name,
            criteria=self.suite.criteria,
            note=note,
            origin=self.origin,
        )
        for part in self.requests():
            request.cases.extend(part.cases)
            if request.ByteSize() > limits.DRAFT_BYTES:
                limit = f"the limit of {limits.DRAFT_BYTES // limits.MIB} MiB"
                raise invalid("cases", f"they pass {limit}; save a suite file that names them")
        with self._located():
            return (await api.planner.SaveDraft(request)).drafts


async def save(
    path: Path,
    cases_of: str | None,
    criteria_of: str | None,
    note: str,
    origin: str,
    actor: str,
    output: Format,
) -> None:
    is_suite = cases_of is None and criteria_of is None
    if is_suite and path.suffix.lower() not in DOCUMENT_SUFFIXES:
        raise invalid(
            str(path), "is no suite file; say what it has, with --cases-of SUITE or --criteria-of SUITE"
        )
    if is_suite:
        file = _DraftFile.read(path)
    else:
        value = {"name": cases_of or criteria_of, "cases" if criteria_of is None else "criteria": str(path)}
        file = _DraftFile(Document(str(path), value), Path())
    file.origin, note = clean(origin), clean(note)
    async with session_as(actor) as session:
        api = session.api
        drafts = (await file.apply(api, note=note)).drafts if is_suite else await file.save_parts(api, note)
    name = shlex.quote(file.suite.name)
    text = (
        f"Saved {count(drafts, 'draft')}. To review and publish:\n"
        f"  evalfacts catalog diff {name}\n  evalfacts catalog publish {name}{'' if is_suite else ' --all'}"
    )
    none = "Nothing differs from the current revisions."
    terminal.print_result(output, {"suite": file.suite.name, "drafts": drafts}, text if drafts else none)


def _drafts_key(subject: Subject, everything: bool) -> pb.ItemKey:
    if everything and not subject.is_suite:
        raise invalid("--all", "cannot be given with --case or --criterion")
    return pb.ItemKey(suite=subject.suite) if everything else key_of(subject)


async def _on_drafts(method: Any, request: pb.PublishDraftRequest | pb.DiscardDraftRequest) -> Any:
    try:
        return await method(request)
    except Refused as refusal:
        if refusal.reason == "DRAFT_NOT_FOUND" and request.key.kind == pb.ITEM_KIND_SUITE:
            refusal.message += " For drafts of its cases and criteria, add --all, --case or --criterion."
        raise


async def publish(
    subject: Subject, everything: bool, seen: str, note: str, actor: str, output: Format
) -> None:
    key = _drafts_key(subject, everything)
    request = pb.PublishDraftRequest(request_id=uuid4().hex, key=key, hash=seen, note=clean(note))
    async with session_as(actor) as session:
        done = await _on_drafts(session.api.planner.PublishDraft, request)
    document = {
        "published": done.published,
        "new_revisions": done.new_revisions,
        "revision_id": done.revision_id or None,
        "number": done.revision_number or None,
    }
    now = f"; {title(key_of(subject))} is at revision {done.revision_number}" if done.revision_id else ""
    terminal.print_result(output, document, f"Published {count(done.published, 'draft')}{now}.")


async def discard(subject: Subject, everything: bool, output: Format) -> None:
    request = pb.DiscardDraftRequest(request_id=uuid4().hex, key=_drafts_key(subject, everything))
    async with session_as() as session:
        done = await _on_drafts(session.api.planner.DiscardDraft, request)
    terminal.print_result(
        output, {"discarded": done.discarded}, f"Discarded {count(done.discarded, 'draft')}."
    )


async def retire(subject: Subject, number: int | None, reason: str, actor: str, output: Format) -> None:
    async with session_as(actor) as session:
        revision = await revision_of(session.api, subject, number)
        request = pb.RetireRevisionRequest(
            request_id=uuid4().hex, revision_id=revision.id, reason=clean(reason)
        )
        revision = await session.api.planner.RetireRevision(request)
    text = f"Retired revision {revision.number} of {title(revision.key)}. It enters no new plan."
    terminal.print_result(output, view.revision_document(revision), text)


async def require_review(switch: str, actor: str, output: Format) -> None:
    async with session_as(actor) as session:
        planner = session.api.planner
        if switch:
            wanted = pb.ProjectSettings(second_reviewer_required=switch == "on")
            settings = await planner.UpdateProjectSettings(
                pb.UpdateProjectSettingsRequest(request_id=uuid4().hex, settings=wanted)
            )
        else:
            settings = await planner.GetProjectSettings(pb.GetProjectSettingsRequest())
    required, project = settings.second_reviewer_required, session.settings.project
    by = f" (set by {settings.actor}, {local_time(settings.update_time)})" if settings.actor else ""
    text = f"Project {project} {'requires a' if required else 'requires no'} second reviewer{by}."
    document = {"project": project, "second_reviewer_required": required, "actor": settings.actor or None}
    terminal.print_result(output, document, text)


async def explore(
    subject: Subject,
    settings_file: Path | None,
    request: pb.CreatePlanRequest,
    labels: Mapping[str, str],
    replace_unknown: bool,
    actor: str,
    output: Format,
) -> Exit:
    file = SuiteFile.read(settings_file) if settings_file else None
    request.import_path.extend(file.import_path if file else [clean(str(Path.cwd()))])
    async with session_as(actor, work=True) as session:
        settings = file.suite if file else (await suite_revision(session.api, subject)).item.suite
        request.exploratory.CopyFrom(settings)
        request.exploratory.ClearField("criteria")
        request.exploratory.name, request.request_id = subject.suite, uuid4().hex
        plan = await session.api.planner.CreatePlan(request)
        return await running.start(session, plan, labels, replace_unknown, Output.of(output))
