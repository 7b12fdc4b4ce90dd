"""A plan to rejudge by keeps all that shaped the attempts, and takes the rest from a suite revision."""

from collections.abc import AsyncIterator

from evalfacts.rules.conversation import input_messages
from evalfacts.v1.planner_pb2 import PlanCase
from evalfacts.v1.suite_pb2 import Case, Suite
from evalfacts_planner.case_sources import SourceCase
from evalfacts_planner.counts import Counts, counts
from evalfacts_planner.faults import Faults, quoted
from evalfacts_planner.selection import Placed, place_of, plan_case, retired
from evalfacts_planner.spool import Spool

_KEPT = ("name", "n", "k", "agent", "policy", "experiment_variable", "run_type", "mode", "sample")


def keep_execution(suite: Suite, base: Suite) -> None:
    """Both are resolved. The trace mode is about what the judge sees, so it may change."""
    trace_mode = suite.policy.trace_mode
    for field in _KEPT:
        suite.ClearField(field)  # type: ignore[arg-type]
    suite.MergeFrom(Suite(**{field.name: value for field, value in base.ListFields() if field.name in _KEPT}))
    suite.policy.trace_mode = trace_mode


async def matched(
    sources: AsyncIterator[SourceCase],
    suite: Suite,
    base: AsyncIterator[PlanCase],
    override: Counts,
    faults: Faults,
) -> AsyncIterator[Placed]:
    """The base plan's cases, in its order, as the suite now has them. `override` is the base plan's."""
    with Spool() as spool:
        positions = {}
        async for source in sources:
            positions[source.case.id] = len(spool)
            spool.append((source.case.SerializeToString(), *source[1:]))
        async for old in base:
            name = f"case {quoted(old.case.id)}"
            if (position := positions.get(old.case.id)) is None:
                cause = "is in the run and not in the suite; a rejudge cannot drop a case or change its input"
                faults.add("cases", f"{name} {cause}")
                continue
            body, *rest = spool[position]
            source = SourceCase(Case.FromString(body), *rest)
            place, was = place_of(position, source), Counts(old.case.n, old.case.k)
            if input_messages(source.case) != input_messages(old.case) or source.case.turns != old.case.turns:
                faults.add(
                    f"{place}.input", f"{name} has another input than in the run; that needs a new run"
                )
            now = counts(suite, source.case, source.rows, Counts())
            if was not in (now, counts(suite, source.case, source.rows, override)):
                cause = f"{name} has N = {now.n} and K = {now.k}, but ran with N = {was.n} and K = {was.k}"
                faults.add(f"{place}.{'k' if now.n == was.n else 'n'}", f"{cause}; a rejudge changes neither")
            # A case that was retired after it ran cannot be dropped, so it may stay as it was.
            if source.retired_because is not None and source.revision_id != old.revision_id:
                faults.add(place, retired(name, source.retired_because))
            yield place, plan_case(old.index, source, was, old.recorded_rows)
