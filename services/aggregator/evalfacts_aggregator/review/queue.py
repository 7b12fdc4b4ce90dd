"""`ListReviewItems`. The queue is drawn from the machines' judgments, so reviewing only shortens it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from cachetools import LRUCache

from evalfacts import limits
from evalfacts.client.results.report import evaluations_of
from evalfacts.errors import invalid
from evalfacts.rules.bindings import Key, key_of
from evalfacts.rules.pages import page_size
from evalfacts.rules.rubric import criteria_of
from evalfacts.runtime.service import Runtime
from evalfacts.v1 import review_pb2 as pb
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.judge_pb2 import (
    Evaluation,
    Judgment,
    ListJudgmentsRequest,
)
from evalfacts.v1.suite_pb2 import Case, Criterion, Suite
from evalfacts_aggregator.review import histories
from evalfacts_aggregator.review.draw import Alike, Draw, Target
from evalfacts_aggregator.review.entries import Entry, Pick, Reviewable, fill
from evalfacts_aggregator.review.groups import groups_of
from evalfacts_aggregator.review.reasons import Reason
from evalfacts_aggregator.rules.attempt_result import attempt_result

_DEFAULT_SIZE = 100
_PAGE_ITEMS = 250


@dataclass(frozen=True)
class _Queue:
    entries: Sequence[Entry]
    candidates: Mapping[Reason, int]


class ReviewQueues:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._drawn: LRUCache[object, _Queue] = LRUCache(
            4 * limits.REVIEW_SIZE, lambda queue: len(queue.entries) + 10
        )

    async def page(self, report: Report, request: pb.ListReviewItemsRequest) -> pb.ListReviewItemsResponse:
        evaluation, size = report.evaluation, request.size or _DEFAULT_SIZE
        if not 0 < size <= limits.REVIEW_SIZE:
            raise invalid("size", f"must be from 1 to {limits.REVIEW_SIZE:,}")
        most = page_size(request, size, _PAGE_ITEMS)
        # What the queue depends on. A token carries it, so that a walk stays with the queue that it began.
        name = f"{evaluation.id}.{request.seed}.{size}"
        state, start = f"{report.judged}-{evaluation.calls_made}", 0
        if request.page_token:
            state, start = _read_token(request.page_token, name)
        plan = await self._runtime.plans.plan(self._runtime.api(evaluation.project), evaluation.plan_id)
        reader = _Reader(self._runtime, evaluation, plan.content.suite)
        if (queue := self._drawn.get((name, state))) is None:
            queue = self._drawn[name, state] = await reader.draw(request.seed, size)
        response = pb.ListReviewItemsResponse(
            evaluation=evaluation,
            drawn=len(queue.entries),
            candidates=[pb.ReviewCandidates(reason=r, count=n) for r, n in sorted(queue.candidates.items())],
            settled=report.settled,
            intents=reader.suite.intents,
        )
        entries, weight = queue.entries[start : start + most], 0
        for item in await reader.items(entries):
            start += 1
            if item:
                response.items.append(item)
                if (weight := weight + item.ByteSize()) >= limits.PAGE_BYTES:
                    break
        if start < len(queue.entries):
            response.next_page_token = f"{name}/{state}/{start}"
        return response


def _read_token(token: str, name: str) -> tuple[str, int]:
    match token.split("/"):
        case [given, state, start] if given == name and start.isdecimal() and len(token) < limits.NAME_CHARS:
            return state, int(start)
    raise invalid("page_token", "is not a token of this queue. After a rejudge, start from the first page")


class _Reader:
    """Reads what one request needs of an evaluation."""

    def __init__(self, runtime: Runtime, evaluation: Evaluation, suite: Suite) -> None:
        self._runtime, self._evaluation, self.suite = runtime, evaluation, suite
        self._api = runtime.api(evaluation.project)
        self._rubric = {criterion.id: criterion for criterion in suite.criteria}

    def _criteria(self, case: Case | None) -> Mapping[str, Criterion]:
        return {each.id: each for each in criteria_of(self.suite, case)} if case else self._rubric

    async def _cases(self, indexes: Iterable[int]) -> dict[int, Case]:
        planned = await self._runtime.plans.cases(self._api, self._evaluation.plan_id, indexes)
        return {index: each.case for index, each in planned.items()}

    async def _attempts(self, attempt_ids: Iterable[str]) -> dict[str, Reviewable]:
        found = await histories.histories(self._api, self._evaluation.id, attempt_ids)
        cases = await self._cases(history[0].case_index for history in found.values())
        attempts = {}
        for attempt_id, history in found.items():
            case, machines = cases[history[0].case_index], histories.before_review(history)
            criteria = self._criteria(case)
            result = attempt_result(list(criteria.values()), case, machines)
            attempts[attempt_id] = Reviewable(case, criteria, machines, result, history[-1])
        return attempts

    async def _add_results(self, draw: Draw) -> None:
        """The stored results, which are much less to read than the judgments, with overrides undone."""
        revised = await histories.revised_attempts(self._api, self._evaluation.id)
        async with aclosing(groups_of(self._runtime.db, self._evaluation.id, revised)) as batches:
            async for groups in batches:
                undone = await self._attempts(r.attempt_id for r, _ in groups if r.attempt_id in revised)
                with_own_rules = await self._cases(
                    r.case_index for r, _ in groups if len(r.reference_basis) > len(self._rubric)
                )
                for result, alike in groups:
                    if result.attempt_id in undone:
                        result = undone[result.attempt_id].result
                    draw.add(self._criteria(with_own_rules.get(result.case_index)), result, alike)

    async def _lapsed(self, draw: Draw) -> dict[Target, dict[Key, Judgment]]:
        """From every rejudge, since an override that nobody has looked at again is not listed twice."""
        lapsed: dict[Target, dict[Key, Judgment]] = defaultdict(dict)
        places = {}
        for evaluation in await evaluations_of(self._api, self._evaluation.run_id):
            request = ListJudgmentsRequest(evaluation_id=evaluation.id, lapsed_only=True)
            async for each in histories.sets_of(self._api, request):
                for judgment in each.lapsed:
                    target = Target(each.attempt_id, judgment.criterion_id)
                    # A copy, which does not keep its whole page alive.
                    lapsed[target][key_of(judgment)] = Judgment.FromString(judgment.SerializeToString())
                    places[target] = each.case_index, each.slot
        for target, place in places.items():
            alike = Alike.one(target.attempt_id, *place)
            draw.add_targets([pb.REVIEW_REASON_LAPSED], target.criterion_id, alike)
        return lapsed

    async def draw(self, seed: int, size: int) -> _Queue:
        draw = Draw(self._rubric, seed, size)
        lapsed = await self._lapsed(draw)
        await self._add_results(draw)
        targets, sample = draw.targets(), draw.sample(size)
        names = defaultdict(list)
        for attempt_id, criterion_id in targets:
            names[attempt_id].append(criterion_id)
        targeted: dict[Target, list[Entry]] = {}
        picks: dict[str, Pick] = {}
        for batch in histories.batches(list(names.keys() | sample.keys())):
            for attempt_id, attempt in (await self._attempts(batch)).items():
                entries = attempt.entries(draw, lapsed)
                for name in names[attempt_id]:
                    of_rule = [each for each in entries if each.key[0] == name and each.reasons]
                    targeted[Target(attempt_id, name)] = of_rule
                if pick := attempt.pick(draw, entries):
                    picks[attempt_id] = pick
        first = [entry for target in targets for entry in targeted.get(target, ())]
        return _Queue(fill(first, picks, draw, size), draw.candidates())

    async def items(self, entries: Sequence[Entry]) -> list[pb.ReviewItem | None]:
        attempts = await self._attempts(entry.attempt_id for entry in entries)
        return [attempts[entry.attempt_id].item(entry) for entry in entries]
