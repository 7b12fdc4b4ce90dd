"""Preflight of cases against their suite."""

from collections.abc import Iterator

import orjson

from evalfacts import limits
from evalfacts.errors import Fault
from evalfacts.rules.rubric import is_observable
from evalfacts.rules.template import case_values, fields_named
from evalfacts.v1.suite_pb2 import Case, Suite
from evalfacts_planner.demands import Rubric, demand
from evalfacts_planner.faults import name_faults, quoted, size_faults, suggestion
from evalfacts_planner.suite_checks import count_faults, rubric_faults

# The executor gives these to every body template.
_BODY_VALUES = {"attempt_id", "case_id", "input", "messages", "conversation_id"}


def case_faults(place: str, case: Case) -> Iterator[Fault]:
    """What is wrong with it in any suite, its criteria aside."""
    yield from name_faults(f"{place}.id", case.id)
    yield from size_faults(place, case)
    yield from count_faults(f"{place}.", case)
    if case.input and (case.messages or case.turns):
        other = "messages" if case.messages else "turns"
        yield Fault(place, f"case {quoted(case.id)} has both `input` and `{other}`; give one")
    elif not (case.input or case.messages or case.turns):
        yield Fault(f"{place}.input", f"case {quoted(case.id)} has no input")
    if len(case.turns) > limits.TURNS:
        yield Fault(f"{place}.turns", f"there are {len(case.turns):,}; the limit is {limits.TURNS}")
    elif not all(map(str.strip, case.turns)):
        yield Fault(f"{place}.turns", f"case {quoted(case.id)} has an empty turn")
    for index, message in enumerate(case.messages):
        if not message.role:
            yield Fault(f"{place}.messages[{index}].role", f"is missing in case {quoted(case.id)}")


def _body_fields(body_json: str) -> list[str]:
    try:
        # Written anew, so that a field's name has no escapes.
        body = orjson.dumps(orjson.loads(body_json)).decode()
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return []
    return sorted(set(fields_named(body)) - _BODY_VALUES)


class CaseChecks:
    """Give each case to `faults`, then ask for `closing_faults`."""

    def __init__(self, suite: Suite, *, any_intent: bool = False) -> None:
        self._suite, self._any_intent = suite, any_intent
        self.rubric = Rubric(suite)
        self._ids = frozenset(criterion.id for criterion in suite.criteria[: limits.CRITERIA])
        self._body_fields = _body_fields(suite.agent.http.body_json)
        self._fields_seen: set[str] = set()
        # Each field that a `when` names, and the first place that does.
        self._conditions: dict[str, str] = {}
        self._note_conditions("", suite)

    def faults(self, place: str, case: Case) -> Iterator[Fault]:
        suite, name, values = self._suite, f"case {quoted(case.id)}", case_values(case)
        self._fields_seen.update(values)
        if case.criteria:
            self._note_conditions(f"{place}.", case)
            for fault in rubric_faults(f"{place}.", case.criteria, suite, self._ids):
                yield Fault(fault.place, f"in {name}, {fault.cause}")
        if case.intent and case.intent not in suite.intents and not self._any_intent:
            yield Fault(
                f"{place}.intent", f"{name} has {quoted(case.intent)}, which is not declared in `intents`"
            )
            return
        for field in self._body_fields:
            if field not in values:
                yield Fault(
                    place, f"{name} has no field {quoted(field)}, which the agent's body template names"
                )

        shared, own = self.rubric.demand(values), demand(case.criteria, values)
        lacks = [(place, suite.criteria[index], field) for index, field in shared.missing]
        lacks += [(f"{place}.criteria[{index}]", case.criteria[index], field) for index, field in own.missing]
        for where, criterion, field in lacks:
            state = "an empty" if field in values else "no"
            yield Fault(
                where,
                f"{name} has {state} field {quoted(field)}, which criterion {quoted(criterion.id)} needs;"
                f" fill it in, or give the criterion `when: {field[:80]}`",
            )
        if (shared.needs_classifying or own.needs_classifying) and not suite.HasField("judge"):
            yield Fault(
                f"{place}.intent", f"{name} has no intent, and the suite has no `judge` to classify it"
            )
        if not (shared.deciding or own.deciding or suite.HasField("citations")):
            cause = f"{name} could never pass: no criterion applies to it, or only advisory ones"
            yield Fault(place, cause)

    def closing_faults(self) -> Iterator[Fault]:
        for field, place in self._conditions.items():
            if field not in self._fields_seen:
                yield Fault(
                    place, f"no case has a field {quoted(field)}{suggestion(field, self._fields_seen)}"
                )

    def _note_conditions(self, prefix: str, owner: Suite | Case) -> None:
        for index, criterion in enumerate(owner.criteria):
            if criterion.when and is_observable(criterion):
                self._conditions.setdefault(criterion.when, f"{prefix}criteria[{index}].when")
