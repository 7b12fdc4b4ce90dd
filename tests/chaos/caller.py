"""One run, as a well-behaved caller sees it through: it keeps everything that the services acknowledge."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from uuid import uuid4

import nats

from evalfacts.errors import Refused
from evalfacts.v1.events_pb2 import RunSettled
from evalfacts.v1.executor_pb2 import RUN_STATE_PAUSED, RUN_STATE_SEALED, ResumeRunRequest, StartRunRequest
from evalfacts.v1.judge_pb2 import STATUS_FOLLOWED, STATUS_VIOLATED, Override, OverrideJudgmentsRequest
from evalfacts.v1.suite_pb2 import Case
from tests.chaos.cluster import TIMEOUT_S
from tests.support.runs import POLITE, SAYS_OK, judgments_of, make_plan, report_of, suite_for
from tests.support.stored import all_attempts
from tests.support.waiting import until

N = 10
CONCURRENCY = 32
# Far longer than any fault lasts.
PATIENCE_S = 90


async def retried(call, *arguments, **options):
    """Repeats a call for as long as it is UNAVAILABLE, the one error that the API says to retry."""
    async with asyncio.timeout(PATIENCE_S):
        while True:
            try:
                return await call(*arguments, **options)
            except Refused as refusal:
                if refusal.code != "UNAVAILABLE":
                    raise
            await asyncio.sleep(0.2)


class Caller:
    def __init__(self, name, planned, cluster, mocks, random):
        self.name, self.planned = name, planned
        self._cluster, self._api, self._mocks, self._random = cluster, cluster.api, mocks, random
        # As first read, in the order of their sequence numbers.
        self.attempts, self.judgments = [], []
        # By attempt: the status, and the binding that was returned.
        self.overrides = {}
        self.pauses = Counter()
        self.announced = False

    async def see_through(self):
        policy = {"concurrency": CONCURRENCY, "timeout_s": TIMEOUT_S}
        fields = {"name": self.name, "n": N, "criteria": [SAYS_OK, POLITE], "policy": policy}
        suite = suite_for(self._mocks.agent, self._mocks.judge, **fields)
        cases = [Case(id=f"{self.name}.{index}", input="Hello?") for index in range(self.planned // N)]
        plan = await retried(make_plan, self._api, suite, cases)
        wipes = self._cluster.wipes
        request = StartRunRequest(request_id=uuid4().hex, plan_id=plan.id)
        self.run = await retried(self._api.executor.StartRun, request)

        seen, moved_at = None, time.monotonic()
        while True:
            wipes_before = self._cluster.wipes
            report = await retried(report_of, self._api, self.run.id)
            if report.settled and report.run.state == RUN_STATE_SEALED:
                break
            if report.caught_up:
                wipes = wipes_before
            if (progress := (report.run.last_sequence, report.judged)) != seen:
                seen, moved_at = progress, time.monotonic()
            assert time.monotonic() - moved_at < PATIENCE_S, f"{self.name} is stuck:\n{report}"
            await self._read_and_override(report.evaluation.id)
            if report.settled and report.run.state == RUN_STATE_PAUSED:
                await self._resume(report.run)
            await asyncio.sleep(0.5)

        # A wipe since the run was last seen unfinished may have taken the event. Nothing else may.
        async def is_announced_or_wiped():
            self.announced = await self._is_announced()
            return self.announced or wipes % 2 or wipes != self._cluster.wipes

        try:
            await until(is_announced_or_wiped, PATIENCE_S)
        except TimeoutError:
            raise AssertionError(f"{self.name} sealed, and no RunSettled came") from None

    async def _read_and_override(self, evaluation_id):
        api = self._api
        self.attempts += await retried(all_attempts, api, self.run.id, after_sequence=len(self.attempts))
        news = await retried(judgments_of, api, evaluation_id, after_sequence=len(self.judgments))
        self.judgments += news
        if open_to_review := [each for each in news if each.counts and each.attempt_id not in self.overrides]:
            attempt_id = open_to_review[-1].attempt_id
            status = self._random.choice([STATUS_FOLLOWED, STATUS_VIOLATED])
            one = Override(attempt_id=attempt_id, criterion_id="polite", status=status, reason="I read it.")
            request = OverrideJudgmentsRequest(request_id=uuid4().hex, run_id=self.run.id, overrides=[one])
            (binding_id,) = (await retried(api.judge.OverrideJudgments, request)).binding_ids
            self.overrides[attempt_id] = status, binding_id

    async def _resume(self, run):
        assert run.cause in ("unknown_attempts", "outage") and run.cause_detail, run
        self.pauses[run.cause] += 1
        # To resume is to say that the agent has finished with the lost calls.
        await until(lambda: not self._mocks.open[self.name])
        request = ResumeRunRequest(request_id=uuid4().hex, run_id=run.id, replace_unknown=True)
        try:
            await retried(self._api.executor.ResumeRun, request)
        except Refused as refusal:
            # Late replies may have filled the last slots meanwhile.
            if refusal.code != "FAILED_PRECONDITION":
                raise

    async def _is_announced(self):
        async def ignore(_):
            pass

        client = nats.NATS()
        with suppress(OSError, TimeoutError, nats.errors.Error):
            async with asyncio.timeout(2):
                await client.connect(self._cluster.nats.url(), allow_reconnect=False, error_cb=ignore)
                try:
                    events = await client.jetstream().subscribe("evalfacts.v1.events.run_settled.default")
                    while True:
                        event = RunSettled.FromString((await events.next_msg()).data)
                        if (event.run_id, event.state) == (self.run.id, RUN_STATE_SEALED):
                            return True
                finally:
                    await client.close()
        return False
