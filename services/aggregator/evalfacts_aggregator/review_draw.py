"""Draws a review queue from a stream of attempt results, keeping only a queue's length of each stratum.

Chance comes from a hash of the seed and the attempt's place in the plan, so the order of the stream is of
no account.
"""

import hashlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple, TypeVar

from evalfacts.rules.rubric import OTHER_INTENT, needs_model
from evalfacts.v1 import review_pb2 as pb
from evalfacts.v1.results_pb2 import AttemptResult
from evalfacts.v1.suite_pb2 import Criterion
from evalfacts_aggregator.review_reasons import Reason, is_doubtful, suspects

Item = TypeVar("Item")

_FREQUENT_INTENTS = 5
_URGENT = (pb.REVIEW_REASON_RED_LINE_HIT, pb.REVIEW_REASON_LAPSED)
_NOT_APPLICABLE = pb.REVIEW_REASON_DOUBTFUL_NOT_APPLICABLE


class Target(NamedTuple):
    attempt_id: str
    criterion_id: str


class _Sampled(NamedTuple):
    attempt_id: str
    strata: tuple[tuple[str, str], ...]


class _Stratum(list[tuple[int, Item]]):
    """A heap of the luckiest items that were offered."""

    seen = 0

    def offer(self, luck: int, item: Item, size: int) -> None:
        self.seen += 1
        (heapq.heappush if len(self) < size else heapq.heappushpop)(self, (luck, item))

    def drawn(self) -> list[Item]:
        return [item for _, item in sorted(self, reverse=True)]


def _in_turn(groups: Iterable[Sequence[Item]]) -> Iterator[Item]:
    """The first of each group, then the second of each, so that a small group is not crowded out."""
    return (item for row in zip_longest(*groups) for item in row if item is not None)


def _model_decided_any(criteria: Mapping[str, Criterion], result: AttemptResult) -> bool:
    """A rule is for another intent than none only where the model has chosen none."""
    return any(
        (finding.cause == OTHER_INTENT and not result.intent)
        or (not finding.cause and needs_model(criteria[finding.requirement_id]))
        for finding in result.reference_basis
    )


class Draw:
    def __init__(self, rubric: Mapping[str, Criterion], seed: int, size: int) -> None:
        self._rubric, self._seed, self._size = rubric, seed, size
        self._attempts = self._eligible = 0
        # By reason and rule. Cases' own rules share a stratum, since there is no limit to their number.
        self._targets: dict[tuple[Reason, str], _Stratum[Target]] = defaultdict(_Stratum)
        self._samples: dict[tuple[str, str], _Stratum[_Sampled]] = defaultdict(_Stratum)

    def luck(self, case_index: int, slot: int, purpose: str) -> int:
        text = f"{self._seed}/{case_index}/{slot}/{purpose}"
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())

    def add_target(self, reason: Reason, target: Target, case_index: int, slot: int) -> None:
        rule = target.criterion_id if target.criterion_id in self._rubric else ""
        luck = self.luck(case_index, slot, f"rule {target.criterion_id}")
        self._targets[reason, rule].offer(luck, target, self._size)

    def add(self, criteria: Mapping[str, Criterion], result: AttemptResult) -> None:
        self._attempts += 1
        attempt_id, case_index, slot = result.attempt_id, result.case_index, result.slot
        for reason, name in suspects(criteria, result):
            self.add_target(reason, Target(attempt_id, name), case_index, slot)
        if result.counts and _model_decided_any(criteria, result):
            self._eligible += 1
            strata = [("score", str(result.score.value)), *(("flag", t) for t in result.red_flag_types)]
            strata += [("intent", result.intent)] if result.intent else []
            luck, sampled = self.luck(case_index, slot, "sample"), _Sampled(attempt_id, tuple(strata))
            for stratum in strata:
                self._samples[stratum].offer(luck, sampled, self._size)

    def holds(self, reason: Reason, criterion_id: str) -> bool:
        """Whether a reason that `suspects` gave still stands, now that every attempt has been seen."""
        if reason != _NOT_APPLICABLE or criterion_id not in self._rubric:
            return True
        set_aside = self._targets.get((reason, criterion_id), _Stratum()).seen
        return is_doubtful(self._rubric[criterion_id], set_aside, self._attempts)

    def _standing(self) -> list[tuple[Reason, _Stratum[Target]]]:
        return [(key[0], self._targets[key]) for key in sorted(self._targets) if self.holds(*key)]

    def candidates(self) -> Counter[Reason]:
        counts = Counter({pb.REVIEW_REASON_RANDOM: self._eligible})
        for reason, stratum in self._standing():
            counts[reason] += stratum.seen
        return +counts

    def targets(self) -> list[Target]:
        """Red-line hits and lapsed overrides have the first third; then the reasons take turns."""
        strata = defaultdict(list)
        for reason, stratum in self._standing():
            strata[reason].append(stratum.drawn())
        lines = {reason: list(islice(_in_turn(rules), self._size)) for reason, rules in strata.items()}
        urgent = islice(_in_turn(lines.get(reason, ()) for reason in _URGENT), self._size // 3)
        return list(dict.fromkeys([*urgent, *_in_turn(lines.values())]))[: self._size]

    def sample(self, size: int) -> dict[str, float]:
        """Attempts from each score, red flag type and frequent intent, with how many each stands for."""
        strata = sorted(self._samples, key=lambda key: (key[0] != "score", -self._samples[key].seen, key))
        rare = set([key for key in strata if key[0] == "intent"][_FREQUENT_INTENTS:])
        lines = [[(key, each) for each in self._samples[key].drawn()] for key in strata if key not in rare]
        taken: Counter[tuple[str, str]] = Counter()
        chosen: dict[_Sampled, None] = {}
        for key, sampled in _in_turn(lines):
            if sampled not in chosen and len(chosen) == size:
                break
            taken[key] += 1
            chosen[sampled] = None
        # An attempt has the same luck in all of its strata, so its chance is that of its best.
        return {
            attempt_id: 1 / max(taken[key] / self._samples[key].seen for key in keys)
            for attempt_id, keys in chosen
        }
