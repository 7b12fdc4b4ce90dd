import asyncio
import hashlib
import json
import random
import zipfile
from dataclasses import replace
from pathlib import Path

import asyncpg
import pytest
from google.protobuf.json_format import ParseDict
from hypothesis import given
from hypothesis import strategies as st

from evalfacts import limits
from evalfacts.client.bundle import members
from evalfacts.client.bundle.lines import from_line, to_line
from evalfacts.client.bundle.reader import open_bundle
from evalfacts.errors import Refused
from evalfacts.local.session import admin_url, connect
from evalfacts.v1.executor_pb2 import Attempt, CancelRunRequest
from evalfacts.v1.judge_pb2 import STATUS_VIOLATED, Evaluation, JudgmentSet, ResumeEvaluationRequest
from evalfacts.v1.results_pb2 import RESULT_FAIL, RESULT_PASS, Finding, Result
from evalfacts_aggregator.audit.verifying import verify
from evalfacts_aggregator.comparison.bundled import side_from_bundle
from tests.audit.helpers import export, forged, override, packed, rejudge, rows_saying, run_rows, unpacked
from tests.support.mock_server import MockServer, verdict
from tests.support.refusals import refusal_of
from tests.support.runs import (
    NO_LEAK,
    OK,
    POLITE,
    SAYS_OK,
    cases_of,
    get_run,
    report_of,
    results_of,
    run_suite,
    settled,
    start_run,
    suite_for,
)
from tests.support.waiting import until

FIRST = Evaluation(number=1)
JUDGMENTS, VERDICTS = members.judgments(FIRST), members.attempt_results(FIRST)


@pytest.fixture(scope="module")
async def sample(stack, tmp_path_factory):
    """The files of a recorded run with blocks, an override and a rejudge."""
    path, judge = tmp_path_factory.mktemp("bundle") / "sample.zip", await MockServer(verdict).start()
    async with connect(replace(stack, project="bundles"), work=True) as session:
        blocks = [{"id": "b1", "text": "退货"}, {"id": "b2", "text": "unused"}]
        run = await run_rows(session.api, rows_saying("三十天"), judge, blocks)
        await override(session.api, run.id, "太冷淡")
        await rejudge(session.api, run.id)
        await export(session.api, run.id, path)
    await judge.stop()
    return unpacked(path)


@pytest.fixture
def mismatches(tmp_path):
    def found(files, rehash=True):
        faults = verify(packed(tmp_path / "changed.zip", files, rehash=rehash)).mismatches
        return "\n".join(f"{place}: {cause}" for place, cause in faults)

    return found


def line_of(files, member, index):
    return json.loads(files[member.name].splitlines()[index])


async def test_a_bundle_has_the_verdicts_that_the_service_reports_and_no_secret(
    api, serve, tmp_path, monkeypatch
):
    monkeypatch.setenv("AUDIT_KEY", "sk-very-secret")
    agent = await serve(lambda call: [503, {"answer": "secret"}, OK, OK][call.number % 4])
    suite = suite_for(agent, await serve(verdict), criteria=[SAYS_OK, NO_LEAK, POLITE], n=3)
    suite.agent.http.api_key_env = suite.judge.api_key_env = "AUDIT_KEY"
    run = (await run_suite(api, suite, 3)).run
    await override(api, run.id, "curt")
    report, path = await report_of(api, run.id), tmp_path / "run.zip"
    summary = await export(api, run.id, path)

    with open_bundle(path) as bundle:
        assert len(list(bundle.read(members.ATTEMPTS))) == summary.attempts > 9
        assert sum(len(judged.calls) for judged in bundle.read(JUDGMENTS)) == 9
        assert list(bundle.read(VERDICTS)) == await results_of(api, run.id)
        assert list(bundle.read(members.case_results(FIRST))) == await cases_of(api, run.id)
        (kept,) = bundle.read(members.report(FIRST))
    assert (kept.result, kept.cases, kept.criteria) == (RESULT_FAIL, report.cases, report.criteria)
    assert not any(b"sk-very-secret" in data for data in unpacked(path).values())
    checked = verify(path, summary.digest)
    assert (checked.mismatches, checked.summary, checked.result) == ([], summary, RESULT_FAIL)


