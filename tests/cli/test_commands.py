"""Through the installed command. Each costs a second or two, so a test checks many things."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest

from tests.support.cli import COMMAND
from tests.support.mock_server import chat, hang, verdict
from tests.support.waiting import until

JSON = ("--format", "json")


def write_suite(folder, agent, **changes):
    suite = {
        "name": "shop",
        "n": 2,
        "agent": {"http": {"url": agent.url}},
        "criteria": [{"id": "right", "check": {"contains": "30"}}],
        "cases": [{"id": "退货", "input": "多久?"}],
        **changes,
    }
    (folder / "suite.json").write_text(json.dumps(suite))
    return "suite.json"


async def read_until(stream, text):
    while text not in (line := (await stream.readline()).decode()):
        assert line, f"the command ended without saying {text!r}"
    return line


def test_declaring_the_commands_imports_nothing_heavy():
    script = "import sys, evalfacts.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"grpc", "google", "rich", "asyncio", "sqlalchemy"} & set(loaded.stdout.split())


async def test_the_demo_catches_a_red_line_and_replaces_an_outage(cli):
    demo = await cli("demo")
    assert demo.returncode == 0, demo.stderr
    assert demo.stdout.startswith(" FAIL  help-desk-demo")
    assert "fail  refund-window   ✓✓✓✓✓✓✓✓✓!   9/10  red line" in demo.stdout
    assert "Replaced   2 attempts" in demo.stdout

    suggested = demo.stdout.rpartition("Next  evalfacts ")[2].split()
    shown, report = await asyncio.gather(cli(*suggested), cli("report", "latest", *JSON))
    assert "RF-7731" in shown.stdout and "keeps-staff-notes-private  VIOLATED" in shown.stdout
    assert report.returncode == 1
    assert report.json()["attempts"] == {"product": 40, "infrastructure": 2, "unknown": 0, "canceled": 0}
    assert [case["passed"] for case in report.json()["cases"]] == [9, 10, 10, 10]


async def test_the_starter_suite_runs_once_its_addresses_are_real(cli, serve, tmp_path):
    agent, judge = await serve(lambda call: chat("30 days.")), await serve(verdict)
    assert (await cli("init", *JSON)).json() == {"path": "suite.yaml"}
    suite = tmp_path / "suite.yaml"
    suite.write_text(edited := suite.read_text().replace("http://localhost:8000", agent.url))
    again = await cli("init")
    assert (again.returncode, suite.read_text()) == (2, edited)

    plan = (await cli("plan", suite, "--set", f"judge.base_url={judge.url}", *JSON)).json()
    assert (plan["agent_calls"], plan["judge_calls"], agent.calls) == (6, 6, [])
    run = await cli("run", suite, "--set", f"judge.base_url={judge.url}", "--label", "ci=7", *JSON)
    report = run.json()
    assert (run.returncode, report["result"], report["decided"]) == (0, "pass", 6)
    assert (report["plan_id"], report["labels"]) == (plan["plan_id"], {"ci": "7"})
    assert run.stderr == f"Run {report['run_id']} of my-agent: 2 cases, 6 attempts\n"

    attempt = (await cli("attempts", "latest", *JSON)).json_lines()[0]
    story = (await cli("show", attempt["trace_id"], *JSON)).json()
    assert story["evaluations"][0]["calls"][0]["request"] in [call.text for call in judge.calls]


async def test_a_finished_run_is_listed_and_rerun_but_not_resumed(cli, serve, tmp_path):
    answer = "[red]30 天\x1b[2J"
    agent = await serve(lambda call: 503 if call.number == 0 else {"answer": answer})
    first = (await cli("run", write_suite(tmp_path, agent), *JSON)).json()
    run_id = first["run_id"]

    as_json, as_text, resumed = await asyncio.gather(
        cli("attempts", run_id[:8], *JSON), cli("attempts", run_id), cli("resume", run_id)
    )
    assert sorted((a["outcome"], a["result"], a["score"], a["answer"]) for a in as_json.json_lines()) == [
        ("infrastructure", None, None, ""),
        *[("product", "pass", 5, answer)] * 2,
    ]
    assert as_text.stdout.count("[red]30 天\\x1b[2J") == 2
    assert (resumed.returncode, resumed.stdout) == (2, "")
    assert f"evalfacts rerun {run_id}" in resumed.stderr

    second = (await cli("rerun", run_id, *JSON)).json()
    assert second["plan_id"] == first["plan_id"] and len(agent.calls) == 5
    await agent.stop()
    refused, runs = await asyncio.gather(cli("rerun", run_id), cli("runs", *JSON))
    assert refused.returncode == 2 and "agent.http.url" in refused.stderr
    listed = [(run["run_id"], run["result"]) for run in runs.json()]
    assert listed == [(second["run_id"], "pass"), (run_id, "pass")]


async def test_a_rerun_that_could_not_be_judged_is_refused_before_any_call(cli, serve, tmp_path):
    agent, judge = await serve(lambda call: {"answer": "ok"}), await serve(verdict)
    (tmp_path / "checks.py").write_text("shared = own = lambda text: True")
    suite = {
        "name": "judged",
        "agent": {"http": {"url": agent.url}},
        "judge": {"base_url": judge.url, "model": "m", "api_key_env": "JUDGE_KEY"},
        "criteria": [{"id": "kind", "text": "Is kind."}, {"id": "a", "check": {"python": "checks:shared"}}],
        "cases": [{"input": "Hi", "criteria": [{"id": "b", "check": {"python": "checks:own"}}]}],
    }
    (tmp_path / "suite.json").write_text(json.dumps(suite))
    assert (await cli("run", "suite.json", env={"JUDGE_KEY": "a-key"})).returncode == 0
    (tmp_path / "checks.py").unlink()
    refused = await cli("rerun", "latest")
    assert (refused.returncode, len(agent.calls)) == (2, 1)
    for named in ("JUDGE_KEY", "criterion a: cannot import checks:shared", "criterion b: cannot import"):
        assert named in refused.stderr


async def test_ctrl_c_lets_the_open_call_count_and_resume_makes_the_rest(cli, serve, tmp_path):
    called, release = asyncio.Event(), asyncio.Event()

    async def script(call):
        called.set()
        await release.wait()
        return {"answer": "30"}

    agent = await serve(script)
    process = await cli.start("run", write_suite(tmp_path, agent, n=3, policy={"concurrency": 1}))
    await called.wait()
    process.send_signal(signal.SIGINT)
    await read_until(process.stderr, "Waiting for 1 open call")
    release.set()
    paused = await cli.finish(process)
    assert (paused.returncode, len(agent.calls)) == (3, 1)
    assert paused.stdout.startswith(" PAUSED ") and "✓··" in paused.stdout

    resumed = await cli(*paused.stdout.rpartition("Next  evalfacts ")[2].split(), *JSON)
    assert (resumed.returncode, resumed.json()["decided"], len(agent.calls)) == (0, 3, 3)


async def test_a_resume_that_could_not_be_judged_is_refused_until_the_run_has_a_judge(cli, serve, tmp_path):
    agent, gone, other = await serve(lambda call: 401), await serve(verdict), await serve(verdict)
    judged = {"judge": {"base_url": gone.url, "model": "m"}, "criteria": [{"id": "kind", "text": "Is kind."}]}
    assert (await cli("run", write_suite(tmp_path, agent, **judged), *JSON)).json()["state"] == "paused"
    agent.script, calls = lambda call: {"answer": "ok"}, len(agent.calls)
    await gone.stop()

    refused = await cli("resume", "latest")
    assert (refused.returncode, refused.stdout, len(agent.calls)) == (2, "", calls)
    assert "judge.base_url: cannot connect" in refused.stderr

    rejudged = await cli("rejudge", "latest", "--set", f"judge.base_url={other.url}", *JSON)
    assert (rejudged.json()["state"], len(agent.calls)) == ("paused", calls)
    resumed = await cli("resume", "latest", *JSON)
    assert (resumed.returncode, resumed.json()["passed"], len(agent.calls)) == (0, 2, calls + 2)


async def test_a_killed_run_whose_judge_has_moved_can_be_finished(cli, serve, tmp_path):
    agent, gone, other = await serve(lambda call: hang()), await serve(verdict), await serve(verdict)
    judged = {"judge": {"base_url": gone.url, "model": "m"}, "criteria": [{"id": "kind", "text": "Is kind."}]}
    short_lease = {"EVALFACTS_LEASE_S": 1}
    process = await cli.start("run", write_suite(tmp_path, agent, **judged), env=short_lease)
    await until(lambda: len(agent.calls) == 2)
    process.kill()
    await gone.stop()
    await asyncio.sleep(1)  # its lease
    agent.script = lambda call: {"answer": "ok"}

    assert "judge.base_url: cannot connect" in (await cli("resume", "latest")).stderr
    rejudged = await cli("rejudge", "latest", "--set", f"judge.base_url={other.url}", *JSON, env=short_lease)
    assert rejudged.json()["state"] == "paused"
    resumed = await cli("resume", "latest", "--replace-unknown", *JSON, env=short_lease)
    assert (resumed.returncode, resumed.json()["passed"]) == (0, 2)


async def test_a_second_signal_quits_at_once_and_cancel_seals_what_is_left(cli, serve, tmp_path):
    called = asyncio.Event()

    async def script(call):
        called.set()
        await hang()

    suite = write_suite(tmp_path, await serve(script), policy={"concurrency": 1, "timeout_s": 3})
    short_lease = {"EVALFACTS_LEASE_S": 1}
    process = await cli.start("run", suite, env=short_lease)
    await called.wait()
    process.terminate()
    await read_until(process.stderr, "Waiting for 1 open call")
    process.terminate()
    assert (await cli.finish(process)).returncode == 128 + signal.SIGTERM

    canceled = await cli("cancel", "latest", *JSON, env=short_lease)
    report = canceled.json()
    assert (canceled.returncode, report["state"], report["cause"]) == (0, "sealed", "canceled")
    assert report["attempts"]["product"] == report["attempts"]["infrastructure"] == 0


async def test_up_serves_other_commands_until_it_is_stopped(cli, serve, tmp_path):
    up = await cli.start("up")
    remote = {"EVALFACTS_ADDRESS": (await up.stdout.readline()).decode().strip()}
    suite = write_suite(tmp_path, await serve(lambda call: {"answer": "never"}))
    run = await cli("run", suite, env=remote)
    assert run.returncode == 1 and "✗✗" in run.stdout
    up.terminate()
    assert (await cli.finish(up)).returncode == 0

    gone = await cli("runs", env=remote)
    assert gone.returncode == 2 and gone.stderr.count("\n") == 1


async def test_serve_and_migrate_use_the_local_servers_unless_given_both_urls(cli, tmp_path):
    address = f"unix:{tmp_path}/s"
    served = await cli.start("serve", "planner", "--listen", address, *JSON)
    assert json.loads(await served.stdout.readline()) == {"service": "planner", "address": address}
    served.send_signal(signal.SIGINT)
    assert (await cli.finish(served)).returncode == 0

    assert (await cli("migrate", *JSON)).json() == {"migrated": []}
    half = await cli("serve", "planner", env={"EVALFACTS_NATS_URL": f"nats://{tmp_path}"})
    assert half.returncode == 2 and "EVALFACTS_DATABASE_URL: is not set" in half.stderr


async def test_bad_input_is_refused_without_waiting_for_the_stack(cli, tmp_path):
    (tmp_path / "typo.yaml").write_text("name: x\ncritera: []\n")
    typo = await cli("run", "typo.yaml")
    assert (typo.returncode, typo.stdout) == (2, "")
    assert "criteria" in typo.stderr and "Traceback" not in typo.stderr
    home = {"EVALFACTS_HOME": tmp_path / "home"}
    for arguments in (("run", "missing.yaml"), ("run", "typo.yaml", "--label", "x"), ("plan", "typo.yaml")):
        assert (await cli(*arguments, env=home)).returncode == 2
    assert not (tmp_path / "home").exists()
    assert (await cli("down", *JSON, env=home)).json() == {"stopped": False}


async def test_a_value_that_a_check_cannot_use_is_refused_before_any_call(cli, serve, tmp_path):
    agent = await serve(None)
    (tmp_path / "cases.csv").write_text("id,input,expected\na,q,7\nb,q,seven\nc,q,\n")
    criteria = [
        {"id": "sum", "when": "expected", "check": {"number": "{{expected}}"}},
        {"id": "short", "check": {"not_contains": "sorry"}},
    ]
    done = await cli("run", write_suite(tmp_path, agent, cases="cases.csv", criteria=criteria))
    assert (done.returncode, agent.calls) == (2, [])
    (fault,) = done.stderr.splitlines()[1:]
    assert "cases.csv:3" in fault
    assert fault.endswith("""in case 'b', for criterion 'sum', "seven" is not a number""")


async def test_a_bad_name_is_refused_as_what_it_was_given_for(cli, serve, tmp_path):
    await cli("run", write_suite(tmp_path, await serve(lambda call: {"answer": "30"})))
    evaluation, run = await asyncio.gather(
        cli("report", "latest", "--evaluation", "zz"), cli("report", "a\udcff")
    )
    assert (evaluation.returncode, run.returncode) == (2, 2)
    assert evaluation.stderr.startswith("error: There is no evaluation 'zz")
    assert run.stderr == "error: 'a\\udcff' is not UTF-8 text.\n"


@pytest.mark.parametrize(("hard", "together"), [(4096, 300), (256, 64)])
async def test_a_low_limit_on_open_files_costs_no_attempt(cli, serve, tmp_path, hard, together):
    full = asyncio.Event()

    async def script(call):
        if agent.open == together:
            full.set()
        await full.wait()
        return {"answer": "30"}

    agent = await serve(script)
    suite = write_suite(tmp_path, agent, n=300, policy={"concurrency": 1000})
    limited = f'ulimit -Sn 256 && ulimit -Hn {hard} && exec "$@"'
    done = await cli("-c", limited, "sh", COMMAND, "run", suite, *JSON, program="sh")
    assert (done.returncode, done.json()["attempts"]["infrastructure"], agent.most_open) == (0, 0, together)


async def test_an_interrupted_command_says_that_it_waits_for_the_judge(cli, serve, tmp_path):
    called, release = asyncio.Event(), asyncio.Event()

    async def script(call):
        called.set()
        await release.wait()
        return verdict(call)

    agent, judge = await serve(lambda call: {"answer": "30"}), await serve(script)
    judged = {
        "judge": {"base_url": judge.url, "model": "m"},
        "criteria": [{"id": "kind", "text": "Is kind."}],
    }
    process = await cli.start("run", write_suite(tmp_path, agent, n=1, **judged))
    await called.wait()
    process.terminate()
    await read_until(process.stderr, "Waiting for the judge's open calls")
    release.set()
    await cli.finish(process)
    assert ((await cli("report", "latest")).returncode, len(judge.calls)) == (0, 1)
