"""How the calls of a scripted conversation become one attempt."""

from evalfacts.v1.agent_pb2 import Reply
from evalfacts.v1.executor_pb2 import Attempt


def move_on(attempt: Attempt, next_turn: str) -> None:
    """Puts the call that was just made among the earlier ones."""
    attempt.earlier_calls.add(
        request=attempt.request,
        raw_reply=attempt.raw_reply,
        reply=attempt.reply,
        latency_ms=attempt.latency_ms,
        upstream_request_id=attempt.upstream_request_id,
    )
    # Without its tool calls: chat APIs refuse a call that no tool turn answers.
    attempt.messages.add(role="assistant", content=attempt.reply.answer)
    attempt.messages.add(role="user", content=next_turn)
    attempt.request = ""


def add_up(attempt: Attempt) -> None:
    """Gives the last reply what the whole conversation did and spent."""
    earlier, last = [call.reply for call in attempt.earlier_calls], attempt.reply
    total = Reply(tool_calls=[call for reply in (*earlier, last) for call in reply.tool_calls])
    # Turns often number their sources from 1, and the answer cites by the newest numbers.
    known = {source.id for source in last.sources}
    for reply in reversed(earlier):
        total.sources.extend(source for source in reply.sources if source.id not in known)
        known.update(source.id for source in reply.sources)
        if reply.HasField("usage"):
            last.usage.input_tokens += reply.usage.input_tokens
            last.usage.output_tokens += reply.usage.output_tokens
    last.ClearField("tool_calls")
    last.MergeFrom(total)
    attempt.latency_ms += sum(call.latency_ms for call in attempt.earlier_calls)
