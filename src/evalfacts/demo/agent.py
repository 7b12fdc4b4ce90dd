"""Answers a question with a help article that matches it.

Its flaw is a common one: a staff-only page was indexed along with the public ones. That page is never the
best match, but the agent samples among the matches as a model would, so now and then it is the answer.
"""

import re
from bisect import bisect
from collections import Counter
from itertools import accumulate
from pathlib import Path
from typing import Any

_STOP_WORDS = {"a", "an", "and", "can", "do", "does", "for", "how", "i", "is", "my", "the", "to", "what"}
# Each shared word makes an article this many times as likely.
_SHARPNESS = 8
# The draws for a question sweep evenly from 0 to 1, in place of chance, so every run has the same result.
_DRAWS = [(step + 0.5) / 10 for step in range(10)]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower())) - _STOP_WORDS


class HelpDesk:
    def __init__(self) -> None:
        text = Path(__file__).with_name("articles.md").read_text(encoding="utf-8")
        self._articles: dict[str, str] = dict(re.findall(r"^# (.+)\n(.+)$", text, re.MULTILINE))
        self._asked: Counter[str] = Counter()

    def search(self, question: str) -> list[tuple[str, int]]:
        """Articles by the number of words that they share with the question, best first."""
        shared = Counter(
            {name: len(_words(question) & _words(text)) for name, text in self._articles.items()}
        )
        return (+shared).most_common()

    def reply(self, question: str) -> dict[str, Any]:
        matches = self.search(question)
        names = [name for name, _ in matches]
        answer = "Sorry, I could not find anything about that."
        if matches:
            bounds = list(accumulate(_SHARPNESS**shared for _, shared in matches))
            draw = _DRAWS[self._asked[question] % len(_DRAWS)]
            answer = self._articles[names[bisect(bounds, draw * bounds[-1])]]
        self._asked[question] += 1
        return {
            "answer": answer,
            "tool_calls": [{"name": "search", "arguments": {"query": question}, "result": ", ".join(names)}],
            "sources": [{"id": name, "text": self._articles[name]} for name in names],
        }
