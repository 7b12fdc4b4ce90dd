"""What differs between two plans and evaluations, and which differences confound a comparison."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from evalfacts.rules.rubric import CITATION_SUPPORT
from evalfacts.v1.changes_pb2 import Difference
from evalfacts.v1.compare_pb2 import DIFFERENCE_ROLE_CONFOUND as CONFOUND
from evalfacts.v1.compare_pb2 import DIFFERENCE_ROLE_NEUTRAL as NEUTRAL
from evalfacts.v1.compare_pb2 import DIFFERENCE_ROLE_VARIABLE as VARIABLE
from evalfacts.v1.compare_pb2 import DifferenceRole, PlanDifference
from evalfacts_aggregator.comparison.pairing import Pairing
from evalfacts_aggregator.comparison.side import Side
from evalfacts_aggregator.reporting.differences import (
    checker_differences,
    setting_differences,
    suite_differences,
)

# A difference is a confound unless it is named here, so that a new setting is never overlooked.
_NEUTRAL = {
    "agent": {"url", "base_url", "address", "tls", "function", "api_key_env", "oauth", "file", "rows"},
    "judge": {"api_key_env", "oauth", "concurrency", "timeout_s", "max_input_chars"},
    "suite": {
        *("name", "description", "n", "k", "experiment_variable"),
        *("run_type", "mode", "red_flag_types", "prices", "gate"),
    },
}
# Of a criterion: what only labels it.
_LABELS = {"category", "source_ref"}
# Other words that users have for a part of the agent.
_ALSO_CALLED = {"system": "prompt", "answering_model": "model", "snapshot_blocks": "snapshot"}
_JUDGING = {("suite", "intents"), ("suite", "citations"), ("suite", "trace_mode")}
_PROMPT = "judge.prompt"
_HASH_CHARS = 12


def plan_differences(baseline: Side, run: Side, pairing: Pairing, *, paired: bool) -> list[PlanDifference]:
    found = [
        PlanDifference(difference=difference, role=_role(difference, baseline, run))
        for difference in _differences(baseline, run)
    ]
    if paired and not pairing.outcomes:
        nothing = Difference(kind="cases", change="changed", detail="none is the same in both")
        found.append(PlanDifference(difference=nothing, role=CONFOUND))
    if paired and pairing.other_expectations:
        detail = f"in {pairing.other_expectations:,} of the recorded cases"
        expected = Difference(kind="cases", name="expected values", change="changed", detail=detail)
        # Between two runs they came with the recorded agent's file.
        found.append(
            PlanDifference(difference=expected, role=CONFOUND if _is_one_run(baseline, run) else NEUTRAL)
        )
    return sorted(found, key=lambda each: each.role)


def _differences(baseline: Side, run: Side) -> Iterator[Difference]:
    old, new = baseline.plan.suite, run.plan.suite
    yield from setting_differences("agent", *_agents(baseline, run))
    for difference in suite_differences(old, new):
        if difference.kind != "suite" or difference.name not in ("agent", "sample"):
            yield difference
    # The trace mode is among the suite's differences.
    policies = [{**_flat(suite.policy), "trace_mode": None} for suite in (old, new)]
    yield from setting_differences("policy", *policies)
    yield from setting_differences("sample", _flat(old.sample), _flat(new.sample))
    yield from checker_differences(_checker_versions(baseline), _checker_versions(run))


def _agents(baseline: Side, run: Side) -> list[dict[str, Any]]:
    """Each agent's settings, by the names that a suite file gives them below the agent's kind."""
    agents = []
    for side in (baseline, run):
        agent = side.plan.suite.agent
        kind = agent.WhichOneof("kind")
        values: dict[str, Any] = {"kind": kind} | {
            name.removeprefix(f"{kind}."): value for name, value in _flat(agent).items()
        }
        if kind == "recorded":
            values["file"] = values.pop("name", "")
            values["rows"] = values.pop("recording_hash", "")[:_HASH_CHARS]
        if blocks := values.pop("snapshot_blocks_hash", ""):
            values["snapshot_blocks"] = blocks[:_HASH_CHARS]
        agents.append(values)
    # A name such as gpt-4o can come to stand for another model while the plan stays the same.
    pins = [side.report.run.pinned_model for side in (baseline, run)]
    if all(pins) and agents[0].get("model") == agents[1].get("model"):
        for values, pin in zip(agents, pins, strict=True):
            values["answering_model"] = pin
    return agents


def _flat(message: Message) -> dict[str, Any]:
    return dict(_flatten(MessageToDict(message, preserving_proto_field_name=True)))


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in sorted(values.items()):
        if name == "params_json":
            yield from ((f"{prefix}params.{key}", each) for key, each in orjson.loads(value).items())
        # Headers and queries stay whole, so that their values are not shown.
        elif isinstance(value, dict) and name not in ("headers", "query"):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            is_enum = name == "on_timeout"
            yield prefix + name.removesuffix("_json"), value.rpartition("_")[2].lower() if is_enum else value


def _uses_judge(side: Side) -> bool:
    return side.plan.judge_calls > 0 or any(rule.id == CITATION_SUPPORT for rule in side.plan.suite.criteria)


def _checker_versions(side: Side) -> dict[str, object]:
    """Of those that may have judged the run. The plan does not name the checkers of its cases' own rules."""
    report, rubric = side.report, side.plan.suite.criteria
    used = set(report.evaluation.evaluator_versions)
    if len(report.criteria) == len(rubric):
        used &= {_PROMPT, *(rule.check.kind for rule in rubric)}
    if not _uses_judge(side):
        used.discard(_PROMPT)
    return {**{name: report.evaluation.evaluator_versions[name] for name in used}, **report.function_versions}


