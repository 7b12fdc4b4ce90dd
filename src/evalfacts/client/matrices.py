"""Reads the two matrices, and gives their JSON."""

from collections.abc import Sequence

from evalfacts import limits
from evalfacts.client.api import Api, pages
from evalfacts.client.documents import Document, case_document, fields
from evalfacts.client.words import result_word, state_word
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.matrix_pb2 import (
    HistoryColumn,
    ListHistoryRowsRequest,
    ListHistoryRowsResponse,
    ListMatrixRowsRequest,
    MatrixRow,
)


async def matrix_rows(api: Api, report: Report, limit: int = 0) -> list[MatrixRow]:
    """The worst so many cases, or with no limit all of them in the plan's order."""
    request = ListMatrixRowsRequest(
        run_id=report.run.id,
        evaluation_id=report.evaluation.id,
        worst_first=bool(limit),
        page_size=min(limit, limits.PAGE_ITEMS),
    )
    rows: list[MatrixRow] = []
    async for page in pages(api.aggregator.ListMatrixRows, request):
        rows += page.rows
        if 0 < limit <= len(rows):
            break
    return rows[: limit or None]


async def history(api: Api, suite: str, runs: int, limit: int = 0) -> tuple[ListHistoryRowsResponse, bool]:
    """The pages as one, and whether the limit left cases out."""
    request = ListHistoryRowsRequest(suite=suite, run_count=runs, page_size=min(limit, limits.PAGE_ITEMS))
    whole = ListHistoryRowsResponse()
    async for page in pages(api.aggregator.ListHistoryRows, request):
        whole.columns.extend(() if whole.columns else page.columns)
        whole.rows.extend(page.rows)
        if 0 < limit <= len(whole.rows):
            more = bool(page.next_page_token) or len(whole.rows) > limit
            del whole.rows[limit:]
            return whole, more
    return whole, False


def criterion_ids(rows: Sequence[MatrixRow]) -> list[str]:
    return list(dict.fromkeys(cell.criterion_id for row in rows for cell in row.cells))


def matrix_document(report: Report, rows: Sequence[MatrixRow]) -> Document:
    counts = "followed partial violated not_applicable pending"
    return {
        "run_id": report.run.id,
        "evaluation_id": report.evaluation.id,
        "criteria": criterion_ids(rows),
        "cases": [
            case_document(row.case)
            | {"criteria": {cell.criterion_id: fields(cell, counts) for cell in row.cells}}
            for row in rows
        ],
    }


def history_document(suite: str, table: ListHistoryRowsResponse) -> Document:
    counts = "n k valid passed failed pending red_line_hits content_hash"
    return {
        "suite": suite,
        "runs": list(map(_run, table.columns)),
        "cases": [
            {
                "id": row.case_id,
                "runs": [
                    {"result": result_word(cell.result), **fields(cell, counts)} if cell.result else None
                    for cell in row.cells
                ],
            }
            for row in table.rows
        ],
    }


def _run(column: HistoryColumn) -> Document:
    return {
        "run_id": column.run.id,
        "plan_id": column.run.plan_id,
        "create_time": column.run.create_time.ToJsonString(),
        "state": state_word(column.run.state),
        "result": result_word(column.result),
        **fields(column, "evaluation_id pass_rate pass_rate_upper"),
    }