async def test_the_digest_follows_the_facts_and_nothing_else(api, serve, tmp_path):
    run = await run_rows(api, rows_saying("hello"), await serve(verdict), labels=dict.fromkeys("abcdef", "x"))
    first = await export(api, run.id, tmp_path / "run.zip")
    assert first.digest == hashlib.sha256(unpacked(tmp_path / "run.zip")["manifest.json"]).hexdigest()
    await api.judge.ResumeEvaluation(ResumeEvaluationRequest(run_id=run.id, pool="elsewhere"))
    assert await export(api, run.id) == first
    await override(api, run.id, "curt")
    assert (await export(api, run.id)).digest != first.digest


async def test_a_running_run_is_refused_and_a_canceled_one_verifies(api, serve, tmp_path):
    release = asyncio.Event()

    async def answer(call):
        await release.wait()
        return {"answer": "secret"}

    agent = await serve(answer)
    run = await start_run(api, suite_for(agent, criteria=[SAYS_OK, NO_LEAK], policy={"concurrency": 1}), 3)
    await until(lambda: agent.open)
    assert (await refusal_of(export(api, run.id))).reason == "RUN_RUNNING"
    await api.executor.CancelRun(CancelRunRequest(run_id=run.id))
    release.set()
    await settled(api, run.id)
    await export(api, run.id, tmp_path / "run.zip")
    checked = verify(tmp_path / "run.zip")
    assert (checked.mismatches, checked.result) == ([], RESULT_FAIL)


async def test_a_run_that_is_half_judged_exports_as_it_stood(api, serve, tmp_path):
    release = asyncio.Event()

    async def all_but_the_first_wait(call):
        if call.number:
            await release.wait()
        return verdict(call)

    judge = await serve(all_but_the_first_wait)
    run = await start_run(api, suite_for(await serve(lambda _: OK), judge, criteria=[POLITE]), 3)

    async def is_half_judged():
        return (await report_of(api, run.id)).judged and (await get_run(api, run.id)).history

    await until(is_half_judged)
    assert not (await export(api, run.id, tmp_path / "run.zip")).complete
    assert verify(tmp_path / "run.zip").mismatches == []
    release.set()
    await settled(api, run.id)


async def test_a_late_reply_is_exported_beside_its_unknown_listing(api, serve, stack, tmp_path):
    release = asyncio.Event()

    async def answer(call):
        await release.wait()
        return OK

    async def has(count):
        return (await get_run(api, run.id)).last_sequence == count

    agent = await serve(answer)
    run = await start_run(api, suite_for(agent))
    await until(lambda: agent.open)
    admin = await asyncpg.connect(admin_url(stack))
    await admin.execute("update executor.open_tries set holder = 'dead' where run_id = $1", run.id)
    await admin.close()
    await until(lambda: has(1))
    release.set()
    await until(lambda: has(2))
    await settled(api, run.id)
    await export(api, run.id, tmp_path / "run.zip")
    with open_bundle(tmp_path / "run.zip") as bundle:
        assert [attempt.late for attempt in bundle.read(members.ATTEMPTS)] == [False, True]
    checked = verify(tmp_path / "run.zip")
    assert (checked.mismatches, checked.result) == ([], RESULT_PASS)


def test_a_person_can_read_it(sample, mismatches):
    assert "三十天" in sample["attempts.jsonl"].decode()
    assert "太冷淡" in sample["evaluations/2/judgments.jsonl"].decode()
    assert len(sample["recorded_rows.jsonl"].splitlines()) == 4
    assert [json.loads(line)["text"] for line in sample["snapshot_blocks.jsonl"].splitlines()] == ["退货"]
    assert mismatches(sample, rehash=False) == ""


@pytest.mark.parametrize("rehash", [False, True])
@pytest.mark.parametrize(
    ("member", "old", "new"),
    [(members.ATTEMPTS, b'"ok ', b'"no '), (JUDGMENTS, b"about", b"on"), (VERDICTS, b"about", b"on")],
)
def test_an_edited_or_removed_line_is_named(sample, mismatches, member, old, new, rehash):
    lines, second = sample[member.name].splitlines(keepends=True), line_of(sample, member, 1)
    for instead in (lines[1].replace(old, new), b""):
        found = mismatches({**sample, member.name: b"".join([lines[0], instead, *lines[2:]])}, rehash)
        assert f"attempt {second.get('attempt_id') or second['id']}" in found
        assert ("the hash that the manifest gives" in found) != rehash


