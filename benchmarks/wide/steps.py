"""Every step. They are found in the product's own declarations, so that a new one cannot be forgotten."""

import inspect
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import MethodDescriptor
from typer.main import get_command

import evalfacts
from benchmarks.home import COMMAND
from benchmarks.wide import recipes
from benchmarks.wide.meter import Reading, read, watch_memory
from benchmarks.wide.scene import PATIENCE_S, Scene
from evalfacts.cli.main import app
from evalfacts.client.api import Api, pages
from evalfacts.errors import Refused
from evalfacts.web.routes import ROUTES

# Does what is timed. If that is a process of its own, it gives its peak bytes.
Action = Callable[[], object]
_TRIES, _TRIES_S = 3, 1


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Step:
    name: str
    prepare: Callable[[Scene], Action]

    @property
    def only_reads(self) -> bool:
        return bool(re.match(r"GET |\w+\.(Get|List|BatchGet|Compare)", self.name))

    def take(self, scene: Scene) -> Reading:
        """A quick read gets the best of a few tries: a cold cache or PostgreSQL's chores can swamp one."""
        tries: list[Reading] = []
        try:
            for _ in range(_TRIES if self.only_reads else 1):
                tries.append(read(self.prepare(scene), scene.server, scene.home.folder))
                if sum(reading.seconds for reading in tries) > _TRIES_S:
                    break
        except (Failed, Refused, OSError, subprocess.CalledProcessError) as error:
            return Reading(failure=" ".join(str(error).split()) or "timed out")
        return replace(min(tries, key=lambda reading: reading.seconds), megabytes=tries[0].megabytes)


def all_steps() -> list[Step]:
    many_runs = Step("many runs", lambda s: partial(_make_runs, s, s.plan_id))
    early = map(_process_step, recipes.FIRST + recipes.COMMANDS + recipes.CALLS)
    # Reads go first, so that they share one set of drafts with a step that uses it up.
    served = sorted([*_page_steps(), *_rpc_steps()], key=lambda step: not step.only_reads)
    return [many_runs, *early, *served, *map(_process_step, recipes.LAST)]


def without_a_recipe() -> list[str]:
    """Commands, client calls and forms that no step tries. RPCs and pages need no recipe."""
    tried = [
        line.removeprefix("local ")
        for line in recipes.FIRST + recipes.COMMANDS + recipes.CALLS + recipes.LAST
    ]
    functions = [name for name in evalfacts.__all__ if inspect.isfunction(getattr(evalfacts, name))]
    names = [*_command_names(get_command(app)), *(f"evalfacts.{name}" for name in functions)]
    missing = [name for name in names if not any(re.match(rf"{name}\b", line) for line in tried)]
    return missing + [
        f"POST {path}" for method, path, _ in ROUTES if method == "POST" and path not in recipes.FORMS
    ]


def _command_names(group: object, prefix: str = "") -> Iterator[str]:
    for name, command in group.commands.items():
        yield from _command_names(command, f"{name} ") if hasattr(command, "commands") else [prefix + name]


def _make_runs(scene: Scene, plan_id: str) -> None:
    scene.wait(scene.make_runs(plan_id, scene.shape.runs, scene.shape.at_once))


def _process_step(recipe: str) -> Step:
    line = recipe.removeprefix("local ")

    def prepare(scene: Scene) -> Action:
        filled, remote = (
            line.format_map(scene),
            {"EVALFACTS_ADDRESS": scene.address} if line == recipe else {},
        )
        is_call = line.startswith("evalfacts.")
        command = (
            [sys.executable, "-c", f"import evalfacts; {filled}"] if is_call else [COMMAND, *filled.split()]
        )
        options = {"cwd": scene.home.folder, "env": scene.home.environment | remote}
        # A verdict is no failure, but Python's status after an exception is one.
        return partial(_run, command, options, {0} if is_call else {0, 1, 3})

    return Step(_short(recipe), prepare)


def _run(command: list, options: dict, statuses: set[int]) -> int:
    serves = command[1] in recipes.SERVERS
    output = subprocess.PIPE if serves else subprocess.DEVNULL
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, **options
        ) as process,
    ):
        try:
            peak = watch_memory(process, PATIENCE_S)
        finally:
            process.terminate()
        if process.wait() not in statuses | ({-signal.SIGTERM} if serves else set()):
            errors.seek(0)
            raise Failed(f"exit status {process.returncode}: {errors.read().strip()[-200:]}")
    return peak


def _page_steps() -> Iterator[Step]:
    def get(scene: Scene, address: str) -> Action:
        return partial(scene.visit, address.format_map(scene))

    def post(scene: Scene, route: str) -> Action:
        address, form = recipes.FORMS[route](scene)
        token = scene.hidden_fields(f"/runs/{scene.run_id}/clusters")["form_token"]
        return partial(scene.visit, address, {**form, "form_token": token})

    for method, route, _ in ROUTES:
        if method == "GET":
            for address in recipes.PAGES.get(route, [route.replace("}", "_id}")]):
                yield Step(f"GET {_short(address)}", partial(get, address=address))
        elif route in recipes.FORMS:
            yield Step(f"POST {_short(route)}", partial(post, route=route))


def _rpc_steps() -> Iterator[Step]:
    for stub in (field.name for field in fields(Api) if "Stub" in str(field.type)):
        service = descriptor_pool.Default().FindServiceByName(f"evalfacts.v1.{stub.title()}")
        for method in service.methods:
            yield Step(f"{service.name}.{method.name}", partial(_prepare_rpc, method=method))


def _prepare_rpc(scene: Scene, method: MethodDescriptor) -> Action:
    """A list is read to its last page, a stream to its end, and a rejudge until it is in the report."""
    call = getattr(getattr(scene.api, method.containing_service.name.lower()), method.name)
    if method.client_streaming:
        requests = list(scene.read(scene.new_suite_file).requests())
        return lambda: scene.wait(call(iter(requests)))
    values = recipes.REQUESTS.get(method.name, lambda _: {})(scene)
    named = [field.name for field in method.input_type.fields if not field.message_type]
    values |= {name: scene[name] for name in named if name not in values and hasattr(Scene, name)}
    request = message_factory.GetMessageClass(method.input_type)(**values)

    async def ask() -> None:
        if method.server_streaming or "page_token" in named:
            async for _ in call(request) if method.server_streaming else pages(call, request):
                pass
        else:
            await call(request)
        if method.name == "Rejudge":
            await scene.settled(request.run_id)

    return lambda: scene.wait(ask())


def _short(recipe: str) -> str:
    return re.sub(r"'?\{(\w+?)(_id|_file)?(\.[\w.]+)?\}'?", lambda found: found[1].upper(), recipe)
