"""Reads the judge's reply. Whatever could mean two things decides nothing."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from evalfacts.rules.text import clean, to_text
from evalfacts.v1.judge_pb2 import STATUS_FOLLOWED, Status
from evalfacts_judge.decision import Decision, pending, quoted
from evalfacts_judge.model.prompt import STATUSES, no_intent

UNPARSEABLE = "reply_unparseable"
AMBIGUOUS = "reply_ambiguous"
DUPLICATE_KEY = "reply_duplicate_key"
MALFORMED = "reply_malformed"
OMITTED = "criterion_omitted"
# The model may do better when asked again.
WORTH_ANOTHER_TRY = (UNPARSEABLE, AMBIGUOUS, DUPLICATE_KEY, MALFORMED, OMITTED)

_DECIDED = {word: Status.Value(f"STATUS_{word}") for word in STATUSES if word != "UNSURE"}
_SCORES = {spelling: score for score in range(1, 6) for spelling in (str(score), f"{score}.0")}
# Not where it is escaped in a string, as in quoted evidence, or is a criterion's id.
_KEYS = {
    key: re.compile(rf'"{key}"\s*:(?!\s*{{\s*"(?:note|evidence|status)"\s*:\s*")')
    for key in ("criteria", "intent")
}
_LAYOUT = re.compile(r"\\+[nrt]?|\s+")


class Undecided(Exception):
    """A call decided nothing."""

    def __init__(self, cause: str, note: str) -> None:
        super().__init__(note)
        self.decision = pending(cause, note)


def read_verdict(text: str, ids: Iterable[str], data: str) -> dict[str, Decision]:
    """A decision for each id. `data` is what the judge was shown. Raises Undecided."""
    verdict = _the_object(text, "criteria", data)
    entries, score = verdict["criteria"], _SCORES.get(str(verdict.get("score")))
    if not isinstance(entries, dict):
        raise Undecided(MALFORMED, "The judge's reply does not give the criteria by id.")
    if score is None:
        raise Undecided(MALFORMED, "The judge's reply has no score from 1 to 5.")
    explanation = to_text(verdict.get("explanation"))
    return {name: _decision(entries.get(name), score, explanation) for name in ids}


def read_intent(text: str, intents: Mapping[str, str], data: str) -> Decision:
    """Raises Undecided."""
    reply = _the_object(text, "intent", data)
    intent = to_text(reply["intent"])
    if intent not in intents and intent not in ("", no_intent(intents)):
        raise Undecided(MALFORMED, f"The judge chose {quoted(intent)}, which is not a declared intent.")
    return Decision(STATUS_FOLLOWED, to_text(reply.get("note")), intent=intent if intent in intents else "")


def _decision(entry: Any, score: int, explanation: str) -> Decision:
    if entry is None:
        return pending(OMITTED, "The judge's reply leaves this criterion out.")
    status = to_text(entry.get("status")).strip().upper() if isinstance(entry, dict) else ""
    if status not in STATUSES:
        return pending(MALFORMED, "The judge's reply has no known status for this criterion.")
    note, evidence = to_text(entry.get("note")), to_text(entry.get("evidence"))
    if status == "UNSURE":
        return pending("judge_unsure", f"The judge is unsure. {note}".strip())._replace(evidence=evidence)
    return Decision(_DECIDED[status], note, evidence, "", score, explanation)


def _the_object(text: str, key: str, data: str) -> dict[str, Any]:
    """The reply's one JSON object, bare or in a code fence, which must have `key`."""
    body, remarks = _unfenced(text.strip())
    try:
        value = _decode(body)
    except (ValueError, RecursionError):
        value = None
    if len(_KEYS[key].findall(text)) > 1:
        raise Undecided(AMBIGUOUS, "The judge's reply holds more than one verdict.")
    if value is None:
        raise Undecided(UNPARSEABLE, "The judge's reply is not a JSON verdict.")
    if not isinstance(value, dict) or key not in value:
        raise Undecided(MALFORMED, f"The judge's reply has no `{key}`.")
    # Where the attempt holds something like a verdict, the judge may only be quoting it.
    if f'{key}\\"' in data and (remarks or _LAYOUT.sub("", body) in _LAYOUT.sub("", data)):
        raise Undecided(AMBIGUOUS, "The verdict in the judge's reply may be quoted from the answer.")
    return value


def _unfenced(text: str) -> tuple[str, str]:
    """What is inside the fence, and what is around it."""
    if text.startswith("{"):
        return text, ""
    before, _, rest = text.partition("```")
    inside, closing, after = rest.rpartition("```")
    return (re.sub(r"\A[A-Za-z]*", "", inside), before + after) if closing else (text, "")


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise Undecided(DUPLICATE_KEY, f"The judge's reply gives {quoted(clean(key))} twice.")
    return value


_decode = json.JSONDecoder(object_pairs_hook=_without_duplicates, strict=False).decode
