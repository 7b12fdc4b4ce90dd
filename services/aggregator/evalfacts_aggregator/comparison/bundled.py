"""A side of a comparison from an exported bundle, by the service's own fold over its facts."""

from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from evalfacts import limits
from evalfacts.client.bundle import members
from evalfacts.client.bundle.reader import Bundle, open_bundle
from evalfacts.errors import Refused
from evalfacts.v1.judge_pb2 import Evaluation
from evalfacts_aggregator.audit.ledger import Ledger
from evalfacts_aggregator.audit.replay import Replay
from evalfacts_aggregator.comparison.side import Evidence, Side, answer_of


def side_from_bundle(path: Path) -> Side:
    """Of the run's current evaluation. A bundle that was changed since its export is refused."""
    with open_bundle(path) as bundle, Ledger() as ledger:
        try:
            return _replayed(path, bundle, ledger)
        except (ArithmeticError, LookupError, ValueError):
            # The fold trusts the services, and these facts are from anywhere.
            message = (
                f"No results can be computed from {path}. `evalfacts verify` says what is wrong with it."
            )
            raise Refused(message, reason="BAD_BUNDLE") from None


def _replayed(path: Path, bundle: Bundle, ledger: Ledger) -> Side:
    (run,), (*_, evaluation) = bundle.read(members.RUN), bundle.read(members.EVALUATIONS)
    (plan,) = (each for each in bundle.read(members.PLANS) if each.id == evaluation.plan_id)
    for case in bundle.read(members.cases(plan.id)):
        ledger.add_case(case)
    for attempt in bundle.read(members.ATTEMPTS):
        ledger.add_attempt(attempt)
    for judged in bundle.read(members.judgments(evaluation)):
        ledger.add_set(judged)
    replay = Replay(ledger, plan.content)
    deque(replay.attempt_results(), maxlen=0)
    cases = list(ledger.case_results())
    if len(cases) != plan.content.case_count or not all(0 < case.n >= case.valid for case in cases):
        raise ValueError
    evidence = partial(_evidence, path, evaluation)
    return Side(replay.whole_report(run, evaluation), plan.content, cases, evidence, stored=False)


async def _evidence(path: Path, evaluation: Evaluation, indexes: Sequence[int]) -> dict[int, list[Evidence]]:
    wanted = set(indexes)
    with open_bundle(path) as bundle:
        results = {
            result.attempt_id: result
            for result in bundle.read(members.attempt_results(evaluation))
            if result.case_index in wanted and result.slot < limits.DIAGNOSED_ATTEMPTS
        }
        # In both, an attempt's last line is the one in effect.
        answers = {each.id: answer_of(each) for each in bundle.read(members.ATTEMPTS) if each.id in results}
        sets = bundle.read(members.judgments(evaluation))
        judgments = {each.attempt_id: each.judgments for each in sets if each.attempt_id in results}
    evidence = defaultdict(list)
    for attempt_id, result in results.items():
        evidence[result.case_index].append(Evidence(result, answers[attempt_id], judgments[attempt_id]))
    return evidence
