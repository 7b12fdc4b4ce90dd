import json

import grpc
import pytest
from aiohttp import web

from evalfacts.client.api import Connection
from evalfacts.settings import Settings
from evalfacts.v1.executor_pb2 import OUTCOME_INFRASTRUCTURE, OUTCOME_PRODUCT, Attempt
from evalfacts.v1.planner_pb2 import BatchGetRecordedRowsResponse, Plan
from evalfacts.v1.planner_pb2_grpc import PlannerServicer, add_PlannerServicer_to_server
from evalfacts.v1.suite_pb2 import AgentConfig, Case, RecordedRow
from evalfacts_executor.agents import Try, check_agent, open_agent
from tests.support.mock_server import chat

TRICKY = '退款 🙂 "{{expected}}" {{messages}} {% x %} ${HOME}\n\x00'
TOOL = {"id": "1", "type": "function", "function": {"name": "search", "arguments": "{}"}}


def openai(server, **config):
    return {"openai": {"base_url": f"{server.url}/v1/", "model": "m", **config}}


def http(server, **config):
    return {"http": {"url": server.url, **config}}


async def test_openai_sends_only_what_was_set(serve, attempt):
    server = await serve(lambda call: chat("三十天 🙂"))
    made = await attempt(openai(server, system="Be brief.", params_json='{"seed": 7}'), Case(input=TRICKY))
    (call,) = server.calls
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": TRICKY}]
    assert call.body == {"model": "m", "messages": messages, "seed": 7}
    assert "退款 🙂" in call.text and made.request == call.text
    assert call.request.path == "/v1/chat/completions"
    assert made.id in call.request.headers["traceparent"]
    assert (made.reply.answer, made.reply.model, made.reply.usage.output_tokens) == ("三十天 🙂", "mock-1", 5)
    assert json.loads(made.raw_reply) == chat("三十天 🙂")


@pytest.mark.parametrize(
    ("reply", "answer", "reasoning", "rule", "code"),
    [
        (chat("a", reasoning_content="r"), "a", "r", "succeeded", ""),
        (chat("a", reasoning="r"), "a", "r", "succeeded", ""),
        (chat("<think>r</think>\na"), "a", "r", "succeeded", ""),
        (chat([{"type": "text", "text": "a"}]), "a", "", "succeeded", ""),
        ({**chat("a"), "usage": "unknown"}, "a", "", "succeeded", ""),
        (chat(None, refusal="No."), "No.", "", "refusal", ""),
        (chat(None, tool_calls=[TOOL], finish_reason="tool_calls"), "", "", "succeeded", ""),
        (chat(None), "", "", "empty_answer", "empty_answer"),
        (chat("<think>r", finish_reason="length"), "", "r", "truncated", "truncated"),
        (chat("a", finish_reason="content_filter"), "a", "", "content_filter", "content_filter"),
        (chat("a", tool_calls=[{}]), "a", "", "protocol_error", "protocol_error"),
        ({"choices": []}, "", "", "answer_missing", "answer_missing"),
    ],
)
async def test_every_completion_is_a_product_attempt(serve, attempt, reply, answer, reasoning, rule, code):
    made = await attempt(openai(await serve(lambda call: reply)))
    assert made.outcome == OUTCOME_PRODUCT
    assert (made.reply.answer, made.reply.reasoning, made.rule, made.error_code) == (
        answer,
        reasoning,
        rule,
        code,
    )


async def test_http_speaks_the_standard_contract(serve, attempt):
    reply = {"answer": "<think>r</think>a", "sources": [{"id": "s", "text": "t"}], "metadata": {"reward": 1}}
    server = await serve(lambda call: reply)
    turns = [
        {"role": "user", "content": "1"},
        {"role": "assistant", "content": "2"},
        {"role": "user", "content": "3"},
    ]
    case = Case(id="c", messages=turns, fields={"expected": "never sent"})
    made = await attempt(http(server, params_json='{"k": 2}'), case)
    assert server.calls[0].body == {
        "attempt_id": made.id,
        "case_id": "c",
        "input": "3",
        "messages": turns,
        "k": 2,
    }
    assert (made.reply.answer, made.reply.reasoning, made.reply.sources[0].id) == ("a", "r", "s")
    assert (made.reply.metadata_json, len(made.messages)) == ('{"reward":1}', 3)


