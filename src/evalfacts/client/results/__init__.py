"""Gathers a run's results from the services, for the commands, the Python client and the console."""

from typing import Any

from evalfacts.v1.aggregator_pb2 import Report


def about(report: Report) -> dict[str, Any]:
    """The ids that keep later calls to a report's run and evaluation, whatever `latest` has become."""
    return {"run_id": report.run.id, "evaluation_id": report.evaluation.id}
