"""What differs between the things that two evaluations were judged by."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from evalfacts.v1.changes_pb2 import Difference
from evalfacts.v1.suite_pb2 import Case, Criterion, Suite

_VALUE_CHARS = 40
# Their values may be anybody's secret, or too long to read.
_NOT_SHOWN = ("headers", "query", "text", "instructions", "description")


def suite_differences(old: Suite, new: Suite) -> Iterator[Difference]:
    before, after = _rules(old.criteria), _rules(new.criteria)
    for name, change in _changes(before, after):
        was, now = before.get(name, {}), after.get(name, {})
        keys = [key for key, _ in _changes(was, now)] if change == "changed" else []
        yield Difference(kind="criterion", name=name, change=change, detail=", ".join(keys))
    yield from setting_differences("judge", _values(old.judge), _values(new.judge))
    yield from setting_differences("suite", _settings(old), _settings(new))


def setting_differences(kind: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Difference]:
    for name, change in _changes(old, new):
        values = [side[name] for side in (old, new) if name in side]
        is_shown = name not in _NOT_SHOWN and all(
            not isinstance(value, dict | list) and len(str(value)) <= _VALUE_CHARS for value in values
        )
        yield Difference(kind=kind, name=name, change=change, detail=" → ".join(map(str, values)) * is_shown)


def checker_differences(old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[Difference]:
    """A checker that only one side has is new to the program or to the rubric, and has not changed."""
    names = sorted(old.keys() & new.keys())
    return setting_differences("checker", *({name: side[name] for name in names} for side in (old, new)))


class CaseDifferences:
    """Counts the cases in which each field differs, a pair at a time."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def add(self, old: Case, new: Case) -> None:
        for name, _ in _changes(_case_values(old), _case_values(new)) if old != new else ():
            self._counts[name] += 1
            self._first.setdefault(name, new.id)

    def __iter__(self) -> Iterator[Difference]:
        for name, count in self._counts.most_common():
            detail = f"in {self._first[name]}" + f" and {count - 1:,} more" * (count > 1)
            yield Difference(kind="case_field", name=name, change="changed", detail=detail)


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name in {**old, **new}:
        if name not in old or name not in new:
            yield name, "added" if name in new else "removed"
        elif old[name] != new[name]:
            yield name, "changed"


def _values(message: Message, but: Collection[str] = ()) -> dict[str, Any]:
    values = MessageToDict(message, preserving_proto_field_name=True)
    return {name.removesuffix("_json"): value for name, value in values.items() if name not in but}


def _rules(criteria: Iterable[Criterion]) -> dict[str, dict[str, Any]]:
    return {criterion.id: _values(criterion, ["revision_id"]) for criterion in criteria}


def _settings(suite: Suite) -> dict[str, Any]:
    trace_mode = _values(suite.policy).get("trace_mode", "").removeprefix("TRACE_MODE_").lower()
    return {**_values(suite, ["criteria", "judge", "policy", "completed"]), "trace_mode": trace_mode}


def _case_values(case: Case) -> dict[str, Any]:
    own = {"intent": case.intent, "tags": list(case.tags), "criteria": _rules(case.criteria)}
    return {**dict(sorted(case.fields.items())), **{name: value for name, value in own.items() if value}}