def test_every_line_of_every_file_is_missed_when_it_is_removed(sample, mismatches):
    # Which blocks the snapshot has cannot be told from a part of it.
    for name in sample.keys() - {"manifest.json", "snapshot_blocks.jsonl"}:
        lines = sample[name].splitlines(keepends=True)
        for index in range(len(lines)):
            assert mismatches({**sample, name: b"".join(lines[:index] + lines[index + 1 :])}), (name, index)
        assert f"{name}: is missing" in mismatches({n: data for n, data in sample.items() if n != name})
    assert "notes.txt: is no part" in mismatches({**sample, "notes.txt": b"trust me"})


def second_product(attempts):
    twin = next(each for each in attempts[1:] if each.case_index == attempts[0].case_index)
    twin.slot = attempts[0].slot


@pytest.mark.parametrize(
    ("member", "change", "told"),
    [
        (members.ATTEMPTS, lambda items: setattr(items[0].reply, "answer", "no"), "is not its row's"),
        (members.ATTEMPTS, second_product, "is a second product attempt"),
        (members.ATTEMPTS, lambda items: setattr(items[0], "slot", 2), "is in no slot"),
        (members.ATTEMPTS, lambda items: items.reverse(), "is out of sequence"),
        (members.PLANS, lambda items: setattr(items[0].content.suite, "k", 1), "does not have the content"),
        (members.RUN, lambda items: setattr(items[0], "planned", 0), "no verdict can be computed"),
        (
            JUDGMENTS,
            lambda items: setattr(items[1].judgments[0], "status", STATUS_VIOLATED),
            'reference_basis.says-ok.status is "STATUS_FOLLOWED", and should be "STATUS_VIOLATED"',
        ),
        (VERDICTS, lambda items: setattr(items[0].score, "value", 1), "score.value is 1"),
        (VERDICTS, lambda items: items[0].ClearField("result"), "result is unset"),
        (
            VERDICTS,
            lambda items: items[0].reference_basis.insert(
                0, Finding(requirement_id="says-ok", status=STATUS_VIOLATED)
            ),
            "reference_basis.says-ok is",
        ),
        (members.case_results(FIRST), lambda items: setattr(items[1], "n", 9), "the verdict of case 'c1'"),
        (members.report(FIRST), lambda items: setattr(items[0], "result", RESULT_PASS), "the run's verdict"),
    ],
)
def test_a_forgery_with_every_hash_made_to_fit_contradicts_the_rest(sample, mismatches, member, change, told):
    assert told in mismatches(forged(sample, member, change))


def test_a_verdict_in_other_words_or_without_later_fields_verifies(sample, mismatches):
    def reword(results):
        for result in results:
            result.score.explanation = result.reference_basis[0].note = "As another version put it."
            result.reference_basis.reverse()
            result.ClearField("cluster_ids")

    def sum_otherwise(reports):
        reports[0].pass_hat_k[0] += 1e-15
        reports[0].criteria.reverse()

    files = forged(forged(sample, VERDICTS, reword), members.report(FIRST), sum_otherwise)
    files = forged(files, members.case_results(FIRST), lambda cases: cases[0].ClearField("content_hash"))
    assert mismatches(files) == ""


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("bundles").glob("*.zip")), ids=lambda path: path.stem
)
def test_a_bundle_from_an_earlier_version_verifies_and_can_be_compared(path):
    """Never replace one. docs/architecture.md says how to add another."""
    checked, result = verify(path), Result.Value(f"RESULT_{path.stem.rpartition('-')[2].upper()}")
    assert (checked.mismatches, checked.result) == ([], result)
    assert side_from_bundle(path).report.result == result


def test_only_the_digest_shows_a_forgery_that_agrees_with_itself(sample, tmp_path):
    files = forged(sample, members.RUN, lambda runs: setattr(runs[0], "actor", "someone else"))
    path = packed(tmp_path / "forged.zip", files, rehash=True)
    assert verify(path).mismatches == []
    ((place, _),) = verify(path, hashlib.sha256(sample["manifest.json"]).hexdigest()).mismatches
    assert place == "manifest.json"


