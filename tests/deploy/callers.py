"""The users of a rehearsed installation, and the agent and judge model that they test with."""

import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp
import yaml

from tests.deploy.network import AGENTS_HOST, OUTSIDE
from tests.support.mock_server import MockServer, verdict
from tests.support.runs import OK, POLITE, SAYS_OK


class Models:
    """Each call waits `delay_s`."""

    def __init__(self):
        self.delay_s = 0
        self.agent, self.judge = MockServer(self._answer), MockServer(self._judge)

    async def _answer(self, call):
        await asyncio.sleep(self.delay_s)
        return OK

    async def _judge(self, call):
        await asyncio.sleep(self.delay_s)
        return verdict(call)

    def suite(self, name, *, keys=False, **fields):
        agent_url, judge_url = (each.url.replace(OUTSIDE, AGENTS_HOST) for each in (self.agent, self.judge))
        agent, judge = {"url": agent_url}, {"base_url": judge_url, "model": "judge-1"}
        if keys:
            agent["headers"], judge["api_key_env"] = {"X-Key": "${BOT_KEY}"}, "JUDGE_KEY"
        criteria = [SAYS_OK, POLITE]
        return {
            "name": name,
            "n": 1,
            "agent": {"http": agent},
            "judge": judge,
            "criteria": criteria,
            **fields,
        }


@asynccontextmanager
async def serving_models():
    models = Models()
    try:
        await models.agent.start(host=OUTSIDE)
        await models.judge.start(host=OUTSIDE)
        yield models
    finally:
        await models.agent.stop()
        await models.judge.stop()


def write_suite(folder, suite, cases, text="question"):
    rows = (json.dumps({"id": f"c{index}", "input": f"{text} {index}"}) + "\n" for index in range(cases))
    (folder / "cases.jsonl").write_text("".join(rows))
    criteria = [{**SAYS_OK, "check": {"contains": "ok"}}, POLITE]
    (folder / "suite.yaml").write_text(
        yaml.safe_dump({**suite, "criteria": criteria, "cases": "cases.jsonl"})
    )
    return folder / "suite.yaml"


async def console_page(origin, token, path, **options):
    """Signs in, and returns a page. Each request has its own connection, so the replicas take turns."""
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as http:
        async with http.get(origin + path, **options) as reply:
            assert reply.status == 401
        async with http.post(f"{origin}/sign-in", data={"token": token, "to": path}, **options) as reply:
            assert reply.status == 200, await reply.text()
            return await reply.text()
