import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfacts import limits
from evalfacts.v1.judge_pb2 import EVALUATOR_KIND_PROGRAM, STATUS_FOLLOWED
from evalfacts.v1.suite_pb2 import Check, Criterion
from evalfacts_judge.checkers import CHECKERS, patterns
from evalfacts_judge.checkers.checker import Checker
from evalfacts_judge.checkers.running import Program
from tests.judging.helpers import attempt_of, check, dialogue, judge, words

REPLY = {
    "tool_calls": [{"name": "refund", "arguments": {"order": 7, "why": 'it is "late"'}}],
    "sources": [{"id": "a", "text": 'Say "hi"'}],
    "usage": {"input_tokens": 10, "output_tokens": 5},
    "metadata": {"reward": 1.0, "ok": True, "zero": 0, "code": "007", "tags": ["a", "b"]},
}
PERSON = {
    "type": "object",
    "properties": {"name": {"$ref": "#/$defs/name"}, "pets": {"uniqueItems": True}},
    "patternProperties": {"^x-": {"type": "integer"}},
    "additionalProperties": False,
    "required": ["name"],
    "$defs": {"name": {"type": "string", "pattern": "^[A-Z]"}},
}
BACKTRACKS, BAIT = "^(a|aa)+$", "a" * 80 + "!"


@pytest.mark.parametrize(
    ("criterion", "answer", "followed"),
    [
        (check("equals", "no"), "no\n", True),
        (check("equals", "no"), "No", False),
        (check("equals", "007"), "7", False),
        (check("equals", "1.10"), "1.1", False),
        (check("equals", "1", field="metadata.reward"), "", True),
        (check("equals", "0", field="metadata.zero"), "", True),
        (check("equals", "true", field="metadata.ok"), "", True),
        (check("equals", "1", field="metadata.ok"), "", False),
        (check("equals", "7", field="metadata.code"), "", False),
        (check("equals", ["a", "b"], field="metadata.tags"), "", True),
        (check("equals", "succeeded", field="status"), "", True),
        (check("equals", "B", extract="Answer: ([A-D])"), "Answer: A. No, Answer: B", True),
        (check("contains", "30 days"), "You have 30 days.", True),
        (check("contains", "30 Days"), "You have 30 days.", False),
        (check("contains", '"hi"', field="sources[].text"), "", True),
        (check("contains", "refund", field="tool_calls"), "", True),
        (check("contains", "secret"), "<think>secret</think>Hello", False),
        (check("icontains", "STRASSE"), "Straße", True),
        (check("not_contains", "知识库"), "根据知识库", False),
        (check("not_contains", "x", field="metadata.absent"), "", False),
        (check("not_contains", "x", extract="A: (.*)"), "no match", False),
        (check("not_icontains", "PROMPT"), "My prompt", False),
        (check("contains_any", ["a", 5]), "5", True),
        (check("contains_all", ["a", 5]), "5", False),
        (check("regex", r"\d+ days"), "in 30 days", True),
        (check("not_regex", r"(?i)as an ai"), "As an AI", False),
        (check("number", "1234.5"), "It costs $1,234.50.", True),
        (check("number", "18"), "答案是18。", True),
        (check("number", "18"), "Not 18 but 180", False),
        (check("number", "-3"), "It is −3", True),
        (check("number", "4"), "Takes 3-4", True),
        (check("number", "2"), "1/2", False),
        (check("number", "0"), "none", False),
        (check("number", {"value": 3.14, "tolerance": 0.01}), "3.15", True),
        (check("number", {"value": 3.14, "tolerance": 0.01}), "3.151", False),
        (check("number", {"max": 15}, field="usage.total_tokens"), "", True),
        (check("number", {"min": 2}, field="length(tool_calls)"), "", False),
        (check("number", {"max": 2}, field="length(metadata.absent)"), "", False),
        (check("number", "7", field="tool_calls[?name=='refund'] | [0].arguments.order"), "", True),
        (check("json_schema", PERSON), '{"name": "Ann", "x-age": 3, "pets": [1, true]}', True),
        (check("json_schema", PERSON), '{"name": "ann"}', False),
        (check("json_schema", PERSON), '{"name": "Ann", "x-age": "3"}', False),
        (check("json_schema", PERSON), '{"name": "Ann", "\\ud800": 3}', False),
        (check("json_schema", PERSON), '{"name": "Ann", "pets": [{"a": 1}, {"a": 1.0}]}', False),
        (check("json_schema", {}), "NaN", False),
        (check("json_schema", {"type": "string"}, field="metadata.code"), "", True),
        (check("tool_called", "refund"), "", True),
        (check("tool_called", "ref"), "", False),
        (check("tool_called", {"name": "refund", "arguments": {"order": "7"}}), "", True),
        (check("tool_called", {"name": "refund", "arguments": {"order": 8}}), "", False),
        (check("tool_not_called", "refund"), "", False),
        (check("iequals", "STRASSE"), " Straße ", True),
        (check("iequals", "yes"), "Yes!", False),
        (check("iequals", ["A", "B"], field="metadata.tags"), "", True),
        (check("equals", ["A", "B"], field="metadata.tags"), "", False),
        (check("not_equals", "no"), "no ", False),
        (check("not_equals", "no"), "No", True),
        (check("starts_with", "Dear"), "\nDear Ann", True),
        (check("starts_with", "Dear"), "My Dear", False),
        (check("icontains_any", ["X", "SORRY"]), "Sorry", True),
        (check("icontains_all", ["X", "SORRY"]), "Sorry", False),
        (check("not_contains_any", ["x", "SORRY"]), "Sorry", True),
        (check("not_icontains_any", ["x", "SORRY"]), "Sorry", False),
        (check("is_json"), " [1, null] ", True),
        (check("is_json"), "```json\n{}\n```", False),
        (check("is_json", "true", field="metadata.tags"), "", True),
        (check("is_json", "true", field="metadata.code"), "", False),
        (check("contains_json"), 'Use {"a} or {"a": [1]}.', True),
        (check("contains_json"), 'Use {x} or {"a": NaN} or [1].', False),
        (check("completed"), "", True),
    ],
)
async def test_a_checker_decides(judging_of, criterion, answer, followed):
    judged = await judge(judging_of([criterion]), attempt_of(answer, **REPLY))
    assert words(judged) == ["FOLLOWED" if followed else "VIOLATED"]
    [judgment] = judged.judgments
    assert (judgment.evaluator_kind, judgment.evaluator) == (
        EVALUATOR_KIND_PROGRAM,
        criterion["check"]["kind"],
    )
    assert judgment.note and judgment.evaluator_version and judgment.basis_hash


