"""CreatePlan: choose the cases, run preflight, and freeze the result."""

import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack

from sqlalchemy import Text, any_, select
from sqlalchemy.ext.asyncio import AsyncConnection

from evalfacts import limits
from evalfacts.errors import Refused, invalid
from evalfacts.rules.canonical import canonical_json
from evalfacts.rules.judge_settings import judge_to_call
from evalfacts.rules.offer import unoffered
from evalfacts.runtime.offers import offer_to, refuse_unoffered
from evalfacts.runtime.service import Runtime
from evalfacts.runtime.serving.caller import Caller
from evalfacts.runtime.storage.database import Database, array
from evalfacts.runtime.storage.requests import once
from evalfacts.v1.planner_pb2 import CreatePlanRequest, Plan, PlanContent
from evalfacts.v1.suite_pb2 import MODE_EXPLORATORY, PreflightCheck, Suite
from evalfacts_planner import plan_store
from evalfacts_planner.case_sources import SourceCase, cases_of
from evalfacts_planner.catalog_store import revision_by_id
from evalfacts_planner.collection_store import require_recording
from evalfacts_planner.counts import Counts
from evalfacts_planner.defaults import resolve_criterion, resolved
from evalfacts_planner.demands import Rubric
from evalfacts_planner.estimate import Estimate
from evalfacts_planner.exploring import checked, exploratory_suite, published_cases
from evalfacts_planner.faults import Faults, quoted
from evalfacts_planner.rejudging import keep_execution, matched
from evalfacts_planner.remote_checks import DistinctChecks, can_fail_by_case, check_remotely
from evalfacts_planner.sampling import sampled
from evalfacts_planner.selection import Placed, retired, selected
from evalfacts_planner.spool import Spool
from evalfacts_planner.suite_checks import count_faults
from evalfacts_planner.tables import retirements

_REFUSED = "No plan can be made"


async def create_plan(runtime: Runtime, request: CreatePlanRequest, caller: Caller) -> Plan:
    with ExitStack() as stack:
        cases, checks = stack.enter_context(Spool()), DistinctChecks(stack.enter_context(Spool()))
        outcome: PlanContent | Refused
        try:
            outcome = await _draw_up(runtime, caller.project, request, cases, checks)
        except Refused as refusal:
            # Raised inside `once`, so that a repeat gets its plan even if the agent has since gone down.
            outcome = refusal

        async def work(connection: AsyncConnection) -> Plan:
            if isinstance(outcome, Refused):
                raise outcome
            calls_python = checks.calls_python or outcome.suite.agent.HasField("python")
            import_path = list(request.import_path) if calls_python else []
            return await plan_store.freeze(connection, caller, outcome, cases, import_path)

        return await once(runtime.db, caller, request, Plan, work)


async def _draw_up(
    runtime: Runtime, project: str, request: CreatePlanRequest, cases: Spool, checks: DistinctChecks
) -> PlanContent:
    db, content, faults = runtime.db, PlanContent(), Faults()
    faults.extend(count_faults("", request))
    if any("\0" in folder for folder in request.import_path):
        faults.add("import_path", "a folder's name cannot hold NUL")
    faults.refuse(_REFUSED)
    if request.HasField("exploratory"):
        if request.suite_revision_id:
            raise invalid("exploratory", "give this or `suite_revision_id`, not both")
        declared = await exploratory_suite(db, project, request.exploratory)
        sources = published_cases(db, project, declared.name)
    else:
        declared, sources = await _suite_revision(db, project, request.suite_revision_id, content, faults)
    content.suite.CopyFrom(resolved(declared, Counts(request.n, request.k)))

    if base_id := request.rejudge_of_plan_id:
        override = await _keep_base(db, project, request, content, faults)
        chosen = matched(sources, declared, plan_store.all_cases(db, project, base_id), override, faults)
    else:
        chosen = selected(sources, declared, request, content, faults)
        if declared.HasField("sample"):
            chosen = sampled(chosen, declared.sample, content, faults)
    if request.HasField("exploratory"):
        chosen = checked(chosen, declared, content.suite, faults)

    for index, criterion in enumerate(declared.criteria):
        checks.add(f"criteria[{index}]", "", criterion)
    estimate = Estimate(content.suite)
    await _add_cases(content, Rubric(declared), chosen, cases, checks, estimate)
    if content.planned > limits.PLANNED_ATTEMPTS:
        faults.add(
            "n", f"the plan has {content.planned:,} attempts; the limit is {limits.PLANNED_ATTEMPTS:,}"
        )
    faults.refuse(_REFUSED)

    if base_id or content.suite.agent.HasField("recorded"):
        content.agent_calls = 0
    content.estimate.CopyFrom(estimate.spend(content))
    content.preflight.extend(await _preflight(runtime, project, content, checks, request.import_path))
    return content


