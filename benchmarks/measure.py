"""What a command costs, with every process that it starts, daemons included. Linux only."""

import ctypes
import resource
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    # Proportional set size: memory that processes share is counted once.
    peak_bytes: int
    # The same without PostgreSQL and NATS.
    peak_bytes_of_services: int


def measure(
    command: Sequence[str | Path], stop_daemons: Callable[[], object], *, memory: bool = True, **options
) -> tuple[subprocess.CompletedProcess, Cost]:
    """The clock stops when the command ends. CPU is counted until its daemons have stopped too."""
    adopt_daemons()
    others = set(psutil.Process().children())
    samples, ended = [(0, 0)], threading.Event()

    def started() -> list[psutil.Process]:
        new = [child for child in psutil.Process().children() if child not in others]
        return [*new, *(process for child in new for process in _descendants(child))]

    def sample() -> None:
        # Often at first, for short jobs; then seldom, since sampling takes CPU from the contestant.
        while not ended.wait(min(0.25 * len(samples), 1.5)):
            sizes = [_memory(process) for process in started()]
            samples.append((sum(size for size, _ in sizes), sum(size for size, ours in sizes if ours)))

    if memory:
        threading.Thread(target=sample, daemon=True).start()
    cpu_before, start = children_cpu(), time.perf_counter()
    try:
        finished = subprocess.run(command, capture_output=True, text=True, **options)
        seconds = time.perf_counter() - start
    finally:
        ended.set()
        stop_daemons()
    psutil.wait_procs(started(), timeout=30)
    return finished, Cost(seconds, children_cpu() - cpu_before, *map(max, zip(*samples, strict=True)))


def adopt_daemons() -> None:
    """Daemons then become our children, and so their CPU time is added to ours."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _descendants(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return process.children(recursive=True)
    return []


def _memory(process: psutil.Process) -> tuple[int, bool]:
    with suppress(psutil.NoSuchProcess):
        return process.memory_full_info().pss, process.name() not in ("postgres", "nats-server")
    return 0, False


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
