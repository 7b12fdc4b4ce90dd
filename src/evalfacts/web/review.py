"""A person's word on one judgment, from the queue or from its attempt; and the calibration that follows."""

from uuid import uuid4

from aiohttp import web

from evalfacts import limits
from evalfacts.client.override_file import to_override
from evalfacts.client.results import about
from evalfacts.client.results.review import review_queue
from evalfacts.client.words.review import AGREES
from evalfacts.errors import Refused, invalid, not_found
from evalfacts.rules.bindings import key_of
from evalfacts.v1.judge_pb2 import OverrideJudgmentsRequest
from evalfacts.v1.review_pb2 import GetCalibrationRequest
from evalfacts.web.attempt import Judged, Ruling, read_judged
from evalfacts.web.visit import Visit, redirect

_QUEUE_SIZE = 100


async def _ask(
    visit: Visit, judged: Judged, ruling: Ruling, status: int = 200, **values: object
) -> web.Response:
    blocks = await judged.blocks(visit.api, [ruling])
    values = {"queue": None, "item": None, "refusal": None, **values}
    return visit.page("judgment.html", status, judged=judged, ruling=ruling, blocks=blocks, **values)


async def queue_page(visit: Visit) -> web.Response:
    """The queue leaves out what is reviewed, so a place in it is the number of items that were skipped."""
    report, skipped = await visit.report(), visit.number("skipped", most=limits.REVIEW_SIZE)
    queue = await review_queue(visit.api, report.run.id, visit.number("seed"), _QUEUE_SIZE)
    if skipped >= len(queue.items):
        return visit.page("reviewed.html", report=report, queue=queue)
    item = queue.items[skipped]
    judged = await read_judged(visit.api, item.attempt_id)
    for ruling in judged.rulings:
        if key_of(ruling.judgment) == key_of(item.judgment):
            return await _ask(visit, judged, ruling, report=report, queue=queue, item=item)
    raise Refused("The run was judged again just now. Reload the page.", reason="STALE", code="ABORTED")


async def _named(visit: Visit) -> tuple[Judged, Ruling]:
    judged = await read_judged(visit.api, visit["attempt"])
    for ruling in judged.rulings:
        if ruling.key == visit["judgment"]:
            return judged, ruling
    raise not_found("judgment", visit["judgment"])


async def judgment_page(visit: Visit) -> web.Response:
    return await _ask(visit, *await _named(visit))


async def decide(visit: Visit) -> web.Response:
    judged, ruling = await _named(visit)
    try:
        await _override(visit, judged, ruling)
    except Refused as refusal:
        if refusal.code in ("UNAVAILABLE", "UNAUTHENTICATED"):
            raise
        # The page shows what is in effect now, and still has what was typed.
        return await _ask(visit, judged, ruling, 409 if refusal.code == "ABORTED" else 400, refusal=refusal)
    if visit["queued"]:
        return redirect(f"/runs/{judged.story.run.id}/review", seed=visit["seed"], skipped=visit["skipped"])
    return redirect(f"/attempts/{judged.story.attempt.id}", done="overridden")


async def _override(visit: Visit, judged: Judged, ruling: Ruling) -> None:
    story = judged.story
    values = {name: visit[name] for name in ("status", "binding_id", "sample_weight")}
    values |= {"attempt_id": story.attempt.id, "criterion_id": ruling.rule.id}
    try:
        override = to_override({**values, "reason": AGREES if visit["agree"] else visit["reason"]})
    except ValueError as error:
        raise invalid("override", str(error)) from None
    override.citation.CopyFrom(ruling.judgment.citation)
    # A corrected intent brings other rules into scope, which someone must be there to judge.
    pool = "" if story.judgings[-1].evaluation.attended else visit.pool
    await visit.api.judge.OverrideJudgments(
        OverrideJudgmentsRequest(request_id=uuid4().hex, run_id=story.run.id, overrides=[override], pool=pool)
    )


async def calibration_page(visit: Visit) -> web.Response:
    report = await visit.report()
    calibration = await visit.api.aggregator.GetCalibration(GetCalibrationRequest(**about(report)))
    return visit.page("calibration.html", report=report, calibration=calibration)
