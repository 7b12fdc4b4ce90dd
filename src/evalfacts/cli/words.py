"""How numbers, ids and states are written."""

from rich.text import Text

from evalfacts.client.words import SHORT_ID_CHARS as SHORT_ID_CHARS
from evalfacts.client.words import chance as chance
from evalfacts.client.words import count as count
from evalfacts.client.words import judgment_word as judgment_word
from evalfacts.client.words import local_time as local_time
from evalfacts.client.words import outcome_word as outcome_word
from evalfacts.client.words import percent as percent
from evalfacts.client.words import result_word as result_word
from evalfacts.client.words import sample_size as sample_size
from evalfacts.client.words import short as short
from evalfacts.client.words import state_word as state_word
from evalfacts.client.words import status_word as status_word
from evalfacts.v1.results_pb2 import Result

RESULT_COLOURS = {"pass": "green", "fail": "red", "pending": "yellow", "exploratory": "cyan"}


def coloured(result: Result.ValueType) -> Text:
    word = result_word(result)
    return Text(word, RESULT_COLOURS.get(word, ""))


def badge(word: str, colour: str) -> Text:
    return Text(f" {word.upper()} ", f"bold reverse {colour}")
