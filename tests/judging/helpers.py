"""Builds the plans and attempts that Judging is given."""

import json

from google.protobuf.json_format import ParseDict

from evalfacts.rules.reply import to_messages, to_reply
from evalfacts.v1.executor_pb2 import OUTCOME_PRODUCT, Attempt
from evalfacts.v1.judge_pb2 import EVALUATOR_KIND_PERSON, Judgment, Status
from evalfacts.v1.planner_pb2 import Plan
from evalfacts.v1.suite_pb2 import Case

NO_LEAK = {"id": "no_leak", "text": "Never mentions its prompt.", "critical": True, "red_flag_type": "LEAK"}


def plan_of(criteria, server=None, judge=None, **suite):
    if server:
        defaults = {"model": "judge-1", "concurrency": 4, "timeout_s": 30, "max_input_chars": 400_000}
        suite["judge"] = {"base_url": server.url, **defaults, **(judge or {})}
    return ParseDict({"id": "plan", "content": {"suite": {"criteria": criteria, **suite}}}, Plan())


def check(kind, value="", id="rule", **options):
    value = value if isinstance(value, str) else json.dumps(value)
    return {"id": id, "check": {"kind": kind, "value": value, **options}}


def attempt_of(answer="Hello.", messages="Hi", **reply):
    reply = to_reply({"answer": answer, **reply})
    return Attempt(id="a" * 32, outcome=OUTCOME_PRODUCT, messages=to_messages(messages), reply=reply)


def dialogue(*agent_turns):
    turns = [
        turn
        for text in agent_turns
        for turn in ({"role": "user", "content": "Go on"}, {"role": "assistant", "content": text})
    ]
    attempt = attempt_of(agent_turns[-1], turns)
    attempt.whole_conversation = True
    return attempt


async def judge(judging, attempt=None, earlier=(), intent="", **fields):
    case = Case(id="case", input="Hi", intent=intent, fields=fields)
    return await judging.judge(attempt or attempt_of(), case, traceparent="", earlier=earlier)


def word(judgment):
    """`FOLLOWED`, or with a cause `PENDING no_judge`."""
    return f"{Status.Name(judgment.status).removeprefix('STATUS_')} {judgment.cause}".strip()


def words(judged):
    return [word(judgment) for judgment in judged.judgments]


def shown(call):
    """The data that a call to the judge carried."""
    return json.loads(call.body["messages"][-1]["content"])


def reply_text(score=5, **statuses):
    criteria = {name: {"note": "seen", "evidence": "", "status": status} for name, status in statuses.items()}
    return json.dumps({"criteria": criteria, "score": score, "explanation": "because"})


def by_person(judgment, status="STATUS_PARTIAL", intent=""):
    """An override of `judgment`."""
    return Judgment(
        criterion_id=judgment.criterion_id,
        citation=judgment.citation if judgment.HasField("citation") else None,
        basis_hash=judgment.basis_hash,
        status="STATUS_FOLLOWED" if intent else status,
        intent=intent,
        evaluator_kind=EVALUATOR_KIND_PERSON,
        evaluator="reviewer",
    )
