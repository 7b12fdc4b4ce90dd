"""Times `evalfacts plan` on a large CSV of cases."""

import argparse
import csv
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.compare import CONTESTANTS, mock
from benchmarks.isolation import keep_only_loopback
from benchmarks.measure import measure
from evalfacts.local.session import stop
from evalfacts.settings import Settings

COMMAND = CONTESTANTS["evalfacts"][0]


def plan(url: str, folder: Path, rows: int, column: str, cell: str) -> tuple[float, float]:
    """Seconds and CPU seconds, from an empty home."""
    with (folder / "cases.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["input", column, "channel"])
        question = "Hello, how long do I have to return order {}, which I placed last week?"
        writer.writerows([question.format(row), cell.format(row), "web"] for row in range(rows))
    criteria = [{"id": "right", "check": {"contains": "{{expected}}"}}] if column == "expected" else []
    suite = {"agent": {"http": {"url": url}}, "criteria": criteria, "cases": "cases.csv"}
    (folder / "suite.json").write_text(json.dumps(suite))
    settings = Settings(home=folder / "home", actor="bench")
    finished, cost = measure(
        [COMMAND, "plan", "suite.json", "--format", "json"],
        lambda: stop(settings),
        cwd=folder,
        env={"PATH": os.environ["PATH"], "EVALFACTS_HOME": str(settings.home)},
    )
    if finished.returncode or json.loads(finished.stdout)["case_count"] != rows:
        sys.exit(f"{rows} cases were not planned:\n{finished.stdout[-2000:]}{finished.stderr[-2000:]}")
    return cost.seconds, cost.cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.case_files", description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    rows = parser.parse_args().rows
    keep_only_loopback()
    print(f"{rows:,} CSV rows to a plan, start-up included; {len(os.sched_getaffinity(0))} cores")
    print(f"{'each row has':24} {'seconds':>8} {'CPU':>8}  target")
    kinds = {
        "an expected value": ("expected", "{} days"),
        "a promptfoo assertion": ("__expected", "contains: {} days"),
    }
    with mock() as url:
        for name, (column, cell) in kinds.items():
            with tempfile.TemporaryDirectory(prefix="bench-") as folder:
                seconds, cpu = plan(url, Path(folder), rows, column, cell)
            print(f"{name:24} {seconds:8.1f} {cpu:8.1f}  under 15 s for 100,000", flush=True)


if __name__ == "__main__":
    main()
