"""What one step costs, in every process that works for it. Linux only."""

import re
import select
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.measure import children_cpu


@dataclass(frozen=True)
class Reading:
    seconds: float = 0
    cpu_seconds: float = 0
    # The command's peak, and how far the step raised the services' memory.
    megabytes: float = 0
    failure: str = ""


def read(action: Callable[[], object], server: subprocess.Popen, folder: Path) -> Reading:
    """`folder` tells this server's daemons from those of the others."""
    # This sets the peak back to what is in use now.
    with suppress(OSError):
        Path(f"/proc/{server.pid}/clear_refs").write_text("5")
    memory, others = _peak_bytes(server.pid), _cpu_of_others(folder)
    own, start = time.process_time(), time.perf_counter()
    result = action()
    seconds, own = time.perf_counter() - start, time.process_time() - own
    peak = max(0, _peak_bytes(server.pid) - memory) + (result if isinstance(result, int) else 0)
    return Reading(seconds, max(0, _cpu_of_others(folder) - others) + own, peak / 1e6)


def watch_memory(process: subprocess.Popen, patience_s: float) -> int:
    """Its peak bytes, once it has ended or, if its output is piped, has printed something."""
    peak, deadline = 0, time.monotonic() + patience_s
    while process.poll() is None:
        peak = max(peak, _peak_bytes(process.pid))
        if select.select([process.stdout] if process.stdout else [], [], [], 0.01)[0]:
            break
        if time.monotonic() > deadline:
            process.kill()
            raise TimeoutError
    return peak


def _peak_bytes(pid: int) -> int:
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return 1024 * int(found[1])
    return 0


def _cpu_of_others(folder: Path) -> float:
    """Of this process's children that have ended, and of those that work in the folder, with theirs."""
    seconds = children_cpu()
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            if Path(child.cwd()).is_relative_to(folder.resolve()):
                for process in (child, *child.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        seconds += sum(process.cpu_times()[:4])
    return seconds
