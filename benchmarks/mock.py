"""An OpenAI-compatible agent and judge that answer at once. Prints its URL, and serves until it is ended.

`POST /counts` gives the calls that each has had since the last time it was asked.
"""

import asyncio
import re
import socket
from collections import Counter
from functools import cache

import orjson
import uvloop

from benchmarks.job import LOG_RULES, answer_to

# One reply in which evalfacts and DeepEval each find the form that they ask for.
_VERDICT = {
    "criteria": {"polite": {"note": "It is polite.", "evidence": "", "status": "FOLLOWED"}},
    "score": 5,
    "explanation": "It is polite.",
    "reason": "It is polite.",
}
_VERDICT_TEXT = orjson.dumps(_VERDICT).decode()

_MISSED = re.compile(rb"MISSES (rule-\d+)")
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"

counts: Counter[str] = Counter()


@cache
def _rubric_verdict(missed: str) -> str:
    """For benchmarks.logs: each of its rules is followed, but for the one that the answer says it misses."""
    criteria = {
        name: {
            "note": f"The reply {'skips' if name == missed else 'takes'} this step of the process.",
            "evidence": "You can return it within 30 days",
            "status": "VIOLATED" if name == missed else "FOLLOWED",
        }
        for name in LOG_RULES
    }
    verdict = {"criteria": criteria, "score": 3 if missed else 5, "explanation": "It is clear and polite."}
    return orjson.dumps(verdict).decode()


def reply_to(role: str, body: bytes) -> bytes:
    if role == "counts":
        reply = orjson.dumps(counts)
        counts.clear()
        return reply
    counts[role] += 1
    content = _VERDICT_TEXT
    if role == "agent":
        content = answer_to(orjson.loads(body)["messages"][-1]["content"])
    elif role == "rubric":
        content = _rubric_verdict(missed[1].decode() if (missed := _MISSED.search(body)) else "")
    choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 20, "completion_tokens": 20, "total_tokens": 40}
    completion = {
        "id": "mock",
        "object": "chat.completion",
        "model": role,
        "choices": [choice],
        "usage": usage,
    }
    return orjson.dumps(completion)


class Connection(asyncio.Protocol):
    """Just enough HTTP. A real server would take its CPU from a contestant that uses both cores."""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport, self._received = transport, b""

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, end, body = self._received.partition(b"\r\n\r\n")
        if end and len(body) >= int(_LENGTH.search(head)[1]):
            self._received = b""
            reply = reply_to(head.split(b" ", 2)[1].split(b"/")[1].decode(), body)
            self._transport.write(_RESPONSE % (len(reply), reply))


async def main() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Connection, sock=listener, backlog=1024)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
