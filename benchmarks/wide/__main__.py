"""Times every command, client call, RPC and page at sizes S and 10 S. Exits 1 if any is flagged."""

import argparse
import asyncio
import re
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from benchmarks.full import require_disk
from benchmarks.isolation import keep_only_loopback
from benchmarks.measure import adopt_daemons
from benchmarks.mock import mock
from benchmarks.wide.growth import LIMIT, Trial, try_step
from benchmarks.wide.scene import staged
from benchmarks.wide.shapes import SHAPES, Shape
from benchmarks.wide.steps import Step, all_steps, without_a_recipe

# The attempts that a shape leaves in its database, at most.
STORED_ATTEMPTS = 1_000_000


def try_steps(
    sizes: Sequence[Shape], steps: Sequence[Step], url: str, runner: asyncio.Runner, by: str, verbose: bool
) -> dict[str, Trial]:
    """The sizes are served side by side, so that a step's readings follow each other."""
    trials = {}
    with ExitStack() as stack:
        scenes = [stack.enter_context(staged(shape, url, runner)) for shape in (Shape(), *sizes)]
        for step in steps:
            start = time.monotonic()
            tiny, small, large = (partial(step.take, scene) for scene in scenes)
            trials[step.name] = trial = try_step(tiny, small, large, by)
            if verbose:
                readings = " | ".join(
                    " ".join(f"{getattr(each, by):.2f}" for each in size) for size in vars(trial).values()
                )
                spent = time.monotonic() - start
                print(f"{spent:7.1f} s  {step.name}: {readings}  {trial.failure}".rstrip(), file=sys.stderr)
    return trials


def print_table(trials: dict[str, Trial], by: str, rows: int) -> int:
    """Those that are flagged, those that were taken again, and the slowest. Returns how many are flagged."""

    def rank(name: str) -> tuple[bool, bool, float]:
        return trials[name].flagged(by), len(trials[name].large) > 1, trials[name].costs(by)[-1]

    names = sorted(trials, key=rank, reverse=True)
    notable = sum(any(rank(name)[:2]) for name in names)
    print(f"{'':46}{'seconds':>16}{'CPU seconds':>16}{'growth':>7}{'peak MB':>12}{'growth':>7}")
    for name in names[: notable + rows] if rows else names:
        print(f"{'!' if trials[name].flagged(by) else ' '} {name[:44]:44}{_cells(trials[name], by)}".rstrip())
    flagged, again = (sum(rank(name)[place] for name in names) for place in (0, 1))
    print(f"{len(names)} steps, of which {again} were taken again", end=" ")
    print(f"and {flagged} failed or grew more than {LIMIT} times")
    return flagged


def _cells(trial: Trial, by: str) -> str:
    def costs(measure: str, form: str) -> str:
        return "".join(format(cost, form) for cost in trial.costs(measure)[1:])

    def growth(measure: str) -> str:
        return f"{trial.growth(measure):7.1f}" if trial.tiny else f"{'-':>7}"

    rounds = len(trial.large)
    again = f"taken {rounds} times; growth {trial.first_round.growth(by):.1f} at first" * (rounds > 1)
    return (
        f"{costs('seconds', '8.2f')}{costs('cpu_seconds', '8.2f')}{growth(by)}"
        f"{costs('megabytes', '6.0f')}{growth('megabytes')}  {trial.failure or again}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wide", description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--scale", type=float, default=1, help="the share of full size, such as 0.1")
    parser.add_argument("--steps", type=re.compile, default="", help="a pattern for their names")
    parser.add_argument(
        "--by", choices=["seconds", "cpu_seconds"], default="seconds", help="the time to judge"
    )
    parser.add_argument("--rows", type=int, default=10, help="of the slowest steps; 0 for all")
    parser.add_argument(
        "--verbose", action="store_true", help="tell each step's time with its set-up, and its readings"
    )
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
        for name in arguments.shapes:
            sizes = [SHAPES[name](arguments.scale, size) for size in (0.1, 1)]
            grown = [(key, value, getattr(sizes[1], key)) for key, value in vars(sizes[0]).items()]
            words = ", ".join(f"{key} {a:,} and {b:,}" for key, a, b in grown if a != b)
            print(f"\n{name}: {words}; {sizes[1].attempts:,} attempts a run", flush=True)
            chosen = [step for step in steps if re.search(sizes[1].steps, step.name)]
            start = time.monotonic()
            trials = try_steps(sizes, chosen, url, runner, arguments.by, arguments.verbose)
            flagged += print_table(trials, arguments.by, arguments.rows)
            print(f"It took {(time.monotonic() - start) / 60:.1f} minutes", flush=True)
    sys.exit(bool(flagged))


if __name__ == "__main__":
    main()
