"""How numbers, ids and states are written."""

from datetime import UTC

from google.protobuf.timestamp_pb2 import Timestamp
from rich.text import Text

from evalfacts.client.words import count as count
from evalfacts.client.words import outcome_word as outcome_word
from evalfacts.client.words import result_word as result_word
from evalfacts.client.words import state_word as state_word
from evalfacts.client.words import status_word as status_word
from evalfacts.rules.rubric import INTENT
from evalfacts.v1.judge_pb2 import Judgment
from evalfacts.v1.results_pb2 import Result

RESULT_COLOURS = {"pass": "green", "fail": "red", "pending": "yellow", "exploratory": "cyan"}
SHORT_ID_CHARS = 12


def judgment_word(judgment: Judgment) -> str:
    """As `override` takes it: a status, or for a decided classification the intent."""
    word = status_word(judgment.status)
    return (judgment.intent or "none") if judgment.criterion_id == INTENT and word != "PENDING" else word


def coloured(result: Result.ValueType) -> Text:
    word = result_word(result)
    return Text(word, RESULT_COLOURS.get(word, ""))


def badge(word: str, colour: str) -> Text:
    return Text(f" {word.upper()} ", f"bold reverse {colour}")


def short(attempt_id: str) -> str:
    return attempt_id[:SHORT_ID_CHARS]


def sample_size(size: int, sampled_from: int) -> str:
    return f"a sample of {size:,} of {sampled_from:,}" if sampled_from else f"{size:,}"


def _off_the_ends(fraction: float) -> tuple[str, float]:
    """Only all is shown as all, and only none as none. What is nearly either is shown as a bound."""
    if 0 < fraction < 0.001:
        return "<", 0.001
    return (">", 0.999) if 0.999 < fraction < 1 else ("", fraction)


def percent(fraction: float) -> str:
    bound, shown = _off_the_ends(fraction)
    return f"{bound}{100 * shown:.1f}".removesuffix(".0") + "%"


def chance(fraction: float) -> str:
    bound, shown = _off_the_ends(fraction)
    return f"{bound}{shown:.3f}"


def local_time(time: Timestamp, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    return time.ToDatetime(UTC).astimezone().strftime(pattern)
