"""Times a rejudge in which only checkers run, and one override until it is in the report."""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import job
from benchmarks.compare import mock
from benchmarks.measure import measure
from evalfacts.local.session import connect, stop
from evalfacts.settings import Settings
from evalfacts.v1.aggregator_pb2 import GetReportRequest, ListAttemptResultsRequest
from evalfacts.v1.judge_pb2 import STATUS_VIOLATED, Override, OverrideJudgmentsRequest

COMMAND = Path(sys.executable).with_name("evalfacts")
OVERRIDES = 20


async def override_ms(settings: Settings) -> list[float]:
    async with connect(settings, work=False) as session:
        api, times = session.api, []
        request = ListAttemptResultsRequest(run_id="latest", page_size=OVERRIDES)
        for done, attempt in enumerate((await api.aggregator.ListAttemptResults(request)).attempts, start=1):
            one = Override(
                attempt_id=attempt.attempt_id, criterion_id="polite", status=STATUS_VIOLATED, reason="Curt."
            )
            start = time.perf_counter()
            await api.judge.OverrideJudgments(OverrideJudgmentsRequest(run_id="latest", overrides=[one]))
            report = await api.aggregator.GetReport(GetReportRequest(run_id="latest"))
            times.append(1000 * (time.perf_counter() - start))
            if report.failed != done:
                sys.exit(f"{done} overrides were made, and the report shows {report.failed}")
        return times


def bench(url: str, attempts: int, folder: Path, settings: Settings) -> None:
    options = {
        "cwd": folder,
        "env": {**os.environ, "EVALFACTS_HOME": str(settings.home), "EVALFACTS_ACTOR": settings.actor},
    }
    suite = job.suite(url, attempts)
    exact, pattern, polite = suite.pop("criteria")
    # Only the attempts that will be overridden have a rule for the model, and only --all asks it again.
    for case in suite["cases"][: OVERRIDES // suite["n"]]:
        case["criteria"] = [polite]
    (folder / "suite.json").write_text(json.dumps({**suite, "criteria": [exact, pattern]}))
    subprocess.run([COMMAND, "run", "suite.json"], check=True, stdout=subprocess.DEVNULL, **options)

    times = asyncio.run(override_ms(settings))
    median, slowest = statistics.median(times), max(times)
    print(
        f"{attempts:,} attempts: one override, median {median:.0f} ms, slowest {slowest:.0f} ms (target: 200)"
    )

    # Each rejudge flips nearly every verdict, which is the most that its report can have to count.
    never = {**pattern, "check": {"regex": r"\d+ weeks"}}
    for name, criteria, flags, failed, calls in [
        ("one checker changed", [exact, never], [], attempts, 0),
        ("every checker run again", [exact, pattern], ["--all"], len(times), len(times)),
    ]:
        (folder / "suite.json").write_text(json.dumps({**suite, "criteria": criteria}))
        command = [COMMAND, "rejudge", "latest", "--suite", "suite.json", *flags, "--format", "json"]
        # The servers are up already, so the memory is the command's own, with the four services in it.
        finished, cost = measure(command, lambda: None, **options)
        report = json.loads(finished.stdout or sys.exit(finished.stderr))
        if (report["decided"], report["failed"], report["changes"]["calls_made"]) != (
            attempts,
            failed,
            calls,
        ):
            sys.exit(f"The rejudge did not do the job: {report['reason']}")
        print(
            f"{attempts:,} attempts: {name}: {attempts / cost.seconds:,.0f} attempts/s (target: 2,000),"
            f" {1000 * cost.cpu_seconds / attempts:.2f} ms of CPU each, peak {cost.peak_bytes / 1e6:.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rejudge", description=__doc__)
    parser.add_argument("--attempts", type=int, nargs="+", default=[10_000, 100_000])
    with mock() as url:
        for attempts in parser.parse_args().attempts:
            with tempfile.TemporaryDirectory(prefix="bench-") as folder:
                settings = Settings(home=Path(folder, "home"), actor="bench")
                try:
                    bench(url, attempts, Path(folder), settings)
                finally:
                    stop(settings)


if __name__ == "__main__":
    main()
