"""The two matrices as `--format json` prints them."""

from collections.abc import Sequence

from evalfacts.client.documents import Document, case_document, fields
from evalfacts.client.results import about
from evalfacts.client.results.matrices import criterion_ids
from evalfacts.client.words import result_word, state_word
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.matrix_pb2 import HistoryColumn, ListHistoryRowsResponse, MatrixRow


def matrix_document(report: Report, rows: Sequence[MatrixRow]) -> Document:
    counts = "followed partial violated not_applicable pending"
    return {
        **about(report),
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
