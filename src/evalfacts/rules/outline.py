"""The part of an attempt that results are folded from. It is small however long the answer is."""

from evalfacts.v1.executor_pb2 import Attempt

_ERROR_CHARS = 200


def outline(attempt: Attempt) -> Attempt:
    """Without the attempt's place and outcome, which are settled only as it is stored."""
    brief = Attempt(
        latency_ms=attempt.latency_ms, http_status=attempt.http_status, error=attempt.error[:_ERROR_CHARS]
    )
    if attempt.reply.HasField("usage"):
        brief.reply.usage.CopyFrom(attempt.reply.usage)
    for _ in attempt.earlier_calls:
        brief.earlier_calls.add()
    return brief
