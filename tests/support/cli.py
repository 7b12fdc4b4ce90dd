"""Runs the installed command as a user would."""

import asyncio
import json
import os
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

COMMAND = Path(sys.executable).with_name("evalfacts")


@dataclass
class Finished:
    returncode: int
    stdout: str
    stderr: str

    def json(self):
        assert self.stdout, f"exit status {self.returncode} and no output: {self.stderr}"
        return json.loads(self.stdout)

    def json_lines(self):
        return [json.loads(line) for line in self.stdout.split("\n") if line]


class Cli:
    def __init__(self, environment, cwd):
        self.environment = environment
        self.cwd = cwd
        self._processes = []

    async def __call__(self, *arguments, **options):
        return await self.finish(await self.start(*arguments, **options))

    async def start(self, *arguments, cwd=None, env=None, program=COMMAND):
        """An asyncio process with piped output, which leads a process group of its own."""
        process = await asyncio.create_subprocess_exec(
            program,
            *map(str, arguments),
            cwd=cwd or self.cwd,
            env={
                **os.environ,
                **self.environment,
                **{name: str(value) for name, value in (env or {}).items()},
            },
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        self._processes.append(process)
        return process

    async def finish(self, process):
        stdout, stderr = await process.communicate()
        return Finished(process.returncode, stdout.decode(), stderr.decode())

    async def kill_leftovers(self):
        for process in self._processes:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.communicate()
