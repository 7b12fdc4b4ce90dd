"""Which judge a plan calls, and when two configurations are the same judge."""

import hashlib

from evalfacts.rules.canonical import canonical_json
from evalfacts.v1.planner_pb2 import PlanContent
from evalfacts.v1.suite_pb2 import JudgeConfig


def settings_hash(config: JudgeConfig) -> str:
    """Ends a model's evaluator version. A setting can change a judgment unless it is left out here."""
    settings = JudgeConfig()
    settings.CopyFrom(config)
    settings.ClearField("api_key_env")
    settings.ClearField("concurrency")
    settings.ClearField("timeout_s")
    settings.ClearField("max_input_chars")
    return hashlib.sha256(canonical_json(settings)).hexdigest()[:16]


def judge_to_call(plan: PlanContent) -> JudgeConfig | None:
    """None if the plan cannot call its judge. `judge_calls` leaves out the calls about citations."""
    return plan.suite.judge if plan.judge_calls or plan.suite.citations.support else None