def _is_one_run(baseline: Side, run: Side) -> bool:
    return baseline.report.run.id == run.report.run.id


def _role(difference: Difference, baseline: Side, run: Side) -> DifferenceRole.ValueType:
    kind, name, sides = difference.kind, difference.name, (baseline, run)
    declared = run.plan.suite.experiment_variable
    agents = {side.plan.suite.agent.WhichOneof("kind") for side in sides}
    if kind == "sample" or name.partition(".")[0] in _NEUTRAL.get(kind, ()):
        return NEUTRAL
    if (kind == "judge" or name == "trace_mode") and not any(map(_uses_judge, sides)):
        return NEUTRAL
    if kind == "criterion" and _decides_nothing(difference, sides):
        return NEUTRAL
    # Rows are replayed the same at any concurrency, and each kind of agent has its own defaults for these.
    if (
        kind == "policy"
        and name in ("concurrency", "on_timeout")
        and (len(agents) > 1 or "recorded" in agents)
    ):
        return NEUTRAL
    names = {kind, f"{kind}.{name}", f"{kind}.{name.partition('.')[0]}"}
    if kind == "agent":
        names |= {name, *name.split(".", 1), _ALSO_CALLED.get(name, name)}
    return VARIABLE if names.intersection(declared or ["agent"]) else CONFOUND


def _decides_nothing(difference: Difference, sides: Sequence[Side]) -> bool:
    if difference.change == "changed" and _LABELS.issuperset(difference.detail.split(", ")):
        return True
    return all(
        rule.advisory for side in sides for rule in side.plan.suite.criteria if rule.id == difference.name
    )


def judging_differences(differences: Sequence[PlanDifference]) -> list[Difference]:
    """Those that a rejudge can remove."""
    return [
        each.difference
        for each in differences
        if each.role != NEUTRAL
        and (
            each.difference.kind in ("criterion", "judge", "checker")
            or (each.difference.kind, each.difference.name) in _JUDGING
        )
    ]


def rejudge_command(baseline: Side, run: Side, differences: Sequence[PlanDifference]) -> str:
    """Judges the baseline as the run was judged. Empty if that is so already, or would not help."""
    found = judging_differences([each for each in differences if each.role == CONFOUND])
    if not found or _is_one_run(baseline, run):
        return ""
    settings = [each for each in found if each.kind != "checker"]
    stale, model = (baseline, run) if baseline.stored else (run, baseline)
    if not settings:
        # A rejudge uses today's checkers, so it is for the side that was judged earlier.
        stale = min(stale, model, key=lambda side: side.report.evaluation.create_time.ToNanoseconds())
    if not stale.stored:
        return ""
    command = ["evalfacts", "rejudge", stale.report.run.id]
    judge = model.plan.suite.judge
    if all(each.kind == "judge" and each.name == "model" and each.change == "changed" for each in settings):
        command += ["--set", f"judge.model={judge.model}"] * bool(settings)
    else:
        command += ["--suite", "SUITE" if model is run else "BASELINE_SUITE"]
    return shlex.join(command)
