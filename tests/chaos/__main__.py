"""`make chaos`: seeded faults against large runs, on two replicas of each service.

While calls are open, it kills each service, freezes an executor past its lease, restarts PostgreSQL in two
ways, kills NATS and wipes its store. A seed repeats the faults' order, but not their timing. It then checks:

- By the mock agent's own record: no attempt was sent twice, open calls stayed within the concurrency, each
  case got exactly N answers (unknown calls aside), and every call has its attempt, with the answer given.
- Whatever a caller read or had acknowledged is unchanged and stored once, and its only error was UNAVAILABLE.
- Every run seals, at most after a pause with its cause and a `resume --replace-unknown`.
- RunSettled reaches a subscriber, unless the store was wiped just then.
- The aggregates equal a rebuild, and the export verifies.
"""

import argparse
import asyncio
import os
import secrets
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import uvloop

from evalfacts.settings import SERVICES

# The small runs are there so that faults also strike as runs start, pause and seal.
_FULL = {"rounds": 12, "sizes": [10_000, 50], "replicas": dict.fromkeys(SERVICES, 2)}
_SHORT = {
    "rounds": 1,
    "sizes": [400],
    "replicas": {**dict.fromkeys(SERVICES, 1), "executor": 2},
    "longest_down_s": 0.5,
}


async def _trial(folder, **form):
    # The developer's own settings must not send calls or traces anywhere else.
    for name in list(os.environ):
        if name.startswith(("EVALFACTS_", "OTEL_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # read when gRPC is imported
    from tests.chaos.trial import run_trial

    # Like Ctrl-C, so that the servers are stopped.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    return await run_trial(folder, **form)


def main():
    parser = argparse.ArgumentParser(
        prog="make chaos", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--short", action="store_true", help="each fault once, against small runs")
    parser.add_argument("--rounds", type=int, choices=range(1, 101), metavar="1-100", help="of every fault")
    options = parser.parse_args()
    form = _SHORT if options.short else _FULL
    form = {**form, "seed": options.seed, "rounds": options.rounds or form["rounds"]}

    sys.stdout.reconfigure(line_buffering=True)
    # Not in TMPDIR, which may be too long for sockets.
    folder = Path(tempfile.mkdtemp(prefix="evalfacts-chaos-", dir="/tmp"))
    print(f"Seed {options.seed}. Logs and data are in {folder}, which stays if a check fails.")
    outcome = uvloop.run(_trial(folder, **form))
    for counts in (outcome.faults, outcome.counts):
        print("", *(f"{count:8,}  {name}" for name, count in sorted(counts.items())), sep="\n")
    if outcome.broken:
        print("", *outcome.broken[:30], sep="\n")
        sys.exit(f"FAILED: {len(outcome.broken):,} findings, with seed {options.seed}.")
    print(f"\nEvery check held over {outcome.faults.total()} faults, with seed {options.seed}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
