"""Runs with something of everything in them, and ways to export and doctor their bundles."""

import hashlib
import json
import zipfile

from evalfacts.client.bundle.lines import from_line, to_line
from evalfacts.v1 import judge_pb2, planner_pb2
from evalfacts.v1.audit_pb2 import ExportRunRequest, PurgeRunRequest
from evalfacts.v1.executor_pb2 import StartRunRequest
from evalfacts.v1.suite_pb2 import Suite
from tests.support.runs import POLITE, SAYS_OK, attempts_of, settled


def rows_saying(words, expected="ok"):
    return [
        {
            "case_id": f"c{index}",
            "messages": [{"role": "user", "content": f"{words}?"}],
            "reply": {
                "answer": f"ok [b1] {words} {slot}",
                "sources": [{"id": "b1", "text": "returns"}],
                "metadata_json": json.dumps({"expected": expected}),
            },
        }
        for index in range(2)
        for slot in range(2)
    ]


async def apply_rows(api, rows, judge=None, blocks=()):
    suite = Suite(name="logs", agent={"recorded": {"name": "log"}}, criteria=[SAYS_OK])
    if judge:
        suite.MergeFrom(Suite(judge={"base_url": judge.url, "model": "judge-1"}, criteria=[POLITE]))
    request = planner_pb2.ApplySuiteRequest(suite=suite, rows=rows, blocks=blocks)
    return (await api.planner.ApplySuite(iter([request]))).suite_revision_id


async def plan_of(api, revision_id, **request):
    return await api.planner.CreatePlan(
        planner_pb2.CreatePlanRequest(suite_revision_id=revision_id, **request)
    )


async def run_plan(api, plan_id, **request):
    run = await api.executor.StartRun(StartRunRequest(plan_id=plan_id, **request))
    return (await settled(api, run.id)).run


async def run_rows(api, rows, judge=None, blocks=(), **request):
    plan = await plan_of(api, await apply_rows(api, rows, judge, blocks))
    return await run_plan(api, plan.id, **request)


async def override(api, run_id, reason):
    attempt = next(each for each in await attempts_of(api, run_id) if each.reply.answer)
    one = {"attempt_id": attempt.id, "criterion_id": "polite", "status": "STATUS_VIOLATED", "reason": reason}
    await api.judge.OverrideJudgments(
        judge_pb2.OverrideJudgmentsRequest(request_id=f"override-{run_id}", run_id=run_id, overrides=[one])
    )


async def rejudge(api, run_id, plan_id=""):
    await api.judge.Rejudge(judge_pb2.RejudgeRequest(run_id=run_id, plan_id=plan_id))
    await settled(api, run_id)


async def export(api, run_id, path=None):
    """The summary. With no path, no zip is asked for."""
    request = ExportRunRequest(run_id=run_id, digest_only=path is None)
    parts = [part async for part in api.aggregator.ExportRun(request)]
    if path:
        path.write_bytes(b"".join(part.data for part in parts))
    return parts[-1].summary


async def purge(api, run_id, reason="The customer asked.", **request):
    return await api.executor.PurgeRun(PurgeRunRequest(run_id=run_id, reason=reason, **request))


def unpacked(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(path, files, *, rehash=False, method=zipfile.ZIP_DEFLATED):
    if rehash:
        manifest = json.loads(files["manifest.json"])
        manifest["sha256"] = {
            name: hashlib.sha256(data).hexdigest() for name, data in files.items() if name != "manifest.json"
        }
        files = {**files, "manifest.json": json.dumps(manifest)}
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def forged(files, member, change):
    """The files after `change(items)`, with the lines' checksums made to fit."""
    items = [from_line(line, member.type)[0] for line in files[member.name].splitlines()]
    change(items)
    return {**files, member.name: b"".join(map(to_line, items))}