@pytest.mark.parametrize("text", [TRICKY, "{{messages}}"])
async def test_case_text_in_a_body_template_stays_text(serve, attempt, text):
    server = await serve(lambda call: {"answer": "a"})
    template = {"q": "{{input}}", "in": [{"chat": "{{messages}}", "tag": "{{case_id}}/{{lang}}"}], "k": 3}
    await attempt(
        http(server, body_json=json.dumps(template)), Case(id="c", input=text, fields={"lang": "zh"})
    )
    turns = [{"role": "user", "content": text}]
    assert server.calls[0].body == {"q": text, "in": [{"chat": turns, "tag": "c/zh"}], "k": 3}


async def test_a_body_that_cannot_be_filled_is_not_sent(serve, attempt):
    server = await serve(lambda call: {"answer": "a"})
    made = await attempt(http(server, body_json='{"q": "{{lang}}"}'))
    assert (made.outcome, made.rule, server.calls) == (OUTCOME_INFRASTRUCTURE, "field_missing", [])


@pytest.mark.parametrize(
    ("reply", "rule", "answer"),
    [
        ({"status": "ok", "data": {"text": "a", "docs": [{"n": 4, "body": "t"}]}}, "succeeded", "a"),
        ({"data": {"text": None}}, "empty_answer", ""),
        ({"answer": "not the mapped one", "data": {}}, "answer_missing", ""),
        ({"data": {"text": "a", "by": 3}}, "protocol_error", "a"),
        ({"data": {"text": "a"}, "usage": []}, "protocol_error", "a"),
    ],
)
async def test_mappings_fit_another_api(serve, attempt, reply, rule, answer):
    mapping = {
        "answer": "data.text",
        "sources": "data.docs[].{id: n, text: body}",
        "model": "join('-', data.by)",
        "status": "`null`",
    }
    made = await attempt(http(await serve(lambda call: reply), reply=mapping))
    assert (made.rule, made.reply.answer) == (rule, answer)
    assert [source.id for source in made.reply.sources] == (["4"] if rule == "succeeded" else [])


@pytest.mark.parametrize("kind", [http, openai])
@pytest.mark.parametrize("text", ['{"output": "Hi there"}', "<html>\n\x1b[2JHi there" + "." * 9999])
async def test_a_missing_answer_shows_the_reply_and_how_to_map_it(serve, attempt, kind, text):
    made = await attempt(kind(await serve(lambda call: web.Response(text=text))))
    assert (made.rule, made.raw_reply) == ("answer_missing", text)
    assert "Hi there" in made.error and "reply.answer" in made.error
    assert made.error.isprintable() and len(made.error) < 700


@pytest.mark.parametrize("kind", [http, openai])
@pytest.mark.parametrize(
    ("value", "answer"),
    [
        (rb'"a\ud800"', "a\ufffd"),
        (rb'"a\u0000"', "a\x00"),
        (b'"a\x00\xff"', "a\x00\ufffd"),
        (b'"a", "score": NaN', "a"),
        (b"[" * 600 + b"]" * 600, ""),
        (b"[" * 100_000 + b"]" * 100_000, ""),
    ],
    ids=["surrogate", "nul", "raw bytes", "nan", "deep", "deeper"],
)
async def test_odd_json_breaks_nothing(serve, attempt, kind, value, answer):
    body = b'\xef\xbb\xbf{"model": "m\\u0000", "answer": %s, "choices": [{"message": {"content": %s}}]}'
    made = await attempt(kind(await serve(lambda call: web.Response(body=body % (value, value)))))
    assert (made.outcome, made.reply.answer, bool(made.error_code)) == (OUTCOME_PRODUCT, answer, not answer)
    assert "\x00" not in made.reply.model + made.error


