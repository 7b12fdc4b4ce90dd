"""A run's filters. The executor has the texts and the aggregator the verdicts, so some filters ask both."""

from collections import defaultdict
from typing import NamedTuple

from evalfacts.client.api import pages
from evalfacts.client.results import about
from evalfacts.errors import invalid
from evalfacts.v1.aggregator_pb2 import ListAttemptResultsRequest, Report
from evalfacts.v1.executor_pb2 import ATTEMPT_VIEW_OUTCOME, ListAttemptsRequest
from evalfacts.v1.results_pb2 import (
    RESULT_FAIL,
    RESULT_PASS,
    RESULT_PENDING,
    RESULT_UNSPECIFIED,
    AttemptResult,
)
from evalfacts.web.visit import Visit

# A page reads on this many times for its matches, and then offers the rest.
_STEPS = 8
_CASE_STEP = 200
_NAMES = ("result", "rule", "intent", "tag", "text", "case")
_RESULTS = {"pass": RESULT_PASS, "fail": RESULT_FAIL, "pending": RESULT_PENDING}
_RED_LINE, _NOT_COUNTED = "red line", "not counted"


class _Step(NamedTuple):
    # An attempt that is not judged has only its id and place.
    matches: list[AttemptResult]
    next_page: str
    last_case: int


class Filters:
    def __init__(self, visit: Visit, report: Report) -> None:
        self._api, self._report = visit.api, report
        # As they are in an address.
        self.given = {name: visit[name].strip() for name in _NAMES if visit[name].strip()}
        given = defaultdict(str, self.given)
        if given["result"] not in ("", *_RESULTS, _RED_LINE, _NOT_COUNTED):
            raise invalid("result", f"must be one of {', '.join([*_RESULTS, _RED_LINE, _NOT_COUNTED])}")
        self._verdicts = ListAttemptResultsRequest(
            result=_RESULTS.get(given["result"], RESULT_UNSPECIFIED),
            red_line_hit=given["result"] == _RED_LINE,
            unmet_criterion_id=visit["rule"],
            intent=visit["intent"],
            tag=given["tag"],
            case_indexes=[visit.number("case")] if given["case"] else [],
        )
        self._contents = ListAttemptsRequest(
            text=given["text"], uncounted_only=given["result"] == _NOT_COUNTED
        )

    async def attempts(self, most: int, token: str) -> tuple[list[AttemptResult], str]:
        """About so many matches, and the next page's token."""
        found = []
        for _ in range(_STEPS):
            matches, token, _ = await self._step(most, token)
            found += matches
            if len(found) >= most or not token:
                break
        return found, token

    async def cases(self, most: int, slots: int, first: int) -> tuple[dict[int, set[str]], int]:
        """From the `first` case on, those with a match and its ids; and the case to go on from, or 0."""
        found, token, last = defaultdict[int, set[str]](set), "", first
        for _ in range(_STEPS):
            matches, token, last = await self._step(_CASE_STEP, token, first)
            for each in matches:
                found[each.case_index].add(each.attempt_id)
            if len(indexes := list(found)) > most:
                return {index: found[index] for index in indexes[:most]}, indexes[most]
            if not token:
                return found, 0
            if matches and matches[-1].case_index == last and matches[-1].slot >= slots:
                token, first = "", last + 1
        return found, max(first + bool(token), last + (last in found))

    async def _step(self, size: int, token: str, from_case: int | None = None) -> _Step:
        verdicts = ListAttemptResultsRequest(**about(self._report), from_case=from_case or 0)
        verdicts.MergeFrom(self._verdicts)
        if not self._contents.ByteSize():
            verdicts.page_size, verdicts.page_token = size, token
            judged = await self._api.aggregator.ListAttemptResults(verdicts)
            matches = list(judged.attempts)
            return _Step(matches, judged.next_page_token, matches[-1].case_index if matches else 0)
        contents = ListAttemptsRequest(
            run_id=verdicts.run_id,
            view=ATTEMPT_VIEW_OUTCOME,
            latest_only=True,
            from_case=from_case,
            page_size=size,
            page_token=token,
        )
        contents.MergeFrom(self._contents)
        listed = await self._api.executor.ListAttempts(contents)
        if not listed.attempts:
            return _Step([], listed.next_page_token, 0)
        verdicts.attempt_ids.extend(attempt.id for attempt in listed.attempts)
        results = {
            result.attempt_id: result
            async for page in pages(self._api.aggregator.ListAttemptResults, verdicts)
            for result in page.attempts
        }
        matches = [
            results.get(each.id)
            or AttemptResult(attempt_id=each.id, case_index=each.case_index, slot=each.slot)
            for each in listed.attempts
            if each.id in results or not self._verdicts.ByteSize()
        ]
        return _Step(matches, listed.next_page_token, listed.attempts[-1].case_index)
