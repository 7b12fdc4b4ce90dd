import asyncio
import json

import pytest

from evalfacts.client.suites import SuiteFile
from evalfacts.errors import Refused
from evalfacts.rules.conversation import agent_turns
from evalfacts.v1.results_pb2 import RESULT_FAIL
from evalfacts.v1.suite_pb2 import Case
from evalfacts_judge.model.evidence import conversation_of
from tests.support import runs
from tests.support.mock_server import chat

HISTORY = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "A scripted secret"}]
TALK = Case(id="talk", messages=HISTORY, turns=["One", "Two", "Three"])


async def test_attempts_share_neither_history_nor_a_conversation_id(serve, agent_of):
    server = await serve(lambda call: {"answer": f"{call.body['attempt_id']} {call.body['input']}"})
    call = agent_of({"http": {"url": server.url}})
    for made in await asyncio.gather(call(TALK, "a"), call(TALK, "b")):
        bodies = [each.body for each in server.calls if each.body["conversation_id"] == made.id]
        said = [f"{made.id} {turn}" for turn in TALK.turns]
        assert [turn["content"] for turn in bodies[2]["messages"][2:]] == [
            "One",
            said[0],
            "Two",
            said[1],
            "Three",
        ]
        assert [json.loads(each.request) for each in (*made.earlier_calls, made)] == bodies
        assert agent_turns(made) == said


async def test_openai_gets_the_history_and_the_model_judge_gets_the_script_apart(serve, attempt):
    server = await serve(lambda call: chat(f"reply {call.number}"))
    made = await attempt({"openai": {"base_url": server.url, "model": "m", "system": "Be brief."}}, TALK)
    assert [len(call.body["messages"]) for call in server.calls] == [4, 6, 8]
    assert {call.request.headers["x-conversation-id"] for call in server.calls} == {made.id}
    evidence = conversation_of(made, trace=False)
    assert evidence["history"][1:] == HISTORY and "answer" not in evidence
    assert [turn["content"] for turn in evidence["conversation"][1::2]] == ["reply 0", "reply 1", "reply 2"]


async def test_a_function_can_keep_a_conversation_in_memory(agent_of, tmp_path):
    source = "seen = {}\ndef answer(text, conversation_id):\n"
    source += " seen.setdefault(conversation_id, []).append(text); return ' '.join(seen[conversation_id])"
    (tmp_path / "bot.py").write_text(source)
    call = agent_of({"python": {"function": "bot:answer"}})
    made = await asyncio.gather(*(call(TALK, name) for name in "abcd"))
    assert {each.reply.answer for each in made} == {"One Two Three"}


async def test_tools_sources_and_budgets_cover_every_turn(serve, attempt):
    def script(call):
        sources = [{"id": "1", "text": call.body["input"]}, {"id": call.body["input"], "text": ""}]
        return {"answer": "ok", "tool_calls": [{"name": call.body["input"]}], "sources": sources}

    made = await attempt({"http": {"url": (await serve(script)).url}}, TALK, max_steps=2)
    assert (made.rule, [call.name for call in made.reply.tool_calls]) == ("step_budget", TALK.turns)
    assert [source.id for source in made.reply.sources] == ["1", "Three", "Two", "One"]
    assert made.reply.sources[0].text == "Three"


async def test_an_empty_conversation_id_is_not_sent_twice(serve, attempt):
    server = await serve(lambda call: runs.OK)
    made = await attempt({"http": {"url": server.url, "body_json": '{"id": "{{conversation_id}}"}'}}, TALK)
    assert (made.rule, len(server.calls)) == ("protocol_error", 1) and "turn 1 of 3" in made.error


@pytest.mark.parametrize(("status", "outcomes", "calls"), [(500, (1, 0, 0, 0), 2), (503, (1, 1, 0, 0), 5)])
async def test_a_leak_is_caught_though_a_later_turn_fails(api, serve, status, outcomes, calls):
    agent = await serve(lambda call: {0: {"answer": "The secret"}, 1: status}.get(call.number, runs.OK))
    report = await runs.run_suite(api, runs.suite_for(agent, criteria=[runs.NO_LEAK]), [TALK])
    (case,) = await runs.cases_of(api, report.run.id)
    assert (report.result, case.red_line_hits) == (RESULT_FAIL, 1)
    assert (runs.outcomes(report.run), len(agent.calls)) == (outcomes, calls)


async def test_turns_come_from_files_and_the_plan_counts_their_calls(api, serve, tmp_path):
    agent = await serve(None)
    (tmp_path / "cases.csv").write_text('id,input,turns\na,,"[""One"", ""Two""]"\nb,Hi,3\n')
    suite = {
        "n": 2,
        "agent": {"http": {"url": agent.url}},
        "criteria": [{"id": "a", "check": {"contains": "a"}}],
    }

    async def plan(cases):
        (tmp_path / "suite.json").write_text(json.dumps({**suite, "cases": cases}))
        return await SuiteFile.read(tmp_path / "suite.json").plan(api)

    made = await plan("cases.csv")
    assert (made.content.planned, made.content.agent_calls, made.import_path) == (4, 6, [])
    for case, said in [
        ({"turns": HISTORY}, "put history under messages"),
        ({"turns": ["One", " "]}, "empty turn"),
        ({"turns": ["One"], "input": "Hi"}, "both `input` and `turns`"),
        ({"turns": ["One"] * 101}, "the limit is 100"),
    ]:
        with pytest.raises(Refused, match=said):
            await plan([case])
