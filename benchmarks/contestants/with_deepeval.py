"""The job on DeepEval, at its fastest: no cache, display or telemetry, and one shared HTTP client."""

import asyncio
import json
import os
import sys
from pathlib import Path

os.environ.update(DEEPEVAL_TELEMETRY_OPT_OUT="1", DEEPEVAL_DISABLE_DOTENV="1", DEEPEVAL_HOME=str(Path.cwd()))

import aiohttp
from deepeval import evaluate
from deepeval.evaluate.configs import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.metrics import ExactMatchMetric, GEval, PatternMatchMetric
from deepeval.models import DeepEvalBaseLLM
from deepeval.test_case import LLMTestCase, SingleTurnParams

CONCURRENCY = 8

suite = json.loads(Path(sys.argv[1]).read_bytes())
_, pattern, judged = suite["criteria"]
# `evaluate` runs on the current loop, so the agent's calls and the judge's can share a client.
loop = asyncio.new_event_loop()
asyncio.set_event_loop(loop)
client = aiohttp.ClientSession(loop=loop)


async def chat(endpoint, text):
    body = {"model": endpoint["model"], "messages": [{"role": "user", "content": text}]}
    async with client.post(f"{endpoint['base_url']}/chat/completions", json=body) as response:
        return (await response.json())["choices"][0]["message"]["content"]


class Judge(DeepEvalBaseLLM):
    def load_model(self):
        return self

    def get_model_name(self):
        return "judge"

    def generate(self, prompt, schema):
        return loop.run_until_complete(self.a_generate(prompt, schema))

    async def a_generate(self, prompt, schema):
        return schema.model_validate_json(await chat(suite["judge"], prompt))


async def ask_agent():
    cases, test_cases = iter(suite["cases"] * suite["n"]), []

    async def work():
        for case in cases:
            answer = await chat(suite["agent"]["openai"], case["input"])
            test_cases.append(
                LLMTestCase(input=case["input"], actual_output=answer, expected_output=case["expected"])
            )

    await asyncio.gather(*(work() for _ in range(suite["policy"]["concurrency"])))
    return test_cases


metrics = [
    ExactMatchMetric(),
    PatternMatchMetric(pattern["check"]["regex"]),
    # Given its steps, GEval makes one call an attempt and not two.
    GEval(
        judged["id"],
        [SingleTurnParams.INPUT, SingleTurnParams.ACTUAL_OUTPUT],
        evaluation_steps=[judged["text"]],
        model=Judge(),
    ),
]
results = evaluate(
    loop.run_until_complete(ask_agent()),
    metrics,
    async_config=AsyncConfig(max_concurrent=CONCURRENCY),
    display_config=DisplayConfig(show_indicator=False, print_results=False, inspect_after_run=False),
    cache_config=CacheConfig(write_cache=False, use_cache=False),
)
loop.run_until_complete(client.close())
Path("passed").write_text(str(sum(result.success for result in results.test_results)))
