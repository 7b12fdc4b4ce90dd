"""Times every command, client call, RPC and page at sizes S and 10 S. Exits 1 if any is flagged."""

import argparse
import asyncio
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace

from benchmarks.full import require_disk
from benchmarks.isolation import keep_only_loopback
from benchmarks.measure import adopt_daemons
from benchmarks.mock import mock
from benchmarks.wide.growth import LIMIT, growth
from benchmarks.wide.meter import Reading, read
from benchmarks.wide.scene import staged
from benchmarks.wide.shapes import SHAPES, Shape
from benchmarks.wide.steps import Failed, Step, all_steps, without_a_recipe
from evalfacts.errors import Refused

Readings = dict[str, Reading]
# The attempts that a shape leaves in its database, at most.
STORED_ATTEMPTS = 1_000_000


def take_readings(
    shape: Shape, steps: Sequence[Step], url: str, runner: asyncio.Runner, verbose: bool
) -> Readings:
    readings = {}
    with staged(shape, url, runner) as scene:
        for step in steps:
            try:
                first, *others = (read(step.prepare(scene), scene.server) for _ in range(step.tries))
                quickest = min([first, *others], key=lambda reading: reading.seconds)
                reading = replace(quickest, megabytes=first.megabytes)
            except (Failed, Refused, OSError, subprocess.CalledProcessError) as error:
                reading = Reading(failure=" ".join(str(error).split()) or "timed out")
            readings[step.name] = reading
            if verbose:
                print(
                    f"{reading.seconds:8.2f} {reading.cpu_seconds:8.2f}  {step.name}  {reading.failure}",
                    file=sys.stderr,
                )
    return readings


def print_table(floor: Readings, small: Readings, large: Readings, by: str, rows: int) -> int:
    """Those that are flagged, and then the slowest. Returns how many are flagged."""

    def badness(name: str) -> tuple[float, float]:
        worst = max(growth(measure, floor[name], small[name], large[name]) for measure in (by, "megabytes"))
        failed = small[name].failure or large[name].failure
        return float("inf") if failed else worst * (worst > LIMIT), getattr(large[name], by)

    names = sorted(large, key=badness, reverse=True)
    flagged = sum(badness(name)[0] > 0 for name in names)
    print(f"{'':46}{'seconds':>16}{'CPU seconds':>16}{'growth':>7}{'peak MB':>12}{'growth':>7}")
    for name in names[: flagged + rows] if rows else names:
        three = _, before, after = floor[name], small[name], large[name]
        print(
            f"{'!' if badness(name)[0] else ' '} {name[:44]:44}{before.seconds:8.2f}{after.seconds:8.2f}"
            f"{before.cpu_seconds:8.2f}{after.cpu_seconds:8.2f}{growth(by, *three):7.1f}"
            f"{before.megabytes:6.0f}{after.megabytes:6.0f}{growth('megabytes', *three):7.1f}"
            f"  {after.failure or before.failure}".rstrip()
        )
    print(f"{len(names)} steps, of which {flagged} failed or grew more than {LIMIT} times", flush=True)
    return flagged


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wide", description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--scale", type=float, default=1, help="the share of full size, such as 0.1")
    parser.add_argument("--steps", type=re.compile, default="", help="a pattern for their names")
    parser.add_argument(
        "--by", choices=["seconds", "cpu_seconds"], default="seconds", help="the time to judge"
    )
    parser.add_argument("--rows", type=int, default=10, help="besides those that are flagged; 0 for all")
    parser.add_argument("--verbose", action="store_true", help="tell each reading as it is taken")
    arguments = parser.parse_args()
    if not 0 < arguments.scale <= 10 or arguments.rows < 0:
        parser.error("--scale must be above 0 and at most 10, and --rows at least 0")
    if not (steps := [step for step in all_steps() if arguments.steps.search(step.name)]):
        parser.error("no step matches --steps")
    require_disk(int(STORED_ATTEMPTS * arguments.scale))
    keep_only_loopback()
    adopt_daemons()
    if missing := without_a_recipe():
        print(f"! Not timed, for want of a recipe: {', '.join(missing)}")
    flagged = len(missing)
    with mock() as url, asyncio.Runner() as runner:
        floor = take_readings(Shape(), steps, url, runner, arguments.verbose)
        for name in arguments.shapes:
            sizes = [SHAPES[name](arguments.scale, size) for size in (0.1, 1)]
            grown = [(key, value, getattr(sizes[1], key)) for key, value in vars(sizes[0]).items()]
            words = ", ".join(f"{key} {a:,} and {b:,}" for key, a, b in grown if a != b)
            print(f"\n{name}: {words}; {sizes[1].attempts:,} attempts a run", flush=True)
            chosen = [step for step in steps if re.search(sizes[1].steps, step.name)]
            small, large = (take_readings(size, chosen, url, runner, arguments.verbose) for size in sizes)
            flagged += print_table(floor, small, large, arguments.by, arguments.rows)
    sys.exit(bool(flagged))


if __name__ == "__main__":
    main()
