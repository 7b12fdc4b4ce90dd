"""Pairs two runs' cases by id, and finds the ones that changed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from evalfacts.rules.rubric import is_observable
from evalfacts.v1.compare_pb2 import DIRECTION_BETTER, DIRECTION_UNDECIDED, DIRECTION_WORSE, Direction
from evalfacts.v1.results_pb2 import CaseResult
from evalfacts_aggregator.comparison.side import Side
from evalfacts_aggregator.comparison.statistics import Pair, Rate

_facts = attrgetter("passed", "failed", "n", "red_line_hits", "content_hash")
_RATE, _HITS, _HASH = slice(3), 3, 4


@dataclass(frozen=True)
class Outcome:
    """All that the verdict needs of a paired case."""

    pair: Pair
    # Red lines that the run hits and the baseline did not: those that were clean there, and the others.
    new_red_lines: tuple[str, ...] = ()
    other_red_lines: bool = False
    red_lines_cleared: bool = False

    @property
    def direction(self) -> Direction.ValueType:
        """Unspecified if the case did not change."""
        (before, after), nearest = self.pair, self.pair.nearest()
        if self.new_red_lines or self.other_red_lines or (nearest and nearest.delta < 0):
            return DIRECTION_WORSE
        if nearest:
            return DIRECTION_BETTER
        if self.pair.delta or before.failed * after.total != after.failed * before.total:
            return DIRECTION_UNDECIDED
        return DIRECTION_BETTER if self.red_lines_cleared else Direction.DIRECTION_UNSPECIFIED


class Change(NamedTuple):
    outcome: Outcome
    p_value: float
    # The case's place in the baseline, and in the run.
    old_place: int
    place: int


@dataclass
class Pairing:
    # The cases with each outcome, as their places in the baseline and in the run.
    outcomes: dict[Outcome, list[tuple[int, int]]] = field(default_factory=dict)
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    # Recorded cases that are paired though their expected values differ.
    other_expectations: int = 0

    def pairs(self) -> Counter[Pair]:
        counted: Counter[Pair] = Counter()
        for outcome, places in self.outcomes.items():
            counted[outcome.pair] += len(places)
        return counted

    def changed(self, p_values: Mapping[Pair, float]) -> Iterator[Change]:
        """Worst first; among the better ones, the largest rise first."""

        def rank(outcome: Outcome) -> tuple[object, ...]:
            pair = outcome.pair
            return outcome.direction, not outcome.new_red_lines, p_values[pair], -abs(pair.delta)

        for outcome in sorted(filter(attrgetter("direction"), self.outcomes), key=rank):
            p_value = p_values[outcome.pair]
            for places in self.outcomes[outcome]:
                yield Change(outcome, p_value, *places)


def new_red_lines(baseline: Side, run: Side) -> set[str]:
    """Those that the baseline's rubric lacked or could not assess, and so were not clean in it."""
    before, after = (
        {rule.id for rule in side.plan.suite.criteria if rule.critical and is_observable(rule)}
        for side in (baseline, run)
    )
    return after - before


def pair_cases(baseline: Sequence[CaseResult], run: Sequence[CaseResult], new_rules: set[str]) -> Pairing:
    pairing = Pairing()
    unpaired = {case.id: (place, _facts(case)) for place, case in enumerate(baseline)}
    # Plain tuples, since this loop is most of a large comparison's time.
    alike = defaultdict(list)
    for place, case in enumerate(run):
        if (found := unpaired.pop(case.id, None)) is None:
            pairing.added.append(case.id)
            continue
        (old_place, was), now = found, _facts(case)
        if was[_HASH] != now[_HASH]:
            recorded = baseline[old_place].recorded, case.recorded
            if not any(recorded):
                pairing.edited.append(case.id)
                continue
            pairing.other_expectations += all(recorded)
        is_hit = was[_HITS] or now[_HITS]
        red_lines = _red_lines(baseline[old_place], case, new_rules) if is_hit else ((), False, False)
        alike[was[_RATE], now[_RATE], red_lines].append((old_place, place))
    pairing.removed = list(unpaired)
    pairing.outcomes = {
        Outcome(Pair(Rate(*was), Rate(*now)), *red_lines): places
        for (was, now, red_lines), places in alike.items()
    }
    return pairing


def _red_lines(old: CaseResult, new: CaseResult, new_rules: set[str]) -> tuple[tuple[str, ...], bool, bool]:
    was, now = set(old.unmet_red_lines), set(new.unmet_red_lines)
    # An attempt that is not judged yet is undecided and names no rule.
    assessed = old.valid and old.red_line_undecided <= sum(old.pending_red_lines.values())
    clean = now - was - new_rules - set(old.pending_red_lines) if assessed else set()
    cleared = bool(was - now) and new.valid == new.n and not new.red_line_undecided
    return tuple(sorted(clean)), bool(now - was - clean), cleared
