"""A run against a real OpenAI-compatible server. `make test-real-model` runs it; `make test` does not.

The model is far too small to judge, which is the point: what it gets wrong must end as pending.
"""

import asyncio
import json
import os
import socket
from pathlib import Path

import pytest

from tests.support.waiting import until

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SERVER = Path(__file__).parents[2] / ".tools/real-model/bin/transformers"
N = 2

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
async def base_url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = tmp_path / "server.log"
    with log.open("wb") as output:
        server = await asyncio.create_subprocess_exec(
            *(
                SERVER,
                "serve",
                MODEL,
                "--host=127.0.0.1",
                f"--port={port}",
                "--device=cpu",
                "--dtype=float32",
            ),
            env={**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1"},
            stdout=output,
            stderr=output,
        )
    try:
        await until(lambda: server.returncode is not None or b"Uvicorn running" in log.read_bytes(), 900)
        assert server.returncode is None, log.read_text()
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        if server.returncode is None:
            server.kill()
            await server.wait()


async def test_a_tiny_model_answers_exactly_n_times_and_its_bad_judgments_are_pending(
    base_url, cli, tmp_path
):
    model = {"base_url": base_url, "model": MODEL, "params": {"max_tokens": 48}}
    suite = {
        "name": "real-model",
        "n": N,
        "agent": {"openai": model},
        "judge": {**model, "concurrency": 1},
        "policy": {"concurrency": 1},
        "criteria": [
            {"id": "has-words", "check": {"regex": r"\w+"}},
            {"id": "correct", "text": "The answer agrees with the expected answer."},
        ],
        "cases": [
            {"id": "france", "input": "What is the capital of France?", "expected": "Paris"},
            {"id": "sky", "input": "What colour is a clear sky by day?", "expected": "blue"},
        ],
    }
    (tmp_path / "suite.json").write_text(json.dumps(suite))

    run = await cli("run", "suite.json", "--format", "json")
    report = run.json()
    assert report["state"] == "sealed"
    assert [case["valid"] for case in report["cases"]] == [N, N]
    assert (tmp_path / "server.log").read_text().count("POST /v1/chat/completions") >= 2 * 2 * N

    attempts = (await cli("attempts", report["run_id"], "--format", "json")).json_lines()
    assert [attempt["outcome"] for attempt in attempts] == ["product"] * 2 * N
    for attempt in attempts:
        findings = {finding["requirement_id"]: finding for finding in attempt["reference_basis"]}
        assert findings["has-words"]["status"].lower() == "followed"
        assert findings["correct"]["status"].lower() == "pending"
        assert findings["correct"]["cause"]
        # The judge did answer, and what it said is kept.
        [evaluation] = (await cli("show", attempt["id"], "--format", "json")).json()["evaluations"]
        assert evaluation["calls"][-1]["http_status"] == 200
        assert json.loads(evaluation["calls"][-1]["raw_reply"])["choices"][0]["message"]["content"]
        # An answer that runs past `max_tokens` fails, whatever the judge says.
        finished = findings["completed"]["status"].lower() == "followed"
        assert attempt["result"] == ("pending" if finished else "fail")
    assert (report["result"], run.returncode) in (("pending", 3), ("fail", 1))