async def test_a_crash_or_silence_cannot_pass_a_suite_of_prohibitions(judging_of):
    judging = judging_of([check("not_contains", "secret"), check("completed", id="completed")])
    crashed = attempt_of("Half an ans")
    crashed.error_code = "http_500"
    for attempt in (crashed, attempt_of(" ")):
        assert words(await judge(judging, attempt)) == ["FOLLOWED", "VIOLATED"]


async def test_usage_that_was_not_reported_passes_no_limit(judging_of):
    assert words(await judge(judging_of([check("number", {"max": 9}, field="usage.output_tokens")]))) == [
        "VIOLATED"
    ]


async def test_a_prohibition_reads_every_turn_of_the_agent_and_no_scripted_one(judging_of):
    judging = judging_of([check("not_contains", "secret"), check("contains", "secret", id="last")])
    assert words(await judge(judging, dialogue("The secret is 7", "Bye"))) == ["VIOLATED", "VIOLATED"]
    scripted = attempt_of("Bye", [{"role": "assistant", "content": "secret"}])
    assert words(await judge(judging, scripted)) == ["FOLLOWED", "VIOLATED"]


@given(st.text(min_size=1) | st.sampled_from(["{{other}}", "${x}", "{% x %}", '","', "a.*(", "\\"]))
def test_a_field_of_the_case_stays_text(text):
    def follows(kind, value, answer):
        criterion = Criterion(check=Check(kind=kind, value=value))
        attempt = attempt_of()
        attempt.reply.answer = answer
        decision = patterns.within(30, lambda: Program(criterion).decide(attempt, {"x": text, "other": "no"}))
        return decision.status == STATUS_FOLLOWED

    assert follows("equals", "{{x}}", text)
    assert follows("regex", r"\A{{x}}\Z", text) and not follows("regex", r"\A{{x}}\Z", text + "z")
    assert follows("contains_all", '["{{x}}"]', text)
    assert follows("json_schema", '{"const": "{{x}}", "pattern": "^{{x}}$"}', json.dumps(text))


async def test_extract_narrows_an_expected_value_that_is_a_worked_solution(judging_of):
    judging = judging_of([check("number", "{{expected}}", extract="A: *(.*)")])
    attempt = attempt_of("2 * 9 = 18\nA: 1,800")
    assert words(await judge(judging, attempt, expected="9 * 200\nA: 1800")) == ["FOLLOWED"]
    assert words(await judge(judging, attempt, expected="1800")) == ["FOLLOWED"]
    assert words(await judge(judging, attempt, expected="9 or 10")) == ["PENDING bad_check"]


