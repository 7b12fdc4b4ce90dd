"""Runs one job on evalfacts, on DeepEval and on a bare HTTP loop, and prints what each cost."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import job
from benchmarks.isolation import keep_only_loopback
from benchmarks.measure import Cost, measure
from evalfacts.local.session import stop
from evalfacts.settings import Settings

HERE = Path(__file__).parent
DEEPEVAL_VERSION = "4.3.1"
DEEPEVAL = HERE.parent / f".tools/deepeval-{DEEPEVAL_VERSION}"

# Each is run in an empty directory, and given the suite file.
CONTESTANTS = {
    "evalfacts": [Path(sys.executable).with_name("evalfacts"), "run", "--format", "json"],
    "deepeval": [DEEPEVAL / "bin/python", HERE / "contestants/with_deepeval.py"],
    "bare": [sys.executable, HERE / "contestants/bare_loop.py"],
}


def install_deepeval() -> None:
    if not (DEEPEVAL / "installed").exists():
        subprocess.run(["uv", "venv", "--quiet", "--clear", "--python", sys.executable, DEEPEVAL], check=True)
        install = ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", DEEPEVAL]
        subprocess.run([*install, f"deepeval=={DEEPEVAL_VERSION}", "aiohttp"], check=True)
        (DEEPEVAL / "installed").touch()


@contextmanager
def mock() -> Iterator[str]:
    command = [sys.executable, "-m", "benchmarks.mock"]
    with subprocess.Popen(command, cwd=HERE.parent, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def run(name: str, url: str, attempts: int) -> Cost:
    """Ends the benchmark unless the contestant did the whole job, and no more."""
    with tempfile.TemporaryDirectory(prefix="bench-") as temporary:
        folder = Path(temporary)
        (folder / "suite.json").write_text(json.dumps(job.suite(url, attempts)))
        settings = Settings(home=folder / "home", actor="bench")
        environment = {"PATH": os.environ["PATH"], "HOME": temporary, "EVALFACTS_HOME": str(settings.home)}
        command = [*CONTESTANTS[name], "suite.json"]
        finished, cost = measure(command, lambda: stop(settings), cwd=folder, env=environment)
        if finished.returncode:
            output = finished.stdout[-2000:] + finished.stderr[-2000:]
            sys.exit(f"{name} exited with {finished.returncode}:\n{output}")
        if name == "evalfacts":
            passed = sum(case["passed"] for case in json.loads(finished.stdout)["cases"])
        else:
            passed = int((folder / "passed").read_text())
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(f"{url}/counts", b"") as reply:
        calls = json.load(reply)
    if passed != attempts or calls != {"agent": attempts, "judge": attempts}:
        sys.exit(f"{name} did not do the job: {passed} of {attempts} attempts passed, with calls {calls}")
    return cost


def print_table(costs: dict[str, Cost], attempts: int) -> None:
    print(
        f"{'':10} {'seconds':>8} {'attempts/s':>11} {'× DeepEval':>11} {'CPU ms/attempt':>15} {'peak MB':>8}"
    )
    for name, cost in costs.items():
        ratio = f"{costs['deepeval'].seconds / cost.seconds:.1f}" if "deepeval" in costs else "-"
        print(
            f"{name:10} {cost.seconds:8.2f} {attempts / cost.seconds:11.0f} {ratio:>11}"
            f" {1000 * cost.cpu_seconds / attempts:15.2f} {cost.peak_bytes / 1e6:8.0f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument("--attempts", type=int, default=10_000)
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    arguments = parser.parse_args()
    if arguments.attempts < 1:
        parser.error("--attempts must be at least 1")
    if sys.platform != "linux":
        parser.error("memory and CPU can be measured on Linux only")
    if "deepeval" in arguments.only:
        install_deepeval()
    network = "loopback only" if keep_only_loopback() else "network not cut off (unshare is not allowed)"
    print(
        f"{arguments.attempts:,} attempts, start-up included; {len(os.sched_getaffinity(0))} cores; {network}"
    )
    costs = {}
    with mock() as url:
        for name in arguments.only:
            print(f"Running {name}…", file=sys.stderr)
            costs[name] = run(name, url, arguments.attempts)
    print_table(costs, arguments.attempts)


if __name__ == "__main__":
    main()
