"""Two runs, or two evaluations of one, compared."""

from aiohttp import web

from evalfacts.v1.compare_pb2 import CompareRunsRequest
from evalfacts.v1.executor_pb2 import ListRunsRequest
from evalfacts.web.visit import Visit

_CHOICES = 100
_CASES = 10


async def page(visit: Visit) -> web.Response:
    api, comparison = visit.api, None
    if visit["baseline"] and visit["run"]:
        request = CompareRunsRequest(page_size=_CASES, page_token=visit["page"])
        request.baseline_run_id, _, request.baseline_evaluation_id = visit["baseline"].partition("-")
        request.run_id, _, request.evaluation_id = visit["run"].partition("-")
        comparison = await api.aggregator.CompareRuns(request)
    recent = await api.executor.ListRuns(ListRunsRequest(page_size=_CHOICES))
    return visit.page("compare.html", comparison=comparison, runs=recent.runs)
