"""A run's problem clusters, and the attempts that they name."""

from collections.abc import Iterable, Sequence

from evalfacts.client.api import Api, get_all, pages, up_to
from evalfacts.client.results import about
from evalfacts.client.results.attempts import results_by_id
from evalfacts.rules.promotion import Sample
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.clusters_pb2 import Cluster, ListClustersRequest
from evalfacts.v1.executor_pb2 import BatchGetAttemptsRequest
from evalfacts.v1.judge_pb2 import ListJudgmentsRequest


async def clusters_of(
    api: Api, report: Report, *, samples: int, ids: Sequence[str] = (), limit: int = 0
) -> tuple[list[Cluster], int]:
    """The first `limit` clusters, or all, and how many there are."""
    request = ListClustersRequest(**about(report), cluster_ids=ids, samples=samples)
    found, _ = await up_to(limit, "clusters", api.aggregator.ListClusters, request)
    return list(found.clusters), found.total_size


async def samples_of(api: Api, report: Report, attempt_ids: Iterable[str]) -> dict[str, Sample]:
    async def fetch(batch: Sequence[str]) -> list[Sample]:
        attempts = (await api.executor.BatchGetAttempts(BatchGetAttemptsRequest(attempt_ids=batch))).attempts
        ids, evaluation_id = batch[: len(attempts)], report.evaluation.id
        results = await results_by_id(api, report, ids)
        for_sets = ListJudgmentsRequest(evaluation_id=evaluation_id, attempt_ids=ids)
        # They come oldest first, so the one in effect stays.
        sets = {
            each.attempt_id: each
            async for page in pages(api.judge.ListJudgments, for_sets)
            for each in page.sets
        }
        return [Sample(attempt, results[attempt.id], sets[attempt.id]) for attempt in attempts]

    return {sample.attempt.id: sample for sample in await get_all(list(dict.fromkeys(attempt_ids)), fetch)}
