"""Times `export`, `verify` and `purge` on a run with two checkers and a model judge."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import job
from benchmarks.compare import mock
from benchmarks.measure import measure
from evalfacts.local.session import stop
from evalfacts.settings import Settings

COMMAND = Path(sys.executable).with_name("evalfacts")
TARGET = " (target: 2,000)"
STEPS = [
    (["export", "latest", "--output", "run.zip"], TARGET),
    (["verify", "run.zip"], TARGET),
    (["purge", "latest", "--reason", "A benchmark."], ""),
]


def bench(url: str, attempts: int, folder: Path) -> None:
    options = {"cwd": folder, "env": {**os.environ, "EVALFACTS_HOME": str(folder / "home")}}
    (folder / "suite.json").write_text(json.dumps(job.suite(url, attempts)))
    subprocess.run([COMMAND, "run", "suite.json"], check=True, stdout=subprocess.DEVNULL, **options)
    digests = set()
    for arguments, target in STEPS:
        # The servers are up already, so CPU and memory are the command's own, with any services in it.
        finished, cost = measure([COMMAND, *arguments, "--format", "json"], lambda: None, **options)
        if finished.returncode:
            sys.exit(finished.stderr or finished.stdout)
        result = json.loads(finished.stdout)
        digests.add(result["digest"])
        if len(digests) > 1 or result.get("attempts", attempts) != attempts:
            sys.exit(f"{arguments[0]} did not do the job: {result}")
        print(
            f"{attempts:,} attempts: {arguments[0]}: {attempts / cost.seconds:,.0f} attempts/s{target},"
            f" {1000 * cost.cpu_seconds / attempts:.2f} ms of CPU each, peak {cost.peak_bytes / 1e6:.0f} MB",
            flush=True,
        )
    print(f"{attempts:,} attempts: the bundle has {(folder / 'run.zip').stat().st_size / 1e6:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.audit", description=__doc__)
    parser.add_argument("--attempts", type=int, nargs="+", default=[10_000, 100_000])
    with mock() as url:
        for attempts in parser.parse_args().attempts:
            with tempfile.TemporaryDirectory(prefix="bench-") as folder:
                try:
                    bench(url, attempts, Path(folder))
                finally:
                    stop(Settings(home=Path(folder, "home"), actor="bench"))


if __name__ == "__main__":
    main()
