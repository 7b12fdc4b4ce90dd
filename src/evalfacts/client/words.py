"""The words for states and counts, wherever they are shown."""

from evalfacts.v1 import clusters_pb2
from evalfacts.v1.clusters_pb2 import ActionItem, ClusterTier
from evalfacts.v1.executor_pb2 import Outcome, RunState
from evalfacts.v1.judge_pb2 import Status
from evalfacts.v1.results_pb2 import Result

ACTIONS = {
    clusters_pb2.ACTION_ITEM_PROCESS_OR_CONSTRAINT: "Add the missing process or constraint.",
    clusters_pb2.ACTION_ITEM_TEMPLATE_OR_BOUNDARY: "Complete the template, or cover the boundary case.",
}


def result_word(result: Result.ValueType) -> str:
    return Result.Name(result).removeprefix("RESULT_").lower()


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
