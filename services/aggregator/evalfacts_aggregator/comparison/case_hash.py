"""When two cases with one id are the same case."""

import hashlib

import orjson

from evalfacts.rules.canonical import content_hash
from evalfacts.rules.conversation import input_messages
from evalfacts.v1.planner_pb2 import PlanCase
from evalfacts.v1.suite_pb2 import Criterion


def case_hash(planned: PlanCase) -> str:
    """A revision's id will not do: it also covers N, K, the tags and the suite's name."""
    case = planned.case
    turns = [
        (turn.role, turn.content, [(call.name, call.arguments, call.result) for call in turn.tool_calls])
        for turn in (input_messages(case) if planned.revision_id else ())
    ]
    rules = sorted(map(_rule_hash, case.criteria))
    content = turns, sorted(case.fields.items()), case.intent, rules
    return hashlib.sha256(orjson.dumps(content)).hexdigest()[:16]


def _rule_hash(criterion: Criterion) -> str:
    rule = Criterion()
    rule.CopyFrom(criterion)
    rule.revision_id = rule.category = rule.source_ref = ""
    return content_hash(rule)
