"""The job with no framework, storing nothing: the most that this machine and the mock allow."""

import asyncio
import json
import re
import sys
from pathlib import Path

import aiohttp
import uvloop

suite = json.loads(Path(sys.argv[1]).read_bytes())
_, pattern, judged = suite["criteria"]


async def chat(client, endpoint, text):
    body = {"model": endpoint["model"], "messages": [{"role": "user", "content": text}]}
    async with client.post(f"{endpoint['base_url']}/chat/completions", json=body) as response:
        return (await response.json())["choices"][0]["message"]["content"]


async def work(client, cases):
    passed = 0
    for case in cases:
        answer = await chat(client, suite["agent"]["openai"], case["input"])
        verdict = json.loads(
            await chat(client, suite["judge"], f"{judged['text']}\n{case['input']}\n{answer}")
        )
        passed += (
            answer == case["expected"]
            and re.search(pattern["check"]["regex"], answer) is not None
            and verdict["criteria"][judged["id"]]["status"] == "FOLLOWED"
        )
    return passed


async def main():
    cases = iter(suite["cases"] * suite["n"])
    async with aiohttp.ClientSession() as client:
        passed = await asyncio.gather(*(work(client, cases) for _ in range(suite["policy"]["concurrency"])))
    return sum(passed)


Path("passed").write_text(str(uvloop.run(main())))
