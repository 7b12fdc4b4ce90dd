"""The two matrices: a run's cases by criteria, and a suite's by runs."""

from collections.abc import Sequence

from evalfacts.client.api import Api, up_to
from evalfacts.client.results import about
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.matrix_pb2 import (
    ListHistoryRowsRequest,
    ListHistoryRowsResponse,
    ListMatrixRowsRequest,
    MatrixRow,
)


async def matrix_rows(api: Api, report: Report, limit: int = 0) -> list[MatrixRow]:
    """The worst so many cases, or with no limit all of them in the plan's order."""
    request = ListMatrixRowsRequest(**about(report), worst_first=bool(limit))
    found, _ = await up_to(limit, "rows", api.aggregator.ListMatrixRows, request)
    return list(found.rows)


async def history(api: Api, suite: str, runs: int, limit: int = 0) -> tuple[ListHistoryRowsResponse, bool]:
    """The pages as one, and whether the limit left cases out."""
    request = ListHistoryRowsRequest(suite=suite, run_count=runs)
    return await up_to(limit, "rows", api.aggregator.ListHistoryRows, request)


def criterion_ids(rows: Sequence[MatrixRow]) -> list[str]:
    return list(dict.fromkeys(cell.criterion_id for row in rows for cell in row.cells))
