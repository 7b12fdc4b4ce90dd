import asyncio
import signal

from tests.rejudge.shop import BRIEF, CASES, RIGHT, statuses
from tests.support.mock_server import asked_criteria, chat, verdict
from tests.support.runs import POLITE
from tests.support.waiting import until


async def test_a_rejudge_after_an_outage_asks_only_for_what_is_pending(shop, cli):
    shop.judge.script = lambda call: chat("I am unwell.") if "milk" in call.text else verdict(call)
    agent = {"http": {"url": shop.agent.url, "api_key_env": "AGENT_KEY"}}
    first = await cli("run", shop.write(agent=agent), env={"AGENT_KEY": "k"})
    assert first.returncode == 3 and "evalfacts rejudge" in first.stdout
    before = await shop.json("report")

    await shop.agent.stop()
    shop.judge.script, shop.judge.calls = verdict, []
    again = await cli("rejudge", "latest", "--suite", "suite.json")
    assert (again.returncode, len(shop.judge.calls)) == (0, 1), again.stderr
    assert "1 made, 1 saved" in again.stdout and again.stdout.count("pending → pass") == 3

    kept, listed = await asyncio.gather(
        shop.json("report", "latest", "--evaluation", "1"), shop.json("evaluations")
    )
    assert kept == before
    assert [(each["number"], each["result"]) for each in listed] == [(2, "pass"), (1, "pending")]


async def test_a_changed_rule_is_judged_again_and_its_overrides_lapse_until_it_is_undone(shop, cli):
    await shop.run()
    tea = (await shop.attempts())["tea"]["id"]
    for name in ("polite", "brief"):
        await shop.json("override", tea, name, "partial", "--reason", "Could be better.")

    shop.judge.calls = []
    suite = shop.write(criteria=[POLITE, {**BRIEF, "text": "Is very brief."}, RIGHT])
    changes = (await shop.json("rejudge", "latest", "--suite", suite))["changes"]
    assert list(map(asked_criteria, shop.judge.calls)) == [["brief"], ["brief"]]
    assert changes["differences"] == [
        {"kind": "criterion", "name": "brief", "change": "changed", "detail": "text"}
    ]
    assert [(each["attempt_id"], each["criterion_id"]) for each in changes["lapsed_overrides"]] == [
        (tea, "brief")
    ]

    # With no file, --set changes the suite as it was last judged by.
    other = await cli("rejudge", "latest", "--all", "--set", "judge.model=judge-2")
    assert other.returncode == 1 and "judge model: judge-1 → judge-2" in other.stdout, other.stderr
    assert "Lapsed" not in other.stdout and "Is very brief." in shop.judge.calls[-1].text
    now = statuses((await shop.attempts())["tea"])
    assert (now["polite"], now["brief"]) == ("PARTIAL", "FOLLOWED")

    undone = await shop.json("rejudge", "latest", "--suite", shop.write())
    assert undone["changes"]["lapsed_overrides"] == []
    assert statuses((await shop.attempts())["tea"])["brief"] == "PARTIAL"
    assert len(shop.agent.calls) == 2


async def test_a_changed_expected_value_touches_only_its_case(shop, cli):
    await shop.run()
    suite = shop.write(cases=[CASES[0], {**CASES[1], "expected": "cream"}])
    report = await shop.json("rejudge", "latest", "--suite", suite)
    changes = report["changes"]
    assert (changes["previous_result"], report["result"]) == ("pass", "fail")
    assert (changes["calls_made"], changes["calls_saved"], changes["flipped_attempt_count"]) == (1, 1, 1)
    assert changes["flipped_cases"] == [{"case_id": "milk", "previous_result": "pass", "result": "fail"}]
    assert [(each["name"], each["detail"]) for each in changes["differences"]] == [("expected", "in milk")]
    milk = changes["flipped_attempts"][0]["attempt_id"]
    told, story = await asyncio.gather(cli("show", milk), shop.json("show", milk))
    assert "expected  milk\n            from evaluation 2: cream\n" in told.stdout
    assert [each["case"]["fields"]["expected"] for each in story["evaluations"]] == ["milk", "cream"]


async def test_a_rejudge_refuses_other_cases_inputs_or_counts(shop, cli):
    await shop.run()
    cases = [{**CASES[0], "input": "other"}, {**CASES[1], "n": 2}, {"input": "new", "expected": "x"}]
    refused = await cli("rejudge", "latest", "--suite", shop.write(cases=cases))
    assert refused.returncode == 2
    assert all(cause in refused.stderr for cause in ("another input", "N = 2", "more cases than were run"))
    assert len(await shop.json("evaluations")) == 1


async def test_resume_finishes_a_rejudge_that_was_interrupted(shop, cli):
    await shop.run()
    shop.judge.script = lambda call: 503
    process = await cli.start("rejudge", "latest", "--all")
    await until(lambda: len(shop.judge.calls) > 2)
    process.send_signal(signal.SIGINT)
    stopped = await cli.finish(process)
    assert stopped.returncode == 3 and "evalfacts resume" in stopped.stdout, stopped

    shop.judge.script = verdict
    report = await shop.json("resume", "latest")
    assert (report["result"], report["evaluation_id"][-2:], len(shop.agent.calls)) == ("pass", "e2", 2)


async def test_the_report_after_ctrl_c_has_what_the_judges_open_calls_brought(shop, cli):
    await shop.run()
    release = asyncio.Event()

    async def held(call):
        await release.wait()
        return verdict(call)

    shop.judge.script = held
    process = await cli.start("rejudge", "latest", "--all", "--format", "json")
    await until(lambda: len(shop.judge.calls) == 4)
    process.send_signal(signal.SIGINT)
    await process.stderr.readuntil(b"Waiting for the judge's open calls")
    release.set()
    finished = await cli.finish(process)
    assert (finished.returncode, finished.json()["result"]) == (0, "pass")
