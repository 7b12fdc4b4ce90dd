"""From the attempts that were drawn to the judgments in the queue, and from those to its items."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from evalfacts.rules.bindings import Key, key_of
from evalfacts.rules.rubric import INTENT
from evalfacts.rules.template import case_values, render
from evalfacts.v1 import review_pb2 as pb
from evalfacts.v1.judge_pb2 import (
    EVALUATOR_KIND_MODEL,
    STATUS_PENDING,
    Judgment,
    JudgmentSet,
)
from evalfacts.v1.results_pb2 import AttemptResult
from evalfacts.v1.suite_pb2 import Case, Criterion
from evalfacts_aggregator.review.draw import Draw, Target
from evalfacts_aggregator.review.reasons import Reason, suspects


@dataclass(eq=False)
class Entry:
    """A place in the queue, without the texts that make it an item."""

    attempt_id: str
    key: Key
    reasons: list[Reason] = field(default_factory=list)
    sample_weight: float = 0
    lapsed: Judgment | None = None


class Pick(NamedTuple):
    """The judgment that goes into the random sample if its attempt does, and how many it was one of."""

    entry: Entry
    among: int


def fill(targeted: Sequence[Entry], picks: Mapping[str, Pick], draw: Draw, size: int) -> list[Entry]:
    """The random sample has a third of the places, and any that the targeted entries leave."""
    places, sample_size = set(targeted), 0
    for attempt_id in draw.sample(size):
        if sample_size >= size // 3 and len(places) >= size:
            break
        sample_size += 1
        places.update([picks[attempt_id].entry] if attempt_id in picks else [])
    sampled = []
    for attempt_id, weight in draw.sample(sample_size).items():
        if pick := picks.get(attempt_id):
            pick.entry.reasons.append(pb.REVIEW_REASON_RANDOM)
            pick.entry.sample_weight = round(weight * pick.among, 3)
            sampled.append(pick.entry)
    # The sample is never cut, or its weights would be wrong.
    cut = set([entry for entry in targeted if not entry.sample_weight][size - len(sampled) :])
    return [entry for entry in dict.fromkeys([*targeted, *sampled]) if entry not in cut]


@dataclass(frozen=True)
class Reviewable:
    case: Case
    criteria: Mapping[str, Criterion]
    # The judgments without this evaluation's overrides, and the result that they give.
    machines: JudgmentSet
    result: AttemptResult
    in_effect: JudgmentSet

    def entries(self, draw: Draw, lapsed: Mapping[Target, Mapping[Key, Judgment]]) -> list[Entry]:
        """One for each of the model's judgments, with any reasons to look at it."""
        reasons = defaultdict(list)
        for reason, name in suspects(self.criteria, self.result):
            if draw.holds(reason, name):
                reasons[name].append(reason)
        worst = {finding.requirement_id: finding.status for finding in self.result.reference_basis}
        entries = []
        for judgment in self._models():
            name, key = judgment.criterion_id, key_of(judgment)
            # Of a rule that is judged block by block, the blocks that gave it its status.
            why = list(reasons[name]) if worst.get(name, judgment.status) == judgment.status else []
            if label := lapsed.get(Target(self.result.attempt_id, name), {}).get(key):
                why.append(pb.REVIEW_REASON_LAPSED)
            entries.append(Entry(self.result.attempt_id, key, sorted(why), lapsed=label))
        return entries

    def pick(self, draw: Draw, entries: Sequence[Entry]) -> Pick | None:
        decided = [e for e, j in zip(entries, self._models(), strict=True) if j.status != STATUS_PENDING]
        luck = draw.luck(self.result.case_index, self.result.slot, "judgment")
        return Pick(decided[luck % len(decided)], len(decided)) if decided else None

    def _models(self) -> list[Judgment]:
        return [each for each in self.machines.judgments if each.evaluator_kind == EVALUATOR_KIND_MODEL]

    def item(self, entry: Entry) -> pb.ReviewItem | None:
        """None once a person has judged it, or it no longer applies."""
        judgment = next((each for each in self.in_effect.judgments if key_of(each) == entry.key), None)
        if not judgment or judgment.evaluator_kind != EVALUATOR_KIND_MODEL:
            return None
        values = case_values(self.case)
        item = pb.ReviewItem(
            attempt_id=entry.attempt_id,
            case_id=self.case.id,
            reasons=entry.reasons,
            sample_weight=entry.sample_weight,
            judgment=judgment,
            criterion=self.criteria.get(judgment.criterion_id, Criterion(id=INTENT)),
            expected=values.get("expected", ""),
            intent=self.result.intent,
            score=self.result.score if self.result.HasField("score") else None,
            lapsed=entry.lapsed,
        )
        item.criterion.text = render(item.criterion.text, defaultdict(str, values))
        return item
