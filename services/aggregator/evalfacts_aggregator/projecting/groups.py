"""A run's attempts in groups: all of them together, and by the values of each field."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date

from evalfacts import limits
from evalfacts.errors import Refused, invalid
from evalfacts.rules.dimensions import DAY, INTENT, TAG, TOO_LONG, calendar_dates, field_named, labels
from evalfacts.v1.judge_pb2 import STATUS_FOLLOWED, STATUS_PARTIAL, STATUS_VIOLATED, JudgmentSet
from evalfacts.v1.results_pb2 import RESULT_FAIL, RESULT_PASS, Compliance, Group, Scores
from evalfacts.v1.suite_pb2 import Case
from evalfacts_aggregator.projecting import tally
from evalfacts_aggregator.projecting.tally import Key, Label, Tally, of_kind
from evalfacts_aggregator.rules.rates import compliance_rate

_MOST_UNMET = 3


class CaseLabels:
    def __init__(self, case: Case) -> None:
        self._fields = labels(sorted(case.fields.items())) if case.fields else {}
        tags = {tag if len(tag) <= limits.SPLIT_CHARS else TOO_LONG for tag in case.tags}
        # An attempt can have several tags, so the untagged cannot be found by subtraction.
        self._tags = [(TAG, tag) for tag in sorted(tags) or [""]]

    def of_attempt(self, judged: JudgmentSet, intent: str) -> list[Label]:
        found, dimensions = self._fields.copy(), judged.dimensions
        for name in sorted(dimensions):
            found[name] = dimensions[name]
        if intent:
            found[INTENT] = intent
        return [(tally.ALL, ""), *found.items(), *self._tags]


class Fields:
    """The values that each field has had. A field with too many, such as a user's id, is counted no more.

    Facts are folded in their order, so every fold of a run drops the same fields.
    """

    def __init__(self, known: Tally) -> None:
        self._values: dict[str, set[str] | None] = {field: None for (field,) in of_kind(known, tally.DROPPED)}
        for field, value in of_kind(known, tally.VALUES):
            if (values := self._values.setdefault(field, set())) is not None:
                values.add(value)

    def admit(self, given: Iterable[Label], change: Tally) -> list[Label]:
        """The labels that are counted. What is learnt of the fields is added to `change`."""
        admitted = []
        for field, value in given:
            if field not in self._values and (len(self._values) < limits.SPLIT_FIELDS or field == INTENT):
                self._values[field] = set()
            if (values := self._values.get(field)) is None:
                continue
            if value not in values:
                if len(values) == limits.SPLIT_VALUES:
                    change.subtract((tally.VALUES, field, each) for each in values)
                    change[tally.DROPPED, field] += 1
                    self._values[field] = None
                    continue
                values.add(value)
                change[tally.VALUES, field, value] += 1
            admitted.append((field, value))
        return admitted


def fields_of(counts: Tally) -> list[str]:
    return sorted({field for field, value in of_kind(counts, tally.VALUES) if value not in ("", TOO_LONG)})


def find_field(counts: Tally, name: str) -> str:
    fields = fields_of(counts)
    if field := field_named(name, fields):
        return field
    raise _no_field(
        name, fields, bool(field_named(name, [each for (each,) in of_kind(counts, tally.DROPPED)]))
    )


def _no_field(name: str, fields: Sequence[str], dropped: bool) -> Refused:
    shown = repr(name[: limits.SPLIT_CHARS])
    cause = (
        f"{shown} has more than {limits.SPLIT_VALUES:,} values, which is too many to split by"
        if dropped
        else f"no judged attempt has a field {shown}"
    )
    return invalid("field", cause + (f"; the run can be split by {', '.join(fields)}" if fields else ""))


def overall(counts: Tally) -> Group:
    return _group("", _by_value(counts, tally.ALL)[""])


def groups_by(counts: Tally, field: str) -> list[Group]:
    found = _by_value(counts, field)
    if field != TAG:
        rest = _by_value(counts, tally.ALL)[""]
        for counted in found.values():
            rest.subtract(counted)
        found[""] = +rest
    dates = calendar_dates(found) if field == DAY else {}
    in_order = sorted(found, key=lambda value: (dates.get(value, date.max), _naturally(value)))
    return [_group(value, found[value]) for value in in_order if found[value]]


def traffic(counts: Tally, field: str) -> Counter[str]:
    """The attempts that have each value, late and canceled red-line hits included."""
    return Counter(
        {
            value: sum(count for key, count in counted.items() if key[0] == tally.OUTCOME)
            for value, counted in _by_value(counts, field).items()
        }
    )


def compliance(name: str, statuses: Mapping[int, int]) -> Compliance:
    followed, partial, violated = (
        statuses.get(status, 0) for status in (STATUS_FOLLOWED, STATUS_PARTIAL, STATUS_VIOLATED)
    )
    rate = compliance_rate(followed, partial, violated)
    return Compliance(name=name, followed=followed, partial=partial, violated=violated, rate=rate)


def _by_value(counts: Tally, field: str) -> defaultdict[str, Counter[Key]]:
    found: defaultdict[str, Counter[Key]] = defaultdict(Counter)
    for key, count in of_kind(counts, tally.by(field)).items():
        found[key[0]][key[1:]] = count
    return found


def _naturally(value: str) -> tuple[bool, list[str | int], str]:
    """v9 comes before v10, and no value comes last."""
    parts = re.split(r"([0-9]+)", value)
    return not value, [int(part) if at % 2 else part for at, part in enumerate(parts)], value


def _group(value: str, counted: Counter[Key]) -> Group:
    group, scores, hopeful = Group(value=value), [0] * 6, 0
    statuses: Counter[int] = Counter({STATUS_FOLLOWED: counted[(tally.FOLLOWED,)]})
    unmet: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for (what, *rest), count in counted.items():
        if what == tally.OUTCOME:
            counts, result, score, hit = rest
            group.red_line_hits += count * hit
            if counts:
                scores[score] += count
                hopeful += count * (not score and result != RESULT_FAIL)
                group.passed += count * (result == RESULT_PASS)
                group.failed += count * (result == RESULT_FAIL)
        elif what == tally.MISSED:
            name, status = rest
            unmet[name][status] += count
            statuses[status] += count
    group.attempts = sum(scores)
    group.scores.CopyFrom(_scores(scores[0], hopeful, scores[1:]))
    group.compliance.CopyFrom(compliance("", statuses))
    for name in sorted(unmet, key=lambda name: (-unmet[name].total(), name))[:_MOST_UNMET]:
        group.most_unmet.add(
            id=name, partial=unmet[name][STATUS_PARTIAL], violated=unmet[name][STATUS_VIOLATED]
        )
    return group


def _scores(unscored: int, hopeful: int, counts: Sequence[int]) -> Scores:
    """Of the attempts with no score, the hopeful have no unmet rule, so may yet be healthy."""
    scores = Scores(counts=counts, unscored=unscored)
    # Bounds, as for the pass rate: a red line scores at once, while a healthy attempt waits for every rule.
    if judged := unscored + sum(counts):
        scores.health_rate = sum(counts[3:]) / judged
        scores.health_rate_upper = (sum(counts[3:]) + hopeful) / judged
    return scores
