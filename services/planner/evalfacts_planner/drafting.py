"""SaveDraft. A draft is checked by itself; how it fits a suite is checked when it enters a plan."""

from collections import Counter
from collections.abc import AsyncIterator

from sqlalchemy.ext.asyncio import AsyncConnection

from evalfacts import limits
from evalfacts.errors import invalid
from evalfacts.rules.case_ids import normalise_case
from evalfacts.rules.pages import batched
from evalfacts.runtime.serving.caller import Caller
from evalfacts.runtime.storage.database import Database
from evalfacts.runtime.storage.requests import once
from evalfacts.v1.planner_pb2 import ApplySuiteRequest, CatalogItem, SaveDraftRequest, SaveDraftResponse
from evalfacts_planner.applying import apply_suite
from evalfacts_planner.case_checks import case_faults
from evalfacts_planner.draft_store import save_drafts
from evalfacts_planner.faults import Faults, name_faults, note_faults, quoted, size_faults
from evalfacts_planner.identity import Candidate, candidate
from evalfacts_planner.revision_store import Credit, Shelf
from evalfacts_planner.spool import paced
from evalfacts_planner.suite_checks import rubric_faults


async def save_draft(db: Database, request: SaveDraftRequest, caller: Caller) -> SaveDraftResponse:
    if request.HasField("definition"):
        return SaveDraftResponse(drafts=(await apply_suite(db, _as_stream(request), caller)).drafts)
    candidates = await _checked(caller.project, request)
    origins = {("case", name): origin for name, origin in request.case_origins.items()}

    async def work(connection: AsyncConnection) -> SaveDraftResponse:
        shelf, response = await Shelf.locked(connection, caller.project, request.suite), SaveDraftResponse()
        for batch in batched(candidates):
            credits = [
                Credit(caller.actor, request.note, origins.get((each.kind, each.name), request.origin))
                for each in batch
            ]
            response.drafts += await save_drafts(shelf, batch, credits)
        return response

    return await once(db, caller, request, SaveDraftResponse, work)


async def _as_stream(request: SaveDraftRequest) -> AsyncIterator[ApplySuiteRequest]:
    if request.criteria or request.case_origins:
        raise invalid(
            "definition", "has its criteria in it, and takes no `criteria` or `case_origins` beside it"
        )
    first = ApplySuiteRequest(
        request_id=request.request_id,
        suite=request.definition,
        cases=request.cases,
        note=request.note,
        origin=request.origin,
        draft_only=True,
    )
    first.suite.name = first.suite.name or request.suite
    if request.suite not in ("", first.suite.name):
        raise invalid("definition.name", "differs from `suite`")
    yield first


async def _checked(project: str, request: SaveDraftRequest) -> list[Candidate]:
    faults, candidates = Faults(), []
    faults.extend(name_faults("suite", request.suite))
    faults.extend([*note_faults("note", request.note), *note_faults("origin", request.origin)])
    if not request.cases and not request.criteria:
        faults.add("cases", "there is nothing to save")
    faults.extend(rubric_faults("", request.criteria, None, frozenset()))
    for index, criterion in enumerate(request.criteria[: limits.CRITERIA]):
        faults.extend(size_faults(f"criteria[{index}]", criterion))
        item = CatalogItem(criterion=criterion)
        item.criterion.ClearField("revision_id")
        candidates.append(candidate(project, request.suite, item))

    repeats: Counter[str] = Counter()
    ids = set()
    async for index, given in paced(enumerate(request.cases)):
        place, item = f"cases[{index}]", CatalogItem(case=given)
        normalise_case(case := item.case, repeats)
        faults.extend(case_faults(place, case))
        faults.extend(rubric_faults(f"{place}.", case.criteria, None, frozenset()))
        if case.id in ids:
            faults.add(f"{place}.id", f"{quoted(case.id)} is a duplicate: an earlier case has this id")
        ids.add(case.id)
        candidates.append(candidate(project, request.suite, item))
    for name, origin in request.case_origins.items():
        faults.extend(note_faults("case_origins", origin))
        if name not in ids:
            faults.add("case_origins", f"{quoted(name)} is not among the cases")
    faults.refuse("The draft is not valid")
    return candidates
