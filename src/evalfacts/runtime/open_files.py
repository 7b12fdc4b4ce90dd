"""Each open call holds a socket, and a shell often allows a process only 256 or 1,024 open files."""

import resource

# For the database, gRPC, NATS and files.
_RESERVED = 128


def affordable_calls(wanted: int, workers: int) -> int:
    """Raises the limit as far as is needed and allowed. Returns the calls that each worker may have open."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = _RESERVED + workers * wanted
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return wanted
    soft = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return max(1, (soft - _RESERVED) // workers)