async def test_recorded_rows_are_fetched_in_batches_and_classified(tmp_path, stop_waiting):
    asked = [{"role": "user", "content": "q"}]
    talk = [
        *asked,
        {"role": "assistant", "content": "first"},
        {"role": "assistant", "content": "a"},
        {"role": "assistant", "tool_calls": [{"name": "search"}]},
        {"role": "user", "content": "bye"},
    ]
    rows = [
        RecordedRow(messages=talk, whole_conversation=True),
        RecordedRow(messages=asked, reply={"status": "failed", "error_code": "chat_down"}),
        RecordedRow(reply={"answer": ""}),
    ]

    class TwoAtATime(PlannerServicer):
        async def BatchGetRecordedRows(self, request, context):
            return BatchGetRecordedRowsResponse(rows=[rows[slot.slot] for slot in request.slots[:2]])

    server = grpc.aio.server()
    add_PlannerServicer_to_server(TwoAtATime(), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    await server.start()
    connection = Connection(Settings(tmp_path, "me", addresses={"planner": address}))
    suite = {"agent": {"recorded": {}}, "policy": {"infrastructure_error_codes": ["chat_*"]}}
    agent = open_agent(Plan(content={"suite": suite}), connection.api("default", "me"), stop_waiting)
    tries = [Try(Attempt(slot=slot), Case(input="q"), "", None) for slot in range(3)]
    try:
        for call in await agent.calls(tries):
            await call()
    finally:
        await connection.close()
        await server.stop(None)
    whole, failed, empty = (try_.attempt for try_ in tries)
    assert (whole.rule, failed.rule, empty.rule) == ("succeeded", "infrastructure_error_code", "empty_answer")
    assert (whole.reply.answer, whole.reply.tool_calls[0].name) == ("a", "search")
    assert whole.whole_conversation and len(whole.messages) == len(talk)
    assert empty.messages[0].content == "q"


@pytest.mark.parametrize(
    ("kind", "config", "field", "words"),
    [
        (openai, {"model": ""}, "openai.model", "missing"),
        (openai, {"params_json": '{"stream": true}'}, "openai.params", "stream"),
        (openai, {"params_json": '{"n": 2}'}, "openai.params", "`n`"),
        (openai, {"params_json": '{"messages": []}'}, "openai.params", "messages"),
        (openai, {"params_json": '{"top_p": NaN}'}, "openai.params", "JSON"),
        (http, {"params_json": "[]"}, "http.params", "object"),
        (http, {"body_json": "{"}, "http.body", "JSON"),
        (http, {"body_json": "[]", "params_json": '{"a": 1}'}, "http.body", "object"),
        (http, {"reply": {"anser": "text"}}, "http.reply.anser", "use answer"),
        (http, {"reply": {"answer": "$.text["}}, "http.reply.answer", "JMESPath"),
        (http, {"reply": {"answer": "trim(text)"}}, "http.reply.answer", "trim"),
    ],
)
async def test_preflight_refuses_what_cannot_be_honoured(serve, kind, config, field, words):
    (problem,) = (await check_agent(AgentConfig(**kind(await serve(None), **config)))).problems
    assert problem.field == f"agent.{field}" and words in problem.message


async def test_preflight_passes_a_sound_agent_without_calling_it(serve):
    server = await serve(lambda call: 500)
    sound = [openai(server, params_json='{"n": 1}'), http(server, reply={"metadata": "@"}), {"recorded": {}}]
    for config in sound:
        assert not (await check_agent(AgentConfig(**config))).problems
    assert not server.calls
    assert (await check_agent(AgentConfig())).problems[0].field == "agent"
