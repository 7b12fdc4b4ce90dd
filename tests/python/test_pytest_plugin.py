import json
import sys
from xml.etree import ElementTree

import pytest

from evalfacts.v1.executor_pb2 import ListRunsRequest
from tests.support.mock_server import verdict
from tests.support.runs import listed

CASES = [
    {"id": "good", "input": "ok", "tags": ["smoke"]},
    {"id": "bad", "input": "no \x1b[2J"},
    {"id": "unsure", "input": "ok?", "criteria": [{"id": "kind", "text": "Is kind."}]},
    {"input": "ok, with no id"},
]


@pytest.fixture
def run_pytest(cli):
    async def run(*arguments, autoload=False):
        """The output, and each test's failure message."""
        options = ["-m", "pytest", "--junitxml=out.xml", f"--basetemp={cli.cwd / 'temp'}"]
        # The other plugins of this environment would take a good part of each run to import.
        options += ["-p", "evalfacts.pytest_plugin", *["-p", "xdist"] * ("-n" in arguments)] * (not autoload)
        only_named = {} if autoload else {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = await cli(*options, *arguments, program=sys.executable, env=only_named)
        tests = ElementTree.parse(cli.cwd / "out.xml").iter("testcase")
        return done, {test.get("name"): "".join(test.itertext()) for test in tests}

    return run


@pytest.fixture
async def agent(cli, serve):
    agent = await serve(lambda call: {"answer": call.body["input"]})
    judge = await serve(lambda call: verdict(call, "UNSURE"))
    suite = {
        "n": 2,
        "agent": {"http": {"url": agent.url}},
        "judge": {"base_url": judge.url, "model": "judge"},
        "criteria": [{"id": "says-ok", "check": {"contains": "ok"}}],
        "cases": CASES,
    }
    (cli.cwd / "shop.eval.json").write_text(json.dumps(suite))
    return agent


async def test_each_case_is_a_test_of_one_run_that_xdist_workers_share(run_pytest, agent):
    done, failures = await run_pytest("-n", "2")
    assert "2 failed, 2 passed" in done.stdout
    assert len(agent.calls) == 8
    assert "fail: 0 of 2 passed, 2 needed" in failures["bad"]
    assert 'says-ok: VIOLATED in 2 attempts. The answer does not contain "ok".' in failures["bad"]
    assert "answer: 'no \\x1b[2J'" in failures["bad"] and "evalfacts show " in failures["bad"]
    assert failures["unsure"].startswith("pending:") and "kind: PENDING" in failures["unsure"]


async def test_only_the_selected_cases_run_and_all_in_one_run(run_pytest, agent, api):
    # The ids alone leave out the last case, and the words alone `unsure`.
    ids = [f"shop.eval.json::{name}" for name in ("good", "bad", "unsure")]
    _, failures = await run_pytest(*ids, "-k", "smoke or not (good or unsure)")
    assert failures.keys() == {call.body["case_id"] for call in agent.calls} == {"good", "bad"}
    assert len(await listed(api.executor.ListRuns, ListRunsRequest(), "runs")) == 1


async def test_a_refused_run_fails_its_own_tests_and_no_others(run_pytest, agent, cli):
    await agent.stop()
    (cli.cwd / "test_plain.py").write_text("def test_plain(): assert 1")
    done, failures = await run_pytest()
    assert "1 passed, 4 errors" in done.stdout
    assert "agent.http" in failures["good"] and "Traceback" not in done.stdout


async def test_recorded_rows_define_the_tests_and_an_exploratory_pass_is_not_green(run_pytest, cli):
    (cli.cwd / "log.csv").write_text("case_id,input,answer\na,Hi,ok\nb,Ho,no\n")
    suite = "agent: {recorded: log.csv}\ncriteria: [{id: ok, check: {contains: ok}}]"
    (cli.cwd / "log.yaml").write_text(suite)
    (cli.cwd / "trial.yaml").write_text(
        "mode: exploratory\ncases: [{id: c, input: Hi}]\n" + suite.replace("log.csv", "c.csv")
    )
    (cli.cwd / "c.csv").write_text("input,answer\nHi,ok\n")
    _, failures = await run_pytest("-o", "evalfacts_suites=*.yaml")
    assert {name: failure.partition(":")[0] for name, failure in failures.items()} == {
        "a": "",
        "b": "fail",
        "c": "exploratory",
    }


async def test_a_test_run_with_no_suite_imports_only_the_hooks(run_pytest, cli):
    (cli.cwd / "test_plain.py").write_text(
        "import sys\n"
        "def test_plain():\n"
        "    ours = {name for name in sys.modules if name.startswith(('evalfacts', 'grpc', 'uvloop'))}\n"
        "    assert ours == {'evalfacts', 'evalfacts.pytest_plugin'}\n"
    )
    assert (await run_pytest(autoload=True))[1] == {"test_plain": ""}
