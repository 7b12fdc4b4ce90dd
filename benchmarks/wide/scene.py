"""One shape, served by `evalfacts up`, and what the steps need of it.

A step asks for a property by name, and whatever that takes is done before its clock starts. A cached
property is shared; a plain one gives something that the step may use up. A step may be taken again,
and must then have as much to do as the first time.
"""

import asyncio
import json
import re
import subprocess
import sys
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import count, islice
from urllib.parse import urlencode, urljoin
from uuid import uuid4

from benchmarks.home import COMMAND, Home, empty_home
from benchmarks.wide import shapes
from evalfacts.client.api import Connection, pages
from evalfacts.client.suites import SuiteFile
from evalfacts.settings import SERVICES
from evalfacts.v1 import (
    access_pb2,
    aggregator_pb2,
    audit_pb2,
    clusters_pb2,
    executor_pb2,
    judge_pb2,
    planner_pb2,
)

PATIENCE_S = 900
# No worker serves it, so a run there stays as it was started.
IDLE_POOL = "idle"


class Scene:
    suite = "wide"

    def __init__(
        self, shape: shapes.Shape, url: str, home: Home, server: subprocess.Popen, runner: asyncio.Runner
    ) -> None:
        self.shape, self.home, self._url, self._runner, self._numbers = shape, home, url, runner, count()
        self.server = server
        shapes.write_tables(shape, home.folder)
        ready = json.loads(self.server.stdout.readline())
        self.address, self._console = ready["address"], ready["console"]
        self._connection = self.wait(self._connect())
        self.api = self._connection.api(home.settings.project, home.settings.actor)
        self._browser = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )
        self.visit(self._console)

    def __getitem__(self, name: str) -> object:
        return getattr(self, name)

    def wait(self, work: Awaitable):
        return self._runner.run(asyncio.wait_for(work, PATIENCE_S))

    def visit(self, path: str, form: dict | None = None) -> str:
        body = None if form is None else urlencode(form).encode()
        with self._browser.open(urljoin(self._console, path), body, PATIENCE_S) as reply:
            return reply.read().decode()

    def close(self) -> None:
        self.wait(self._connection.close())

    async def settled(self, run_id: str) -> None:
        async for _ in self.api.aggregator.WatchRun(aggregator_pb2.WatchRunRequest(run_id=run_id)):
            pass

    async def make_runs(self, plan_id: str, runs: int, at_once: int = 1) -> None:
        turns = iter(range(runs))

        async def work() -> None:
            for _ in turns:
                await self.settled(await self._start(plan_id))

        await asyncio.gather(*(work() for _ in range(at_once)))

    # Files

    @cached_property
    def suite_file(self) -> str:
        return self._write_suite(name=self.suite)

    @property
    def changed_suite_file(self) -> str:
        criteria = shapes.suite(self.shape, self._url, self.suite)["criteria"]
        criteria[1]["check"] = {"regex": f"a while|{self.new_name}"}
        return self._write_suite(name=self.suite, criteria=criteria)

    @property
    def new_suite_file(self) -> str:
        return self._write_suite()

    @property
    def draft_suite_file(self) -> str:
        """For a step that saves it, and so leaves the drafts that the next steps need."""
        self.drafted = self.new_name
        return self._write_suite(name=self.drafted)

    @property
    def short_suite_file(self) -> str:
        return self._write_suite(cases="short.csv", n=self.shape.short.n)

    @property
    def tiny_suite_file(self) -> str:
        return self._write_suite(n=1, cases=[{"input": "Where is order 1?", "expected": "order"}])

    @property
    def asserted_suite_file(self) -> str:
        return self._write_suite(cases="asserted.csv", criteria=[])

    @property
    def recorded_suite_file(self) -> str:
        agent = {"recorded": "log.jsonl", "snapshot": {"id": "articles", "blocks": "blocks.jsonl"}}
        return self._write_suite(agent=agent)

    @property
    def overrides_file(self) -> str:
        attempts = islice(self._attempts_for_files, max(2, self.shape.attempts // 100))
        rows = "".join(f"{attempt},rule-0,VIOLATED,It skips the step.\n" for attempt in attempts)
        (self.home.folder / "overrides.csv").write_text(f"attempt_id,criterion_id,status,reason\n{rows}")
        return "overrides.csv"

    @cached_property
    def bundle(self) -> str:
        if not (self.home.folder / "run.zip").exists():
            self._command("export", self.run_id, "--output", "run.zip")
        return "run.zip"

    # The catalog

    @cached_property
    def plan(self) -> planner_pb2.Plan:
        return self.wait(self.read(self.suite_file).plan(self.api))

    @cached_property
    def short_plan(self) -> planner_pb2.Plan:
        return self.wait(self.read(self.short_suite_file).plan(self.api))

    @cached_property
    def recorded_plan(self) -> planner_pb2.Plan:
        return self.wait(self.read(self.recorded_suite_file).plan(self.api))

    @property
    def plan_id(self) -> str:
        return self.plan.id

    @property
    def suite_revision_id(self) -> str:
        return self.plan.content.suite_revision_id

    @property
    def published(self) -> str:
        return self.plan.content.suite.name

    @cached_property
    def drafted(self) -> str:
        """A suite whose every part is a draft."""
        name = self.new_name
        self._command("catalog", "save", self._write_suite(name=name))
        return name

    @property
    def spare_drafted(self) -> str:
        name = self.drafted
        del self.drafted
        return name

    @property
    def spare_revision(self) -> planner_pb2.Revision:
        applied = self.wait(self.read(self.tiny_suite_file).apply(self.api))
        return self.revision(applied.suite_revision_id)

    def revision(self, revision_id: str) -> planner_pb2.Revision:
        request = planner_pb2.GetRevisionRequest(revision_id=revision_id)
        return self.wait(self.api.planner.GetRevision(request))

    # Runs

    @cached_property
    def baseline_run_id(self) -> str:
        return self._finished(0)

    @cached_property
    def run_id(self) -> str:
        return self._finished(1)

    @property
    def spare_run_id(self) -> str:
        return self._finished(2)

    @property
    def rejudged_run_id(self) -> str:
        request = judge_pb2.ListEvaluationsRequest(run_id=self.run_id)
        if len(self.wait(self.api.judge.ListEvaluations(request)).evaluations) < 2:
            rejudge = judge_pb2.RejudgeRequest(request_id=self.request_id, run_id=self.run_id, all=True)
            self.wait(self.api.judge.Rejudge(rejudge))
            self.wait(self.settled(self.run_id))
        return self.run_id

    @property
    def idle_run_id(self) -> str:
        return self.wait(self._start(self.plan_id, IDLE_POOL))

    @property
    def paused_run_id(self) -> str:
        return self._paused(self.plan_id)

    @property
    def short_paused_run_id(self) -> str:
        return self._paused(self.short_plan.id)

    @property
    def purged_run_id(self) -> str:
        if not (
            found := self.wait(self.api.executor.ListTombstones(audit_pb2.ListTombstonesRequest()))
        ).tombstones:
            self._command("purge", run_id := self.spare_run_id, "--reason", self.reason)
            return run_id
        return found.tombstones[0].run_id

    @property
    def latest_evaluation_id(self) -> str:
        request = judge_pb2.ListEvaluationsRequest(run_id=self.run_id)
        return self.wait(self.api.judge.ListEvaluations(request)).evaluations[0].id

    @cached_property
    def attempt_ids(self) -> list[str]:
        request = aggregator_pb2.ListAttemptResultsRequest(run_id=self.run_id)
        listed = self.wait(_collect(pages(self.api.aggregator.ListAttemptResults, request)))
        return [attempt.attempt_id for page in listed for attempt in page.attempts]

    @property
    def attempt_id(self) -> str:
        return self.attempt_ids[-1]

    @property
    def spare_attempt_id(self) -> str:
        """One that no person has judged."""
        return next(self._attempts)

    @property
    def cluster_id(self) -> str:
        request = clusters_pb2.ListClustersRequest(run_id=self.run_id)
        return self.wait(self.api.aggregator.ListClusters(request)).clusters[0].id

    # The console

    @property
    def judgment_page(self) -> str:
        return self.judgment_page_of(self.attempt_id)

    def judgment_page_of(self, attempt_id: str) -> str:
        page = self.visit(f"/attempts/{attempt_id}")
        return re.findall(r"/attempts/\w+/judgments/\w+", page)[0]

    def hidden_fields(self, path: str) -> dict[str, str]:
        return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', self.visit(path)))

    # The rest

    reason = "Benchmark"

    @property
    def new_name(self) -> str:
        return f"name-{next(self._numbers)}"

    @property
    def seed(self) -> int:
        """A new one, since the aggregator keeps the review queues that it has drawn."""
        return next(self._numbers)

    @property
    def request_id(self) -> str:
        return uuid4().hex

    @property
    def token_id(self) -> str:
        roles = {"default": access_pb2.ROLE_READER}
        request = access_pb2.CreateTokenRequest(request_id=self.request_id, name="robot", roles=roles)
        return self.wait(self.api.access.CreateToken(request)).token.id

    @property
    def stopped(self) -> str:
        """Ends `up` and its stack, for the steps that they would be in the way of."""
        self.server.terminate()
        self.server.wait()
        self.home.stop()
        return ""

    @property
    def alone(self) -> str:
        """Leaves the stack running without `up`."""
        nothing = self.stopped
        subprocess.run([COMMAND, "runs"], check=True, capture_output=True, **self.home.options)
        return nothing

    def read(self, name: str) -> SuiteFile:
        return SuiteFile.read(self.home.folder / name)

    @cached_property
    def _attempts(self) -> Iterator[str]:
        return iter(self.attempt_ids)

    @cached_property
    def _attempts_for_files(self) -> Iterator[str]:
        """Files override another rule, so that the tiny input's attempts last for every round."""
        return iter(self.attempt_ids)

    async def _connect(self) -> Connection:
        return Connection(replace(self.home.settings, addresses=dict.fromkeys(SERVICES, self.address)))

    async def _start(self, plan_id: str, pool: str = "") -> str:
        request = executor_pb2.StartRunRequest(request_id=self.request_id, plan_id=plan_id, pool=pool)
        return (await self.api.executor.StartRun(request)).id

    def _paused(self, plan_id: str) -> str:
        run_id = self.wait(self._start(plan_id, IDLE_POOL))
        request = executor_pb2.PauseRunRequest(request_id=self.request_id, run_id=run_id)
        return self.wait(self.api.executor.PauseRun(request)).id

    def _finished(self, index: int) -> str:
        """Counted from the oldest. Runs that earlier steps have made will do."""
        request = executor_pb2.ListRunsRequest(suite=self.suite)
        listed = self.wait(_collect(pages(self.api.executor.ListRuns, request)))
        runs = [run.id for page in listed for run in page.runs if run.attempts.product == self.shape.attempts]
        if len(runs) > index:
            return runs[-1 - index]
        self.wait(self.make_runs(self.plan_id, 1))
        return self._finished(index)

    def _write_suite(self, **changes: object) -> str:
        name = self.new_name
        suite = shapes.suite(self.shape, self._url, name) | changes
        (self.home.folder / f"{name}.json").write_text(json.dumps(suite))
        return f"{name}.json"

    def _command(self, *words: str) -> None:
        environment = {**self.home.environment, "EVALFACTS_ADDRESS": self.address}
        subprocess.run(
            [COMMAND, *words], check=True, capture_output=True, cwd=self.home.folder, env=environment
        )


async def _collect(items: AsyncIterator) -> list:
    return [item async for item in items]


@contextmanager
def staged(shape: shapes.Shape, url: str, runner: asyncio.Runner) -> Iterator[Scene]:
    with empty_home() as home:
        if shape.traces:
            home.environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = url
        command = [COMMAND, "up", "--web-port", "0", "--format", "json"]
        with (
            (home.folder / "up.log").open("w+") as log,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, **home.options) as server,
        ):
            try:
                with closing(Scene(shape, url, home, server, runner)) as scene:
                    yield scene
            finally:
                log.seek(0)
                complaints = [line for line in log if not line.startswith("Stopping")]
                sys.stderr.writelines(complaints[-5:])
                server.terminate()