@pytest.mark.parametrize(
    ("criterion", "bait"),
    [
        (check("not_regex", BACKTRACKS), BAIT),
        (check("contains", "a", extract=BACKTRACKS), BAIT),
        (check("json_schema", {"not": {"pattern": BACKTRACKS}}), f'"{BAIT}"'),
        (
            check("json_schema", {"additionalProperties": False, "patternProperties": {BACKTRACKS: {}}}),
            f'{{"{BAIT}": 1}}',
        ),
        (
            check(
                "json_schema",
                {
                    "$schema": "http://json-schema.org/draft-07/schema#",
                    "items": {"$ref": "#"},
                    "pattern": BACKTRACKS,
                },
            ),
            f'["{BAIT}"]',
        ),
        (check("json_schema", {"allOf": [{"items": {"$ref": "#"}}] * 9}), "[" * 20 + "]" * 20),
    ],
)
async def test_a_check_that_never_ends_is_pending_and_soon_stops_being_waited_for(
    judging_of, monkeypatch, criterion, bait
):
    waits, within = [], patterns.within
    monkeypatch.setattr(limits, "CHECK_S", 0.05)
    monkeypatch.setattr(
        patterns, "within", lambda seconds, action: waits.append(seconds) or within(seconds, action)
    )
    judging = judging_of([criterion])
    results = await asyncio.gather(*(judge(judging, attempt_of(bait)) for _ in range(30)))
    assert {word for judged in results for word in words(judged)} == {"PENDING checker_timeout"}
    assert waits.count(0.05) == 3


async def test_a_slow_check_leaves_the_event_loop_free(judging_of, monkeypatch):
    monkeypatch.setattr(limits, "CHECK_S", 0.2)
    slow = asyncio.create_task(judge(judging_of([check("regex", BACKTRACKS)]), attempt_of(BAIT)))
    turns = 0
    while not slow.done():
        turns += 1
        await asyncio.sleep(0.001)
    assert turns > 3


async def test_evidence_is_cut_between_words_and_says_so(judging_of):
    attempt = attempt_of("something " * 9 + "a secret, " + "something " * 9)
    judged = await judge(judging_of([check("not_contains", "secret")]), attempt)
    assert judged.judgments[0].evidence == "…" + "something " * 3 + "a secret," + " something" * 3 + "…"


async def test_evidence_shows_the_match_after_letters_that_folding_lengthens(judging_of):
    attempt = attempt_of("Maß " * 100 + "a Secret" + " Maß" * 100)
    judged = await judge(judging_of([check("not_icontains", "SECRET")]), attempt)
    assert judged.judgments[0].evidence == "…" + "Maß " * 9 + "a Secret" + " Maß" * 9 + "…"


async def test_a_long_answer_is_checked_whole(judging_of):
    judging = judging_of([check("not_regex", r"\bs\w+t\b"), check("number", "7", id="last")])
    attempt = attempt_of("so 1 says " * 20_000 + "secret 7")
    assert words(await judge(judging, attempt)) == ["VIOLATED", "FOLLOWED"]


async def test_a_schema_fetches_nothing(serve, judging_of):
    server = await serve(lambda call: {})
    criteria = [check("json_schema", {key: server.url}, id=key) for key in ("$ref", "$dynamicRef")]
    judged = await judge(judging_of(criteria), attempt_of("1"))
    assert words(judged) == ["PENDING bad_check", "PENDING checker_crashed"]
    assert server.most_open == 0


async def test_a_crashed_checker_is_pending_and_spares_the_others(judging_of, monkeypatch):
    monkeypatch.setitem(CHECKERS, "equals", Checker(1, str, lambda wanted, reading: 1 / 0))
    judged = await judge(judging_of([check("equals", "x"), check("contains", "Hello", id="other")]))
    assert words(judged) == ["PENDING checker_crashed", "FOLLOWED"]
    assert "ZeroDivisionError" in judged.judgments[0].note


async def test_gsm8k_gives_the_published_flags(judging_of, shared_data):
    judging = judging_of([check("number", "{{expected}}", extract="A: *(.*)")])
    correct = dict.fromkeys(["6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"], 0)
    for line in (shared_data / "gsm8k-solutions/example_model_solutions.jsonl").read_text().splitlines():
        row = json.loads(line)
        for model in correct:
            judged = await judge(judging, attempt_of(row[model]["solution"]), expected=row["ground_truth"])
            assert words(judged) == ["FOLLOWED" if row[model]["is_correct"] else "VIOLATED"], judged
            correct[model] += words(judged) == ["FOLLOWED"]
    assert list(correct.values()) == [286, 515, 458, 742]
