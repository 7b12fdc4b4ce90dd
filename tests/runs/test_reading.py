import pytest

from evalfacts.client.api import up_to
from evalfacts.client.results.report import caught_up
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.executor_pb2 import ListRunsRequest, ListRunsResponse
from tests.support.refusals import refusal_of


async def two_at_a_time(request):
    at = int(request.page_token or 0)
    runs = [{"id": name} for name in "abcde"[at : at + 2]]
    return ListRunsResponse(runs=runs, next_page_token=str(at + 2) * (at < 3))


@pytest.mark.parametrize(
    ("limit", "ids", "more"),
    [(0, "abcde", False), (2, "ab", True), (3, "abc", True), (5, "abcde", False), (10**20, "abcde", False)],
)
async def test_short_pages_are_joined_up_to_the_limit(limit, ids, more):
    found, has_more = await up_to(limit, "runs", two_at_a_time, ListRunsRequest())
    assert ("".join(run.id for run in found.runs), has_more) == (ids, more)


async def test_a_report_that_is_behind_is_waited_for_only_while_it_gets_further():
    reports = [Report(judged=1), Report(judged=2), Report(judged=3, caught_up=True), Report(), Report()]

    async def get_report():
        return reports.pop(0)

    assert (await caught_up(get_report)).judged == 3
    assert (await refusal_of(caught_up(get_report))).reason == "REPORT_BEHIND"
