"""Matches people's labels with the model's words, and adds them up rule by rule."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from evalfacts.client.words import status_word
from evalfacts.rules.bindings import Key, is_persons, key_of, machine_words
from evalfacts.rules.rubric import INTENT
from evalfacts.v1.judge_pb2 import EVALUATOR_KIND_MODEL, STATUS_PENDING, Judgment
from evalfacts.v1.review_pb2 import CriterionCalibration, Disagreement
from evalfacts_aggregator.review.agreement import Confusion, agreement
from evalfacts_aggregator.review.histories import History

_SAMPLES = 5
_SAMPLE_CHARS = 2000


class Match(NamedTuple):
    label: Judgment
    # Above 0 if the judgment was ever drawn at random, whoever has labelled it since.
    sample_weight: float
    word: Judgment | None
    # The model's last word before the rule or the judge changed, and its evaluation.
    before: tuple[str, Judgment] | None


def category(judgment: Judgment) -> str:
    if judgment.criterion_id == INTENT:
        return judgment.intent
    return status_word(judgment.status)


def question(judgment: Judgment) -> tuple[bytes, str]:
    """Equal where the same judge was asked the same thing."""
    return judgment.basis_hash, judgment.evaluator_version


def matches(judged: Mapping[str, History], evaluation_id: str) -> Iterator[Match]:
    """`judged` has one attempt's history in each evaluation of its run, oldest first."""
    labels: dict[Key, Judgment] = {}
    weights: dict[Key, float] = {}
    for judgment in (j for history in judged.values() for each in history for j in each.judgments):
        if is_persons(judgment):
            labels[key := key_of(judgment)] = judgment
            weights[key] = judgment.sample_weight or weights.get(key, 0)
    names = list(judged)[: list(judged).index(evaluation_id) + 1]
    words = [(name, machine_words(judged[name])) for name in reversed(names)]
    for key, label in labels.items():
        said = [(name, of[key]) for name, of in words if key in of]
        said = [(name, word) for name, word in said if word.evaluator_kind == EVALUATOR_KIND_MODEL]
        word = dict(said).get(evaluation_id)
        others = (each for each in said if word and question(each[1]) != question(word))
        before = next((each for each in others if each[1].status != STATUS_PENDING), None)
        yield Match(label, weights[key], word, before)


@dataclass
class RuleTally:
    all: Confusion = field(default_factory=Confusion)
    random: Confusion = field(default_factory=Confusion)
    targeted: Confusion = field(default_factory=Confusion)
    # The fields that are plain counts are kept in the message itself.
    counts: CriterionCalibration = field(default_factory=CriterionCalibration)
    agreed_before: int = 0

    def add(self, match: Match, word: Judgment) -> None:
        if word.status == STATUS_PENDING:
            self.counts.undecided += 1
            return
        pair = category(word), category(match.label)
        self.all.add(*pair)
        if match.sample_weight:
            self.random.add(*pair, match.sample_weight)
        else:
            self.targeted.add(*pair)
        self.counts.on_other_wording += match.label.basis_hash not in (b"", word.basis_hash)

    def add_details(self, attempt_id: str, match: Match, word: Judgment) -> None:
        if word.status == STATUS_PENDING:
            return
        agrees = category(word) == category(match.label)
        if match.before:
            name, earlier = match.before
            change, agreed = self.counts.change, category(earlier) == category(match.label)
            change.before_evaluation_id = max(change.before_evaluation_id, name, key=lambda e: (len(e), e))
            change.compared += 1
            change.mended += agrees and not agreed
            change.broken += agreed and not agrees
            self.agreed_before += agreed
        if not agrees and len(self.counts.samples) < _SAMPLES:
            sample = Disagreement(attempt_id=attempt_id, judge=word, person=match.label)
            for each in (sample.judge, sample.person):
                each.note, each.evidence = each.note[:_SAMPLE_CHARS], each.evidence[:_SAMPLE_CHARS]
                each.ClearField("score_explanation")
            self.counts.samples.append(sample)

    def calibration(self, name: str) -> CriterionCalibration:
        result = CriterionCalibration(
            id=name, all=agreement(self.all), random=agreement(self.random), targeted=agreement(self.targeted)
        )
        result.MergeFrom(self.counts)
        if (change := result.change).compared:
            after = self.agreed_before + change.mended - change.broken
            change.before, change.after = self.agreed_before / change.compared, after / change.compared
        return result


def in_need_of_rewording(criteria: Sequence[CriterionCalibration]) -> list[CriterionCalibration]:
    """By the most that their agreement may be, so that one disagreement in one label does not lead."""
    disputed = [each for each in criteria if each.all.reviewed and each.all.agreement < 1]
    return sorted(disputed, key=lambda each: each.all.agreement_interval.high)
