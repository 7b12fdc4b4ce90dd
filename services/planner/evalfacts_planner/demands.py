"""What a rubric demands of a case: the fields that it reads, and the calls that judging takes."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cachetools import LRUCache

from evalfacts.rules.rubric import exemption, is_observable, needs_model
from evalfacts.rules.template import case_values, fields_named
from evalfacts.v1.suite_pb2 import Case, Criterion, Suite


class Demand(NamedTuple):
    """What the criteria that may apply to one case add up to."""

    # The index of a criterion, and a field that it names and the case lacks.
    missing: list[tuple[int, str]]
    # How many are not advisory, and how many need the model.
    deciding: int
    model_judged: int
    needs_classifying: bool


def template_fields(criterion: Criterion) -> list[str]:
    templates = (criterion.text, criterion.check.value, criterion.check.extract)
    return list(dict.fromkeys(name for template in templates for name in fields_named(template)))


def demand(criteria: Iterable[Criterion], values: Mapping[str, str]) -> Demand:
    missing, deciding, model_judged, scoped = [], 0, 0, False
    for index, criterion in enumerate(criteria):
        scoped |= bool(criterion.intents) and is_observable(criterion)
        if not exemption(criterion, values, values["intent"] or None):
            missing += [
                (index, name) for name in template_fields(criterion) if not values.get(name, "").strip()
            ]
            deciding += not criterion.advisory
            model_judged += needs_model(criterion)
    return Demand(missing, deciding, model_judged, scoped and not values["intent"])


class Rubric:
    """A suite's criteria. Their demand is worked out once for all cases of the same shape."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        observable = list(filter(is_observable, suite.criteria))
        self.has_model_criteria = any(map(needs_model, observable))
        self.is_scoped = any(criterion.intents for criterion in observable)
        self.fields = sorted({name for c in observable for name in (*template_fields(c), c.when) if name})
        self._known: LRUCache[tuple[object, ...], Demand] = LRUCache(4096)

    def demand(self, values: Mapping[str, str]) -> Demand:
        shape = (values["intent"], *[not values.get(name, "").strip() for name in self.fields])
        if (known := self._known.get(shape)) is None:
            known = self._known[shape] = demand(self.suite.criteria, values)
        return known

    def judge_calls(self, case: Case) -> int:
        """For one attempt. Until a case is classified, the criteria of every intent count."""
        if not self.suite.HasField("judge"):
            return 0
        values = case_values(case)
        shared, own = self.demand(values), demand(case.criteria, values)
        judged = shared.model_judged + own.model_judged
        per_call = self.suite.judge.criteria_per_call or max(judged, 1)
        return math.ceil(judged / per_call) + (shared.needs_classifying or own.needs_classifying)
