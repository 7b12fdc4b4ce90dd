import asyncio
import shutil
import signal

from tests.support.mock_server import chat, hang, verdict
from tests.support.waiting import until

SUITE = """
import json, os, evalfacts
suite = {
    "name": "shop",
    "agent": {"http": {"url": os.environ["AGENT"]}},
    "policy": {"concurrency": 1},
    "criteria": [{"id": "right", "check": {"equals": "{{expected}}"}}],
    "cases": [{"id": "a", "input": "007", "expected": "007"}, {"id": "b", "input": 7, "expected": 1.5}],
}
"""


def echo(call):
    return {"answer": call.body["input"]}


async def test_results_are_the_commands_json_and_load_into_pandas(python, cli, serve):
    agent, judge = await serve(echo), await serve(lambda call: verdict(call, "VIOLATED", 3))
    script = """
import pandas as pd
from evalfacts.sdk import results

os.environ["KEY"] = "set late"
suite["agent"]["http"]["api_key_env"] = "KEY"
suite["cases"] = pd.DataFrame(suite["cases"]).assign(n=[2, None])
seen = []
first = evalfacts.run(suite, labels={"pr": 7}, on_progress=seen.append)
assert (first.result, first.passed, first.planned, seen[-1].run_id) == ("fail", 2, 3, first.run_id)
assert pd.DataFrame(first.cases).set_index("id").passed.to_dict() == {"a": 2, "b": 0}
assert pd.DataFrame(first.attempts).groupby("case_id").score.mean().to_dict() == {"a": 5, "b": 3}
assert pd.DataFrame(first.criteria).set_index("id").violated["right"] == 1
for row, kind in [(first.cases, "CaseRow"), (first.criteria, "CriterionRow"), (first.attempts, "AttemptRow")]:
    assert getattr(results, kind).__required_keys__ <= row[0].keys()

suite |= {"criteria": [{"id": "kind", "text": "Is kind."}], "judge": {"base_url": os.environ["JUDGE"]}}
second = evalfacts.rejudge(first, suite, sets={"judge.model": "007"})
changed = evalfacts.override(second.attempts[0]["id"], "kind", "FOLLOWED", reason="It is.")
assert (second.passed, changed["applied"], evalfacts.report().passed) == (0, 1, 1)

rows = pd.DataFrame({"attempt_id": [each["id"] for each in second.attempts[1:]], "criterion_id": "kind"})
rows.assign(status=["FOLLOWED", "maybe"], reason="Kind enough.").to_csv("review.csv", index=False)
try:
    evalfacts.override_from(second, "review.csv")
except evalfacts.Refused as refusal:
    refused = str(refusal)
assert "review.csv:3" in refused and evalfacts.report().passed == 1
rows.assign(status="FOLLOWED", reason="Kind enough.").to_csv("review.csv", index=False)
changed, last = evalfacts.override_from(second, "review.csv", reviewer="reviewer"), evalfacts.report()
assert (changed["applied"], last.passed, last.result) == (2, 3, "pass")
assert evalfacts.report(first.run_id[:6], evaluation=1).passed == 2
print(json.dumps([last.document, last.attempts]))
"""
    report, attempts = (await python(SUITE + script, AGENT=agent.url, JUDGE=judge.url)).json()
    assert report == (await cli("report", "latest", "--format", "json")).json()
    assert attempts == (await cli("attempts", "latest", "--format", "json")).json_lines()
    assert [call.request.headers["Authorization"] for call in agent.calls] == ["Bearer set late"] * 3
    assert (report["labels"], judge.calls[0].body["model"]) == ({"pr": "7"}, "007")


async def test_a_suite_in_code_is_refused_by_key_path(python, serve):
    script = """
def places(options={}, **changes):
    try:
        evalfacts.run(suite | changes, **options)
    except evalfacts.Refused as refusal:
        return [fault.place for fault in refusal.faults]

loop = []
loop.append(loop)
assert places(policy={"concurency": 2}) == ["suite: policy.concurency"]
assert places(cases=[{"input": "x"}, {"id": "y"}]) == ["suite: cases[1]"]
assert places(criteria=[{"id": "x", "check": {"regex": "("}}]) == ["suite: criteria[0].check"]
assert places(agent={"python": lambda text: text}) == ["suite: agent.python"]
assert places(n=object()) == ["suite: n"]
assert places(cases=loop) == ["suite: cases[0][0]"]
assert places({"cases": []}) == ["cases"]
assert places({"n": 2**40}) == ["n"]
"""
    agent = await serve(echo)
    await python(SUITE + script, AGENT=agent.url)
    assert not agent.calls


async def test_an_interrupt_pauses_the_run_and_resume_finishes_it(start_python, cli, serve):
    released = asyncio.Event()

    async def slow(call):
        await released.wait()
        return echo(call)

    script = """
try:
    evalfacts.run(suite)
except KeyboardInterrupt:
    paused = evalfacts.report()
    print(json.dumps([paused.state, len(paused.attempts), evalfacts.resume(paused).decided]))
"""
    agent = await serve(slow)
    process = await start_python(SUITE + script, AGENT=agent.url)
    await until(lambda: agent.calls)
    process.send_signal(signal.SIGINT)
    await process.stderr.readuntil(b"Waiting for 1 open call")
    released.set()
    done = await cli.finish(process)
    assert (done.json(), done.returncode, len(agent.calls)) == (["paused", 1, 2], 0, 2)
    assert "evalfacts.resume(" in done.stderr and "Traceback" not in done.stderr


