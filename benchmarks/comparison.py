"""Times the comparison of two large runs, with many attempts to a case and with one."""

import argparse
import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.logs import COMMAND, show
from evalfacts.local.session import connect, stop
from evalfacts.settings import Settings
from evalfacts.v1.compare_pb2 import CompareRunsRequest

SUITE = {
    "name": "comparison",
    "agent": {"recorded": "log.jsonl"},
    "criteria": [{"id": "right", "check": {"contains": "30 days"}}],
}


def make_run(options: dict, cases: int, n: int, pass_rate: float) -> tuple[str, int]:
    """Returns its id and its passes."""
    chance, passes = random.Random(pass_rate), 0
    with (options["cwd"] / "log.jsonl").open("w") as file:
        for number in range(cases * n):
            passes += (passed := chance.random() < pass_rate)
            answer = f"Order {number} can be returned within {30 if passed else 14} days."
            row = {"case_id": f"case-{number // n}", "input": "How long do I have?", "answer": answer}
            file.write(json.dumps(row) + "\n")
    finished = subprocess.run([COMMAND, "run", "suite.json", "--format", "json"], **options)
    if finished.returncode > 1:
        sys.exit(f"evalfacts exited with {finished.returncode}:\n{finished.stderr[-2000:]}")
    return json.loads(finished.stdout)["run_id"], passes


async def over_the_api(settings: Settings, baseline: str, run: str, delta: float) -> float:
    """Ends the benchmark unless the result is right. The first call of the process imports SciPy."""
    async with connect(settings, work=False) as session:
        start = time.perf_counter()
        request = CompareRunsRequest(baseline_run_id=baseline, run_id=run)
        comparison = await session.api.aggregator.CompareRuns(request)
        seconds = time.perf_counter() - start
    if abs(comparison.estimate.delta - delta) > 1e-9:
        sys.exit(f"the difference is {delta}, but the comparison gives {comparison.estimate.delta}")
    return seconds


async def measure_shape(settings: Settings, options: dict, cases: int, n: int) -> None:
    (baseline, before), (run, after) = (make_run(options, cases, n, rate) for rate in (0.8, 0.7))
    seconds = await over_the_api(settings, baseline, run, (after - before) / (cases * n))
    show(f"{cases:,} cases × {n}: seconds for CompareRuns", f"{seconds:.2f}", "under 2")
    start = time.perf_counter()
    if subprocess.run([COMMAND, "compare", baseline, run], **options).returncode > 1:  # noqa: ASYNC221
        sys.exit("evalfacts compare failed")
    show("  and for the command, start-up included", f"{time.perf_counter() - start:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.comparison", description=__doc__)
    parser.add_argument("--attempts", type=int, default=100_000, help="in each run")
    attempts = parser.parse_args().attempts
    if attempts < 10:
        parser.error("--attempts must be at least 10")
    print(f"Two runs of {attempts:,} attempts; {len(os.sched_getaffinity(0))} cores", flush=True)
    with tempfile.TemporaryDirectory(prefix="bench-") as temporary, asyncio.Runner() as runner:
        folder = Path(temporary)
        (folder / "suite.json").write_text(json.dumps(SUITE))
        settings = Settings(home=folder / "home", actor="bench")
        environment = {"PATH": os.environ["PATH"], "EVALFACTS_HOME": str(settings.home)}
        options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
        show("", "measured", "target")
        try:
            for n in (1, 10):
                runner.run(measure_shape(settings, options, attempts // n, n))
        finally:
            stop(settings)


if __name__ == "__main__":
    main()
