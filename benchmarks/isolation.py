"""Cuts the benchmark off from the network, since peers may send telemetry whatever they are told."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

_INSIDE = "BENCH_HAS_OWN_NETWORK"
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def keep_only_loopback() -> bool:
    """Starts this program again in a network namespace of its own. Returns False where it may not."""
    if os.environ.get(_INSIDE):
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        return True
    unshare = ["unshare", "--net", *(["--map-current-user", "--keep-caps"] if os.geteuid() else [])]
    if shutil.which("unshare") and not subprocess.run([*unshare, "true"], capture_output=True).returncode:
        os.execvpe("unshare", [*unshare, sys.executable, *sys.orig_argv[1:]], {**os.environ, _INSIDE: "1"})
    return False