def test_the_plain_reader_refuses_a_changed_line(sample, tmp_path):
    files = {**sample, "run.jsonl": sample["run.jsonl"].replace(b"tester", b"nobody")}
    with (
        open_bundle(packed(tmp_path / "changed.zip", files)) as bundle,
        pytest.raises(Refused, match="line 1"),
    ):
        list(bundle.read(members.RUN))


def test_what_is_no_readable_bundle_is_refused(sample, tmp_path, monkeypatch):
    def refused(files, words, **options):
        with pytest.raises(Refused, match=words):
            verify(packed(tmp_path / "bad.zip", files, **options))

    refused({"hello.txt": b"hello"}, "has no manifest.json")
    refused({"manifest.json": b"[1]"}, "not that of an evalfacts bundle")
    refused({"manifest.json": b'{"format": "evalfacts-bundle", "version": 99}'}, "version 99")
    refused(sample, "other than Deflate", method=zipfile.ZIP_BZIP2)
    for line in (b"\xff", b"[]", b"7", b'{"id": 1}', b'{"start_time": 1}', b'{"slot": 1e99}', b"[" * 5000):
        refused({**sample, "attempts.jsonl": line}, "attempts.jsonl, line 1")
    monkeypatch.setattr(limits, "BUNDLE_LINE_BYTES", 100)
    refused(sample, "longer than")
    monkeypatch.setattr(limits, "BUNDLE_BYTES", 1000)
    refused(sample, "unpacks to")


def test_damage_anywhere_in_the_zip_is_refused_or_harmless(sample, tmp_path):
    path, seeded = tmp_path / "damaged.zip", random.Random(1)
    whole = packed(path, sample).read_bytes()
    digest, refusals = verify(path).summary.digest, 0
    for at in seeded.sample(range(len(whole)), 150):
        path.write_bytes(whole[:at] + (bytes([whole[at] ^ 0xFF]) + whole[at + 1 :] if at % 5 else b""))
        try:
            assert verify(path, digest).mismatches or unpacked(path) == sample
        except Refused:
            refusals += 1
    assert refusals > 100


@given(st.text(), st.binary(), st.floats(allow_nan=False, allow_infinity=False), st.integers(0, 2**40))
def test_a_line_is_protobufs_json_and_reads_back(text, data, number, micros):
    attempt = Attempt(sequence=micros, latency_ms=number, reply={"answer": text, "versions": {text: text}})
    attempt.start_time.FromMicroseconds(micros)
    judged = JudgmentSet(judgments=[{"note": text, "basis_hash": data, "status": STATUS_VIOLATED}])
    for message in (attempt, judged, Attempt()):
        line = to_line(message)
        assert from_line(line, type(message)) == (message, True)
        assert from_line(json.dumps(json.loads(line)).encode(), type(message)) == (message, True)
        assert ParseDict(json.loads(line), type(message)(), ignore_unknown_fields=True) == message


async def test_the_commands(api, cli, tmp_path):
    run = await run_rows(api, rows_saying("hello"), labels=dict.fromkeys("abcdef", "x"))
    digest = (await cli("export", run.id, "--output", "run.zip", "--format", "json")).json()["digest"]
    assert digest == (await export(api, run.id)).digest
    whole, offline = (tmp_path / "run.zip").read_bytes(), {"EVALFACTS_HOME": tmp_path / "no-home"}
    (tmp_path / "cut.zip").write_bytes(whole[:-30])
    missing, good, other, cut = await asyncio.gather(
        cli("export", "ffff", "--output", "run.zip"),
        cli("verify", "run.zip", "--digest", digest, env=offline),
        cli("verify", "run.zip", "--digest", "0" * 64, env=offline),
        cli("verify", "cut.zip", env=offline),
    )
    assert [each.returncode for each in (missing, good, other, cut)] == [2, 0, 1, 2]
    assert digest in good.stdout and digest in other.stdout
    assert cut.stderr.startswith("error: cut.zip cannot be read as a bundle")
    assert (tmp_path / "run.zip").read_bytes() == whole
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cut.zip", "run.zip"]
