"""A run's problem clusters, with one of them open; and their promotion into draft cases."""

from aiohttp import web

from evalfacts.client.results import about
from evalfacts.client.results.clusters import clusters_of, samples_of
from evalfacts.client.results.promoting import promote_clusters
from evalfacts.v1.clusters_pb2 import ListClustersRequest
from evalfacts.web.visit import Visit, redirect

_CLUSTERS = 30
_SAMPLES = 3
_MOST_PROMOTED = 50


async def page(visit: Visit) -> web.Response:
    api, report = visit.api, await visit.report()
    request = ListClustersRequest(
        **about(report), samples=_SAMPLES, page_size=_CLUSTERS, page_token=visit["page"]
    )
    listed = await api.aggregator.ListClusters(request)
    chosen = next(iter(listed.clusters), None)
    if visit["cluster"]:
        [chosen], _ = await clusters_of(api, report, samples=_SAMPLES, ids=[visit["cluster"]])
    named = [*chosen.sample_attempt_ids, *chosen.healthy_attempt_ids] if chosen else []
    return visit.page(
        "clusters.html",
        report=report,
        listed=listed,
        chosen=chosen,
        samples=await samples_of(api, report, named),
        most_promoted=_MOST_PROMOTED,
    )


async def promote(visit: Visit) -> web.Response:
    samples, left_out = max(1, visit.number("samples", _SAMPLES, _MOST_PROMOTED)), list[str]()
    promoted = await promote_clusters(
        visit.api, await visit.report(), [visit["cluster"]], samples, visit["suite"].strip(), left_out.append
    )
    done = "promoted_some" if left_out else "promoted" if promoted.drafts else "promoted_before"
    return redirect("/catalog/suite", suite=promoted.suite, kind="case", done=done)
