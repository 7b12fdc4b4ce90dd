"""Runs one job on evalfacts, on its fastest peer and on a bare HTTP loop, and prints what each cost."""

import argparse
import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

from benchmarks import job
from benchmarks.home import COMMAND, Home, empty_home
from benchmarks.isolation import can_isolate, keep_only_loopback
from benchmarks.measure import Cost, measure
from benchmarks.mock import mock, take_counts
from benchmarks.peers import FASTEST, PEERS, SCRIPTS

# Those that are not peers. Each is run in a directory that has the suite file.
CONTESTANTS = {
    "evalfacts": [COMMAND, "run", "--format", "json", "suite.json"],
    "bare": [sys.executable, SCRIPTS / "bare_loop.py", "suite.json", str(job.CONCURRENCY)],
}


def prepare(names: Sequence[str]) -> list[str]:
    """Installs the peers among them, and then leaves the network. Returns those that can be run."""
    if sys.platform != "linux":
        sys.exit("Memory and CPU can be measured on Linux only.")
    obstacles = {name: PEERS[name].obstacle(can_isolate()) if name in PEERS else "" for name in names}
    for name in names:
        if name in PEERS and not obstacles[name]:
            PEERS[name].install()
    network = "loopback only" if keep_only_loopback() else "network not cut off (unshare is not allowed)"
    print(f"{len(os.sched_getaffinity(0))} cores; {network}; times include start-up", flush=True)
    for name in filter(obstacles.get, names):
        print(f"Skipping {name}: {obstacles[name]}.")
    return [name for name in names if not obstacles[name]]


def run_in(
    home: Home,
    name: str,
    url: str,
    attempts: int,
    concurrency: int | None = None,
    *,
    stop: bool = True,
    memory: bool = True,
) -> Cost:
    """Ends the benchmark unless the contestant did the whole job, and no more."""
    suite = job.suite(url, attempts, concurrency or job.CONCURRENCY)
    (home.folder / "suite.json").write_text(json.dumps(suite))
    peer = PEERS.get(name)
    finished, cost = measure(
        peer.command(concurrency) if peer else CONTESTANTS[name],
        home.stop if stop else lambda: None,
        memory=memory,
        cwd=home.folder,
        env={**home.environment, **(peer.environment if peer else {})},
    )
    if finished.returncode:
        output = finished.stdout[-2000:] + finished.stderr[-2000:]
        sys.exit(f"{name} exited with {finished.returncode}:\n{output}")
    if name == "evalfacts":
        passed = sum(case["passed"] for case in json.loads(finished.stdout)["cases"])
    else:
        passed = int((home.folder / "passed").read_text())
    calls = take_counts(url)
    if passed != attempts or calls != {"agent": attempts, "judge": attempts}:
        sys.exit(f"{name} did not do the job: {passed} of {attempts} attempts passed, with calls {calls}")
    return cost


def run(name: str, url: str, attempts: int, concurrency: int | None = None, *, memory: bool = True) -> Cost:
    print(f"Running {name}…", file=sys.stderr)
    with empty_home() as home:
        return run_in(home, name, url, attempts, concurrency, memory=memory)


def median(costs: Sequence[Cost]) -> Cost:
    """By time, with the most memory that any of them showed."""
    middle = sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]
    return replace(middle, peak_bytes=max(cost.peak_bytes for cost in costs))


def fastest_peer(costs: Mapping[str, Cost]) -> str | None:
    return min(costs.keys() & PEERS.keys(), key=lambda name: costs[name].seconds, default=None)


def print_table(costs: Mapping[str, Cost], attempts: int) -> None:
    fastest = fastest_peer(costs)
    print(
        f"{'':22} {'seconds':>8} {'attempts/s':>11} {'× fastest peer':>15} {'CPU ms each':>12} {'peak MB':>8}"
    )
    for name, cost in costs.items():
        ratio = f"{costs[fastest].seconds / cost.seconds:.2f}" if fastest else "-"
        print(
            f"{name:22} {cost.seconds:8.2f} {attempts / cost.seconds:11.1f} {ratio:>15}"
            f" {1000 * cost.cpu_seconds / attempts:12.2f} {cost.peak_bytes / 1e6:8.0f}",
            flush=True,
        )


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument("--attempts", type=positive, default=10_000)
    parser.add_argument(
        "--only", nargs="+", choices=[*CONTESTANTS, *PEERS], default=["evalfacts", FASTEST, "bare"]
    )
    parser.add_argument("--concurrency", type=positive, help="in place of each tool's own")
    parser.add_argument("--rounds", type=positive, default=5, help="each tool runs once in each")
    arguments = parser.parse_args()
    names = prepare(arguments.only)
    with mock() as url:
        # In turns, since a shared machine's speed drifts. Reading memory takes CPU, so only one round does.
        rounds = [
            {
                name: run(name, url, arguments.attempts, arguments.concurrency, memory=not number)
                for name in names
            }
            for number in range(arguments.rounds)
        ]
    print(f"{arguments.attempts:,} attempts, from an empty home; the median of {len(rounds)} rounds")
    costs = {name: median([each[name] for each in rounds]) for name in names}
    print_table(costs, arguments.attempts)
    if (peer := fastest_peer(costs)) and "evalfacts" in costs:
        ratios = (f"{each[peer].seconds / each['evalfacts'].seconds:.2f}" for each in rounds)
        print(f"evalfacts against {peer}, round by round: {', '.join(ratios)}")


if __name__ == "__main__":
    main()
