"""An OpenAI-compatible agent and judge that answer at once. Prints its URL, and serves until it is ended.

`POST /counts` gives the calls that each has had since the last time it was asked.
"""

import asyncio
import socket
from collections import Counter

import orjson
import uvloop
from aiohttp import web

from benchmarks.job import answer_to

# One reply in which evalfacts and DeepEval each find the form that they ask for.
_VERDICT = {
    "criteria": {"polite": {"note": "It is polite.", "evidence": "", "status": "FOLLOWED"}},
    "score": 5,
    "explanation": "It is polite.",
    "reason": "It is polite.",
}
_VERDICT_TEXT = orjson.dumps(_VERDICT).decode()

counts: Counter[str] = Counter()


async def handle(request: web.BaseRequest) -> web.Response:
    role = request.path.split("/")[1]
    if role == "counts":
        reply = web.json_response(counts)
        counts.clear()
        return reply
    body = await request.read()
    counts[role] += 1
    content = answer_to(orjson.loads(body)["messages"][-1]["content"]) if role == "agent" else _VERDICT_TEXT
    choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 20, "completion_tokens": 20, "total_tokens": 40}
    completion = {
        "id": "mock",
        "object": "chat.completion",
        "model": role,
        "choices": [choice],
        "usage": usage,
    }
    return web.Response(body=orjson.dumps(completion), content_type="application/json")


async def main() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    loop = asyncio.get_running_loop()
    server = await loop.create_server(web.Server(handle, access_log=None), sock=listener, backlog=1024)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
