"""The inputs. Each shape has one dimension that grows."""

import csv
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import job


@dataclass(frozen=True)
class Shape:
    cases: int = 10
    n: int = 3
    answer_bytes: int = 0
    criteria: int = 4
    # Runs that are made before anything else, and how many of them at a time.
    runs: int = 0
    at_once: int = 1
    traces: bool = False
    # A pattern for the only steps that the shape can affect.
    steps: str = ""

    @property
    def attempts(self) -> int:
        return self.cases * self.n

    @property
    def short(self) -> "Shape":
        """With a tenth of the attempts."""
        if self.n > self.cases:
            return replace(self, n=_part(self.n, 0.1))
        return replace(self, cases=_part(self.cases, 0.1))


def _part(full: int, share: float, least: int = 1) -> int:
    return max(least, round(full * share))


# Given the share of full size that is asked for, and 0.1 for size S or 1 for 10 S.
SHAPES: dict[str, Callable[[float, float], Shape]] = {
    "cases": lambda scale, size: Shape(cases=_part(100_000, scale * size, 30), n=1),
    "repeats": lambda scale, size: Shape(cases=1, n=_part(100_000, scale * size, 30)),
    "answers": lambda scale, size: Shape(cases=_part(200, scale, 10), answer_bytes=_part(200_000, size)),
    "criteria": lambda scale, size: Shape(cases=_part(2000, scale, 10), criteria=_part(100, size)),
    "at-once": lambda scale, size: Shape(n=10, runs=(runs := _part(200, scale * size)), at_once=runs),
    "history": lambda scale, size: Shape(runs=_part(1000, scale * size), at_once=10),
    "traces": lambda scale, size: Shape(
        cases=_part(10_000, scale * size, 3), n=10, traces=True, steps=r"^(run|rejudge|override) "
    ),
}


def suite(shape: Shape, url: str, name: str) -> dict:
    """Half of the criteria are the model's. Some attempts fail, and a few cross a red line."""
    rules = job.rule_ids(shape.criteria // 2)
    checks = [{"contains": "{{expected}}"}, *({"regex": rf"order \d+|{n}"} for n in range(len(rules) - 2))]
    red_line = {"check": {"not_contains": "Internal"}, "critical": True, "red_flag_type": "RISK"}
    usual = job.suite(url, 1)
    return {
        "name": name,
        "n": shape.n,
        "agent": {"openai": {"base_url": f"{url}/uneven-{shape.answer_bytes}", "model": "agent"}},
        "judge": {**usual["judge"], "base_url": f"{url}/rubric-{len(rules)}"},
        "policy": usual["policy"],
        "red_flag_types": ["RISK"],
        "criteria": [
            {"id": "private", **red_line},
            *({"id": f"check-{number}", "check": check} for number, check in enumerate(checks)),
            *({"id": rule, "text": f"Takes the step {rule} of the process."} for rule in rules),
        ],
        "cases": "cases.csv",
    }


def write_tables(shape: Shape, folder: Path) -> None:
    """The cases; fewer; all with promptfoo's assertions; and a log of answers, with a snapshot."""
    question = "Hello, how long do I have to return order {}, which I placed last week?".format
    for name, cases, column, cell in (
        ("cases", shape.cases, "expected", "30 days"),
        ("short", shape.short.cases, "expected", "30 days"),
        ("asserted", shape.cases, "__expected", "contains: {}"),
    ):
        with (folder / f"{name}.csv").open("w", newline="") as file:
            rows = ([f"case-{n}", question(n), cell.format(n), f"shop-{n % 3}"] for n in range(cases))
            csv.writer(file).writerows([["id", "input", column, "channel"], *rows])
    with (folder / "log.jsonl").open("w") as log, (folder / "blocks.jsonl").open("w") as blocks:
        for number in range(shape.attempts):
            case, answer = number // shape.n, f"Answer {number}." + " And so on." * (shape.answer_bytes // 11)
            print(
                json.dumps({"case_id": f"case-{case}", "input": question(case), "answer": answer}), file=log
            )
            print(json.dumps({"id": f"block-{number}", "text": f"Article {number}."}), file=blocks)