async def _preflight(
    runtime: Runtime, project: str, content: PlanContent, checks: DistinctChecks, import_path: Sequence[str]
) -> list[PreflightCheck]:
    """Whatever the plan will call must be offered to the project, and usable."""
    suite, offer = content.suite, offer_to(runtime.settings, project)
    agent = suite.agent if content.agent_calls else None
    judge = judge_to_call(content)
    # Python functions are left to the executor and the judge, which refuse them before any import.
    lacking = unoffered(offer, agent) if agent and not agent.HasField("python") else []
    refuse_unoffered(lacking + (unoffered(offer, judge) if judge else []))
    return [
        PreflightCheck(name="cases", detail="each has the fields that its criteria need"),
        *await check_remotely(runtime.api(project), agent, judge, checks, import_path),
    ]


async def _keep_base(
    db: Database, project: str, request: CreatePlanRequest, content: PlanContent, faults: Faults
) -> Counts:
    """Gives a plan to rejudge by all that shaped the attempts. Returns the N and K that they ran with."""
    if request.n or request.k or request.case_ids or request.tags:
        raise invalid("rejudge_of_plan_id", "a rejudge cannot choose cases, N or K")
    base = (await plan_store.get_plan(db, project, request.rejudge_of_plan_id)).content
    if request.HasField("exploratory") and base.suite.mode != MODE_EXPLORATORY:
        raise invalid("exploratory", "a formal run is rejudged by a suite revision, which was reviewed")
    content.rejudge_of_plan_id = request.rejudge_of_plan_id
    keep_execution(content.suite, base.suite)
    for field in ("sampled_from", "n_override", "k_override"):
        if value := getattr(base, field):
            setattr(content, field, value)
    if await _adds_cases(db, project, base, content):
        faults.add("cases", "the suite has more cases than were run; adding one needs a new run")
    return Counts(base.n_override, base.k_override)


async def _adds_cases(db: Database, project: str, base: PlanContent, new: PlanContent) -> bool:
    """A run of some of a suite's cases never spoke for the rest, so only a whole run is held to this."""
    if not (base.suite_revision_id and new.suite_revision_id):
        return False
    was, now = [(await revision_by_id(db, project, plan.suite_revision_id)).item for plan in (base, new)]
    return base.case_count == was.case_count < now.case_count


async def _suite_revision(
    db: Database, project: str, revision_id: str, content: PlanContent, faults: Faults
) -> tuple[Suite, AsyncIterator[SourceCase]]:
    if not revision_id:
        raise invalid("suite_revision_id", "is missing")
    revision = await revision_by_id(db, project, revision_id)
    item = revision.item
    if not item.HasField("suite"):
        raise invalid("suite_revision_id", f"is a revision of a {item.WhichOneof('kind')}, not of a suite")
    async with db.transaction() as connection:
        await require_recording(connection, project, item.suite.agent)
    content.suite_revision_id, content.suite_revision_number = revision.id, revision.number
    if revision.HasField("retirement"):
        name = f"revision {revision.number} of the suite"
        faults.add("suite_revision_id", retired(name, revision.retirement.reason))
    ids = [criterion.revision_id for criterion in item.suite.criteria]
    query = select(retirements).where(retirements.c.revision_id == any_(array("ids", Text)))
    for retirement in await db.rows(query, {"ids": ids}):
        index = ids.index(retirement.revision_id)
        name = f"criterion {quoted(item.suite.criteria[index].id)}"
        faults.add(f"criteria[{index}]", retired(name, retirement.reason))
    return item.suite, cases_of(db, project, item)


async def _add_cases(
    content: PlanContent,
    rubric: Rubric,
    chosen: AsyncIterator[Placed],
    cases: Spool,
    checks: DistinctChecks,
    estimate: Estimate,
) -> None:
    digest, is_recorded = hashlib.sha256(), content.suite.agent.HasField("recorded")
    by_case = list(filter(can_fail_by_case, rubric.suite.criteria))
    async for place, entry in chosen:
        case = entry.case
        checks.add_values(place, case, [*by_case, *filter(can_fail_by_case, case.criteria)])
        for index, criterion in enumerate(case.criteria):
            checks.add(f"{place}.criteria[{index}]", f"case {quoted(case.id)}", criterion)
            resolve_criterion(criterion)
            # A case's own criteria are revised with it.
            criterion.revision_id = f"{entry.revision_id}/{criterion.id}"
        content.planned += case.n
        content.agent_calls += case.n * max(len(case.turns), 1)
        attempts, judge_calls = entry.recorded_rows if is_recorded else case.n, rubric.judge_calls(case)
        content.judge_calls += attempts * judge_calls
        estimate.add(case, attempts, judge_calls)
        digest.update(canonical_json(entry) + b"\n")
        cases.append((entry.index, case.id, entry.SerializeToString()))
    content.case_count, content.cases_hash = len(cases), digest.hexdigest()
