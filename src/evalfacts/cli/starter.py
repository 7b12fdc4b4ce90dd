"""`init`."""

import shlex
from importlib.resources import files
from pathlib import Path

from evalfacts.cli import terminal
from evalfacts.cli.commands.options import Format
from evalfacts.client.files.text import new_file
from evalfacts.errors import invalid


async def init(path: Path, output: Format) -> None:
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise invalid(str(path), "the starter suite is YAML, so its name must end in .yaml or .yml")
    with new_file(path) as file:
        file.write(files(__package__).joinpath("starter.yaml").read_text(encoding="utf-8"))
    text = (
        f"Wrote {path}. Put in your agent's and your judge's addresses, then:\n"
        f"  evalfacts plan {shlex.quote(str(path))}"
    )
    terminal.print_result(output, {"path": str(path)}, text)
