"""One attempt, with each judgment in effect beside its rule and its source."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import orjson
from aiohttp import web
from google.protobuf.timestamp_pb2 import Timestamp

from evalfacts.client.api import Api, get_all
from evalfacts.client.results.story import Judging, Story, gather_story
from evalfacts.client.words import count, outcome_word, result_word
from evalfacts.errors import not_found
from evalfacts.rules.bindings import is_persons, key_of
from evalfacts.rules.rubric import UNMET, criteria_of
from evalfacts.rules.template import case_values, render
from evalfacts.v1.agent_pb2 import Source
from evalfacts.v1.judge_pb2 import EVALUATOR_KIND_PROGRAM, STATUS_NOT_APPLICABLE, STATUS_PENDING, Judgment
from evalfacts.v1.planner_pb2 import BatchGetSnapshotBlocksRequest, GetPlanRequest, Plan
from evalfacts.v1.suite_pb2 import Case, Criterion
from evalfacts.web.visit import Visit

_JUDGMENTS = 60


@dataclass(frozen=True)
class Ruling:
    judgment: Judgment
    # With the case's fields filled in.
    rule: Criterion

    @property
    def key(self) -> str:
        """Names what is judged in an address, where a claim would be too long."""
        return hashlib.sha256(orjson.dumps(key_of(self.judgment))).hexdigest()[:16]

    @property
    def quote(self) -> str:
        """What to mark in the conversation. The evidence of a check on another field is not from there."""
        return "" if self.rule.check.field else self.judgment.citation.claim or self.judgment.evidence

    @property
    def is_open(self) -> bool:
        """Whether to offer an override. The judge service decides whether to take it."""
        return self.judgment.evaluator_kind != EVALUATOR_KIND_PROGRAM


@dataclass(frozen=True)
class Judged:
    """An attempt as one evaluation of its run has it."""

    story: Story
    judging: Judging | None
    plan: Plan
    case: Case
    # Worst first.
    rulings: list[Ruling]

    def quotes(self) -> list[str]:
        """What to mark in the conversation: the evidence against it, or if there is none, for it."""
        unmet = [each for each in self.rulings if each.judgment.status in UNMET]
        return [each.quote for each in unmet or self.rulings][:_JUDGMENTS]

    async def blocks(self, api: Api, rulings: Sequence[Ruling]) -> dict[str, str]:
        """The text of the sources that these cite, by id."""

        async def fetch(ids: Sequence[str]) -> Sequence[Source]:
            request = BatchGetSnapshotBlocksRequest(plan_id=self.plan.id, block_ids=ids)
            return (await api.planner.BatchGetSnapshotBlocks(request)).blocks

        sources = list(self.story.attempt.reply.sources)
        if self.plan.content.suite.agent.snapshot_blocks_hash:
            sources += await get_all(
                list({each.judgment.citation.source_id for each in rulings} - {""}), fetch
            )
        return {source.id: source.text for source in sources if source.text}


def judging_in(story: Story, evaluation: str) -> Judging | None:
    """By the evaluation's id or number, or else the current one."""
    for judging in reversed(story.judgings):
        if evaluation in ("", judging.evaluation.id, str(judging.evaluation.number)):
            return judging
    if evaluation:
        raise not_found("evaluation", evaluation)
    return None


async def read_judged(api: Api, attempt_id: str, evaluation: str = "") -> Judged:
    story = await gather_story(api, attempt_id)
    plan, judging = story.plan, judging_in(story, evaluation)
    case = (judging or story).case.case
    if judging and judging.evaluation.plan_id != plan.id:
        plan = await api.planner.GetPlan(GetPlanRequest(plan_id=judging.evaluation.plan_id))
    rules, values = {rule.id: rule for rule in criteria_of(plan.content.suite, case)}, case_values(case)
    for rule in rules.values():
        rule.text = render(rule.text, defaultdict(str, values))
    rulings = [
        Ruling(judgment, rules.get(judgment.criterion_id, Criterion(id=judgment.criterion_id)))
        for judgment in (judging.sets[-1].judgments if judging and judging.sets else ())
    ]
    return Judged(story, judging, plan, case, sorted(rulings, key=_rank))


def _rank(ruling: Ruling) -> tuple[bool, ...]:
    status = ruling.judgment.status
    unmet = status in UNMET
    return (
        not (unmet and ruling.rule.critical),
        not unmet,
        status != STATUS_PENDING,
        status == STATUS_NOT_APPLICABLE,
    )


def timeline(story: Story) -> list[tuple[timedelta, str]]:
    """What happened, and how long after dispatch."""
    attempt, start = story.attempt, story.attempt.start_time.ToDatetime()
    sealed = f"Call ended: {outcome_word(attempt.outcome)}"
    events = [(timedelta(), "Dispatched"), (timedelta(milliseconds=attempt.latency_ms), sealed)]

    def add(time: Timestamp, what: str) -> None:
        events.append((time.ToDatetime() - start, what))

    for judging in story.judgings:
        where = f"in evaluation {judging.evaluation.number}"
        for call in judging.calls():
            rules = count(len(call.criterion_ids), "rule")
            add(call.start_time, f"Judge asked about {rules}; took {call.latency_ms:,.0f} ms")
        for each in judging.sets:
            is_override = each.revision and any(map(is_persons, each.judgments))
            add(each.create_time, f"{'Override' if is_override else 'Judgments'} bound {where}")
        if judging.result and judging.aggregate_time:
            add(judging.aggregate_time, f"Aggregated {where}: {result_word(judging.result.result)}")
    return sorted(events, key=lambda event: event[0])


async def page(visit: Visit) -> web.Response:
    judged = await read_judged(visit.api, visit["attempt"], visit["evaluation"])
    first = visit.number("first")
    rulings = judged.rulings[first : first + _JUDGMENTS]
    return visit.page(
        "attempt.html",
        judged=judged,
        rulings=rulings,
        blocks=await judged.blocks(visit.api, rulings),
        next_first=first + _JUDGMENTS if first + _JUDGMENTS < len(judged.rulings) else 0,
        timeline=timeline(judged.story),
    )
