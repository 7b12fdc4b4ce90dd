"""Reads what was said about attempts in an evaluation, by machines and by people."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence

from evalfacts import limits
from evalfacts.client.api import Api, pages
from evalfacts.rules.bindings import key_of, machine_words
from evalfacts.rules.pages import batched
from evalfacts.v1.judge_pb2 import JudgmentSet, ListJudgmentsRequest

# One attempt's sets in one evaluation, oldest first.
History = Sequence[JudgmentSet]


def before_review(history: History) -> JudgmentSet:
    """The set in effect as it would be without the overrides, where a machine has spoken."""
    if len(history) == 1 and not history[0].unbound:
        return history[0]
    words, newest = machine_words(history), JudgmentSet()
    newest.CopyFrom(history[-1])
    for judgment in newest.judgments:
        judgment.CopyFrom(words.get(key_of(judgment), judgment))
    return newest


async def sets_of(api: Api, request: ListJudgmentsRequest) -> AsyncIterator[JudgmentSet]:
    async for page in pages(api.judge.ListJudgments, request):
        for each in page.sets:
            yield each


async def revised_attempts(api: Api, evaluation_id: str) -> set[str]:
    """Every attempt that a person judged in the evaluation is among these."""
    request = ListJudgmentsRequest(evaluation_id=evaluation_id, revised_only=True)
    return {each.attempt_id async for each in sets_of(api, request)}


async def histories(api: Api, evaluation_id: str, attempt_ids: Iterable[str]) -> dict[str, list[JudgmentSet]]:
    """For at most a batch of attempts. One that is not judged yet is left out."""
    request = ListJudgmentsRequest(evaluation_id=evaluation_id, attempt_ids=set(attempt_ids))
    found: dict[str, list[JudgmentSet]] = {}
    if request.attempt_ids:
        async for each in sets_of(api, request):
            found.setdefault(each.attempt_id, []).append(each)
    return found


def batches(attempt_ids: Sequence[str]) -> Iterator[Sequence[str]]:
    """Small enough that working through one does not hold up the event loop."""
    return batched(attempt_ids, limits.PAGE_ITEMS // 4)
