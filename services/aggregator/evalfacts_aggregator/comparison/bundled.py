"""A side of a comparison from an exported bundle, by the service's own fold over its facts."""

import sqlite3
import weakref
from collections.abc import Sequence
from pathlib import Path

from evalfacts import limits
from evalfacts.client.bundle import members
from evalfacts.client.bundle.reader import Bundle, open_bundle
from evalfacts.errors import Refused
from evalfacts.v1.executor_pb2 import Attempt
from evalfacts.v1.judge_pb2 import JudgmentSet
from evalfacts.v1.results_pb2 import AttemptResult
from evalfacts_aggregator.audit.ledger import Ledger
from evalfacts_aggregator.audit.replay import UNFIT_FACTS, Replay
from evalfacts_aggregator.comparison.side import Answer, Evidence, Side, answer_of


def side_from_bundle(path: Path) -> Side:
    """Of the run's current evaluation. A bundle that was changed since its export is refused."""
    with open_bundle(path) as bundle, Ledger() as ledger:
        try:
            return _replayed(bundle, ledger)
        except UNFIT_FACTS:
            advice = "`evalfacts verify` says what is wrong with it."
            message = f"No results can be computed from {path}. {advice}"
            raise Refused(message, reason="BAD_BUNDLE") from None


def _replayed(bundle: Bundle, ledger: Ledger) -> Side:
    (run,), (*_, evaluation) = bundle.read(members.RUN), bundle.read(members.EVALUATIONS)
    (plan,) = (each for each in bundle.read(members.PLANS) if each.id == evaluation.plan_id)
    kept = _KeptEvidence()
    for case in bundle.read(members.cases(plan.id)):
        ledger.add_case(case)
    for attempt in bundle.read(members.ATTEMPTS):
        ledger.add_attempt(attempt)
        kept.add_attempt(attempt)
    for judged in bundle.read(members.judgments(evaluation)):
        ledger.add_set(judged)
        kept.add_set(judged)
    replay = Replay(ledger, plan.content)
    for result in filter(None, replay.attempt_results()):
        kept.add_result(result)
    cases = list(ledger.case_results())
    if len(cases) != plan.content.case_count or not all(0 < case.n >= case.valid for case in cases):
        raise ValueError
    return Side(replay.whole_report(run, evaluation), plan.content, cases, kept.of_cases, stored=False)


class _KeptEvidence:
    """On disk and by case, so that the bundle is read once however many cases are diagnosed."""

    def __init__(self) -> None:
        # A private file. The Python client fills it on one thread, and then reads it on another.
        self._db = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.executescript("""
            pragma journal_mode = off;
            create table answers (attempt_id primary key, digest, excerpt, error);
            create table sets (attempt_id primary key, body);
            create table results (case_index, attempt_id, body);
            create index by_case on results (case_index);
        """)

    # In both of these, an attempt's last line is the one in effect.
    def add_attempt(self, attempt: Attempt) -> None:
        self._db.execute("replace into answers values (?, ?, ?, ?)", (attempt.id, *answer_of(attempt)))

    def add_set(self, judged: JudgmentSet) -> None:
        self._db.execute("replace into sets values (?, ?)", (judged.attempt_id, judged.SerializeToString()))

    def add_result(self, result: AttemptResult) -> None:
        if result.slot < limits.DIAGNOSED_ATTEMPTS:
            row = result.case_index, result.attempt_id, result.SerializeToString()
            self._db.execute("insert into results values (?, ?, ?)", row)

    async def of_cases(self, indexes: Sequence[int]) -> dict[int, list[Evidence]]:
        query = """select results.body, sets.body, digest, excerpt, error
                   from results join sets using (attempt_id) join answers using (attempt_id)
                   where case_index = ? order by results.rowid"""
        return {
            index: [
                Evidence(
                    AttemptResult.FromString(result),
                    Answer(*answer),
                    JudgmentSet.FromString(judged).judgments,
                )
                for result, judged, *answer in self._db.execute(query, [index])
            ]
            for index in indexes
        }
