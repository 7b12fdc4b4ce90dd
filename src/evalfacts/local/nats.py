"""The local stack's nats-server. It cannot use a unix socket, so it is on loopback behind a token."""

import json
import os
import socket
from pathlib import Path

from evalfacts.local.daemon import Daemon
from evalfacts.local.programs import find_nats


class Nats(Daemon):
    name = "nats"

    @property
    def folder(self) -> Path:
        return self.root / "nats"

    def url(self) -> str:
        port, token = self._access()
        return f"nats://{token}@127.0.0.1:{port}"

    def is_ready(self) -> bool:
        # The server writes this file once it is listening.
        return self.is_running() and any(self.folder.glob("*.ports"))

    def start(self) -> None:
        program = find_nats()
        self.folder.mkdir(exist_ok=True)
        for path in self.folder.glob("*.ports"):
            path.unlink()
        try:
            # Running commands find a restarted server again by the port and token that it had.
            port, token = self._access()
            _free_port(port)
        except (OSError, ValueError):
            port, token = _free_port(0), os.urandom(24).hex()
        config = {
            "host": "127.0.0.1",
            "port": port,
            "authorization": {"token": token},
            "jetstream": {"store_dir": "."},
            "ports_file_dir": ".",
        }
        (self.folder / "nats.conf").write_text(json.dumps(config, indent=2) + "\n")
        self.launch([program, "--config", "nats.conf"], cwd=self.folder)

    def _access(self) -> tuple[int, str]:
        config = json.loads((self.folder / "nats.conf").read_bytes())
        return config["port"], config["authorization"]["token"]


def _free_port(wanted: int) -> int:
    """Any free port for 0. Raises OSError if the wanted one is taken."""
    with socket.create_server(("127.0.0.1", wanted)) as listener:
        return int(listener.getsockname()[1])
