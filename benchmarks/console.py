"""Times every page of the console, and weighs it, with two large runs loaded."""

import argparse
import asyncio
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
from yarl import URL

from benchmarks import job
from benchmarks.compare import CONTESTANTS, mock
from evalfacts.local.session import stop
from evalfacts.settings import Settings

COMMAND = CONTESTANTS["evalfacts"][0]
TARGET_MS, TARGET_KB = 300, 500
REPEATS = 5


def make_run(url: str, attempts: int, wrong_every: int, options: dict) -> str:
    """Some cases expect another answer, so that there are failures, red lines and clusters to show."""
    suite = {**job.suite(url, attempts), "red_flag_types": ["RISK"]}
    rule = {"id": "no-order", "check": {"not_regex": rf"order \d*0{wrong_every}\?"}}
    suite["criteria"].append({**rule, "critical": True, "red_flag_type": "RISK"})
    for case in suite["cases"][::wrong_every]:
        case["expected"], case["tags"] = "Something else.", ["hard"]
    (options["cwd"] / "suite.json").write_text(json.dumps(suite))
    command = [COMMAND, "run", "suite.json", "--format", "json"]
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    report = json.loads(finished.stdout or sys.exit(finished.stderr))
    if report["decided"] != attempts:
        sys.exit(f"The run did not finish: {report['reason']}")
    return report["run_id"]


async def time_pages(console: URL, baseline: str, run: str) -> None:
    async with aiohttp.ClientSession(
        console.origin(), cookie_jar=aiohttp.CookieJar(unsafe=True), raise_for_status=True
    ) as client:

        async def measure(name: str, path: str) -> str:
            times = []
            for _ in range(1 + REPEATS):
                start = time.perf_counter()
                body = await (await client.get(path)).read()
                times.append(1000 * (time.perf_counter() - start))
            first, later, size = times[0], statistics.median(times[1:]), len(body) / 1000
            missed = "  over" * (max(first, later) > TARGET_MS or size > TARGET_KB)
            print(f"{name:24} {first:9,.0f} {later:9,.0f} {size:6,.0f}{missed}", flush=True)
            return body.decode()

        await client.get(console.with_path("/compare", keep_query=True).relative())
        print(f"{'':24} {'first ms':>9} {'later ms':>9} {'kB':>6}")
        print(f"{'target':24} {TARGET_MS:9} {TARGET_MS:9} {TARGET_KB:6}")
        await measure("runs", "/")
        attempt = re.findall(r'/attempts/\w+(?=")', await measure("run", f"/runs/{run}"))[0]
        judgment = re.findall(r"/attempts/\w+/judgments/\w+", await measure("attempt", attempt))[0]
        await measure("judgment", judgment)
        for tab in ("attempts", "clusters", "review", "calibration", "plan"):
            await measure(tab, f"/runs/{run}/{tab}")
        # A filter that matches nothing reads the most.
        for query in ("result=fail", "tag=absent", "text=absent", "result=not+counted"):
            await measure(f"  {query}", f"/runs/{run}/attempts?{query}")
        await measure("compare", f"/compare?baseline={baseline}&run={run}")
        await measure("catalog", "/catalog")
        await measure("catalog, cases", "/catalog/suite?suite=bench&kind=case")
        await measure("catalog, suite's diff", "/catalog/item?suite=bench")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.console", description=__doc__)
    parser.add_argument("--attempts", type=int, default=100_000)
    attempts = parser.parse_args().attempts
    print(f"{attempts:,} attempts in each run; {len(os.sched_getaffinity(0))} cores", flush=True)
    with mock() as url, tempfile.TemporaryDirectory(prefix="bench-") as folder:
        settings = Settings(home=Path(folder, "home"), actor="bench")
        options = {
            "cwd": Path(folder),
            "env": {"PATH": os.environ["PATH"], "EVALFACTS_HOME": str(settings.home)},
        }
        try:
            runs = [make_run(url, attempts, wrong_every, options) for wrong_every in (7, 5)]
            command = [COMMAND, "up", "--web-port", "0", "--format", "json"]
            with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as up:
                try:
                    asyncio.run(time_pages(URL(json.loads(up.stdout.readline())["console"]), *runs))
                finally:
                    up.terminate()
        finally:
            stop(settings)


if __name__ == "__main__":
    main()
