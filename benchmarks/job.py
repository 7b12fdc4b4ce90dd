"""The job: each attempt is one agent call, two checkers and one criterion for a model to judge.

It is written once, as a suite file, which every contestant reads.
"""

import math

# Calls open at once, to the agent and to the judge each. DeepEval has its own best value.
CONCURRENCY = 128
# The ids of the rubric in benchmarks.logs.
LOG_RULES = [f"rule-{number}" for number in range(30)]


def answer_to(question: str) -> str:
    return f"You asked: {question} You can return it within 30 days of delivery, for a full refund."


def suite(url: str, attempts: int) -> dict:
    n = math.gcd(attempts, 10)
    questions = [f"How long do I have to return order {number}?" for number in range(attempts // n)]
    return {
        "name": "bench",
        "n": n,
        "agent": {"openai": {"base_url": f"{url}/agent", "model": "agent"}},
        "judge": {"base_url": f"{url}/judge", "model": "judge", "concurrency": CONCURRENCY},
        "policy": {"concurrency": CONCURRENCY},
        "criteria": [
            {"id": "exact", "check": {"equals": "{{expected}}"}},
            {"id": "pattern", "check": {"regex": r".*\d+ days.*"}},
            {"id": "polite", "text": "The answer is polite and addresses the question."},
        ],
        "cases": [
            {"id": f"case-{number}", "input": question, "expected": answer_to(question)}
            for number, question in enumerate(questions)
        ],
    }
