"""Which of a suite's cases enter a plan, and with what N and K."""

from collections.abc import AsyncIterator

from evalfacts.v1.planner_pb2 import CreatePlanRequest, PlanCase, PlanContent
from evalfacts.v1.suite_pb2 import Suite
from evalfacts_planner.case_sources import SourceCase
from evalfacts_planner.counts import Counts, counts, outgrows_k
from evalfacts_planner.faults import Faults, quoted, suggestion
from evalfacts_planner.recording import too_many_rows

# Where the case is in its suite, and what it is in the plan.
Placed = tuple[str, PlanCase]


def place_of(position: int, source: SourceCase) -> str:
    return f"cases[{position}]" if source.revision_id else "rows"


def retired(what: str, reason: str) -> str:
    return f"{what} is retired ({quoted(reason)}) and enters no new plan; change it or leave it out"


def plan_case(index: int, source: SourceCase, planned: Counts, rows: int) -> PlanCase:
    entry = PlanCase(index=index, revision_id=source.revision_id, case=source.case, recorded_rows=rows)
    entry.case.n, entry.case.k = planned
    return entry


async def selected(
    sources: AsyncIterator[SourceCase],
    suite: Suite,
    request: CreatePlanRequest,
    content: PlanContent,
    faults: Faults,
) -> AsyncIterator[Placed]:
    """Notes in `content` the overrides that changed a case."""
    ids, tags, override = set(request.case_ids), set(request.tags), Counts(request.n, request.k)
    seen_ids: set[str] = set()
    seen_tags: set[str] = set()
    position, index = -1, 0
    async for source in sources:
        position += 1
        case, place = source.case, place_of(position, source)
        if ids:
            seen_ids.add(case.id)
        if tags:
            seen_tags.update(case.tags)
        if (ids and case.id not in ids) or (tags and tags.isdisjoint(case.tags)):
            continue
        declared = counts(suite, case, source.rows, Counts())
        planned = counts(suite, case, source.rows, override)
        if source.retired_because is not None:
            faults.add(place, retired(f"case {quoted(case.id)}", source.retired_because))
        if source.rows > planned.n:
            faults.add("n", too_many_rows(case.id, source.rows, planned.n))
        if outgrows_k(declared, suite, case, override):
            cause = f"case {quoted(case.id)} needs {declared.k} of {declared.n}; to raise N to {planned.n},"
            faults.add("k", f"{cause} give a new K too (--k)")
        if planned != declared:
            for field, value in zip(("n_override", "k_override"), override, strict=True):
                if value:
                    setattr(content, field, value)
        yield place, plan_case(index, source, planned, source.rows)
        index += 1
    for field, wanted, seen, what in (
        ("case_ids", request.case_ids, seen_ids, "id"),
        ("tags", request.tags, seen_tags, "tag"),
    ):
        for number, name in enumerate(wanted):
            if name not in seen:
                hint = suggestion(name, seen) if number < 20 else ""
                faults.add(f"{field}[{number}]", f"no case has the {what} {quoted(name)}{hint}")
    if not index and not faults.count:
        faults.add(
            "case_ids" if ids else "cases",
            "no case has both one of the ids and one of the tags" if ids else "there are no cases",
        )
