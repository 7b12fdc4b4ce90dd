"""`GetCalibration`. Its cost follows the number of labels, and not the size of the run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from evalfacts import limits
from evalfacts.client.api import Api, pages
from evalfacts.client.results.report import evaluations_of
from evalfacts.rules.bindings import machine_words
from evalfacts.rules.judge_settings import settings_hash
from evalfacts.rules.rubric import INTENT, is_observable, needs_model
from evalfacts.runtime.service import Runtime
from evalfacts.v1.aggregator_pb2 import ListAttemptResultsRequest
from evalfacts.v1.judge_pb2 import (
    EVALUATOR_KIND_MODEL,
    STATUS_PENDING,
    Evaluation,
    Judgment,
    JudgmentSet,
    ListJudgmentsRequest,
)
from evalfacts.v1.review_pb2 import Calibration, Jitter
from evalfacts.v1.suite_pb2 import Suite
from evalfacts_aggregator.reporting import listings
from evalfacts_aggregator.review import histories
from evalfacts_aggregator.review.histories import History
from evalfacts_aggregator.review.labels import RuleTally, category, in_need_of_rewording, matches, question

_REWORDING = 10


async def calibrate(runtime: Runtime, evaluation: Evaluation) -> Calibration:
    api = runtime.api(evaluation.project)
    suite = (await runtime.plans.plan(api, evaluation.plan_id)).content.suite
    evaluations = await evaluations_of(api, evaluation.run_id)
    rules = defaultdict(
        RuleTally, {c.id: RuleTally() for c in suite.criteria if needs_model(c) and is_observable(c)}
    )
    overall, calibration = RuleTally(), Calibration(evaluation=evaluation)
    labelled = {name for each in evaluations for name in await histories.revised_attempts(api, each.id)}
    for batch in histories.batches(sorted(labelled)):
        found = {each.id: await histories.histories(api, each.id, batch) for each in evaluations}
        for attempt_id in batch:
            for match in matches({name: of.get(attempt_id, ()) for name, of in found.items()}, evaluation.id):
                if (word := match.word) is None:
                    calibration.unmatched += 1
                    continue
                rule = rules[word.criterion_id]
                rule.add_details(attempt_id, match, word)
                for tally in (rule,) if word.criterion_id == INTENT else (rule, overall):
                    tally.add(match, word)
    for name, jitter in (await _jitter(api, suite, evaluations[: evaluation.number])).items():
        rules[name].counts.jitter.CopyFrom(jitter)
        if name != INTENT:
            overall.counts.jitter.compared += jitter.compared
            overall.counts.jitter.flips += jitter.flips
    calibration.overall.CopyFrom(overall.calibration(""))
    calibration.criteria.extend(rule.calibration(name) for name, rule in rules.items())
    await _name_rewording(runtime, calibration)
    return calibration


async def _name_rewording(runtime: Runtime, calibration: Calibration) -> None:
    disputed = in_need_of_rewording(calibration.criteria)
    for rule in disputed[_REWORDING:]:
        rule.ClearField("samples")
    for rule in disputed[:_REWORDING]:
        calibration.rewording_ids.append(rule.id)
        for sample in rule.samples:
            request = ListAttemptResultsRequest(attempt_ids=[sample.attempt_id])
            found = await listings.list_attempts(runtime.db, calibration.evaluation.id, request)
            sample.case_id = found.attempts[0].case_id if found.attempts else ""


async def _jitter(api: Api, suite: Suite, evaluations: Sequence[Evaluation]) -> dict[str, Jitter]:
    """Each `rejudge --all` against the evaluation before it, for today's judge and wording only."""
    judge, wording = settings_hash(suite.judge), {c.id: c.revision_id for c in suite.criteria}
    found: defaultdict[str, Jitter] = defaultdict(Jitter)
    budget = limits.JITTER_JUDGMENTS
    for earlier, later in reversed(list(pairwise(evaluations))):
        if not later.all or budget <= 0:
            continue
        request = ListJudgmentsRequest(evaluation_id=later.id)
        async for page in pages(api.judge.ListJudgments, request):
            fresh = [each for each in page.sets if not each.revision]
            before = await histories.histories(api, earlier.id, (each.attempt_id for each in fresh))
            for old, new in (p for each in fresh for p in repeats(before.get(each.attempt_id, ()), each)):
                name = new.criterion_id
                is_current = new.criterion_revision_id == wording.get(name, "")
                if is_current and new.evaluator_version.endswith(judge):
                    found[name].compared += 1
                    found[name].flips += category(old) != category(new)
            if (budget := budget - sum(len(each.judgments) for each in page.sets)) <= 0:
                break
    return found


def repeats(before: History, again: JudgmentSet) -> Iterator[tuple[Judgment, Judgment]]:
    """The questions that the same model decided both times."""
    earlier = machine_words(before)
    for key, new in machine_words([again]).items():
        if new.evaluator_kind != EVALUATOR_KIND_MODEL or not (old := earlier.get(key)):
            continue
        if question(old) == question(new) and STATUS_PENDING not in (old.status, new.status):
            yield old, new
