"""The other tools: their pinned versions, how each is installed, and how it is started."""

import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

SCRIPTS = Path(__file__).with_name("contestants")
TOOLS = Path(__file__).parents[1] / ".tools"


@dataclass(frozen=True)
class Peer:
    # The first is the tool itself, as `name==version`.
    packages: tuple[str, ...]
    script: str
    # The quickest of 8, 32 and 128 when calls take no time.
    concurrency: int
    environment: Mapping[str, str] = field(default_factory=dict)
    arguments: tuple[str, ...] = ()

    @property
    def folder(self) -> Path:
        return TOOLS / self.packages[0].replace("==", "-")

    @property
    def on_node(self) -> bool:
        return self.script.endswith(".mjs")

    def command(self, concurrency: int | None) -> list[str | Path]:
        job = [SCRIPTS / self.script, "suite.json", str(concurrency or self.concurrency), *self.arguments]
        return ["node", *job, self.folder] if self.on_node else [self.folder / "bin/python", *job]

    def install(self) -> None:
        marker, wanted = self.folder / "installed", " ".join(self.packages)
        if marker.exists() and marker.read_text() == wanted:
            return
        print(f"Installing {wanted}…", file=sys.stderr)
        if self.on_node:
            npm = ["npm", "install", "--silent", "--no-audit", "--ignore-scripts", "--prefix", self.folder]
            subprocess.run([*npm, *(package.replace("==", "@") for package in self.packages)], check=True)
        else:
            venv = ["uv", "venv", "--quiet", "--allow-existing", "--python", sys.executable, self.folder]
            subprocess.run(venv, check=True)
            install = ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", self.folder]
            subprocess.run([*install, *self.packages], check=True)
        marker.write_text(wanted)

    def obstacle(self, isolated: bool) -> str:
        """Why it cannot be run here, if it cannot."""
        if self.on_node and not isolated:
            return "it sends telemetry whatever it is told, and a network namespace cannot be made here"
        return "it needs Node.js and npm" if self.on_node and not shutil.which("npm") else ""


_AIOHTTP = "aiohttp==3.14.5"
_DEEPEVAL = ("deepeval==4.3.1", "openai==3.77.0", _AIOHTTP)
_QUIET_DEEPEVAL = {"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "DEEPEVAL_DISABLE_DOTENV": "1"}
_QUIET_PROMPTFOO = {
    f"PROMPTFOO_DISABLE_{part}": "1"
    for part in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION", "DEBUG_LOG", "ERROR_LOG")
}

PEERS = {
    "deepeval": Peer(_DEEPEVAL, "with_deepeval.py", 8, _QUIET_DEEPEVAL),
    "deepeval-stock": Peer(_DEEPEVAL, "with_deepeval.py", 8, _QUIET_DEEPEVAL, ("stock",)),
    # The last version that runs on Node.js 20.
    "promptfoo": Peer(("promptfoo==0.121.20",), "with_promptfoo.mjs", 32, _QUIET_PROMPTFOO),
    "pydantic-evals": Peer(("pydantic-evals==2.85.0", _AIOHTTP), "with_pydantic_evals.py", 8),
    "inspect": Peer(("inspect-ai==0.3.299", _AIOHTTP), "with_inspect.py", 8),
}
FASTEST = "deepeval"
