"""Results in words, for the terminal and the console alike. Here are those for states and counts."""

from collections.abc import Sequence
from datetime import UTC

from google.protobuf.timestamp_pb2 import Timestamp

from evalfacts.rules.rubric import INTENT
from evalfacts.v1 import clusters_pb2
from evalfacts.v1.clusters_pb2 import ActionItem, ClusterTier
from evalfacts.v1.executor_pb2 import Outcome, RunState
from evalfacts.v1.judge_pb2 import Judgment, Status
from evalfacts.v1.results_pb2 import Result, Scores

SHORT_ID_CHARS = 12

ACTIONS = {
    clusters_pb2.ACTION_ITEM_PROCESS_OR_CONSTRAINT: "Add the missing process or constraint.",
    clusters_pb2.ACTION_ITEM_TEMPLATE_OR_BOUNDARY: "Complete the template, or cover the boundary case.",
}


def result_word(result: Result.ValueType) -> str:
    return Result.Name(result).removeprefix("RESULT_").lower()


def gate_word(result: Result.ValueType) -> str:
    return {"pass": "passes", "fail": "fails"}.get(result_word(result), "has no answer")


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def state_word(state: RunState.ValueType) -> str:
    return RunState.Name(state).removeprefix("RUN_STATE_").lower()


def outcome_word(outcome: Outcome.ValueType) -> str:
    return Outcome.Name(outcome).removeprefix("OUTCOME_").lower()


def status_word(status: Status.ValueType) -> str:
    return Status.Name(status).removeprefix("STATUS_")


def tier_word(tier: ClusterTier.ValueType) -> str:
    return ClusterTier.Name(tier).removeprefix("CLUSTER_TIER_").lower()


def action_word(action: ActionItem.ValueType) -> str:
    return ActionItem.Name(action).removeprefix("ACTION_ITEM_").lower()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(items: Sequence[str], most: int) -> str:
    """Such as `a, b and 3 more`."""
    return ", ".join(items[:most]) + f" and {len(items) - most:,} more" * (len(items) > most)


def tally(**counts: int) -> str:
    """Such as `2 violated, 1 partial`, without those of which there are none."""
    return ", ".join(f"{number:,} {word}" for word, number in counts.items() if number)


def judgment_word(judgment: Judgment) -> str:
    """As `override` takes it: a status, or for a decided classification the intent."""
    word = status_word(judgment.status)
    return (judgment.intent or "none") if judgment.criterion_id == INTENT and word != "PENDING" else word


def short(attempt_id: str) -> str:
    return attempt_id[:SHORT_ID_CHARS]


def sample_size(size: int, sampled_from: int) -> str:
    return f"a sample of {size:,} of {sampled_from:,}" if sampled_from else f"{size:,}"


def _off_the_ends(fraction: float) -> tuple[str, float]:
    """Only all is shown as all, and only none as none. What is nearly either is shown as a bound."""
    if 0 < fraction < 0.001:
        return "<", 0.001
    return (">", 0.999) if 0.999 < fraction < 1 else ("", fraction)


def percent(fraction: float) -> str:
    bound, shown = _off_the_ends(fraction)
    return f"{bound}{100 * shown:.1f}".removesuffix(".0") + "%"


def rate_bounds(low: float, high: float) -> str:
    """A rate, which is a range while anything is undecided."""
    return f"{percent(low)} to {percent(high)}" if high > low else percent(low)


def chance(fraction: float) -> str:
    bound, shown = _off_the_ends(fraction)
    return f"{bound}{shown:.3f}"


def local_time(time: Timestamp, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    return time.ToDatetime(UTC).astimezone().strftime(pattern)


def health(scores: Scores) -> str:
    return (
        rate_bounds(scores.health_rate, scores.health_rate_upper) if scores.HasField("health_rate") else "-"
    )