async def test_resume_refuses_a_judge_without_its_key_before_any_call(python, serve):
    agent, judge = await serve(lambda call: 401), await serve(verdict)
    script = """
suite["judge"] = {"base_url": os.environ["JUDGE"], "model": "m", "api_key_env": "JUDGE_KEY"}
suite["criteria"] = [{"id": "kind", "text": "Is kind."}]
paused = evalfacts.run(suite)
del os.environ["JUDGE_KEY"]
try:
    evalfacts.resume(paused)
except evalfacts.Refused as refusal:
    calls = [report.document["attempts"] for report in (paused, evalfacts.report())]
    print(json.dumps([refusal.reason, "JUDGE_KEY" in str(refusal), calls[0] == calls[1]]))
"""
    done = await python(SUITE + script, AGENT=agent.url, JUDGE=judge.url, JUDGE_KEY="a-key")
    assert done.json() == ["PREFLIGHT_FAILED", True, True]


async def test_a_second_interrupt_does_not_wait_for_a_hung_agent(start_python, cli, serve):
    agent = await serve(lambda call: hang())
    process = await start_python(SUITE + "evalfacts.run(suite)", AGENT=agent.url)
    await until(lambda: agent.calls)
    process.send_signal(signal.SIGINT)
    await process.stderr.readuntil(b"Waiting for 1 open call")
    process.send_signal(signal.SIGINT)
    done = await asyncio.wait_for(cli.finish(process), 30)
    assert done.stderr.rstrip().endswith("KeyboardInterrupt")


async def test_it_works_inside_a_notebook_kernel(python, serve):
    cell = """
import asyncio
assert asyncio.get_running_loop()
paused = evalfacts.run(suite, sets={"agent.http.headers": {"X-Refuse": 1}})
print(paused.state, evalfacts.cancel(paused).state, evalfacts.run(suite, cases="a").result)
"""
    script = """
        import os, tempfile
        from jupyter_client import KernelManager

        manager = KernelManager(transport="ipc", ip=os.path.join(tempfile.mkdtemp(), "kernel"))
        manager.start_kernel()
        try:
            client = manager.blocking_client()
            client.start_channels()
            client.wait_for_ready(60)
            assert client.execute_interactive(os.environ["CELL"], timeout=90)["content"]["status"] == "ok"
        finally:
            manager.shutdown_kernel()
    """
    agent = await serve(lambda call: 401 if "X-Refuse" in call.request.headers else echo(call))
    done = await python(script, CELL=SUITE + cell, AGENT=agent.url)
    assert done.stdout == "paused sealed pass\n"


async def test_rules_that_a_corrected_intent_brings_in_run_in_the_callers_interpreter(python, cli, serve):
    agent, judge = await serve(echo), await serve(lambda _: chat('{"note": "n", "intent": "CHAT"}'))
    (cli.cwd / "checks.py").write_text("def always(text):\n    return True\n")
    (shells := cli.cwd / "other/bin").mkdir(parents=True)
    (shells / "python").symlink_to(shutil.which("false"))
    script = """
suite |= {"intents": ["CHAT", "REFUND"], "judge": {"base_url": os.environ["JUDGE"], "model": "m"}}
suite["criteria"].append({"id": "ours", "check": {"python": "checks:always"}, "intents": ["REFUND"]})
[attempt] = evalfacts.run(suite, cases="a").attempts
evalfacts.override(attempt["id"], "intent", "REFUND", reason="Asks for money.")
print(json.dumps({rule["id"]: rule["followed"] for rule in evalfacts.report().criteria}))
"""
    done = await python(SUITE + script, AGENT=agent.url, JUDGE=judge.url, VIRTUAL_ENV=shells.parent)
    assert done.json()["ours"] == 1


async def test_many_changed_cases_are_diagnosed_when_first_used_and_of_the_same_runs(python):
    script = """
import json, evalfacts
from evalfacts import limits

def run(answer):
    rows = [{"case_id": f"c{n}", "input": "q", "answer": answer} for n in range(5)]
    json.dump(rows, open("rows.json", "w"))
    check = {"id": "right", "check": {"contains": "yes"}}
    return evalfacts.run({"name": "shop", "agent": {"recorded": "rows.json"}, "criteria": [check]})

limits.DIAGNOSED_CASES = 2
baseline, _ = run("yes"), run("no")
comparison = evalfacts.compare(baseline, "latest")
assert comparison.delta == -1 and callable(comparison._whole)
run("yes")
print([case["direction"] for case in comparison.changed_cases], comparison.document["worse_count"])
"""
    assert (await python(script)).stdout == f"{['worse'] * 5} 5\n"


async def test_two_bundles_are_compared_without_any_service(python, cli, serve):
    await python(SUITE + "evalfacts.run(suite)", AGENT=(await serve(echo)).url)
    assert (await cli("export", "latest", "--output", "run.zip")).returncode == 0
    script = "import evalfacts; print(evalfacts.compare('run.zip', 'run.zip').cases_compared)"
    home = cli.cwd / "unused"
    done = await python(script, EVALFACTS_HOME=home, EVALFACTS_ADDRESS="")
    assert (done.stdout, home.exists()) == ("2\n", False)
