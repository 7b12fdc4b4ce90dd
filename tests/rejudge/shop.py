"""A suite file with an agent and a judge, for tests that go through the command."""

import json

from tests.support.runs import POLITE

BRIEF = {"id": "brief", "text": "Is brief."}
RIGHT = {"id": "right", "check": {"contains": "{{expected}}"}}
CASES = [{"id": name, "input": f"about {name}", "expected": name} for name in ("tea", "milk")]


class Shop:
    def __init__(self, cli, agent, judge):
        self.cli, self.agent, self.judge = cli, agent, judge

    def write(self, **changes):
        suite = {
            "name": "shop",
            "agent": {"http": {"url": self.agent.url}},
            "judge": {"base_url": self.judge.url, "model": "judge-1"},
            "criteria": [POLITE, BRIEF, RIGHT],
            "cases": CASES,
        }
        (self.cli.cwd / "suite.json").write_text(json.dumps(suite | changes, indent=1))
        return "suite.json"

    async def json(self, *arguments, **options):
        return (await self.cli(*arguments, "--format", "json", **options)).json()

    async def run(self, env=None, **changes):
        """The report."""
        return await self.json("run", self.write(**changes), env=env)

    async def attempts(self, *arguments):
        """By case."""
        listed = await self.cli("attempts", *arguments, "--format", "json")
        return {attempt["case_id"]: attempt for attempt in listed.json_lines()}


def statuses(attempt):
    return {finding["requirement_id"]: finding["status"] for finding in attempt["reference_basis"]}
