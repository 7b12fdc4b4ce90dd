"""Compares two runs, either of which may be an exported bundle."""

import re
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from evalfacts import limits
from evalfacts.client.api import Api, pages
from evalfacts.client.results.report import report_of
from evalfacts.local.session import connect
from evalfacts.rules.text import clean
from evalfacts.v1.compare_pb2 import ChangedCase, CompareRunsRequest, Comparison

if TYPE_CHECKING:
    from evalfacts_aggregator.comparison.side import Side


class Stored(NamedTuple):
    """A run that the services have."""

    run_id: str
    evaluation_id: str = ""


def named(name: str) -> "Stored | Side":
    """A run's id, the start of one or `latest`, with `-e2` for an evaluation; or else a bundle, read now."""
    if found := re.fullmatch(r"(latest|[0-9a-fA-F]+)(?:-(e[0-9]+))?", name):
        return Stored(found[1], found[2] or "")
    if not Path(name).is_file() and not re.search("[./]", name):
        return Stored(clean(name))
    from evalfacts_aggregator.comparison.bundled import side_from_bundle

    return side_from_bundle(Path(name))


async def pinned(api: Api, run: "Stored | Side") -> "Stored | Side":
    """Refuses a run that does not exist, and keeps `latest` from meaning one that starts later."""
    if not isinstance(run, Stored):
        return run
    report = await report_of(api, run.run_id, run.evaluation_id)
    return Stored(report.run.id, report.evaluation.id)


async def connect_and_compare(
    baseline: "Stored | Side", run: "Stored | Side", limit: int, case_ids: Sequence[str] = ()
) -> Comparison:
    """Two bundles need no service, so none is started for them."""
    if not isinstance(baseline, Stored) and not isinstance(run, Stored):
        return await compare(None, baseline, run, limit, case_ids)
    async with connect(work=False) as session:
        return await compare(session.api, baseline, run, limit, case_ids)


async def compare(
    api: Api | None, baseline: "Stored | Side", run: "Stored | Side", limit: int, case_ids: Sequence[str] = ()
) -> Comparison:
    """With at most `limit` changed cases, or all for 0. Two bundles need no `api`."""
    request = CompareRunsRequest(
        page_size=min(limit, limits.CASES) or limits.CASES, case_ids=map(clean, case_ids)
    )
    method: Callable[[CompareRunsRequest], Awaitable[Comparison]]
    if api and isinstance(baseline, Stored) and isinstance(run, Stored):
        request.baseline_run_id, request.baseline_evaluation_id = baseline
        request.run_id, request.evaluation_id = run
        method = api.aggregator.CompareRuns
    else:
        from evalfacts_aggregator.comparison.compare import Comparer

        method = Comparer(await _side(api, baseline), await _side(api, run), request.case_ids).page
    changed: list[ChangedCase] = []
    async for page in pages(method, request):
        changed += page.changed_cases
        request.baseline_run_id = page.baseline.run_id
        request.baseline_evaluation_id = page.baseline.evaluation_id
        request.run_id, request.evaluation_id = page.run.run_id, page.run.evaluation_id
        request.page_size -= len(page.changed_cases)
        if not request.page_size:
            break
    page.ClearField("changed_cases")
    page.changed_cases.extend(changed)
    return page


async def _side(api: Api | None, run: "Stored | Side") -> "Side":
    if not isinstance(run, Stored):
        return run
    from evalfacts_aggregator.comparison.served import side_by_api

    assert api
    return await side_by_api(api, *run)
