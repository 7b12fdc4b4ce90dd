"""Puts people's judgments into effect, and finds which verdicts that changed."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from uuid import uuid4

from evalfacts.actions.identity import reviewing_as
from evalfacts.actions.watching import take_over_judging
from evalfacts.client.api import Api, pages
from evalfacts.client.documents import Document, flips_document
from evalfacts.client.override_file import OverrideSheet, read_overrides, to_override
from evalfacts.client.results import about
from evalfacts.client.results.attempts import results_by_id
from evalfacts.client.results.report import caught_up, report_of
from evalfacts.client.words import result_word
from evalfacts.errors import Fault, Refused, invalid
from evalfacts.local.session import Session
from evalfacts.rules.pages import batched
from evalfacts.rules.rubric import INTENT
from evalfacts.rules.text import clean
from evalfacts.settings import Settings
from evalfacts.v1.aggregator_pb2 import ListCaseResultsRequest, Report
from evalfacts.v1.changes_pb2 import Flip
from evalfacts.v1.executor_pb2 import GetAttemptRequest
from evalfacts.v1.judge_pb2 import OverrideJudgmentsRequest
from evalfacts.v1.results_pb2 import RESULT_PENDING, AttemptResult, CaseResult, Result

_WHOLE_ID_CHARS = 32
_POLL_S = 0.05
_INDEX = re.compile(r"overrides\[(\d+)\]")


@dataclass(frozen=True)
class _Verdicts:
    """Of a run, of some of its attempts, and of their cases."""

    report: Report
    attempts: Mapping[str, AttemptResult]
    cases: Mapping[int, CaseResult]


@dataclass(frozen=True)
class Overridden:
    reviewer: str
    binding_ids: Sequence[str]
    skipped: int
    previous_result: "Result.ValueType"
    report: Report
    flipped_cases: Sequence[Flip]
    flipped_attempts: Sequence[Flip]

    def document(self) -> Document:
        return {
            **about(self.report),
            "reviewer": self.reviewer,
            "applied": len(self.binding_ids),
            "skipped": self.skipped,
            "binding_ids": list(self.binding_ids),
            "previous_result": result_word(self.previous_result),
            "result": result_word(self.report.result),
            "flipped_cases": flips_document(self.flipped_cases),
            "flipped_attempts": flips_document(self.flipped_attempts),
        }


async def override_one(
    values: Mapping[str, str], reviewer: str, settings: Settings | None = None
) -> Overridden:
    place = f"{values['attempt_id'][:64]} {values['criterion_id'][:64]}"
    try:
        sheet = OverrideSheet([override := to_override(values)], [place])
    except ValueError as error:
        raise invalid(place, str(error)) from None
    async with reviewing_as(reviewer, settings, work=_changes_intent(sheet)) as session:
        attempt = await session.api.executor.GetAttempt(
            GetAttemptRequest(attempt_id=clean(values["attempt_id"]))
        )
        override.attempt_id = attempt.id
        return await _apply(session, attempt.run_id, sheet)


async def override_from(
    run_id: str, path: Path, reviewer: str, settings: Settings | None = None
) -> Overridden:
    sheet = read_overrides(path)
    async with reviewing_as(reviewer, settings, work=_changes_intent(sheet)) as session:
        await _complete_ids(session.api, sheet)
        return await _apply(session, run_id, sheet)


def _changes_intent(sheet: OverrideSheet) -> bool:
    return any(override.criterion_id == INTENT for override in sheet.overrides)


async def _complete_ids(api: Api, sheet: OverrideSheet) -> None:
    """Lists show the start of an id. One that names no single attempt is left for the judge to refuse."""
    whole: dict[str, str] = {}
    for override in sheet.overrides:
        if len(name := override.attempt_id) < _WHOLE_ID_CHARS and name not in whole:
            try:
                whole[name] = (await api.executor.GetAttempt(GetAttemptRequest(attempt_id=name))).id
            except Refused as refusal:
                if refusal.code not in ("NOT_FOUND", "INVALID_ARGUMENT"):
                    raise
                whole[name] = name
        override.attempt_id = whole.get(name, name)


async def _apply(session: Session, run_id: str, sheet: OverrideSheet) -> Overridden:
    api, ids = session.api, list(dict.fromkeys(each.attempt_id[:64] for each in sheet.overrides))
    after = before = await _verdicts(api, run_id, ids)
    run_id, bindings = before.report.run.id, []
    if sheet.overrides:
        request = OverrideJudgmentsRequest(request_id=uuid4().hex, run_id=run_id, overrides=sheet.overrides)
        try:
            bindings = list((await api.judge.OverrideJudgments(request)).binding_ids)
        except Refused as refusal:
            refusal.faults = [Fault(_place(sheet, place), cause) for place, cause in refusal.faults]
            raise
        if _changes_intent(sheet):
            await until_judged(session, run_id)
        after = await _verdicts(api, run_id, ids)
    return Overridden(
        session.settings.actor,
        bindings,
        sheet.skipped,
        before.report.result,
        after.report,
        *_flips(before, after),
    )


def _place(sheet: OverrideSheet, field: str) -> str:
    return sheet.places[int(index[1])] if (index := _INDEX.fullmatch(field)) else field


async def _report(api: Api, run_id: str) -> Report:
    return await caught_up(partial(report_of, api, run_id))


async def until_judged(session: Session, run_id: str) -> None:
    """Another intent brings other criteria into scope. Whoever is judging the run already may go on."""
    while (report := await _report(session.api, run_id)).evaluation.attempts_done < report.run.last_sequence:
        if not report.evaluation.attended:
            await take_over_judging(session, report.run)
        elif fault := report.evaluation.fault:
            advice = f"What was stored is kept. Once that is mended: evalfacts resume {run_id}"
            message = f"Judging is set aside. {fault}\n{advice}"
            raise Refused(message, reason="JUDGING_SET_ASIDE", code="INTERNAL")
        await asyncio.sleep(_POLL_S)


async def _verdicts(api: Api, run_id: str, attempt_ids: Sequence[str]) -> _Verdicts:
    report = await _report(api, run_id)
    attempts = await results_by_id(api, report, attempt_ids)
    indexes = sorted({attempt.case_index for attempt in attempts.values()})
    cases: dict[int, CaseResult] = {}
    for some in batched(indexes):
        request = ListCaseResultsRequest(**about(report), case_indexes=some)
        async for page in pages(api.aggregator.ListCaseResults, request):
            cases.update((case.index, case) for case in page.cases)
    return _Verdicts(report, attempts, cases)


def _flips(before: _Verdicts, after: _Verdicts) -> tuple[list[Flip], list[Flip]]:
    """Of the cases and of the attempts. An attempt that the judge had not come to was pending."""
    unjudged = AttemptResult(result=RESULT_PENDING)
    cases = [
        Flip(case_id=case.id, previous=before.cases.get(index, case).result, result=case.result)
        for index, case in sorted(after.cases.items())
    ]
    attempts = [
        Flip(
            case_id=attempt.case_id,
            attempt_id=name,
            previous=before.attempts.get(name, unjudged).result,
            result=attempt.result,
        )
        for name, attempt in after.attempts.items()
    ]
    return [f for f in cases if f.previous != f.result], [f for f in attempts if f.previous != f.result]
