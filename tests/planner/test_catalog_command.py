SUITE = """
name: shop
agent: {http: {url: "%s"}}
criteria: [{id: right, check: {contains: "{{expected}}"}}]
cases: [{id: window, input: How long?, expected: %s}]
"""


async def test_a_change_goes_through_review_into_history_and_back_to_a_file(cli, planner, tmp_path):
    suite = tmp_path / "suite.yaml"
    suite.write_text(SUITE % (planner.server.url, "30 days"))
    assert (await cli("plan", suite)).returncode == 0
    assert "requires a second" in (await cli("catalog", "require-review", "on")).stdout

    suite.write_text(SUITE % (planner.server.url, "60 days"))
    saved = await cli("catalog", "save", suite, "--note", "New \x1b[31mpolicy", "--format", "json")
    assert saved.json() == {"suite": "shop", "drafts": 2}
    diff = (await cli("catalog", "diff", "shop")).stdout
    assert "- expected: 30 days\n  + expected: 60 days" in diff
    assert "~ case window" in diff
    assert "\x1b" not in diff

    own = await cli("catalog", "publish", "shop")
    assert (own.returncode, "Someone else" in own.stderr) == (2, True)
    assert "revision 2" in (await cli("catalog", "publish", "shop", "--as", "second")).stdout
    history = (await cli("catalog", "history", "shop", "--case", "window", "--format", "json")).json()
    assert [(each["number"], each["state"], each["reviewer"]) for each in history] == [
        (2, "current", "second"),
        (1, "superseded", "tester"),
    ]
    assert "+expected: 60 days" in history[0]["diff"]

    await cli("catalog", "export", "shop", "--revision", "1", "--output", "old.yaml")
    assert "revision 1" in (await cli("plan", "old.yaml")).stdout


async def test_published_cases_run_without_a_suite_revision(cli, serve, tmp_path):
    agent = await serve(lambda call: {"answer": "yes"})
    (tmp_path / "cases.csv").write_text("id,input,expected\na,first,yes\nb,second,no\n")
    (tmp_path / "rubric.yaml").write_text('- {id: right, check: {contains: "{{expected}}"}}')
    (tmp_path / "agent.yaml").write_text(f'agent: {{http: {{url: "{agent.url}"}}}}')
    await cli("catalog", "save", "cases.csv", "--cases-of", "fix")
    await cli("catalog", "save", "rubric.yaml", "--criteria-of", "fix")
    assert "3 drafts" in (await cli("catalog", "publish", "fix", "--all")).stdout
    await cli("catalog", "retire", "fix", "--case", "b", "--reason", "wrong")
    listed = (await cli("catalog", "list", "fix", "--format", "json")).json()
    assert {each["name"]: each["state"] for each in listed} == {
        "right": "current",
        "a": "current",
        "b": "retired",
    }

    finished = await cli("catalog", "run", "fix", "--settings", "agent.yaml", "--format", "json")
    assert (finished.returncode, finished.json()["result"]) == (3, "exploratory")
    assert [call.body["input"] for call in agent.calls] == ["first"]


async def test_published_cases_find_python_functions_beside_the_settings_and_here(cli, tmp_path):
    (tmp_path / "live").mkdir()
    (tmp_path / "live/agent.yaml").write_text("agent: {python: 'bot:answer'}")
    (tmp_path / "live/bot.py").write_text("def answer(text): return 'yes'")
    (tmp_path / "own.py").write_text("def answer(text): return 'yes'\ndef check(text): return text == 'yes'")
    (tmp_path / "fix.yaml").write_text(
        "{agent: {python: 'own:answer'}, criteria: [{id: a, check: {python: 'own:check'}}],"
        " cases: [{input: q}]}"
    )
    assert (await cli("plan", "fix.yaml")).returncode == 0
    for settings in ([], ["--settings", "live/agent.yaml"]):
        finished = await cli("catalog", "run", "fix", *settings, "--format", "json")
        assert (finished.returncode, finished.json()["passed"]) == (3, 1), finished
